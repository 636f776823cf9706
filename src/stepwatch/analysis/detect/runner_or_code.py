"""Decide whether the runner or the code caused an unpaired step. See docs/deciding.md.

The witnesses are the other benchmarks, build times, hardware and the day of the run. Stock asv
records no batches, so there a long pause begins a new one. Where the suite or the method of
measuring changed, only pairs can blame the code.
"""

import math
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from stepwatch.analysis.detect.harness import LONGEST_REPEATED_CALL, Harness
from stepwatch.analysis.detect.runner_speed import Positions, RunnerSpeed, is_timed
from stepwatch.analysis.timeline import Line, Points
from stepwatch.stats.changepoints.day_of_run import follows_the_day
from stepwatch.stats.changepoints.runner_level import BEYOND_ANY_RUNNER, batches_explain
from stepwatch.stats.changepoints.step import LEAST_STEP, Step
from stepwatch.stats.robust import MAD_TO_SIGMA, Values, median
from stepwatch.store.series import Series, Table

Cause = Literal["code", "dependencies", "runner", "suite", "unknown"]
ARTEFACTS = ("runner", "suite")
"""The causes that lie in how it was measured, and say nothing about the watched project."""

_COMPARED = 15
_ANOTHER_PROCESSOR = math.log(1.1)


class Blame(NamedTuple):
    cause: Cause
    runners_part: float = 0.0
    """The part of the step (a logarithm) that is due to the runner, in a mixed case."""
    follows_the_day: bool = False


class Runner:
    def __init__(self, line: Line, table: Table) -> None:
        self._activity = table.activity[line.setting.machine]
        runs = [table.runs[line.setting][number] for number in line.numbers.tolist()]
        self._hardware = np.array([run.hardware for run in runs])
        self._builds = np.log([max(run.build_seconds or math.nan, 1e-3) for run in runs])
        self._harness = Harness(runs)
        self._line, self._series = line, table.series[line.setting]

    @cached_property
    def speed(self) -> RunnerSpeed:
        return RunnerSpeed(self._line, self._series, self._activity)

    def blame(self, series: Series, points: Points, step: Step, start: int, end: int) -> Blame:
        """Find the cause of a step, whose two sides reach from `start` to `end`."""
        batches, ends = self.batches(points), [step.earliest - 1, step.latest]
        first, last = points.positions[ends].tolist()
        one_run = batches[ends[0]] == batches[ends[1]] != 0
        brief = is_timed(series) and min(step.before, step.after) < LONGEST_REPEATED_CALL
        if brief and not one_run and self._harness.changed(series.row, first, last):
            return Blame("suite")
        if follows_the_day(points.values, batches, step):
            return Blame(_runner_or_suite(step), follows_the_day=True)
        if step.is_noise:
            return Blame("runner")
        return self._blame_by_witnesses(series, points, step, *sides_of(step, start, end))

    def moved_the_others(
        self, series: Series, points: Points, step: Step, start: int, end: int
    ) -> bool:
        """Whether the other benchmarks moved as this one did, by what a runner can do."""
        others = self.speed.shifts_of_others(series, *map(points.where, sides_of(step, start, end)))
        common = median(others) if len(others) and is_timed(series) else 0.0
        return common / step.size > 0.5 and abs(common) <= BEYOND_ANY_RUNNER

    def _blame_by_witnesses(
        self, series: Series, points: Points, step: Step, earlier: Positions, later: Positions
    ) -> Blame:
        before, after, batches = points.where(earlier), points.where(later), self.batches(points)
        one_batch = batches[step.index - 1] == batches[step.index] != 0
        if points.values.min() <= 0 or (not step.margin and not is_timed(series)):
            return Blame(self._cause_of_untimed(points, step, before, after))
        others = self.speed.shifts_of_others(series, before, after)
        common = median(others) if len(others) else step.size
        level = self.speed.passing_level(series, points)
        logs = np.log(points.values) - (0 if level is None else level)
        if step.margin and batches_explain(logs, batches, step):
            return Blame(_runner_or_suite(step))
        if not is_timed(series):
            # It may be a time under another unit, or a throughput, and then it follows the runner.
            follows = len(others) and abs(median(others)) > abs(step.size) / 2
            if not follows or series.benchmark.unit == "bytes":
                return Blame(self._cause_of_untimed(points, step, before, after))
            return Blame("code" if one_batch else "unknown")
        build, build_error = _shift(self._builds[before.positions], self._builds[after.positions])
        build_moved = abs(common) > LEAST_STEP and 0.5 < build / common < 2
        if (build_moved and abs(build) > 2 * build_error) or self._hardware_explains(
            before.positions, after.positions, np.log(before.values), np.log(after.values)
        ):
            # Another processor suits some benchmarks better than others.
            spread = MAD_TO_SIGMA * median(np.abs(others - common)) if len(others) else 0.0
            return _beside_a_runner_change(step, common, spread)
        if self.speed.moved_with_the_batch(*points.positions[[step.earliest - 1, step.latest]]):
            return _beside_a_runner_change(step, common, 0.0)
        if len(others) and abs(common) > BEYOND_ANY_RUNNER and not one_batch:
            return Blame("unknown")  # It is no runner, but the harness can do that as well as code.
        if common / step.size < 0.5:
            return Blame("code")
        build_is_level = abs(build) + 2 * build_error < abs(common) / 2
        if one_batch or build_is_level or self._was_steady(points, batches, step, common):
            return Blame("code")
        return Blame("unknown")

    def blame_for_drift(self, series: Series, before: Points, after: Points, size: float) -> Cause:
        """A runner can drift within one batch too, so only other witnesses clear it."""
        others = self.speed.shifts_of_others(series, before, after, with_passing=True)
        common = median(others) if len(others) else size * is_timed(series)
        alone = common / size < 0.5 if is_timed(series) else abs(common) < abs(size) / 2
        new_hardware = self.hardware_differs(before.positions, after.positions)
        if alone or series.benchmark.unit == "bytes":
            return "unknown" if new_hardware else "code"
        build, build_error = _shift(self._builds[before.positions], self._builds[after.positions])
        build_moved = build / common > 0.5 and abs(build) > 2 * build_error
        return "runner" if new_hardware or build_moved else "unknown"

    def batches(self, points: Points) -> Positions:
        return self._activity.batch_at(points.started)

    def hardware_differs(self, before: Positions, after: Positions) -> bool:
        first, second = (set(self._hardware[side].tolist()) - {""} for side in (before, after))
        return bool(first and second and first.isdisjoint(second))

    def _cause_of_untimed(self, points: Points, step: Step, before: Points, after: Points) -> Cause:
        """Blame an untimed step on the code, unless it may be another processor's rounding."""
        rounded = not step.margin and not (step.before.is_integer() and step.after.is_integer())
        moved = self.hardware_differs(before.positions[-1:], after.positions[:1])
        jump = abs(np.diff(self.speed.level[[before.positions[-1], after.positions[0]]])[0])
        same_processor = jump <= _ANOTHER_PROCESSOR or (
            np.isnan(jump) and self._hardware[after.positions[0]]
        )
        if rounded and (moved or not same_processor):
            values = points.values
            recurs = step.after in values[: step.index] or step.before in values[step.index :]
            return "runner" if recurs and (moved or jump > _ANOTHER_PROCESSOR) else "unknown"
        return "unknown" if self.hardware_differs(before.positions, after.positions) else "code"

    def _hardware_explains(
        self, before: Positions, after: Positions, logs_before: Values, logs_after: Values
    ) -> bool:
        """Whether a change of hardware, or of the mix of runners, explains the step."""
        first, second = self._hardware[before], self._hardware[after]
        kinds = set(first.tolist()) & set(second.tolist())
        if len({*first, *second} - {""}) < 2 or not kinds:
            return self.hardware_differs(before, after)
        within = [median(logs_after[second == k]) - median(logs_before[first == k]) for k in kinds]
        return abs(median(np.array(within))) < abs(median(logs_after) - median(logs_before)) / 2

    def _was_steady(self, points: Points, batches: Positions, step: Step, common: float) -> bool:
        """Whether many earlier batches on known hardware agreed."""
        past = points.positions[: step.index]
        if len(np.unique(batches[: step.index])) < _COMPARED or not self._hardware[past[-1]]:
            return False
        return bool(np.ptp(self.speed.level[past]) < abs(common) / 2)


