"""Which packages each revision gets in one cell of the matrix."""

import logging
import textwrap
import tomllib
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import cache, cached_property

from msgspec.structs import replace
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from stepwatch.config import matrix
from stepwatch.config.packaging_files import strict
from stepwatch.config.project import Project
from stepwatch.errors import BuildError, CannotMeasureError
from stepwatch.model.package_diff import PYTHON
from stepwatch.model.records import Environment, Revision
from stepwatch.sources.environments.cache import EnvironmentCache, unmet
from stepwatch.sources.environments.dating import DatedNeeds
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.environments.resolving import Needs
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.inline_requirements import inline_requirements
from stepwatch.sources.requirements import applies, needed, package_in
from stepwatch.sources.suite_requirements import suite_requirements

log = logging.getLogger(__name__)

_SHARED_FOR = timedelta(days=365)


class Dependencies:
    """An `existing` interpreter serves every revision, and is never changed.

    `local` gives the names of the repository's own packages, which no index need know.
    """

    def __init__(
        self,
        project: Project,
        environment: Environment,
        uv: Uv,
        existing: Interpreter | None,
        local: Callable[[], Collection[str]],
    ) -> None:
        self._local = local
        self._project = project
        self._environment = environment
        self._existing = existing
        self._cache_for = cache(
            lambda python: EnvironmentCache(project, uv, replace(environment, python=python))
        )
        self._cache = self._cache_for(environment.python)
        self._days: dict[Revision, date] = {}
        self._moved: set[Revision] = set()
        self._earliest_day = date.min
        self.added: dict[str, str] = {}
        """The project's optional packages that a benchmark turned out to need."""

    @property
    def adjustments(self) -> int:
        """How often the packages of all revisions have been changed, to make them run."""
        return len(self.added) + (self._earliest_day > date.min)

    @property
    def pins(self) -> dict[str, str]:
        return self.added | self._stated_pins

    @cached_property
    def pinned(self) -> set[str]:
        """The packages whose version the user gave. No commit's own takes the place of these."""
        given = matrix.pins_of(self._project, self._environment)
        return {name for name, line in given.items() if line != name}

    def pins_beside(self, local: Collection[str]) -> dict[str, str]:
        """Those that are left to an index where a commit brings these packages."""
        brought = {*local} - self.pinned
        return {name: line for name, line in self.pins.items() if package_in(name) not in brought}

    @cached_property
    def extras(self) -> set[str]:
        """Those that scripts ask of the project."""
        return set() if self._existing else inline_requirements(self._project).extras

    @cached_property
    def _stated_pins(self) -> dict[str, str]:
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
        others = {name: version for name, version in packages.items() if name != PYTHON}
        cache = self._cache_for(packages.get(PYTHON, self._environment.python))
        return cache.interpreter_with(others)

    def nearest(
        self, packages: Mapping[str, str], package: str, declared: Sequence[str]
    ) -> Interpreter:
        """Return these packages, with as few moved as the requirements of `package` allow."""
        python = self.bare_python
        lines = [strict(line) for line in needed(declared, python) if applies(line, python)]
        versions = {name: x for name, x in packages.items() if x[0].isdigit()}
        if all(package_in(line) in packages and not unmet(line, versions) for line in lines):
            return self.exactly(packages)
        return self.exactly({**packages, **self.moved_for(packages, lines, package)})

    def moved_for(
        self, packages: Mapping[str, str], lines: Sequence[str], left_out: str | None = None
    ) -> dict[str, str]:
        """Return what these lines need, in the versions of `packages` wherever those fit."""
        preferred = [f"{x}=={v}" for x, v in packages.items() if v[0].isdigit() and x != PYTHON]
        return self._cache.resolved(Needs({}, tuple(lines), None, left_out), preferred)

    def resolved(self, needs: Needs) -> dict[str, str]:
        return self._cache.resolved(needs)

    def check(self, needs: Needs) -> None:
        if not self._existing:
            self._cache.check(needs)

    def add(self, line: str) -> bool:
        """Give every revision another package from now on. False if it cannot be had."""
        name = package_in(line)
        self.added[name] = line
        try:
            self.check(Needs(self.pins_beside(self._local())))
        except BuildError:
            del self.added[name]
        return name in self.added

    def check_matrix(self) -> None:
        try:
            self.check(Needs(self.pins_beside(self._local())))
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
        lines = [] if no_deps else needed(declared, self.bare_python, self.extras)
        kept = tuple(strict(line) for line in lines if _stands(line, overruled, pins))
        if self._project.is_inferred and revision.date:
            return DatedNeeds(
                pins, kept, None, package, max(self._day_for(revision), self._earliest_day)
            )
        if as_of == "release" and not revision.date:
            log.warning("The index gives no date for %s, so `as_of` cannot apply.", revision.name)
            as_of = None
        cutoff = _upload_day(revision) if as_of == "release" else as_of
        return Needs(pins, kept, f"{cutoff}T23:59:59Z" if cutoff else None, package)

    def try_another_day(self, revision: Revision) -> bool:
        """For a revision that does not import with the packages of a day that it shares."""
        if self._existing or revision not in self._days or revision in self._moved:
            return False
        shared, own = self._days[revision], _upload_day(revision)
        self._moved.add(revision)
        # All later ones take the same day, since each day may cost an environment.
        self._days[revision] = own if own <= shared else max(map(_upload_day, self._days))
        return self._days[revision] != shared

    def try_a_day_of_this_python(self, revision: Revision) -> bool:
        """Give all revisions the packages of this Python's first year, if theirs are older.

        Only the first two may ask: a later one that fails must not change a search that works.
        """
        # Python 3.8 came in the autumn of 2019, and another has followed each year.
        day = date(2011 + Version(self.bare_python.lock.python).minor, 12, 31)
        if max(self._days.get(revision, day), self._earliest_day) >= day or len(self._days) > 2:
            return False
        self._earliest_day = day
        return True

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
    return datetime.fromtimestamp(revision.date / 1000, UTC).date()
