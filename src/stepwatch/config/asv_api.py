"""The controlling process's only door to asv, so that both tools name and expand things alike.

Imports are inside the functions: importing asv loads all its plugins.
"""

from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from stepwatch.errors import UsageError
from stepwatch.model import Environment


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
) -> Iterator[Environment]:
    from asv import environment, util

    rules = SimpleNamespace(matrix=matrix, include=include, exclude=exclude)
    try:
        cells = list(environment.iter_matrix(environment_type, pythons, rules))
    except util.UserError as error:
        raise UsageError(f"{error}. Correct `matrix`, `include` or `exclude`.") from None
    for cell in cells:
        python, requirements, tagged = environment._parse_matrix_entries(cell)
        yield Environment(
            name=environment.get_env_name(name_prefix, python, requirements, tagged),
            python=python,
            requirements=requirements,
            variables={name: value for (_, name), value in tagged.items()},
            build_variables={name: v for (tag, name), v in tagged.items() if tag == "build"},
        )


def existing_environment_name(executable: Path) -> str:
    from asv import environment

    return str(environment.get_env_name("existing", str(executable).replace("/", "_"), {}, {}))


def parse_command(template: str, variables: Mapping[str, str]) -> Command:
    """Fill in `{build_dir}` and the like, and split off `in-dir=`, `return-code=` and `X=y`."""
    from asv import util

    try:
        return Command(*util.interpolate_command(template, variables))
    except (util.UserError, ValueError, IndexError) as error:
        raise UsageError(f"Cannot read the config's command {template!r}: {error}") from None


def result_file_name(machine: str, commit: str, env: str) -> str:
    from asv import results

    return str(results.get_filename(machine, commit, env))


def upgrade_result_file(document: dict[str, Any]) -> dict[str, Any]:
    """Format 1 to format 2, in memory."""
    from asv import results, util

    try:
        return {**results.Results.update_to_2(document), "version": 2}
    except util.UserError as error:
        raise ValueError(str(error)) from None


def sample_statistics(samples: Sequence[float], number: int) -> dict[str, float]:
    from asv import results

    return dict(results.compute_stats(samples, number)[1])


def describe_machine() -> dict[str, str]:
    from asv import machine

    return dict(machine.Machine.get_defaults())


def runner_packages() -> list[Path]:
    """The pure-Python packages that the probe needs, as installed beside stepwatch."""
    specs = (find_spec(name) for name in ("asv_runner", "pympler"))
    return [Path(spec.origin).parent for spec in specs if spec and spec.origin]