def _runner_or_suite(step: Step) -> Cause:
    return "runner" if abs(step.size) <= BEYOND_ANY_RUNNER else "suite"


def sides_of(step: Step, start: int, end: int) -> tuple[Positions, Positions]:
    """Return the indices of the points just before a step, and of those just after it."""
    first, last = max(start, step.index - _COMPARED), min(end, step.index + _COMPARED)
    return np.arange(first, step.index), np.arange(step.index, last)


def _beside_a_runner_change(step: Step, common: float, spread: float) -> Blame:
    """Blame the runner, unless this step stands out from the other benchmarks' shifts."""
    if abs(common) > BEYOND_ANY_RUNNER:
        return Blame("unknown")
    limit = max(3 * spread, abs(common) / 2)
    # To move less than the others is to follow the runner less, and no step the other way.
    beyond = (step.size - common) * math.copysign(1, step.size)
    if beyond <= limit and abs(step.size) <= BEYOND_ANY_RUNNER:
        return Blame("runner")
    return Blame("unknown", common if 0 < common / step.size < 1 else 0.0)


def _shift(before: Values, after: Values) -> tuple[float, float]:
    """The shift of the median and its standard error. NaN if a side has under two values."""
    sides = [side[np.isfinite(side)] for side in (before, after)]
    if min(map(len, sides)) < 2:
        return math.nan, math.nan
    scatter = MAD_TO_SIGMA * median(np.concatenate([np.abs(s - median(s)) for s in sides]))
    error = 1.25 * scatter * math.sqrt(sum(1 / len(side) for side in sides))
    return median(sides[1]) - median(sides[0]), error
