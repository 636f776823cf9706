"""Turn a store into a Table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.errors import NoResultsError
from stepwatch.model.culprits import Bisection
from stepwatch.model.records import VALUE, Benchmark, Row
from stepwatch.stats.robust import Values
from stepwatch.store.activity import Run, hardware_in
from stepwatch.store.asv.file_cells import FileCells, Layout
from stepwatch.store.cells import LoggedCells, Mask
from stepwatch.store.columns import Indices
from stepwatch.store.history import Setting
from stepwatch.store.in_force import Definitions, versions_with_several_units
from stepwatch.store.logs.index import SegmentIndex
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
    history, logged, stock, _ = store.contents
    if not (history.revisions or history.skipped_files):
        raise NoResultsError(
            f"{store.folder} holds no results. It should hold a folder for each machine. "
            "Measure with `stepwatch run` first, or name another folder with --results DIR."
        )
    names = [cells.revision for files in stock.values() for cells in files]
    names += [revision for by_revision in logged.coverage.values() for revision in by_revision]
    table = Table(history.copy(), list(dict.fromkeys(names)))
    for batch in history.batches:
        table.activity[batch.machine].add_batch(batch)
    for setting in sorted({*stock, *logged.coverage}):
        from_files = dict(_from_files(table, setting, stock.get(setting, [])))
        table.series[setting] = [
            *_series(table, setting, from_files, _from_logs(table, setting, logged))
        ]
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
        units(cells.keys[cells.cell_of_round()], cells.field("started")) if cells else of_stock
    )
    for unit, benchmark in benchmarks.items():
        kept = of_stock == unit
        own = None
        if stock and kept.any():
            own = stock[0][kept], stock[1][kept], stock[2][kept], stock[3][kept]
        if (logged := cells and cells.where(of_rounds == unit)) or own:
            yield _Part(benchmark, own, logged)


def _from_logs(table: Table, setting: Setting, index: SegmentIndex) -> dict[Row, LoggedCells]:
    revisions = index.coverage.get(setting, {})
    columns = index.columns(setting, revisions)
    fields, legend = columns.fields, columns.legend
    numbers = np.array([table.numbers.get(each.revision, -1) for each in legend.places], np.int32)
    rows = LoggedCells.split(columns, fields["row"], numbers[fields["place"]])
    found = {legend.rows[row]: cells for row, cells in rows}

    # When each revision was last measured. An anchor's skip or failure stands too, but is from a
    # later night's hardware, so it counts only where there is nothing else.
    ours = columns.detail_is("launch", "fork") | columns.detail_is("launch", "fresh")
    latest = np.zeros((2, len(table.revisions)), np.int64)
    of_any = np.zeros(len(table.revisions), np.int64)
    own = np.zeros(len(table.revisions), np.bool_)
    own[[*table.runs[setting]]] = True  # Stock asv's.
    for cells in found.values():
        details = fields["details"][cells.last]
        at = columns.detail("anchor")[details], cells.keys
        latest[at] = np.maximum(latest[at], cells.started() * ours[details])
        own[cells.keys] |= columns.detail_is("anchor", False)[details]
        of_any[cells.keys] = np.maximum(of_any[cells.keys], cells.started())
    activity = table.activity[setting.machine]
    for number in (table.numbers[revision] for revision in revisions):
        if started := int(latest[0, number] or latest[1, number]):
            hardware = activity.logged_hardware(started)
        else:
            hardware = activity.imported_hardware(int(of_any[number]))
        table.runs[setting][number] = Run(hardware, None, as_anchor=not own[number])
    return found


def _from_files(
    table: Table, setting: Setting, files: Sequence[FileCells]
) -> Iterator[tuple[Row, _Arrays]]:
    """From cells by revision to cells by row. Counting first saves a sort and its memory."""
    layouts = dict.fromkeys(file.layout for file in files)
    rows = list({row: None for layout in layouts for row in layout.rows})
    number = {row: i for i, row in enumerate(rows)}
    places = {layout: _places(layout, number) for layout in layouts}
    counts = np.zeros(len(rows), dtype=np.intp)
    for file in files:
        counts[places[file.layout][0]] += 1
        run = Run(hardware_in(file.machine_details), file.build_seconds, file)
        table.runs[setting][table.numbers[file.revision]] = run
        table.activity[setting.machine].add(file.started, file.seconds, file.preparing_seconds)
    ends = np.cumsum(counts)
    total, cursor = int(counts.sum()), ends - counts
    revisions, values = np.empty(total, np.int32), np.empty(total)
    failed, started = np.zeros(total, np.bool_), np.empty(total, np.int64)
    for file in reversed(files):
        numbers, benchmark_of_cell = places[file.layout]
        targets = cursor[numbers]
        cursor[numbers] += 1
        revisions[targets] = table.numbers[file.revision]
        values[targets] = file.values
        failed[targets[file.failed]] = True
        started[targets] = file.started[benchmark_of_cell]
    repeated = len({file.revision for file in files}) < len(files)
    for row, end, count in zip(rows, ends.tolist(), counts.tolist(), strict=True):
        own: slice | Indices = slice(end - count, end)
        if repeated:
            own = end - count + _best_cells(revisions[own], values[own], started[own])
        yield row, (revisions[own], values[own], failed[own], started[own])


def _places(layout: Layout, number: dict[Row, int]) -> tuple[Indices, Indices]:
    """For each cell, the number of its row and of its benchmark within the file."""
    numbers = np.array([number[row] for row in layout.rows], dtype=np.intp)
    return numbers, np.repeat(np.arange(len(layout.widths)), layout.widths)


def _best_cells(revisions: Numbers, values: Values, started: NDArray[np.int64]) -> Indices:
    """Where two files hold one revision, a value goes before a failure, and then the newer."""
    order = np.lexsort((started, np.isfinite(values), revisions))
    return order.compress(np.append(np.diff(revisions[order]) != 0, True))
