"""Which packages each revision gets in one cell of the matrix."""

import textwrap
import tomllib
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cached_property

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from stepwatch.config import matrix
from stepwatch.config.packaging_files import strict
from stepwatch.config.project import Project
from stepwatch.errors import BuildError, CannotMeasureError, UsageError
from stepwatch.model.records import Environment, Revision
from stepwatch.sources.environments.building import package_in
from stepwatch.sources.environments.cache import EnvironmentCache
from stepwatch.sources.environments.dating import DatedNeeds
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.environments.resolving import Needs
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.suite_requirements import suite_requirements

_SHARED_FOR = timedelta(days=365)


class Dependencies:
    """An `existing` interpreter serves every revision, and is never changed."""

    def __init__(
        self, project: Project, environment: Environment, uv: Uv, existing: Interpreter | None
    ) -> None:
        self._project = project
        self._environment = environment
        self._existing = existing
        self._cache = EnvironmentCache(project, uv, environment)
        self._days: dict[Revision, date] = {}
        self._moved: set[Revision] = set()

    @cached_property
    def pins(self) -> dict[str, str]:
        given = matrix.pins_of(self._project, self._environment)
        return given if self._existing else suite_requirements(self._project) | given

    @property
    def build_pins(self) -> dict[str, str]:
        """With what asv puts into an environment, which a config's commands take for granted."""
        settings, tools = self._project.settings, ["pip", "build", "wheel", "setuptools"]
        if not (settings.build_command or settings.install_command):
            return self.pins
        try:
            pyproject = tomllib.loads(self._project.path("pyproject.toml").read_text("utf-8"))
            tools += pyproject["build-system"]["requires"]
        except (OSError, ValueError, KeyError):
            pass
        entries = {f"pip+{tool}": "" for tool in tools}
        return matrix.requirement_lines(self._project, entries) | self.pins

    @property
    def bare_python(self) -> Interpreter:
        return self._existing or self._cache.base_python

    def shared(self, pins: dict[str, str]) -> Interpreter:
        """An environment that every revision needs: if it fails, no revision is to blame."""
        try:
            return self._existing or self._cache.interpreter_for(Needs(pins))
        except BuildError as error:
            raise self._matrix_error(error) from None

    def interpreter(self, needs: Needs) -> Interpreter:
        try:
            return self._existing or self._cache.interpreter_for(needs)
        except BuildError:
            self.check_matrix()
            raise

    def exactly(self, packages: Mapping[str, str]) -> Interpreter:
        return self._cache.interpreter_with(packages)

    def check(self, needs: Needs) -> None:
        if not self._existing:
            self._cache.check(needs)

    def check_matrix(self) -> None:
        try:
            self.check(Needs(self.pins))
        except BuildError as error:
            raise self._matrix_error(error) from None

    def needs_of(
        self, revision: Revision, package: str, declared: Sequence[str], pins: dict[str, str]
    ) -> Needs:
        """`declared` is what the revision's own metadata asks for."""
        settings, no_deps, as_of = self._project.settings.stepwatch, False, None
        for rule in settings.releases.dependencies if revision.package else ():
            if SpecifierSet(rule.versions).contains(revision.name, prereleases=True):
                pins = pins | matrix.requirement_lines(self._project, rule.req)
                no_deps = no_deps if rule.no_deps is None else rule.no_deps
                as_of = rule.as_of or as_of
        pins = {name: line for name, line in pins.items() if line}
        overruled = set(map(package_in, settings.with_))
        kept = [] if no_deps else [strict(x) for x in declared if _stands(x, overruled, pins)]
        if not (self._project.is_inferred and revision.date):
            cutoff = _upload_day(revision) if as_of == "release" else as_of
            return Needs(pins, tuple(kept), f"{cutoff}T23:59:59Z" if cutoff else None, package)
        # A pin of setuptools keeps out a bug of its day, and would keep out today's torch.
        lines = ("setuptools" if package_in(x) == "setuptools" else x for x in kept)
        return DatedNeeds(pins, tuple(lines), None, package, self._day_for(revision))

    def try_another_day(self, revision: Revision) -> bool:
        """For a revision that does not import with the packages of a day that it shares."""
        if self._existing or revision not in self._days or revision in self._moved:
            return False
        shared, own = self._days[revision], _upload_day(revision)
        self._moved.add(revision)
        # All later ones take the same day, since each day may cost an environment.
        self._days[revision] = own if own <= shared else max(map(_upload_day, self._days))
        return self._days[revision] != shared

    def _day_for(self, revision: Revision) -> date:
        """Revisions of about the same age share a day, so that they differ in their code alone."""
        # A patch may be published years after the releases that follow it.
        later = (x for x in self._days if x.package and revision.package and _follows(x, revision))
        own = min(map(_upload_day, (revision, *later)))
        near = (day for day in self._days.values() if abs(day - own) <= _SHARED_FOR)
        return self._days.setdefault(revision, next(near, own))

    def _matrix_error(self, error: BuildError) -> CannotMeasureError:
        cure = "Correct --with." if self._project.is_inferred else "Correct the matrix."
        if matrix.wants_conda(self._project) and not matrix.is_conda(self._environment):
            cure = 'To use conda\'s builds, set "conda": true under "stepwatch".'
        reason = textwrap.indent(error.output.strip() or str(error), "    | ")
        return CannotMeasureError(
            f"uv cannot make the environment {self._environment.name}. {cure}\n{reason}"
        )


def _follows(one: Revision, other: Revision) -> bool:
    return Version(one.name) > Version(other.name)


def _stands(line: str, overruled: set[str], pins: Mapping[str, str]) -> bool:
    """A version that `--with` gives goes before the one that the revision asks for."""
    name = package_in(line)
    return name not in overruled or pins.get(name, name) == name


def _upload_day(revision: Revision) -> date:
    if not revision.date:
        raise UsageError(
            f'The index gives no upload date for {revision.name}, which `"as_of": "release"` '
            "needs. Give `as_of` a date."
        )
    return datetime.fromtimestamp(revision.date / 1000, UTC).date()
