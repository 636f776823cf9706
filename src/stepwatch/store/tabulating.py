"""Turn a store into a Table."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.errors import NoResultsError
from stepwatch.model.culprits import Bisection
from stepwatch.model.records import VALUE, Benchmark, Row
from stepwatch.stats.robust import Values
from stepwatch.store.activity import Run, hardware_in
from stepwatch.store.asv.file_cells import FileCells
from stepwatch.store.cells import LoggedCells
from stepwatch.store.history import Setting
from stepwatch.store.in_force import Definitions, versions_with_several_units
from stepwatch.store.logs.index import SegmentIndex
from stepwatch.store.rounds import Indices, Mask, grouped
from stepwatch.store.series import Numbers, Series, Table
from stepwatch.store.store import Store

_Arrays = tuple[Numbers, Values, Mask, NDArray[np.int64]]
"""One row's revisions, values, failures and starts."""


class _Part(NamedTuple):
    """What makes one series: a row's cells, as far as they have one unit."""

    benchmark: Benchmark
    stock: _Arrays | None
    logged: LoggedCells | None


def tabulate(store: Store) -> Table:
    if not store.folder.is_dir():
        raise NoResultsError(
            f"There are no results at {store.folder}. "
            "Measure with `stepwatch run` first, or name their folder with --results DIR."
        )
    history, logged, stock, _, stamp = store.contents
    if not (history.revisions or history.skipped_files):
        raise NoResultsError(
            f"{store.folder} holds no results. It should hold a folder for each machine. "
            "Measure with `stepwatch run` first, or name another folder with --results DIR."
        )
    names = [cells.revision for files in stock.values() for cells in files]
    names += [revision for by_revision in logged.coverage.values() for revision in by_revision]
    table = Table(history.copy(), list(dict.fromkeys(names)), cache=store.cache, stamp=stamp)
    for batch in history.batches:
        table.activity[batch.machine].add_batch(batch)
    for setting in sorted({*stock, *logged.coverage}):
        from_files = dict(_from_files(table, setting, stock[setting])) if setting in stock else {}
        from_logs = _from_logs(table, setting, logged) if setting in logged.coverage else {}
        table.series[setting] = [*_series(table, setting, from_files, from_logs)]
    return table


def _series(
    table: Table,
    setting: Setting,
    from_files: dict[Row, _Arrays],
    from_logs: dict[Row, LoggedCells],
) -> Iterator[Series]:
    history = table.history
    bisections: dict[Row, list[Bisection]] = defaultdict(list)
    for machine, bisection in history.bisections:
        if (machine, bisection.env, bisection.metric) == (*setting, VALUE):
            bisections[bisection.row].append(bisection)
    definitions = {
        v: Definitions(history, setting, v) for v in versions_with_several_units(history)
    }
    for row in sorted({*from_files, *from_logs}):
        whole = _Part(history.benchmark_of(row), from_files.get(row), from_logs.get(row))
        redefined = definitions.get(row[:2])
        parts = [*_by_unit(table, whole, redefined)] if redefined else []
        for benchmark, stock, cells in parts or [whole]:
            sources = [stock] if stock else []
            if cells:
                sources.append((cells.keys, cells.values(), cells.failed(), cells.started()))
            arrays = map(np.concatenate, zip(*sources, strict=True)) if sources[1:] else sources[0]
            revisions, values, failed, started = arrays
            own = (b for b in bisections[row] if not parts or b.benchmark.unit == benchmark.unit)
            logged = table.numbers, cells, [culprit for each in own for culprit in each.culprits]
            yield Series(
                setting,
                row,
                benchmark,
                revisions,
                values,
                failed,
                started,
                *logged,
                bool(parts[1:]),
            )


