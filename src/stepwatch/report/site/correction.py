"""What the runner did to a sheet's times: all that benchmarks share beyond their own changes.

Each revision is held against the fitted levels of the whole history. Nothing is carried from one
revision to the next, so the correction cannot wander.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from stepwatch.analysis.detect.runner_speed import SAME_RUN, is_timed
from stepwatch.report.site.sheets import Sheet, is_on_gpu
from stepwatch.stats.changepoints.runner_level import FEWEST_WITNESSES
from stepwatch.stats.robust import MAD_TO_SIGMA, Values, median, row_medians
from stepwatch.store.activity import Activity
from stepwatch.store.series import Series

RECENT = 30
_MOST_WITNESSES = 40
_ROWS_PER_WITNESS = 3


class Correction:
    def __init__(self, sheet: Sheet, activity: Activity) -> None:
        self._sheet, self._activity = sheet, activity
        witnesses = _witnesses(sheet)
        logs = np.full((len(sheet.revisions), max(1, len(witnesses))), np.nan)
        started, jumps = np.full_like(logs, np.nan), []
        for number, rows in enumerate(witnesses):
            residuals = [_residuals(sheet, series) for series in rows]
            known = residuals[0][np.isfinite(residuals[0]) & sheet.watched]
            is_current = len(sheet.revisions) - sheet.ends[rows[0]] <= RECENT
            jumps.append((np.abs(np.diff(known)), is_current))
            if not is_on_gpu(rows[0]):
                logs[:, number] = row_medians(np.column_stack(residuals))
                points = sheet.points(rows[0])
                started[points.positions, number] = points.started
        self.noise = _scatter(each[-RECENT:] for each, is_current in jumps if is_current)
        """The relative scatter of one stored time of late, in the median benchmark."""
        self.usual_noise = _scatter(each for each, _ in jumps)
        """The same over all of the sheet."""
        enough = np.isfinite(logs).sum(axis=1) > FEWEST_WITNESSES
        self.level = np.where(enough, row_medians(logs), np.nan)
        """A logarithm for each column, and NaN where too few benchmarks tell."""
        self._started = np.nan_to_num(row_medians(started)).astype(np.int64)
        self._batches = activity.batch_at(self._started)
        if any(rows[0].logged for rows in witnesses):
            # Revisions that were measured in turn had the same runner.
            for batch in np.unique(self._batches[enough]):
                together = enough & (self._batches == batch)
                self.level[together] = median(self.level[together])
        self.known = bool(enough.any())

    def applies_to(self, series: Series) -> bool:
        return self.known and is_timed(series) and not is_on_gpu(series)

    def corrected(self, series: Series) -> Values:
        cells: Values = self._sheet.cells[self._sheet.rows[series]].astype(np.float64)
        if self.applies_to(series):
            level = np.nan_to_num(self.level)
            level[self.exceptions(series)] = 0
            cells /= np.exp(level)
        return cells

    def exceptions(self, series: Series) -> NDArray[np.intp]:
        """The columns where it was measured apart from the others, on another day's runner."""
        points = self._sheet.points(series)
        distant = np.abs(points.started - self._started[points.positions]) > SAME_RUN
        far = points.where(np.flatnonzero(distant))
        apart = self._activity.batch_at(far.started) != self._batches[far.positions]
        return far.where(apart).positions


def _scatter(jumps: Iterable[Values]) -> float | None:
    scatters = [median(each) * MAD_TO_SIGMA / math.sqrt(2) for each in jumps if len(each) > 3]
    return median(np.array(scatters)) if scatters else None


def _witnesses(sheet: Sheet) -> list[list[Series]]:
    counts = np.isfinite(sheet.cells).sum(axis=1).tolist()
    fullest = sorted(sheet.rows, key=lambda series: -counts[sheet.rows[series]])
    found: dict[tuple[str, str, bool], list[Series]] = {}
    for series in fullest:
        if counts[sheet.rows[series]] > 1 and is_timed(series):
            found.setdefault((*series.row[:2], is_on_gpu(series)), []).append(series)
    return [rows[:_ROWS_PER_WITNESS] for rows in found.values()][:_MOST_WITNESSES]


def _residuals(sheet: Sheet, series: Series) -> Values:
    cells = sheet.cells[sheet.rows[series]].astype(np.float64)
    usable = np.isfinite(cells) & (cells > 0)
    logs: Values = np.log(cells, out=np.full_like(cells, np.nan), where=usable)
    steps = [
        (c, sheet.column_of(c.before) or 0, sheet.column_of(c.after) or 0)
        for c in sheet.steps(series)
    ]
    spread = [(first, last) for change, first, last in steps if change.gradual]
    for change, first, last in steps:
        is_part = not change.matters and any(start < last <= end for start, end in spread)
        if change.ratio and change.ratio > 0 and not is_part:
            ends = first if change.gradual else last - 1, last
            logs -= np.interp(np.arange(len(logs)), ends, (0, math.log(change.ratio)))
    return logs - median(logs[usable]) if usable.any() else logs
