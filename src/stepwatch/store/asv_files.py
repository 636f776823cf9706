"""Read asv's result files."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from stepwatch.config import asv_api
from stepwatch.model import Benchmark, Failure, Round, Row
from stepwatch.store.log import AsvRow

BENCHMARKS_FILE = "benchmarks.json"
MACHINE_FILE = "machine.json"
UNKNOWN_FAILURE = Failure("unknown", "asv stored no cause")

_MOST_COMBINATIONS = 100_000

CommitHash = Annotated[str, msgspec.Meta(min_length=1)]
Moment = Annotated[int, msgspec.Meta(ge=-(10**13), le=10**14)]


class ResultFile(msgspec.Struct):
    """Format 2."""

    commit_hash: CommitHash
    env_name: str
    date: Moment
    params: dict[str, Any]
    python: str
    requirements: dict[str, str | None]
    result_columns: list[str]
    results: dict[str, Any]
    env_vars: dict[str, str] = {}
    durations: dict[str, float | None] = {}
    version: int = 2

    def rows(self) -> Iterator[AsvRow]:
        for benchmark, cells in self.results.items():
            listed = cells if isinstance(cells, list) else [str(cells)]
            columns = dict(zip(self.result_columns, listed, strict=False))
            yield AsvRow(self.commit_hash, self.env_name, benchmark, columns)


class Columns(msgspec.Struct):
    result: list[Any] | None = None
    params: list[list[str]] | None = None
    version: str | None = None
    started_at: Moment | None = None
    duration: float | None = None


def columns_of(row: AsvRow) -> Columns:
    """Raises ValueError for a row that cannot be used."""
    columns = msgspec.convert(row.columns, Columns)
    check_combinations(columns.params or [])
    check_width(columns.result, math.prod(map(len, columns.params or [])))
    if not all(isinstance(value, int | float | None) for value in columns.result or ()):
        raise ValueError("its result is not a number")
    return columns


def combinations(axes: Sequence[Sequence[str]]) -> Iterator[tuple[str, ...]]:
    """Old asv let values share a `repr`. They get numbers, as today's asv gives them."""

    def distinct(axis: Sequence[str]) -> Iterator[str]:
        totals, seen = Counter(axis), Counter[str]()
        for value in axis:
            yield f"{value} ({seen[value]})" if totals[value] > 1 else value
            seen[value] += 1

    return itertools.product(*map(distinct, axes))


def check_combinations(axes: Sequence[Sequence[str]]) -> None:
    if math.prod(map(len, axes)) > _MOST_COMBINATIONS:
        raise ValueError(f"it has over {_MOST_COMBINATIONS:,} combinations of parameters")


def check_width(result: Sequence[object] | None, combinations: int) -> None:
    if result and len(result) != combinations:
        raise ValueError(f"it has {len(result)} results for {combinations} sets of parameters")


def read_object(path: Path) -> dict[str, Any]:
    return decode_object(path.read_bytes())


def decode_object(content: bytes) -> dict[str, Any]:
    # The standard decoder, since asv writes a bare NaN for a skip.
    document = json.loads(content)
    if not isinstance(document, dict):
        raise ValueError("it holds no JSON object")
    return document


def read_result_file(path: Path) -> ResultFile:
    """Raises ValueError or OSError for a file that cannot be used."""
    return as_result_file(read_object(path))


def as_result_file(document: dict[str, Any]) -> ResultFile:
    if document.get("version") == 1:
        document = asv_api.upgrade_result_file(document)
    if document.get("version") != 2:
        raise ValueError(f"its format is {document.get('version')!r}, not 1 or 2")
    return msgspec.convert(document, ResultFile)


def read_benchmarks(path: Path) -> list[Benchmark]:
    fields = ["version", "type", "unit", "params", "param_names"]
    fields += ["higher_is_better", "size_param", "size_bytes"]
    return [
        msgspec.convert(
            {"name": name, "asv": entry} | {k: entry[k] for k in fields if entry.get(k)}, Benchmark
        )
        for name, entry in read_object(path).items()
        if isinstance(entry, dict)
    ]


def rounds_of(asv_row: AsvRow) -> Iterator[Round]:
    """Each cell as one round that has no partner."""
    columns = columns_of(asv_row)
    results = columns.result or itertools.repeat(None)
    for params, value in zip(combinations(columns.params or []), results, strict=False):
        yield Round(
            asv_row.revision,
            asv_row.env,
            Row(asv_row.benchmark, columns.version or "", params),
            started=columns.started_at or 0,
            launch="asv",
            samples=(float(value),) if value is not None and math.isfinite(value) else (),
            skipped=None if value is None or math.isfinite(value) else f"asv stored {value}",
            failure=UNKNOWN_FAILURE if value is None else None,
        )
