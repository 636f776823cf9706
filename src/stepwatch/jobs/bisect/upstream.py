"""Go on into the releases and commits of a dependency, with the benchmarks and all else held."""

import dataclasses
import logging
import shlex
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from packaging.version import InvalidVersion, Version

from stepwatch.config.project import Project
from stepwatch.config.settings import ReleaseSettings
from stepwatch.errors import BuildError, CannotMeasureError, StepwatchError
from stepwatch.jobs.compare import one_release
from stepwatch.jobs.workbench import Workbench
from stepwatch.masking import masked
from stepwatch.measure.bisector import Bisector
from stepwatch.measure.opening import Subject
from stepwatch.measure.options import Options
from stepwatch.model.culprits import PackageChange
from stepwatch.model.package_diff import PYTHON
from stepwatch.model.records import Environment
from stepwatch.sources.commit_sources import CommitSources
from stepwatch.sources.git.clones import open_repository
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.git.trees import Exporter
from stepwatch.sources.preparing import Host
from stepwatch.sources.releases.origin import is_compiled, repository_address

log = logging.getLogger(__name__)


class Upstream(NamedTuple):
    bisector: Bisector
    releases: list[Subject]
    """Oldest first, also where the package went back."""


@dataclass(frozen=True)
class Upstreams:
    bench: Workbench
    environment: Environment
    options: Options
    repo: str | None
    """The dependency's repository, if the user has named it."""
    opened: ExitStack
    notes: list[str]

    def open(self, change: PackageChange, host: Subject, outer: Bisector) -> Upstream | None:
        """Return None unless the package went from one release to another. `host` has the new."""
        if change.name == PYTHON or not (versions := _versions(change)):
            if self.repo:
                self.notes.append(
                    f"--repo was not used: {change.name} did not go from one release to another."
                )
            return None
        start, packages = time.monotonic(), host.packages or {}
        python = packages.get(PYTHON, self.environment.python)
        environment = replace(self.environment, python=python)
        try:
            folder = Path(tempfile.mkdtemp(dir=self.bench.scratch), "host")
            preparer = self.bench.preparer(self.environment, outer.repository)
            runnable = preparer.prepare(host.revision, folder, packages)
            bench = dataclasses.replace(
                self.bench,
                project=_watching(change.name, self.bench.project),
                package=change.name,
                host=Host(packages, runnable),
            )
            ends = [one_release(bench, environment, each) for each in versions]
            between = bench.releases(environment, "..".join(versions))
        except (StepwatchError, BuildError) as error:
            self.notes.append(f"The releases of {change.name} could not be searched: {error}")
            return None
        metadata = runnable.python.metadata[change.name]
        repository = bench.scratch_copy(self._repository(bench.project, metadata, versions))
        sampler = self.opened.enter_context(bench.sampler(environment, repository, self.options))
        # The time so far was spent on downloads, which a budget leaves out as it does builds.
        deadline = outer.deadline + outer.sampler.budget.building + time.monotonic() - start
        sampler.benchmarks |= outer.sampler.benchmarks
        bisector = dataclasses.replace(
            outer, sampler=sampler, repository=repository, deadline=deadline
        )
        releases = dict.fromkeys([ends[0], *between, ends[1]])
        return Upstream(bisector, [Subject(x, title=f"{change.name} {x.label}") for x in releases])

    def _repository(
        self, project: Project, metadata: Path, versions: list[str]
    ) -> Repository | None:
        name = project.settings.project
        # Building such a package takes minutes or hours for each commit.
        address = None if is_compiled(metadata) else repository_address(metadata)
        reason = "it has compiled code" if is_compiled(metadata) else "its metadata names none"
        for location in filter(None, (self.repo, address)):
            try:
                repository = open_repository(project, location, must_be_fresh=False)
            except CannotMeasureError as error:
                reason = str(error).partition(". ")[0].replace("Cannot", "git cannot", 1)
                continue
            tags = [repository.tag_of(name, each) for each in versions]
            if not (tags[0] and tags[1]):
                reason = f"{masked(location)} has no tags for {' and '.join(versions)}"
            elif other := _other_project(repository, tags[1], name):
                reason = f"{masked(location)} is that of {other}"
            else:
                return repository
        flags = ["--releases", "--package", name, "--repo", "CLONE", *project.given_flags]
        command = f"run `stepwatch bisect {'..'.join(versions)} {shlex.join(flags)}`"
        cure = command if self.bench.project.has_code else "add --repo with a clone of it"
        self.notes.append(
            f"The repository of {name} was not searched: {reason}. To find the commit, {cure}."
        )
        return None


def _other_project(repository: Repository, commit: str, package: str) -> str | None:
    """Return the name that the repository states, unless the package is among its projects."""
    sources = CommitSources(repository, Exporter(repository), commit)
    return None if package in sources.projects else sources.metadata(".").name


def _versions(change: PackageChange) -> list[str] | None:
    try:
        found = {Version(Version(each or "").public) for each in (change.before, change.after)}
    except InvalidVersion:
        return None
    return [*map(str, sorted(found))] if len(found) > 1 else None


def _watching(package: str, project: Project) -> Project:
    """Return the project's benchmarks and settings, with a dependency as the code that varies."""
    releases = ReleaseSettings(package=package)
    ours = project.settings.stepwatch.model_copy(
        update={"source_dirs": [], "sparse": [], "releases": releases}
    )
    built_plainly = {"build_command": None, "install_command": None, "repo_subdir": "."}
    settings = project.settings.model_copy(
        update={"project": package, "repo": None, "stepwatch": ours, **built_plainly}
    )
    return dataclasses.replace(project, settings=settings, has_code=True)
