"""What files add to a store: the values that it lacks, as logs that are yet to be written."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stepwatch.errors import NoResultsError
from stepwatch.model.records import Revision, Row
from stepwatch.store.history import History, Setting
from stepwatch.store.importers.definitions import Declarations
from stepwatch.store.importers.records import FileHistory, Run, Value
from stepwatch.store.importers.run_logs import RunLogs
from stepwatch.store.store import Store
from stepwatch.store.tabulating import tabulate

_SAME_MOMENT = 1000
"""In milliseconds, which a spreadsheet may round away."""

_Cell = tuple[Setting, Row, str]


class Addition(NamedTuple):
    runs: list[Run]
    """With the new values alone."""
    already_stored: int
    superseded: int
    """A later measurement of the same revision stands, as it does in stock asv."""
    guessed: list[str]
    """The benchmarks whose direction was told from their unit."""


class Additions:
    def __init__(self, store: Store) -> None:
        self.logs: dict[str, bytes] = {}
        self.history = History()
        """The store's, with what has been added."""
        self._measured: dict[_Cell, int] = {}
        with suppress(NoResultsError):
            table = tabulate(store)
            self.history = table.history
            for series in table.all_series():
                valued = np.isfinite(series.values)
                cells = series.revisions[valued].tolist(), series.started[valued].tolist()
                for number, started in zip(*cells, strict=True):
                    self._measured[series.setting, series.row, table.revisions[number]] = started

    def add(self, file: FileHistory, project: str) -> Addition:
        """All of the file, or none of it and a ValueError."""
        latest: dict[_Cell, Value] = {}
        for run in file.runs:
            for value in run.values:
                if value.measured >= latest.get(cell := _cell(run, value), value).measured:
                    latest[cell] = value
        runs, stored, superseded = [], 0, 0
        for run in file.runs:
            new = []
            for value in run.values:
                known = self._measured.get(cell := _cell(run, value))
                if known is not None and abs(value.measured - known) < _SAME_MOMENT:
                    stored += 1
                elif latest[cell] is not value or (known is not None and known > value.measured):
                    superseded += 1
                else:
                    new.append(value)
            runs += [run._replace(values=new)] if new else []
        declarations = Declarations((x for run in runs for x in run.values), self.history)
        revisions = self._described(file, {x.revision for run in runs for x in run.values})
        environments = file.environments | self.history.environments
        logs = RunLogs(project, revisions, environments, declarations)
        self.logs |= dict(each for run in runs for each in logs.of(run))

        self._measured |= {_cell(run, x): x.measured for run in runs for x in run.values}
        self.history.revisions = revisions
        for definition in [*filter(declarations.is_needed, declarations.benchmarks)]:
            self.history.add_benchmark(declarations.benchmarks[definition])
        return Addition(runs, stored, superseded, declarations.guessed)

    def _described(self, file: FileHistory, wanted: set[str]) -> dict[str, Revision]:
        """The store's description stays. A new commit follows the others of its date."""
        revisions, depths = dict(self.history.revisions), Counter[int]()
        for each in revisions.values():
            depths[each.date] = max(depths[each.date], each.depth + 1)
        for each in file.revisions.values():
            if each.id in wanted and each.id not in revisions:
                revisions[each.id] = (
                    each if each.package else replace(each, depth=depths[each.date])
                )
                depths[each.date] += 1
        return revisions


def _cell(run: Run, value: Value) -> _Cell:
    return Setting(run.machine, value.env), value.row, value.revision