def _by_unit(table: Table, whole: _Part, definitions: Definitions) -> Iterator[_Part]:
    def units(revisions: Numbers, started: NDArray[np.int64]) -> NDArray[np.str_]:
        names = (table.revisions[number] for number in revisions.tolist())
        return np.array(definitions.units(names, started.tolist()))

    _, stock, cells = whole
    if not (benchmarks := definitions.latest_by_unit()):
        return
    of_stock = units(stock[0], stock[3]) if stock else np.zeros(0, str)
    of_rounds = (
        units(cells.keys[cells.cell_of_round()], cells.column("started")) if cells else of_stock
    )
    for unit, benchmark in benchmarks.items():
        kept = of_stock == unit
        own = None
        if stock and kept.any():
            own = stock[0][kept], stock[1][kept], stock[2][kept], stock[3][kept]
        if (logged := cells and cells.where(of_rounds == unit)) or own:
            yield _Part(benchmark, own, logged)


def _from_logs(table: Table, setting: Setting, index: SegmentIndex) -> dict[Row, LoggedCells]:
    revisions = index.coverage[setting]
    rounds = index.rounds(setting, revisions)
    numbers = np.array([table.numbers.get(x.revision, -1) for x in rounds.entries("place")], "i4")
    rows = LoggedCells.split(rounds, rounds["row"], numbers[rounds["place"]])
    found = {rounds.entries("row")[row]: cells for row, cells in rows}

    # When each revision was last measured. An anchor's skip or failure stands too, but is from a
    # later night's hardware, so it counts only where there is nothing else.
    latest = np.zeros((2, len(table.revisions)), np.int64)
    of_any = np.zeros(len(table.revisions), np.int64)
    own = np.zeros(len(table.revisions), np.bool_)
    own[[*table.runs[setting]]] = True  # Stock asv's.
    for cells in found.values():
        started, anchor = cells.started(), cells.last_is("anchor", True)
        ours = cells.last_is("launch", "fork") | cells.last_is("launch", "fresh")
        at = anchor.astype(np.intp), cells.keys
        latest[at] = np.maximum(latest[at], started * ours)
        own[cells.keys] |= ~anchor
        of_any[cells.keys] = np.maximum(of_any[cells.keys], started)
    activity = table.activity[setting.machine]
    for number in (table.numbers[revision] for revision in revisions):
        if moment := int(latest[0, number] or latest[1, number]):
            hardware = activity.logged_hardware(moment)
        else:
            hardware = activity.imported_hardware(int(of_any[number]))
        table.runs[setting][number] = Run(hardware, None, as_anchor=not own[number])
    return found


def _from_files(
    table: Table, setting: Setting, files: Sequence[FileCells]
) -> Iterator[tuple[Row, _Arrays]]:
    """From cells by revision to cells by row."""
    for file in files:
        run = Run(hardware_in(file.machine_details), file.build_seconds, file)
        table.runs[setting][table.numbers[file.revision]] = run
        table.activity[setting.machine].add(file.started, file.seconds, file.preparing_seconds)
    files, numbers = files[::-1], dict[Row, int]()
    rows_of = {
        layout: np.array([numbers.setdefault(row, len(numbers)) for row in layout.rows], np.int32)
        for layout in dict.fromkeys(file.layout for file in files)
    }
    order, spans = grouped(np.concatenate([rows_of[file.layout] for file in files]))

    def column(of_file: Callable[[FileCells], NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate([*map(of_file, files)])[order]

    revisions = column(lambda x: np.full(len(x.values), table.numbers[x.revision], np.int32))
    values, failed = column(lambda x: x.values), column(lambda x: x.failed)
    started = column(lambda x: x.started.repeat(x.layout.widths))
    repeated = len({file.revision for file in files}) < len(files)
    for row, span in zip(numbers, spans, strict=True):
        own = (
            span.start + _best_cells(revisions[span], values[span], started[span])
            if repeated
            else span
        )
        yield row, (revisions[own], values[own], failed[own], started[own])


def _best_cells(revisions: Numbers, values: Values, started: NDArray[np.int64]) -> Indices:
    """Where two files hold one revision, a value goes before a failure, and then the newer."""
    order = np.lexsort((started, np.isfinite(values), revisions))
    return order.compress(np.append(np.diff(revisions[order]) != 0, True))
