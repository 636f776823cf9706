"""An asv result file as a few arrays, for stores with millions of values."""

import itertools
import math
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stepwatch.model.records import Environment, Moment, Round, Row
from stepwatch.store import limits
from stepwatch.store.asv import asv_files
from stepwatch.store.columns import Place, RoundColumns
from stepwatch.store.coverage import Coverage
from stepwatch.store.logs.segment import Segment

_USUAL_COLUMNS = ["result", "params", "version", "started_at", "duration"]
_NO_PARAMS = msgspec.Raw(b"null")


class _Line(msgspec.Struct, array_like=True, gc=False):
    """The start of a benchmark's row. The decoder skips the columns that follow."""

    result: list[float | None] | None = None
    params: msgspec.Raw = _NO_PARAMS
    version: str | None = None
    started_at: Moment | None = None
    duration: float | None = None


class _File(msgspec.Struct, gc=False):
    version: int
    commit_hash: asv_files.CommitHash
    env_name: str
    date: Moment
    params: dict[str, Any]
    python: str
    result_columns: list[str]
    results: dict[str, _Line]
    durations: dict[str, float | None] = {}
    requirements: dict[str, str | None] = {}
    env_vars: dict[str, str] = {}


_DECODER = msgspec.json.Decoder(_File, strict=False)
_PARAMS_DECODER = msgspec.json.Decoder(list[list[str]] | None)


@dataclass(frozen=True, eq=False)
class Layout:
    """Which row each cell is. Most files of a store share one."""

    rows: list[Row]
    widths: list[int]
    """How many cells each benchmark has."""


@dataclass(frozen=True)
class FileCells:
    revision: str
    date: int
    environment: Environment
    machine_details: dict[str, Any]
    build_seconds: float | None
    preparing_seconds: float
    """The build and every `setup_cache`."""
    layout: Layout
    values: NDArray[np.float64]
    """NaN where the cell failed or was skipped."""
    failed: NDArray[np.intp]
    started: NDArray[np.int64]
    """For each benchmark, as is the next. Zero where the file does not say."""
    seconds: NDArray[np.float64]
    flaws: list[str]
    """Why benchmarks were left out."""
    path: Path | None = None

    @property
    def env(self) -> str:
        return self.environment.name

    def rounds(self, known: Container[tuple[str, int]] = ()) -> Iterator[Round]:
        """Without the benchmarks whose name and start are known."""
        values: list[float | None] = self.values.tolist()
        for cell in self.failed.tolist():
            values[cell] = None
        rows, end = self.layout.rows, 0
        for width, started in zip(self.layout.widths, self.started.tolist(), strict=True):
            start, end = end, end + width
            if width and (rows[start].benchmark, started) not in known:
                for row, value in zip(rows[start:end], values[start:end], strict=True):
                    yield asv_files.cell_round(self.revision, self.env, row, started, value)

    def as_segment(self, machine: str) -> Segment:
        rows = _rows_without(self.layout, b"")
        valued = _rows_without(self.layout, np.flatnonzero(np.isnan(self.values)).tobytes())
        coverage = {Place(self.env, self.revision): Coverage(rows, rows, valued)} if rows else {}
        return Segment(machine, coverage, lambda: RoundColumns.of([*self.rounds()]))


@lru_cache(maxsize=256)
def _rows_without(layout: Layout, cells: bytes) -> frozenset[Row]:
    left_out = {layout.rows[cell] for cell in np.frombuffer(cells, np.intp).tolist()}
    return frozenset(layout.rows) - left_out


