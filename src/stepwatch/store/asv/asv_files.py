"""Read asv's result files."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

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

_Row = TypeVar("_Row")
_NULL = msgspec.Raw(b"null")


class Columns(msgspec.Struct, array_like=True, gc=False):
    """The start of a benchmark's row, as asv orders it. Decoding skips the columns that follow."""

    result: list[float | bool | None] | None = None
    params: msgspec.Raw = _NULL
    """Left as JSON, since nearly every file repeats it. See `axes_in`."""
    version: str | None = None
    started_at: Moment | None = None
    duration: float | None = None


class AsvFile(msgspec.Struct, Generic[_Row], kw_only=True):
    """Format 2."""

    commit_hash: Annotated[str, msgspec.Meta(min_length=1)]
    env_name: str
    date: Moment
    params: dict[str, Any]
    python: str
    requirements: dict[str, str | None] = {}
    result_columns: list[str]
    results: dict[str, _Row]
    env_vars: dict[str, str] = {}
    durations: dict[str, float | None] = {}
    version: int = 0


class ResultFile(AsvFile[Any], kw_only=True):
    """With every column, to be written again."""

    version: int = 2

    def rows(self) -> Iterator[AsvRow]:
        for benchmark, cells in self.results.items():
            listed = cells if isinstance(cells, list) else [str(cells)]
            columns = dict(zip(self.result_columns, listed, strict=False))
            yield AsvRow(self.commit_hash, self.env_name, benchmark, columns)


_DECODER = msgspec.json.Decoder(AsvFile[Columns], strict=False)
_AXES_DECODER = msgspec.json.Decoder(list[list[str]] | None)


def in_milliseconds(moments: Any) -> Any:
    """Of a number or an array. Scripts that imitate asv often write seconds."""
    return moments * (1 + 999 * ((_SECONDS.start <= moments) & (moments < _SECONDS.stop)))


def decode_values(content: bytes) -> tuple[AsvFile[Columns], list[str]]:
    """Return a result file with only its `Columns`, and the reasons why rows were left out."""
    with suppress(*limits.UNDECODABLE):
        file = _DECODER.decode(_as_valid_json(content))
        limits.check_nesting([file.params])
        names = Columns.__struct_fields__
        if file.version == 2 and tuple(file.result_columns[: len(names)]) == names:
            return file, []
    # It has another format, encoding or order of columns, or a bad row, which costs only itself.
    whole, results, flaws = _in_format_2(decode_object(content)), {}, []
    for row in whole.rows():
        try:
            results[row.benchmark] = columns_of(row)
        except ValueError as error:
            flaws.append(f"{row.benchmark}: {error}")
    return replace(whole, results=results), flaws


def decode_unchecked(content: bytes) -> Any:
    """Decode a file that was checked before. This is several times quicker than `json`."""
    with suppress(*limits.UNDECODABLE):
        return msgspec.json.decode(_as_valid_json(content))
    return json.loads(content)


def _as_valid_json(content: bytes) -> bytes:
    """In quotes, asv's bare NaN is valid JSON. One that was inside a string breaks the syntax."""
    return content.replace(b"NaN", b'"NaN"')


def columns_of(row: AsvRow) -> Columns:
    """Raises ValueError for a row that cannot be used."""
    result, params, *rest = map(row.columns.get, Columns.__struct_fields__)
    if isinstance(result, list) and not all(isinstance(x, int | float | None) for x in result):
        raise ValueError("its result is not a number")
    columns = msgspec.convert([result, msgspec.Raw(msgspec.json.encode(params)), *rest], Columns)
    axes_in(columns.params, len(columns.result or ()))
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


def axes_in(params: msgspec.Raw | bytes, results: int = 0) -> list[list[str]]:
    """Raises ValueError if they are too many, or do not fit this number of results."""
    axes = _AXES_DECODER.decode(params) or []
    if results not in (0, count := limits.count_combinations(axes)):
        raise ValueError(f"it has {results} results for {count} sets of parameters")
    return axes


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


def as_result_file(document: dict[str, Any]) -> ResultFile:
    """Raises ValueError unless every row can be used and the whole file is within its limits."""
    file, allowance = _in_format_2(document), limits.Allowance()
    for row in file.rows():
        allowance.spend(row.benchmark, axes_in(columns_of(row).params))
    return file


def _in_format_2(document: dict[str, Any]) -> ResultFile:
    if document.get("version") == 1:
        try:
            document = asv_api.upgrade_result_file(document)
        except (TypeError, LookupError, AttributeError, OverflowError) as error:
            raise ValueError(f"it does not keep to format 1: {error}") from None
    if document.get("version") != 2:
        raise ValueError(f"its format is {document.get('version')!r}, not 1 or 2")
    return msgspec.convert(document, ResultFile)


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
    for params, value in zip(combinations(axes_in(columns.params)), results, strict=False):
        row = Row(asv_row.benchmark, columns.version or "", params)
        yield cell_round(asv_row.revision, asv_row.env, row, columns.started_at or 0, value)


def cell_round(revision: str, env: str, row: Row, started: int, value: float | None) -> Round:
    if value is None:
        return Round(revision, env, row, started, "asv", failure=UNKNOWN_FAILURE)
    if abs(value) <= limits.LARGEST_VALUE:
        return Round(revision, env, row, started, "asv", samples=(float(value),))
    return Round(revision, env, row, started, "asv", skipped=NO_NUMBER)
