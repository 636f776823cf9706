"""The rows of asv's result file for one revision, from the cells that the logs hold."""

import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stepwatch.model.records import Row
from stepwatch.stats.sample_summary import summarise
from stepwatch.store import limits
from stepwatch.store.cells import LoggedCells
from stepwatch.store.history import History

log = logging.getLogger(__name__)

_NAN = msgspec.Raw(b"NaN")
"""asv has NaN for skipped or not measured, and null for failed."""
_UNBOUNDED = msgspec.Raw(b"-Infinity"), msgspec.Raw(b"Infinity")
"""The interval of a single sample. msgspec would write null."""

Precedence = tuple[bool, int]
"""A value goes before a failure, and then the newer before the older."""


class _Grid(NamedTuple):
    """One version of a benchmark."""

    version: str | None
    axes: list[list[str]]
    cells: list[int]
    """For each combination in asv's order, its cell, or -1."""


class ResultRows:
    def __init__(self, history: History) -> None:
        self._history = history
        self._last: tuple[list[Row], dict[str, list[_Grid]]] = [], {}

    def precedence(self, cells: LoggedCells) -> dict[str, Precedence]:
        """By benchmark."""
        ranks = _ranks(cells)
        return {
            name: max(ranks[cell] for grid in grids for cell in grid.cells)
            for name, grids in self._grids(cells).items()
        }

    def of(self, cells: LoggedCells) -> dict[str, list[Any]]:
        """asv has room for one version of a benchmark: the newest that has a value."""
        versions = self._grids(cells)
        ranks = _ranks(cells) if any(grids[1:] for grids in versions.values()) else []
        grids = [
            max(each, key=lambda grid: max(ranks[i] for i in grid.cells)) if each[1:] else each[0]
            for each in versions.values()
        ]
        order = [cell for grid in grids for cell in grid.cells]
        # What is added to the end of each column stands for the cells that were not measured.
        blanks: tuple[Any, ...] = _NAN, -math.inf, 0, *[None] * 7
        padded = ([*column, blank] for column, blank in zip(_columns(cells), blanks, strict=True))
        result, started, seconds, *timing = ([each[i] for i in order] for each in padded)
        rows, end = {}, 0
        for name, grid in zip(versions, grids, strict=True):
            span = slice(end, end := end + len(grid.cells))
            values = result[span] if result[span].count(None) < len(grid.cells) else None
            rows[name] = [values, grid.axes, grid.version, max(started[span]), sum(seconds[span])]
            if any(timing[-1][span]):
                rows[name] += [column[span] for column in timing]
        return rows

    def _grids(self, cells: LoggedCells) -> dict[str, list[_Grid]]:
        """By benchmark. A revision mostly has the same rows as the one before it."""
        rows = cells.rows()
        if rows != self._last[0]:
            grids = defaultdict(list)
            for name, grid in self._lay_out(rows):
                grids[name].append(grid)
            self._last = rows, grids
        return self._last[1]

    def _lay_out(self, rows: Sequence[Row]) -> Iterator[tuple[str, _Grid]]:
        versions: dict[tuple[str, str, int], dict[tuple[str, ...], int]] = defaultdict(dict)
        for row, cell in sorted(zip(rows, itertools.count())):
            versions[row.benchmark, row.version, len(row.params)][row.params] = cell
        allowance = limits.Allowance()
        for (name, version, _), cells in versions.items():
            declared = self._history.benchmark_of(Row(name, version, ())).params
            axes = [
                list(dict.fromkeys([*(declared[i] if i < len(declared) else ()), *values]))
                for i, values in enumerate(zip(*cells, strict=True))
            ]
            try:
                allowance.spend(name, axes)
            except ValueError as error:
                log.warning("asv will not see %s: %s.", name, error)
                continue
            grid = [cells.get(params, -1) for params in itertools.product(*axes)]
            yield name, _Grid(version or None, axes, grid)


def _ranks(cells: LoggedCells) -> list[Precedence]:
    """With one more at the end, for the cells that were not measured."""
    own = ~np.isnan(cells.last("value")) & cells.last_is("anchor", False)
    return [*zip(own.tolist(), cells.started().tolist(), strict=True), (False, 0)]


def _columns(cells: LoggedCells) -> list[list[Any]]:
    """A list of the cells for each of asv's columns from `result` on, but for the benchmark's."""
    values = cells.values()
    result = values.tolist()
    failed = cells.failed()
    for cell in np.flatnonzero(np.isnan(values)).tolist():
        result[cell] = None if failed[cell] else _NAN
    samples, lengths = cells.samples(cells.column("number") > 0)
    listed, ends = samples.tolist(), lengths.cumsum().tolist()
    timing = [
        *summarise(samples, lengths).tolist(),
        cells.last("number").clip(min=1).tolist(),
        lengths.tolist(),
        [listed[start:end] for start, end in itertools.pairwise([0, *ends])],
    ]
    for cell in np.flatnonzero(lengths == 1).tolist():
        timing[0][cell], timing[1][cell] = _UNBOUNDED
    for cell, column in itertools.product(np.flatnonzero(lengths == 0).tolist(), timing):
        column[cell] = None
    return [
        result,
        cells.started().tolist(),
        cells.total(cells.column("duration")).tolist(),
        *timing,
    ]