class CellReader:
    def __init__(self) -> None:
        self._layouts: dict[tuple[object, ...], Layout] = {}
        self._environments: dict[str, Environment] = {}
        self._rows: dict[tuple[str, str | None, bytes], list[Row]] = {}

    def read(self, content: bytes, path: Path | None = None) -> FileCells:
        """Raises ValueError for a file that cannot be used."""
        file, flaws = _decode(content)
        layout = self._known_layout(file.results)
        if layout is None:
            file.results = _fitting(file.results, flaws)
            layout = self._layout(file.results)
        lines = file.results.values()
        cells: list[float | None] = []
        for line, width in zip(lines, layout.widths, strict=True):
            cells += line.result or [None] * width
        values = np.array(cells, dtype=np.float64)
        lacking = np.flatnonzero(~(np.abs(values) <= limits.LARGEST_VALUE))
        values[lacking] = math.nan
        started = [asv_files.in_milliseconds(line.started_at or 0) for line in lines]
        durations = {name: x for name, x in file.durations.items() if x and 0 < x < 1e6}
        requirements = {name: each or "" for name, each in file.requirements.items()}
        described = Environment(file.env_name, file.python, requirements, file.env_vars)
        return FileCells(
            revision=file.commit_hash,
            date=asv_files.in_milliseconds(file.date),
            environment=self._environments.setdefault(file.env_name, described),
            machine_details=file.params,
            build_seconds=durations.get("<build>"),
            preparing_seconds=sum(durations.values()),
            layout=layout,
            values=values,
            failed=np.array([i for i in lacking.tolist() if cells[i] is None], dtype=np.intp),
            started=np.array(started, dtype=np.int64),
            seconds=np.array([line.duration or 0 for line in lines], dtype=np.float64),
            flaws=flaws,
            path=path,
        )

    def _known_layout(self, lines: dict[str, _Line]) -> Layout | None:
        layout = self._layouts.get(_layout_key(lines))
        widths = [len(line.result or ()) for line in lines.values()]
        return layout if layout and widths == layout.widths else None

    def _layout(self, lines: dict[str, _Line]) -> Layout:
        if (key := _layout_key(lines)) not in self._layouts:
            rows = [self._rows_of(name, line) for name, line in lines.items()]
            self._layouts[key] = Layout([*itertools.chain(*rows)], [len(each) for each in rows])
        return self._layouts[key]

    def _rows_of(self, name: str, line: _Line) -> list[Row]:
        if (key := (name, line.version, bytes(line.params))) not in self._rows:
            axes = _PARAMS_DECODER.decode(line.params) or []
            self._rows[key] = [
                Row(name, line.version or "", x) for x in asv_files.combinations(axes)
            ]
        return self._rows[key]


def _fitting(lines: dict[str, _Line], flaws: list[str]) -> dict[str, _Line]:
    kept, allowance = {}, limits.Allowance()
    for name, line in lines.items():
        try:
            axes = _PARAMS_DECODER.decode(line.params) or []
            asv_files.check_width(line.result, limits.count_combinations(axes))
        except ValueError as error:
            flaws.append(f"{name}: {error}")
        else:
            allowance.spend(name, axes)
            kept[name] = line
    return kept


def _layout_key(lines: dict[str, _Line]) -> tuple[object, ...]:
    versions = [line.version for line in lines.values()]
    return *lines, *versions, b" ".join([line.params for line in lines.values()])


def _decode(content: bytes) -> tuple[_File, list[str]]:
    with suppress(*limits.UNDECODABLE):
        # In quotes, asv's bare NaN is valid JSON. One that was inside a string breaks the syntax.
        file = _DECODER.decode(content.replace(b"NaN", b'"NaN"'))
        limits.check_nesting([file.params])
        if file.version == 2 and file.result_columns[: len(_USUAL_COLUMNS)] == _USUAL_COLUMNS:
            return file, []
    return _decode_with_care(content)


def _decode_with_care(content: bytes) -> tuple[_File, list[str]]:
    """Any format and order of columns. A bad row costs only itself."""
    whole = asv_files.as_result_file(asv_files.decode_object(content))
    lines, flaws = {}, []
    for row in whole.rows():
        try:
            columns = asv_files.columns_of(row)
        except ValueError as error:
            flaws.append(f"{row.benchmark}: {error}")
            continue
        params = msgspec.Raw(msgspec.json.encode(columns.params))
        lines[row.benchmark] = _Line(
            columns.result, params, columns.version, columns.started_at, columns.duration
        )
    described = (whole.commit_hash, whole.env_name, whole.date, whole.params, whole.python)
    rest = dict(whole.durations), whole.requirements, whole.env_vars
    return _File(2, *described, _USUAL_COLUMNS, lines, *rest), flaws
