"""One line's series as a matrix, with a row for each series and a column for each revision."""

import re
from collections import defaultdict
from functools import cached_property

import numpy as np

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.findings import Findings
from stepwatch.analysis.timeline import Line, Points
from stepwatch.model.records import VALUE, Revision, digest
from stepwatch.stats.robust import Values
from stepwatch.store.series import Series

FAILED, SKIPPED = np.inf, -np.inf
"""What a cell holds in place of a value. One that was never measured holds NaN."""

_CONTEXT_SHOWN = 10
_LARGEST = float(np.finfo(np.float32).max)


class Sheet:
    def __init__(self, number: int, line: Line, findings: Findings) -> None:
        self.number, self.line, table = number, line, findings.table
        self.start = max(0, line.own_from - _CONTEXT_SHOWN)
        self.revisions = line.revisions[self.start :]
        self._columns = np.full(len(table.revisions), -1)
        self._columns[line.numbers[self.start :]] = np.arange(len(self.revisions))
        self.rows: dict[Series, int] = {}
        self.ends: dict[Series, int] = {}
        """The column of each series' last cell."""
        self.watched = line.watched[self.start :]
        self.last_started = 0
        series = table.series[line.setting]
        cells = np.empty((len(series), len(self.revisions)))
        for each in series:
            points = self.points(each)
            if (end := int(points.positions.max(initial=-1))) >= line.own_from - self.start:
                cells[len(self.rows)] = self._spread(points)
                self.rows[each], self.ends[each] = len(self.rows), end
                own = points.started[self.watched[points.positions]]
                self.last_started = max(self.last_started, int(own.max(initial=0)))
        self.cells = cells[: len(self.rows)]
        """What was measured."""
        fits = findings.levels.get(line, {})
        self.fits = {each: fits[each] for each in self.rows if each in fits}
        self.levels = self.cells.copy()
        """The one value of each revision. A line that is not judged has only what was measured."""
        positions = np.arange(self.start, len(line.revisions))
        for each, fit in self.fits.items():
            self.levels[self.rows[each]] = fit.at(positions).clip(-_LARGEST, _LARGEST)
        self.changes: dict[tuple[Series, str], list[Change]] = defaultdict(list)
        for change in findings.changes:
            if change.series in self.rows and self.column_of(change.after):
                self.changes[change.series, change.metric].append(change)

    @property
    def is_watched(self) -> bool:
        return bool(self.watched[self.line.own_from - self.start :].any())

    @property
    def releases(self) -> list[int]:
        return [x - self.start for x in self.line.releases if x >= self.start]

    @property
    def title(self) -> str:
        last = self.revisions[-1]
        if self.line.removed:
            return "commits that left the repository"
        if last.package:
            return f"{last.package} releases"
        if self.line.branch and self.line.branch != "HEAD":
            return self.line.branch
        return f"commits up to {last.label}" if self.line.own_from else "commits"

    @cached_property
    def address(self) -> str:
        """Its id in URLs, which stays the same as revisions and other lines are added."""
        line = self.line
        fork = line.revisions[line.own_from].id if line.own_from or not line.branch else ""
        return digest((line.setting, line.revisions[-1].package, line.branch, fork))[:8]

    @cached_property
    def by_benchmark(self) -> dict[str, list[Series]]:
        """Each benchmark's series, in the suite's order of parameters (20 before 100)."""
        found: dict[str, list[Series]] = defaultdict(list)
        for series in self.rows:
            found[series.row.benchmark].append(series)
        return {name: sorted(rows, key=_suite_order) for name, rows in found.items()}

    def column_of(self, revision: Revision) -> int | None:
        position = self.line.position_of(revision)
        return None if position is None or position < self.start else position - self.start

    def points(self, series: Series) -> Points:
        """A series' points, unordered, with columns as their positions."""
        points = Points(
            self._columns[series.revisions], series.values, series.failed, series.started
        )
        return points if (kept := points.positions >= 0).all() else points.where(kept)

    def values(self, series: Series) -> Values:
        """Its levels, and the cell itself wherever that holds no measurement."""
        cells, levels = (each[self.rows[series]] for each in (self.cells, self.levels))
        values: Values = np.where(np.isfinite(cells), levels, cells)
        return values

    def is_exact(self, series: Series) -> bool:
        """Whether its levels are just what was measured."""
        return series not in self.fits or self.fits[series].exact

    def steps(self, series: Series) -> list[Change]:
        """The changes in its own value that are not the runner's."""
        changes = self.changes.get((series, VALUE), ())
        return [change for change in changes if change.difference and not change.is_artefact]

    def _spread(self, points: Points) -> Values:
        cells = np.full(len(self.revisions), np.nan)
        cells[points.positions] = points.values.clip(-_LARGEST, _LARGEST)
        if (lacking := np.isnan(points.values)).any():
            cells[points.positions[lacking]] = np.where(points.failed[lacking], FAILED, SKIPPED)
        return cells


def is_on_gpu(series: Series) -> bool:
    return any(re.match(r"'cuda[:']|device\(type='cuda'", each) for each in series.row.params)


def shown_params(series: Series) -> list[tuple[str, str, str]]:
    """Each name with its value, and the value as it is shown: a class without its modules."""
    offered = {value for values in series.benchmark.params for value in values}
    found = []
    for name, value in series.params.items():
        match = re.fullmatch(r"<class '[\w.]+\.(\w+)'>", value)
        plain = match and not any(each.endswith(f".{match[1]}'>") for each in offered - {value})
        found.append((name, value, match[1] if match and plain else value))
    return found


def _suite_order(series: Series) -> list[int]:
    pairs = zip(series.row.params, series.benchmark.params, strict=False)
    return [offered.index(value) if value in offered else len(offered) for value, offered in pairs]
