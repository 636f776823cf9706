"""Read a results folder into a Table, changing nothing in it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.errors import NoResultsError
from stepwatch.model.culprits import Culprit
from stepwatch.model.records import VALUE, Round, Row
from stepwatch.parallel import map_in_parallel
from stepwatch.store.activity import Run, hardware_in
from stepwatch.store.asv.cells import CellReader, Cells, Layout
from stepwatch.store.history import Setting, standing_rounds, value_of
from stepwatch.store.reading import UNUSABLE, StoreReader
from stepwatch.store.series import Series, Table

_BYTES_PER_WORKER = 30_000_000  # With fewer, a fork costs more than it saves.
_SAMPLED = 20


def read_table(results_dir: Path, workers: int = 1) -> Table:
    if not results_dir.is_dir():
        raise NoResultsError(
            f"There are no results at {results_dir}. "
            "Measure with `stepwatch run` first, or name their folder with --results DIR."
        )
    table = _TableReader(results_dir).read(workers)
    if not (table.history.revisions or table.history.skipped_files):
        raise NoResultsError(
            f"{results_dir} holds no results. It should hold a folder for each machine. "
            "Measure with `stepwatch run` first, or name another folder with --results DIR."
        )
    return table


class _Column(NamedTuple):
    """The cells of one revision."""

    revision: int
    layout: Layout
    values: NDArray[np.float64]
    failed: NDArray[np.intp]
    started: NDArray[np.int64]


class _TableReader:
    def __init__(self, results_dir: Path) -> None:
        self._reader = StoreReader(results_dir)
        self._history = self._reader.history
        self._table = Table(self._history)
        self._positions: dict[str, int] = {}
        self._columns: dict[Setting, list[_Column]] = defaultdict(list)

    def read(self, workers: int) -> Table:
        self._reader.read_logs()
        self._reader.read_benchmarks()
        for batch in self._history.batches:
            self._table.activity[batch.machine].add_batch(batch)
        self._read_files(workers)
        for setting in self._history.rounds:
            self._add_logged(setting)
        self._table.revisions = list(self._positions)
        for setting in sorted(self._columns):
            self._table.series[setting] = list(self._transpose(setting))
        return self._table

    def _read_files(self, workers: int) -> None:
        logged = {setting: self._history.attempted(setting) for setting in self._history.rounds}
        cell_reader = CellReader()

        def read(path: Path) -> Cells | str:
            try:
                return cell_reader.read(path)
            except UNUSABLE as error:
                return str(error)

        paths = self._reader.result_files()
        size = sum(path.lstat().st_size for path in paths[::_SAMPLED]) * _SAMPLED
        all_cells = map_in_parallel(read, paths, min(workers, size // _BYTES_PER_WORKER))
        for path, cells in zip(paths, all_cells, strict=True):
            if isinstance(cells, str):
                self._reader.skip(path, cells)
                continue
            setting = self._reader.describe(path, cells)
            if cells.revision in logged.get(setting, ()):
                self._reader.add_cells(setting.machine, cells)
            else:
                self._add_cells(setting, cells)

    def _add_cells(self, setting: Setting, cells: Cells) -> None:
        position = self._position(cells.revision)
        run = Run(hardware_in(cells.machine_details), cells.build_seconds)
        self._table.runs[setting][position] = run
        activity = self._table.activity[setting.machine]
        activity.add(cells.started, cells.seconds, cells.preparing_seconds)
        column = _Column(position, cells.layout, cells.values, cells.failed, cells.started)
        self._columns[setting].append(column)

    def _add_logged(self, setting: Setting) -> None:
        by_revision: dict[str, dict[Row, list[Round]]] = defaultdict(dict)
        for row, rounds in self._history.rounds[setting].items():
            for revision, each in rounds.items():
                by_revision[revision][row] = standing_rounds(each)
        activity = self._table.activity[setting.machine]
        for revision, cells in by_revision.items():
            position = self._position(revision)
            values = [value_of(standing) for standing in cells.values()]
            last = [standing[-1] for standing in cells.values()]
            started = np.array([round.started for round in last], dtype=np.int64)
            ours = [round for round in last if round.launch in ("fork", "fresh")]
            # An anchor's skip or failure stands too, but is from a later night's hardware.
            newest = max(ours, key=lambda r: (not r.anchor, r.started), default=None)
            hardware = activity.logged_hardware(newest.started) if newest else ""
            self._table.runs[setting][position] = Run(hardware, None)
            self._columns[setting].append(
                _Column(
                    position,
                    Layout(list(cells), [1] * len(cells)),
                    np.array([math.nan if value is None else value for value in values]),
                    np.flatnonzero([round.failure is not None for round in last]),
                    started,
                )
            )

    def _position(self, revision: str) -> int:
        return self._positions.setdefault(revision, len(self._positions))

    def _transpose(self, setting: Setting) -> Iterator[Series]:
        """From cells by revision to cells by row. Counting first saves a sort and its memory."""
        columns = self._columns.pop(setting)
        layouts = dict.fromkeys(column.layout for column in columns)
        rows = sorted({row for layout in layouts for row in layout.rows})
        number = {row: i for i, row in enumerate(rows)}
        places = {layout: _places(layout, number) for layout in layouts}
        counts = np.zeros(len(rows), dtype=np.intp)
        for column in columns:
            counts[places[column.layout][0]] += 1
        ends = np.cumsum(counts)
        total, cursor = int(counts.sum()), ends - counts
        revisions, values = np.empty(total, np.int32), np.empty(total)
        failed, started = np.zeros(total, np.bool_), np.empty(total, np.int64)
        repeated = len({column.revision for column in columns}) < len(columns)
        while columns:
            column = columns.pop()
            numbers, benchmark_of_cell = places[column.layout]
            targets = cursor[numbers]
            cursor[numbers] += 1
            revisions[targets] = column.revision
            values[targets] = column.values
            failed[targets[column.failed]] = True
            started[targets] = column.started[benchmark_of_cell]
        culprits: dict[Row, list[Culprit]] = defaultdict(list)
        for machine, bisection in self._history.bisections:
            if (machine, bisection.env, bisection.metric) == (*setting, VALUE):
                culprits[bisection.row] += bisection.culprits
        for row, end, count in zip(rows, ends.tolist(), counts.tolist(), strict=True):
            own: slice | NDArray[np.intp] = slice(end - count, end)
            if repeated:
                own = end - count + _best_cells(revisions[own], values[own], started[own])
            yield Series(
                setting,
                row,
                self._history.benchmark_of(row),
                *(revisions[own], values[own], failed[own], started[own]),
                self._history.rounds_of(setting, row),
                culprits.get(row, ()),
            )


def _places(layout: Layout, number: dict[Row, int]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each cell, the number of its row and of its benchmark within the file."""
    numbers = np.array([number[row] for row in layout.rows], dtype=np.intp)
    return numbers, np.repeat(np.arange(len(layout.widths)), layout.widths)


def _best_cells(
    revisions: NDArray[np.int32], values: NDArray[np.float64], started: NDArray[np.int64]
) -> NDArray[np.intp]:
    """Where two files hold one revision, a value goes before a failure, and then the newer."""
    order = np.lexsort((started, np.isfinite(values), revisions))
    return order.compress(np.append(np.diff(revisions[order]) != 0, True))
