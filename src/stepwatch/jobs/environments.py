"""Two environments as the sides of `compare` or `bisect`. There is then no project but them."""

import dataclasses
import logging
import re
import textwrap
from datetime import date
from pathlib import Path

from stepwatch.config.given import Given, project_with
from stepwatch.config.inferring import inferred_project
from stepwatch.config.project import Project
from stepwatch.errors import BuildError, CannotMeasureError, UsageError
from stepwatch.jobs.workbench import Where, Workbench
from stepwatch.measure.comparing import Sides
from stepwatch.measure.opening import Subject
from stepwatch.model.package_diff import PYTHON
from stepwatch.model.records import Environment, Revision
from stepwatch.sources.dependencies import Dependencies
from stepwatch.sources.environments.dating import DatedNeeds
from stepwatch.sources.environments.described import packages_of_venv, requirements_of_file
from stepwatch.sources.environments.resolving import Needs
from stepwatch.sources.git.clones import repository_at_hand
from stepwatch.sources.requirements import applies, package_in, without_marker

log = logging.getLogger(__name__)

_NAME = "environments"
_NO_CODE = Revision(_NAME, 0, tags=("the benchmark",))
_EXACT = re.compile(r"([\w.-]+) *===? *([\w.+!-]+)")


def project_of_environments(
    given: Given, config: Path | None, name: str | None, where: Where
) -> Project:
    """Return a project that has the benchmarks, no code, and a store of its own."""
    if where.python or where.releases:
        flag = "--python" if where.python else "--releases"
        raise UsageError(f"With --environments, the two sides say what is installed. Drop {flag}.")
    if where.repo:
        repository_at_hand(None, where.repo)  # A wrong path must not show only after the search.
    project = project_with(given, config, name, None, _NAME, None)
    apart = {"repo": None, "results_dir": inferred_project(None, _NAME).settings.results_dir}
    settings = project.settings.model_copy(update=apart)
    return dataclasses.replace(project, settings=settings, has_code=False)


def as_revision(side: str) -> Revision:
    """Return what stands for an environment in a result."""
    return Revision(re.sub(r"[^\w.-]+", "_", side).strip("._")[-100:] or "_", 0, tags=(side,))


def sides_of(bench: Workbench, environment: Environment, old: str, new: str) -> Sides:
    dependencies = bench.preparer(environment, None).dependencies
    packages = []
    for side in (old, new):
        log.info("Reading %s", side)
        try:
            packages.append(_packages(bench, dependencies, side))
            dependencies.exactly(packages[-1])
        except BuildError as error:
            details = textwrap.indent(error.output.strip(), "    | ")
            raise CannotMeasureError(f"{side} cannot be used: {error}\n{details}") from None
    before, after = packages
    pythons = [each.pop(PYTHON, environment.python) for each in packages]
    if pythons != [environment.python] * 2:
        before[PYTHON], after[PYTHON] = pythons
    return Subject(_NO_CODE, before, title=old), Subject(_NO_CODE, after, title=new)


def _packages(bench: Workbench, dependencies: Dependencies, side: str) -> dict[str, str]:
    """What the benchmarks ask for is added where the side does not have it."""
    if (path := Path(side)).is_dir():
        return _completed(packages_of_venv(path, bench.project.cache_dir), dependencies)
    if path.exists():
        return _completed(_of_file(path, bench, dependencies), dependencies)
    day = _day(side)
    if not dependencies.pins:
        raise UsageError(
            f"A date such as {side} applies to the script's requirements, and it has none. "
            "Name them with --with, or in a `# /// script` block."
        )
    return dependencies.resolved(DatedNeeds(dependencies.pins, day=day))


def _of_file(path: Path, bench: Workbench, dependencies: Dependencies) -> dict[str, str]:
    if not (lines := tuple(requirements_of_file(path, bench.uv, bench.project.cache_dir))):
        raise UsageError(f"{path} names no package. Write it with `pip freeze > {path.name}`.")
    try:
        return dependencies.resolved(Needs({}, lines))
    except BuildError:
        # pip installs packages that do not fit together, so a real environment may hold such.
        wanted = (without_marker(x) for x in lines if applies(x, dependencies.bare_python))
        if not all(exact := [*map(_EXACT.fullmatch, wanted)]):
            raise
        return {package_in(each[1]): each[2] for each in exact if each}


def _completed(packages: dict[str, str], dependencies: Dependencies) -> dict[str, str]:
    lacking = [line for line in dependencies.pins.values() if package_in(line) not in packages]
    return dependencies.moved_for(packages, lacking) | packages if lacking else packages


def _day(side: str) -> date:
    try:
        return date.fromisoformat(side)
    except ValueError:
        raise UsageError(
            f"{side!r} is no file, no folder and no date. With --environments, name a requirements "
            "file, a lock file, a virtual environment, or a day such as 2024-06-30."
        ) from None
