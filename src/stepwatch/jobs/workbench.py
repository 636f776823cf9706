"""What every command that measures needs before it starts."""

import functools
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from stepwatch.config import asv_api, matrix
from stepwatch.config.project import Project
from stepwatch.config.suite import SuiteSources
from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.fleet.shards import Share
from stepwatch.jobs.explain import Explainer
from stepwatch.measure.deadline import Budget
from stepwatch.measure.executor import Executor
from stepwatch.measure.machine import fingerprint, machine_name
from stepwatch.measure.machine_lock import machine_to_ourselves
from stepwatch.measure.opening import Opener
from stepwatch.measure.options import Options
from stepwatch.measure.sampler import Sampler
from stepwatch.model.records import Environment, Revision
from stepwatch.sources.cache import scratch_folder
from stepwatch.sources.cells import picked, with_a_python, with_conda_where_needed
from stepwatch.sources.environments.cache import remove_unused_environments
from stepwatch.sources.environments.interpreters import Interpreter, existing_interpreter
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.git.objects import scratch_copy
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.git.selection import Selection
from stepwatch.sources.preparing import Host, Preparer
from stepwatch.sources.releases.selection import installed_release, select_releases
from stepwatch.store.log import BatchLog


@dataclass(frozen=True)
class Where:
    """Where revisions come from, and where they run."""

    machine: str | None = None
    repo: str | None = None
    releases: bool = False
    package: str | None = None
    python: str | None = None
    env: str | None = None
    """Only the environment of this name."""
    installed: bool = False
    """Whether to measure, in place, the release that the existing environment holds."""
    cells: tuple[str, ...] = ()
    """Only the environments that match one of these, as `--env` gives them."""

    def __post_init__(self) -> None:
        if self.package and not self.releases:
            raise UsageError("--package names published releases. Add --releases.")


@dataclass(frozen=True)
class Workbench:
    project: Project
    machine: str
    package: str
    environments: list[Environment]
    existing: Interpreter | None
    uv: Uv
    scratch: Path
    installed: Revision | None = None
    host: Host | None = None
    """Set where `project` is a dependency of the one that has the benchmarks."""

    def new_log(self, share: Share | None = None) -> BatchLog:
        project = self.project
        header = project.results_dir, self.machine, project.settings.project, fingerprint()
        if share is None:
            return BatchLog(*header, given=project.given_flags)
        log = BatchLog(*header, share.shard, share.split, project.given_flags)
        log.begin()  # A shard with nothing to do must not look missing.
        return log

    def explainer(self, folder: Path | None, seconds: float, latest: float = math.inf) -> Explainer:
        """The search for lines takes at most `seconds`, and ends well before `latest`."""
        places = self.project.cache_dir, folder or self.project.profiles_dir, self.scratch
        return Explainer(self.uv, *places, seconds, latest)

    def scratch_copy(self, repository: Repository | None) -> Repository | None:
        """Return a repository in which parts of commits can become commits of their own."""
        return repository and scratch_copy(repository, Path(tempfile.mkdtemp(dir=self.scratch)))

    def releases(self, environment: Environment, *specs: str) -> list[Revision]:
        return select_releases(self.package, self.uv, environment.python, Selection(specs), {}, ())

    def usable_environments(self, notes: list[str]) -> list[Environment]:
        """Without those whose Python this machine lacks, which `notes` then name."""
        return (
            self.environments if self.existing else with_a_python(self.environments, self.uv, notes)
        )

    def preparer(self, environment: Environment, repository: Repository | None) -> Preparer:
        return Preparer(
            self.project, environment, self.uv, repository, self.existing, self.installed, self.host
        )

    @contextmanager
    def sampler(
        self,
        environment: Environment,
        repository: Repository | None,
        options: Options,
        budget: Budget | None = None,
    ) -> Iterator[Sampler]:
        project, budget = self.project, budget or Budget()
        preparer = self.preparer(environment, repository)
        timeout = options.attributes.get("timeout", project.settings.default_benchmark_timeout)
        # A dependency's files do not belong among those that the benchmarks find around them.
        shown = None if self.host else repository
        limits = budget, timeout, options.patience
        opener = Opener(project, environment, preparer, shown, self.scratch, *limits)
        with closing(opener):
            executor = Executor(project, environment.name, opener, options, budget)
            yield Sampler(opener, executor, options, environment.name, budget)

    def branch_finder(self, repository: Repository | None) -> Callable[[str], str | None]:
        """A function from a commit to the first watched branch that has it, for thresholds."""

        @functools.cache
        def commits_of(branch: str) -> set[str]:
            tip = repository and repository.tip(branch)
            return set(repository.first_parent_line(tip)) if repository and tip else set()

        # Most configs name no branch in a threshold, and need not have their history read.
        named = any("@" in rule for rule in self.project.settings.regressions_thresholds)
        branches = self.project.branches if named else []
        return lambda commit: next((b for b in branches if commit in commits_of(b)), None)


@contextmanager
def workbench(project: Project, where: Where, *, measuring: bool = True) -> Iterator[Workbench]:
    if not hasattr(os, "fork"):
        raise CannotMeasureError("Measuring needs Linux or macOS. On Windows, use WSL.")
    SuiteSources.of(project).check()
    settings = project.settings
    machine = machine_name(where.machine)
    python = where.python or matrix.existing_python(project)
    existing = existing_interpreter(python) if python else None
    configured = (
        [_as_environment(existing)] if existing else matrix.configured_environments(project)
    )
    package = where.package or settings.stepwatch.releases.package or settings.project
    installed = installed_release(package, existing) if where.installed else None
    with (
        machine_to_ourselves() if measuring else nullcontext(),
        scratch_folder(project.cache_dir) as scratch,
    ):
        uv = Uv(scratch)
        served = with_conda_where_needed(project, configured, uv)
        environments = [
            each for each in picked(served, where.cells) if where.env in (None, each.name)
        ]
        if project.is_inferred:
            remove_unused_environments(project)
        yield Workbench(project, machine, package, environments, existing, uv, scratch, installed)


def _as_environment(existing: Interpreter) -> Environment:
    name = asv_api.existing_environment_name(existing.executable)
    return Environment(name, existing.minor_version)
