"""Read asv's result files."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from stepwatch.config import asv_api
from stepwatch.model.records import Benchmark, Failure, Moment, Round, Row
from stepwatch.store import limits
from stepwatch.store.log import AsvRow

BENCHMARKS_FILE = "benchmarks.json"
MACHINE_FILE = "machine.json"
UNKNOWN_FAILURE = Failure("unknown", "asv stored no cause")
NO_NUMBER = "asv stored no number"

_SECONDS = range(10**8, 10**11)
"""As milliseconds these would lie between 1970 and 1973."""

CommitHash = Annotated[str, msgspec.Meta(min_length=1)]


def in_milliseconds(moment: int) -> int:
    """asv writes milliseconds, but scripts that imitate it often write seconds."""
    return moment * 1000 if moment in _SECONDS else moment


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
    check_width(columns.result, limits.count_combinations(columns.params or []))
    if not all(isinstance(value, int | float | None) for value in columns.result or ()):
        raise ValueError("its result is not a number")
    columns.started_at = in_milliseconds(columns.started_at or 0)
    return columns


def combinations(axes: Sequence[Sequence[str]]) -> Iterator[tuple[str, ...]]:
    """Old asv let values share a `repr`. They get numbers, as today's asv gives them."""

    def distinct(axis: Sequence[str]) -> Iterator[str]:
        totals, seen = Counter(axis), Counter[str]()
        for value in axis:
            yield f"{value} ({seen[value]})" if totals[value] > 1 else value
            seen[value] += 1

    return itertools.product(*map(distinct, axes))


def check_width(result: Sequence[object] | None, combinations: int) -> None:
    if result and len(result) != combinations:
        raise ValueError(f"it has {len(result)} results for {combinations} sets of parameters")


def read_object(path: Path) -> dict[str, Any]:
    return decode_object(limits.read_bounded(path))


def decode_object(content: bytes, largest: int = limits.LARGEST_FILE) -> dict[str, Any]:
    limits.check_size(len(content), largest)
    try:
        # The standard decoder, since asv writes a bare NaN for a skip.
        document = json.loads(content)
        limits.check_nesting(document)
        msgspec.json.encode(document)  # Refuses half a surrogate pair, which no report could hold.
    except RecursionError:
        raise ValueError(f"it is nested more than {limits.DEEPEST} deep") from None
    except UnicodeError:
        raise ValueError("it is not UTF-8 text") from None
    except json.JSONDecodeError as error:
        if b"<<<<<<< " in content:
            raise ValueError("it holds a merge conflict") from None
        raise ValueError(f"it is not JSON: {error}" if content else "it is empty") from None
    if not isinstance(document, dict):
        raise ValueError("it holds no JSON object")
    return document


def read_result_file(path: Path) -> ResultFile:
    """Raises ValueError or OSError for a file that cannot be used."""
    return as_result_file(read_object(path))


def as_result_file(document: dict[str, Any]) -> ResultFile:
    if document.get("version") == 1:
        try:
            document = asv_api.upgrade_result_file(document)
        except (TypeError, LookupError, AttributeError, OverflowError) as error:
            raise ValueError(f"it does not keep to format 1: {error}") from None
    if document.get("version") != 2:
        raise ValueError(f"its format is {document.get('version')!r}, not 1 or 2")
    file, allowance = msgspec.convert(document, ResultFile), limits.Allowance()
    for row in file.rows():
        try:
            axes = columns_of(row).params
        except ValueError:
            continue  # Whoever reads the row will name it.
        allowance.spend(row.benchmark, axes or [])
    return file


def read_benchmarks(path: Path) -> Sequence[Benchmark]:
    fields = ["version", "type", "unit", "params", "param_names"]
    fields += ["higher_is_better", "size_param", "size_bytes"]
    benchmarks = [
        msgspec.convert(
            {"name": name, "asv": entry} | {k: entry[k] for k in fields if entry.get(k)}, Benchmark
        )
        for name, entry in read_object(path).items()
        if isinstance(entry, dict)
    ]
    return limits.without_oversized_grids(benchmarks)


def rounds_of(asv_row: AsvRow) -> Iterator[Round]:
    """Each cell as one round that has no partner."""
    columns = columns_of(asv_row)
    results = columns.result or itertools.repeat(None)
    for params, value in zip(combinations(columns.params or []), results, strict=False):
        row = Row(asv_row.benchmark, columns.version or "", params)
        yield cell_round(asv_row.revision, asv_row.env, row, columns.started_at or 0, value)


def cell_round(revision: str, env: str, row: Row, started: int, value: float | None) -> Round:
    if value is None:
        return Round(revision, env, row, started, "asv", failure=UNKNOWN_FAILURE)
    if abs(value) <= limits.LARGEST_VALUE:
        return Round(revision, env, row, started, "asv", samples=(float(value),))
    return Round(revision, env, row, started, "asv", skipped=NO_NUMBER)
