"""Which cells of the matrix a command measures on this machine, and with which tool."""

import re
from collections.abc import Sequence
from contextlib import suppress

from stepwatch.config import matrix
from stepwatch.config.project import Project
from stepwatch.errors import BuildError, CannotMeasureError, UsageError
from stepwatch.model.records import Environment
from stepwatch.sources.environments.cache import EnvironmentCache
from stepwatch.sources.environments.interpreters import MissingPythonError, find_interpreter
from stepwatch.sources.environments.resolving import Needs
from stepwatch.sources.environments.uv import Uv


def with_conda_where_needed(
    project: Project, cells: list[Environment], uv: Uv
) -> list[Environment]:
    """A conda config's cell gets conda if this machine lacks its Python, or the index a package."""
    if not (matrix.wants_conda(project) and cells[0].name.startswith("uv-")):
        return cells
    real = matrix.configured_environments(project, on_wheels=False)
    return [a if _wheels_serve(project, a, uv) else b for a, b in zip(cells, real, strict=True)]


def _wheels_serve(project: Project, cell: Environment, uv: Uv) -> bool:
    try:
        EnvironmentCache(project, uv, cell).check(Needs(matrix.pins_of(project, cell)))
    except (BuildError, MissingPythonError):
        return False
    except CannotMeasureError:
        pass  # A network that is down must not start another series.
    return True


def picked(cells: list[Environment], wanted: Sequence[str]) -> list[Environment]:
    chosen: list[Environment] = []
    for text in wanted:
        found = [x for x in cells if x.name == text] or [x for x in cells if _matches(x, text)]
        if not found:
            names = ", ".join(each.name for each in cells)
            raise UsageError(f"--env {text!r} matches no environment. They are: {names}.")
        chosen += found
    return [each for each in cells if each in chosen] or cells


def _matches(cell: Environment, text: str) -> bool:
    """A part of its name, a regular expression, or asv's TYPE:PYTHON."""
    if re.fullmatch(r"\w*:[\w.]+", text):
        return cell.python == text.partition(":")[2]
    with suppress(re.error):
        if re.search(rf"(?:{text})" + r"(?!\d)" * text[-1:].isdigit(), cell.name):
            return True
    return text in cell.name and not text[-1:].isdigit()


def with_a_python(cells: list[Environment], uv: Uv, notes: list[str]) -> list[Environment]:
    """If none has one, all are kept, so that measuring says what to do."""
    missing = []
    for python in dict.fromkeys(x.python for x in cells if cells[1:] and not matrix.is_conda(x)):
        try:
            find_interpreter(python, uv)
        except MissingPythonError:
            missing.append(python)
    usable = [x for x in cells if x.python not in missing or matrix.is_conda(x)]
    if usable and missing:
        notes.append(f"Python {' and '.join(missing)} is left out, since this machine lacks it.")
    return usable or cells
