"""Estimate how slow the runner was along one line, from what all benchmarks have in common."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stepwatch.analysis.timeline import Line, Points
from stepwatch.stats.changepoints.runner_level import agreed_level, lasting_part
from stepwatch.stats.robust import Values, median, row_medians
from stepwatch.store.activity import Activity, Times
from stepwatch.store.series import Series

Positions = NDArray[np.intp]

_ROWS_PER_WITNESS = 5
_MOST_ASKED = 128  # More witnesses give the same median, and every step asks them.
SAME_RUN = 30 * 60_000


def is_timed(series: Series) -> bool:
    return series.benchmark.type == "time" or series.benchmark.unit == "seconds"


class RunnerSpeed:
    """The runner's level (log slowness) at each position of a line."""

    def __init__(self, line: Line, series: Sequence[Series], activity: Activity) -> None:
        self._activity = activity
        by_benchmark: dict[tuple[str, str, str], list[Series]] = defaultdict(list)
        for each in filter(is_timed, series):
            by_benchmark[_witness_key(each)].append(each)
        self._witnesses = set(by_benchmark)
        self._names = [name for name, *_ in by_benchmark]
        self._logs, started = _witness_logs(line, list(by_benchmark.values()))
        ordered = np.sort(started, axis=0)
        middle = len(started) - 1 - (started > 0).sum(axis=0) // 2
        self._started = ordered[np.maximum(middle, 0), np.arange(len(line.revisions))]
        self._batches = activity.batch_at(self._started)
        self._logs[~self._in_the_run(started, np.arange(len(line.revisions)))] = np.nan
        measured = np.isfinite(self._logs)
        self._firsts = measured.argmax(axis=1)
        self._lasts = len(line.revisions) - 1 - measured[:, ::-1].argmax(axis=1)
        self.level, cohorts = agreed_level(self._logs)
        """The level is NaN where it is not known."""
        self._lasting = np.full(len(self.level), np.nan)
        self._with_the_batch = np.zeros(len(self.level), np.bool_)
        known = np.isfinite(self.level)
        for cohort in np.unique(cohorts[known]):
            own = known & (cohorts == cohort)
            self._lasting[own], self._with_the_batch[own] = lasting_part(
                self.level[own], self._batches[own]
            )
        self._passing = np.where(known, self.level - self._lasting, 0.0)

    def passing_level(self, series: Series, points: Points) -> Values | None:
        """The runner's level at these points, less its lasting steps, which may be the code's."""
        if _witness_key(series) not in self._witnesses:
            return None
        in_the_run = self._in_the_run(points.started, points.positions)
        return np.where(in_the_run, self._passing[points.positions], 0.0)

    def lasting_level(self, points: Points) -> Values:
        """What `passing_level` leaves out. NaN where it is not known."""
        return self._lasting[points.positions]

    def moved_with_the_batch(self, before: int, after: int) -> bool:
        """Whether the level steps between these positions, by no more than batches differ."""
        return bool(self._with_the_batch[before + 1 : after + 1].any())

    def shifts_of_others(
        self, series: Series, before: Points, after: Points, *, with_passing: bool = False
    ) -> Values:
        """How other benchmarks moved, in the very runs that these points came from."""
        earlier, later = (
            side.positions[self._in_the_run(side.started, side.positions)]
            for side in (before, after)
        )
        if not (len(earlier) and len(later) and self._names):
            return np.zeros(0)
        there = np.flatnonzero((self._firsts <= earlier[-1]) & (self._lasts >= later[0]))
        asked = there[:: 1 + len(there) // _MOST_ASKED].tolist()
        others = np.array([x for x in asked if self._names[x] != series.row.benchmark], np.intp)
        first, second = (
            row_medians(
                self._logs[others[:, None], side] - (0 if with_passing else self._passing[side])
            )
            for side in (earlier, later)
        )
        shifts = second - first
        return shifts[np.isfinite(shifts)]

    def _in_the_run(self, started: Times, positions: Positions) -> NDArray[np.bool_]:
        """Whether each point was measured with the other benchmarks, not on a later day."""
        close: NDArray[np.bool_] = np.abs(started - self._started[positions]) < SAME_RUN
        if not close.all():
            close |= self._activity.batch_at(started) == self._batches[positions]
        return close


def _witness_key(series: Series) -> tuple[str, str, str]:
    return series.row.benchmark, series.row.version, series.benchmark.unit


def _witness_logs(line: Line, witnesses: Sequence[Sequence[Series]]) -> tuple[Values, Times]:
    """Log values and start times, with one row per benchmark and one column per revision."""
    logs = np.full((max(1, len(witnesses)), len(line.revisions)), np.nan)
    started = np.zeros(logs.shape, np.int64)
    for witness, rows in enumerate(witnesses):
        fullest = sorted(rows, key=lambda series: -series.points)[:_ROWS_PER_WITNESS]
        own = np.full((len(line.revisions), len(fullest)), np.nan)
        for column, series in enumerate(fullest):
            points = line.points(series).with_values()
            if len(points.values) and points.values.min() > 0:
                values = np.log(points.values)
                own[points.positions, column] = values - median(values)
                started[witness, points.positions] = points.started
        logs[witness] = row_medians(own)
    return logs, started
