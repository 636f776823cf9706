"""An asv result file as a few arrays, for stores with millions of values."""

import itertools
import math
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwatch.model.records import Environment, Round, Row
from stepwatch.store import limits
from stepwatch.store.asv import asv_files
from stepwatch.store.coverage import Coverage, shared
from stepwatch.store.logs.segment import Segment
from stepwatch.store.rounds import Place, Rounds


@dataclass(frozen=True, eq=False)
class Layout:
    """Which row each cell is. Most files of a store share one."""

    rows: list[Row]
    widths: list[int]
    """How many cells each benchmark has."""

    @cached_property
    def row_set(self) -> frozenset[Row]:
        return frozenset(self.rows)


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
    failed: NDArray[np.bool_]
    started: NDArray[np.int64]
    """For each benchmark, as is the next. Zero where the file does not say."""
    seconds: NDArray[np.float64]
    flaws: list[str]
    """Why benchmarks were left out."""
    path: Path

    @property
    def env(self) -> str:
        return self.environment.name

    @cached_property
    def calls_per_sample(self) -> NDArray[np.float32]:
        """Each cell's `stats_number`, or NaN. It is read only on demand, as few steps need it."""
        found: list[object] = []
        # The file may be in format 1, or have changed since its cells were read.
        with suppress(*limits.UNUSABLE):
            document = asv_files.decode_unchecked(limits.read_bounded(self.path))
            column = document["result_columns"].index("stats_number")
            for width in filter(None, self.layout.widths):
                row = document["results"][self.layout.rows[len(found)].benchmark]
                own = row[column] if column < len(row) else None
                found += own if type(own) is list and len(own) == width else [None] * width
        calls = np.full(len(self.values), np.nan, np.float32)
        calls[: len(found)] = [n if type(n) is int and 0 < n < 2**62 else np.nan for n in found]
        return calls

    def rounds(self, known: Container[tuple[str, int]] = ()) -> Iterator[Round]:
        """Yield a round for each cell, except of the benchmarks whose name and start are known."""
        values: list[float | None] = self.values.tolist()
        for cell in np.flatnonzero(self.failed).tolist():
            values[cell] = None
        rows, end = self.layout.rows, 0
        for width, started in zip(self.layout.widths, self.started.tolist(), strict=True):
            start, end = end, end + width
            if width and (rows[start].benchmark, started) not in known:
                for row, value in zip(rows[start:end], values[start:end], strict=True):
                    yield asv_files.cell_round(self.revision, self.env, row, started, value)

    def as_segment(self, machine: str) -> Segment:
        rows = self.layout.row_set
        lacking = [self.layout.rows[cell] for cell in np.flatnonzero(np.isnan(self.values))]
        valued = shared(rows.difference(lacking)) if lacking else rows
        coverage = {Place(self.env, self.revision): Coverage(rows, rows, valued)} if rows else {}
        return Segment(machine, coverage, lambda: Rounds.of([*self.rounds()]))


def read_cells(content: bytes, path: Path) -> FileCells:
    """Raises ValueError for a file that cannot be used."""
    file, flaws = asv_files.decode_values(content)
    lines = [*file.results.values()]
    layout, misfits = _layout(
        (*file.results,),
        (*[line.version for line in lines],),
        (*[bytes(line.params) for line in lines],),
        (*[len(line.result or ()) for line in lines],),
    )
    if misfits:
        lines = [line for name, line in file.results.items() if name not in misfits]
    cells: list[float | None] = []
    for line, width in zip(lines, layout.widths, strict=True):
        cells += line.result or [None] * width
    values = np.array(cells, np.float64)
    lacking = np.flatnonzero(~(np.abs(values) <= limits.LARGEST_VALUE))
    values[lacking] = math.nan
    failed = np.zeros(len(cells), np.bool_)
    failed[[i for i in lacking.tolist() if cells[i] is None]] = True
    durations = {name: x for name, x in file.durations.items() if x and 0 < x < 1e6}
    requirements = {name: each or "" for name, each in file.requirements.items()}
    return FileCells(
        revision=file.commit_hash,
        date=asv_files.in_milliseconds(file.date),
        environment=Environment(file.env_name, file.python, requirements, file.env_vars),
        machine_details=file.params,
        build_seconds=durations.get("<build>"),
        preparing_seconds=sum(durations.values()),
        layout=layout,
        values=values,
        failed=failed,
        started=asv_files.in_milliseconds(np.array([x.started_at or 0 for x in lines], np.int64)),
        seconds=np.array([line.duration or 0 for line in lines], np.float64),
        flaws=[*flaws, *(f"{name}: {why}" for name, why in misfits.items())],
        path=path,
    )


@lru_cache(maxsize=256)
def _layout(*columns: tuple[Any, ...]) -> tuple[Layout, dict[str, str]]:
    """Lay out the benchmarks with these names, versions, parameters and numbers of results.

    The second result says, by name, why some of them are left out.
    """
    kept, misfits, allowance = [], {}, limits.Allowance()
    for name, version, params, results in zip(*columns, strict=True):
        try:
            axes = asv_files.axes_in(params, results)
        except ValueError as error:
            misfits[name] = str(error)
        else:
            allowance.spend(name, axes)
            kept.append((name, version or "", params))
    rows = [_rows_of(*each) for each in kept]  # Only now that the whole file is within its limits.
    return Layout([*itertools.chain(*rows)], [*map(len, rows)]), misfits


@lru_cache(maxsize=16_384)
def _rows_of(name: str, version: str, params: bytes) -> list[Row]:
    """Layouts share their rows."""
    return [Row(name, version, x) for x in asv_files.combinations(asv_files.axes_in(params))]
