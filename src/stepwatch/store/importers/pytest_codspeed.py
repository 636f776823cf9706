"""Read the wall times that `pytest --codspeed` leaves in `.codspeed/`."""

import re
from pathlib import Path
from typing import Annotated, Any

import msgspec

from stepwatch.model.records import Environment, Revision
from stepwatch.store.importers.node_ids import value_of_test
from stepwatch.store.importers.records import NO_COMMIT, FileHistory, Run, decoded_as
from stepwatch.store.limits import LARGEST_VALUE

NAME = "pytest-codspeed"

_FIRST_TO_TIME_ONE_CALL = (3, 2)
"""Before this version, the statistics are those of a whole round."""


class _Stats(msgspec.Struct):
    median_ns: Annotated[float, msgspec.Meta(ge=0, le=LARGEST_VALUE)]
    iter_per_round: Annotated[int, msgspec.Meta(ge=1, le=2**62)] = 1


class _Test(msgspec.Struct):
    uri: Annotated[str, msgspec.Meta(min_length=1)]
    stats: _Stats


class _Creator(msgspec.Struct):
    version: str


class _Instrument(msgspec.Struct):
    type: str


class _Python(msgspec.Struct):
    sysconfig: dict[str, Any] = {}


class _File(msgspec.Struct):
    creator: _Creator
    instrument: _Instrument
    benchmarks: list[_Test] = []
    python: _Python = msgspec.field(default_factory=_Python)


def read_pytest_codspeed(document: dict[str, Any], path: Path, commit: str | None) -> FileHistory:
    """The file names neither commit nor host, and only its name says when it was written."""
    file = decoded_as(_File, document, NAME)
    if file.instrument.type != "walltime":
        raise ValueError(
            f"{NAME} wrote it in the mode {file.instrument.type[:60]!r}, which keeps no values "
            "in the file. Run pytest with --codspeed-mode=walltime"
        )
    if not commit:
        raise ValueError(f"it is {NAME}'s, and {NO_COMMIT}")
    stamp = re.search(r"results_(\d{13})\b", path.name)
    measured = int(stamp[1]) if stamp else path.stat().st_mtime_ns // 10**6
    python = ".".join(map(str, _first_two(str(file.python.sysconfig.get("py_version_short")))))
    environment = Environment("codspeed" + f"-py{python}" * bool(python), python)
    is_of_rounds = _first_two(file.creator.version) < _FIRST_TO_TIME_ONE_CALL
    values = []
    for test in file.benchmarks:
        seconds = test.stats.median_ns / 1e9 / (test.stats.iter_per_round if is_of_rounds else 1)
        values.append(value_of_test(test.uri, seconds, commit, environment.name, measured))
    return FileHistory(
        "pytest-codspeed",
        revisions={commit: Revision(commit, measured)},
        environments={environment.name: environment},
        runs=[Run(NAME, {}, values)],
    )


def _first_two(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", version)[:2]))
