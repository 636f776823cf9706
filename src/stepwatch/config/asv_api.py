"""The controlling process's only door to asv, so that both tools name and expand things alike."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from stepwatch.errors import UsageError
from stepwatch.model.records import Environment

_ALIAS = "_stepwatch_asv"


class Command(NamedTuple):
    argv: list[str]
    variables: dict[str, str]
    accepted_statuses: set[int] | None
    folder: str | None


def expand_matrix(
    *,
    environment_type: str,
    name_prefix: str,
    pythons: Sequence[str],
    matrix: Mapping[str, Any],
    include: Sequence[Mapping[str, Any]],
    exclude: Sequence[Mapping[str, Any]],
    is_explicit: bool,
    adjust: Callable[[dict[str, str]], dict[str, str]],
) -> Iterator[Environment]:
    """`is_explicit` leaves out `include`. `adjust` has the last word on each cell's packages."""
    environment, util = _module("environment"), _module("util")
    rules = SimpleNamespace(matrix=matrix, include=include, exclude=exclude)
    try:
        cells = list(environment.iter_matrix(environment_type, pythons, rules, is_explicit))
    except util.UserError as error:
        raise UsageError(f"{error}. Correct `matrix`, `include` or `exclude`.") from None
    for cell in cells:
        python, requirements, tagged = environment._parse_matrix_entries(cell)
        requirements = adjust(requirements)
        yield Environment(
            name=environment.get_env_name(name_prefix, python, requirements, tagged),
            python=python,
            requirements=requirements,
            variables={name: value for (_, name), value in tagged.items()},
            build_variables={name: v for (tag, name), v in tagged.items() if tag == "build"},
        )


def existing_environment_name(executable: Path) -> str:
    environment = _module("environment")
    return str(environment.get_env_name("existing", str(executable).replace("/", "_"), {}, {}))


def parse_command(template: str, variables: Mapping[str, str]) -> Command:
    """Fill in `{build_dir}` and the like, and split off `in-dir=`, `return-code=` and `X=y`."""
    from asv import util  # Beside a build, loading all of it costs little.

    try:
        return Command(*util.interpolate_command(template, variables))
    except (util.UserError, ValueError, IndexError) as error:
        raise UsageError(f"Cannot read the config's command {template!r}: {error}") from None


def result_file_name(machine: str, commit: str, env: str) -> str:
    results = _module("results")
    return str(results.get_filename(machine, commit, env))


def upgrade_result_file(document: dict[str, Any]) -> dict[str, Any]:
    """Format 1 to format 2, in memory."""
    results, util = _module("results"), _module("util")
    try:
        return {**results.Results.update_to_2(document), "version": 2}
    except util.UserError as error:
        raise ValueError(str(error)) from None


def describe_machine() -> dict[str, str]:
    machine = _module("machine")
    return dict(machine.Machine.get_defaults())


def runner_packages() -> list[Path]:
    """The pure-Python packages that the probe needs, as installed beside stepwatch."""
    specs = (find_spec(name) for name in ("asv_runner", "pympler"))
    return [Path(spec.origin).parent for spec in specs if spec and spec.origin]


def _module(name: str) -> Any:
    """Under another package name, since `import asv` loads all its commands and plugins.

    With the plain import, a small `run` takes 1.09 s of CPU time instead of 0.89 s.
    """
    if _ALIAS not in sys.modules:
        spec = find_spec("asv")
        assert spec
        assert spec.submodule_search_locations
        sys.modules[_ALIAS] = ModuleType(_ALIAS)
        sys.modules[_ALIAS].__path__ = list(spec.submodule_search_locations)
    return import_module(f"{_ALIAS}.{name}")
