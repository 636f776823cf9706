"""What a commit installs: its project, and the other projects of the repository that it needs."""

import logging
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path

from stepwatch.config.project import Project
from stepwatch.errors import BuildError, CannotMeasureError
from stepwatch.model.records import Revision, digest
from stepwatch.sources import unbuilt
from stepwatch.sources.cache import keep_last_used
from stepwatch.sources.commit_sources import CommitSources
from stepwatch.sources.distribution import Distribution
from stepwatch.sources.environments.building import Builder
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.git import trees
from stepwatch.sources.releases.unpacking import Unpacker
from stepwatch.sources.requirements import applies, extras_in, needed, package_in
from stepwatch.sources.wheels.cache import from_wheel

log = logging.getLogger(__name__)

# One failure may be that commit's own.
_MOST_FAILED_BUILDS = 2


class Installer:
    def __init__(
        self,
        project: Project,
        python: Interpreter,
        uv: Uv,
        unpacker: Unpacker,
        variables: Mapping[str, str],
        *,
        offline: bool,
    ) -> None:
        self._settings = settings = project.settings
        self._is_inferred = project.is_inferred
        self._python = python
        self._uv = uv
        self._unpacker = unpacker
        self._offline = offline
        self._variables = dict(variables)
        # asv's own name the folder of the config, which differs between runners.
        of_the_matrix = {k: v for k, v in variables.items() if not k.startswith("ASV")}
        recipe = ascii((settings.project, settings.repo)), python.lock, of_the_matrix
        self._cache = project.cache_dir / "wheels" / digest(recipe)
        self._failures: Counter[str] = Counter()

    def distributions(
        self,
        revision: Revision,
        commit: CommitSources,
        extras: Collection[str],
        wanted: Iterable[str],
        pinned: Collection[str],
        *,
        has_packages: bool,
    ) -> tuple[list[Distribution], list[str]]:
        """The project, the others of its commit that it needs, and what an index must add.

        `wanted` are the lines that the benchmarks need. What is `pinned` comes from the index.
        If it `has_packages` already, it can do without knowing its requirements.
        """
        folder = commit.project_dir(self._settings.project, self._settings.repo_subdir)
        own = self._distribution(revision, commit, folder, self._settings.project, has_packages)
        found = {package_in(own.name): own}

        def sibling(name: str) -> Sequence[str] | None:
            if name not in found and name not in pinned and name in commit.projects:
                try:
                    place = commit.projects[name]
                    other = self._distribution(revision, commit, place, name, has_packages)
                except BuildError as error:
                    cure = f"To take {name} from the index, pin it, as with --with {name}==VERSION"
                    message = f"it needs {commit.projects[name]}, but {error}. {cure}"
                    raise BuildError(message, error.output) from None
                if package_in(other.name) == name:
                    found[name] = other
            return found[name].requirements if name in found else None

        asked = [line for line in wanted if sibling(package_in(line)) is not None]
        lines = with_siblings(
            (*needed(own.requirements, self._python, extras), *asked), self._python, sibling
        )
        return [*found.values()], lines

    def _distribution(
        self,
        revision: Revision,
        commit: CommitSources,
        folder: str,
        usual_name: str,
        has_packages: bool,
    ) -> Distribution:
        """By a wheel if one can be had, and else by the sources, if they run as they are."""
        metadata = commit.metadata(folder)
        name = metadata.name or usual_name

        def as_it_is() -> Distribution | None:
            if not unbuilt.runs_unbuilt(commit, folder, name):
                return None
            lines = self._requirements_without_a_wheel(commit, folder)
            if lines is None and not has_packages:
                return None
            return unbuilt.unbuilt(commit, folder, name, lines or ())

        if not metadata.text:
            lines = [*map(str, metadata.requirements or ())]
            return unbuilt.unbuilt(commit, folder, name, lines)
        if self._failures[metadata.text] >= _MOST_FAILED_BUILDS and (found := as_it_is()):
            return found
        try:
            built = self._built(revision, commit, folder)
        except (BuildError, CannotMeasureError) as error:
            # The machine's trouble must not change what a lasting series measures.
            is_passing = isinstance(error, CannotMeasureError) and not self._is_inferred
            if is_passing or not (found := as_it_is()):
                raise
            if not self._failures:
                log.warning("%s runs from its sources. %s", name, _why_unbuilt(revision, error))
            self._failures[metadata.text] += 1
            return found
        has_code = built.links or not all(".dist-info/" in path for path in built.files)
        return built if has_code else as_it_is() or built

    def _built(self, revision: Revision, commit: CommitSources, folder: str) -> Distribution:
        def build(wheels: Path) -> None:
            log.info("Building %s%s", revision.label, "" if folder == "." else f" in {folder}")
            with tempfile.TemporaryDirectory(dir=self._uv.folder) as temporary:
                checkout = Path(temporary, "checkout")
                trees.check_out(commit.repository, commit.id, checkout)
                source = checkout / folder
                variables = self._variables | {"ASV_COMMIT": commit.id}
                builder = Builder(self._settings, self._uv, source, variables, self._offline)
                builder.build(self._python, Path(temporary, "env"), wheels)

        built = from_wheel(commit, folder, self._cache, build)
        if self._settings.build_cache_size is not None:
            keep_last_used(self._cache, max(1, self._settings.build_cache_size))
        return built

    def _requirements_without_a_wheel(
        self, commit: CommitSources, folder: str
    ) -> Sequence[str] | None:
        """Where they are computed, those of the next release will do, if that is pure Python."""
        stated = commit.metadata(folder).requirements
        if stated is not None or self._offline:
            return [*map(str, stated or ())]
        if not (package := self._settings.stepwatch.releases.package):
            return None
        tags = commit.repository.tags_holding(commit.id)
        found = (re.fullmatch(rf"(?:{re.escape(package)}-)?v?(\d+(?:\.\d+)+)", x) for x in tags)
        return self._unpacker.of_first_pure(package, [x[1] for x in found if x], self._python)


def with_siblings(
    lines: Iterable[str], python: Interpreter, sibling: Callable[[str], Sequence[str] | None]
) -> list[str]:
    """The requirements that an index must meet, once the commit's projects have met theirs.

    `sibling` gives the lines of the commit's project of some name, and None if there is none.
    """
    waiting, outside, extras = needed(lines, python), [], dict[str, set[str]]()
    for line in waiting:
        name = package_in(line)
        if not applies(line, python) or (its_own := sibling(name)) is None:
            outside.append(line)
        elif name not in extras or not extras_in(line) <= extras[name]:
            extras.setdefault(name, set()).update(extras_in(line))
            waiting += needed(its_own, python, extras[name])
    return [*dict.fromkeys(outside)]


def _why_unbuilt(revision: Revision, error: BuildError | CannotMeasureError) -> str:
    output = error.output if isinstance(error, BuildError) else ""
    causes = re.findall(r"(?m)^\W*((?:[\w.]*(?:Error|Exit)|error|cause): .*)", output)
    return f"No wheel of {revision.label} could be built ({causes[-1] if causes else error})."
