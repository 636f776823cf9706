"""The lines of a CSV that `stepwatch export` wrote, also after a spreadsheet saved it."""

import csv
import io
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec

from stepwatch.store.csv_text import unmarked
from stepwatch.store.importers.foreign import ForeignFileError
from stepwatch.store.importers.records import moment_of
from stepwatch.store.limits import LARGEST_VALUE

_TEXTS = ("machine", "env", "benchmark", "version", "metric", "unit", "revision")
_REQUIRED = (*_TEXTS, "params", "date", "measured", "value")
_NAMES = ("env", "benchmark", "version", "unit")
_HEADER = re.compile(r"(?im)^(?=.*\bbenchmark\b)(?=.*\brevision\b)(?=.*\bmeasured\b)")
_DIRECTIONS = {"true": True, "1": True, "false": False, "0": False, "": None}


class Line(NamedTuple):
    number: int
    machine: str
    env: str
    benchmark: str
    version: str
    metric: str
    unit: str
    revision: str
    param_names: tuple[str, ...]
    params: tuple[str, ...]
    date: int
    measured: int
    value: float
    higher_is_better: bool | None
    package: str | None
    """Empty for a commit. This and the last are None in an export that lacks the column."""


def read_lines(text: str) -> Iterator[Line]:
    # A title may stand above the header.
    above = len(text) - len(text.lstrip())
    if found := _HEADER.search(text):
        above = found.start()
    skipped, text = text.count("\n", 0, above), text[above:]
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    # An export has no spaces around this word, in its header or as a metric. Where there are
    # some, all cells are padded. Elsewhere a space may be part of a name.
    edge = f"(?:{delimiter}|^|\r?$)"
    padded = bool(re.search(f'(?im){edge}( +"?value"? *|"?value"? +){edge}', text))
    source = io.StringIO(text, newline="")
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=padded, strict=not padded)
    rows = (cells for cells in reader if any(map(str.strip, cells)))
    try:
        header = ["_".join(name.lower().split()) for name in next(rows, [])]
    except csv.Error:
        header = []
    _check_header(header)
    marks: set[str] = set()
    try:
        for cells in rows:
            if len(cells) != len(header):
                raise ValueError(f"it has {len(cells)} cells, and the header has {len(header)}")
            named = {
                name: cell if name in _NAMES and not padded else cell.strip()
                for name, cell in zip(header, cells, strict=True)
            }
            if delimiter == ";":  # Spreadsheets take semicolons where the decimal mark is a comma.
                marks.update(mark for mark in ".," if mark in named["value"])
                if len(marks) > 1:
                    raise ValueError("the values have both points and commas. Use one of them")
                named["value"] = named["value"].replace(",", ".")
            yield _line(skipped + reader.line_num, named)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"line {skipped + reader.line_num}: {error}") from None


def _check_header(header: list[str]) -> None:
    lacking = [name for name in _REQUIRED if name not in header]
    if len(lacking) == len(_REQUIRED):
        raise ForeignFileError("text that does not begin with the header of an export")
    if lacking:
        problem = f"lacks these columns of an export: {', '.join(lacking)}"
        if len(lacking) > len(_REQUIRED) / 2:
            raise ForeignFileError(f"a table that {problem}")
        raise ValueError(f"it {problem}")
    if twice := [name for name in _REQUIRED if header.count(name) > 1]:
        raise ValueError(f"it has two columns named {twice[0]}")


def _line(number: int, cells: dict[str, str]) -> Line:
    machine, env, benchmark, version, metric, unit, revision = (_text(cells[x]) for x in _TEXTS)
    if blank := [x for x in ("machine", "benchmark", "metric", "revision") if not cells[x]]:
        raise ValueError(f"its {blank[0]} is empty")
    direction = cells.get("higher_is_better", "")
    if direction.lower() not in _DIRECTIONS:
        raise ValueError(f"higher_is_better is {direction[:60]!r}. Write True or False")
    return Line(
        number,
        machine,
        env,
        benchmark,
        version,
        metric,
        unit,
        revision,
        *_params(cells["params"]),
        _moment(cells["date"]),
        _moment(cells["measured"]),
        _number(cells["value"]),
        _DIRECTIONS[direction.lower()],
        _text(cells["package"]) if "package" in cells else None,
    )


# Cells repeat on thousands of lines, which then share one object.
_text = lru_cache(maxsize=2**16)(unmarked)


@lru_cache(maxsize=2**16)
def _params(cell: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    try:
        params = msgspec.json.decode(cell or "{}", type=dict[str, str])
    except ValueError:
        raise ValueError(f"its params, {cell[:60]!r}, are no JSON object of texts") from None
    return (*params,), (*params.values(),)


@lru_cache(maxsize=2**16)
def _moment(cell: str) -> int:
    return moment_of(cell) if cell else 0


def _number(cell: str) -> float:
    try:
        if abs(value := float(cell)) <= LARGEST_VALUE:
            return value
    except ValueError:
        pass
    raise ValueError(f"its value, {cell[:60]!r}, is no number of the form 1234.5")
