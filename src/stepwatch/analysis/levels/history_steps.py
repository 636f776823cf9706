"""The steps in what the known moves leave of one series' stored values, and what caused each.

Where neighbours were partners, what is left lies beneath the code: the runner, the packages or the
suite. A batch is then one point, so the runner's ups and downs within it make no step.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.detect.runner_or_code import ARTEFACTS, Blame, Cause, Runner
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.levels.levels import ERRORS_IN_AN_INTERVAL, Course, Move
from stepwatch.analysis.levels.paired import PairedRow
from stepwatch.analysis.timeline import Points
from stepwatch.stats.changepoints.detector import find_steps
from stepwatch.stats.changepoints.exact import exact_steps
from stepwatch.stats.changepoints.jumps import suspect_step
from stepwatch.stats.changepoints.runner_level import BEYOND_ANY_RUNNER
from stepwatch.stats.changepoints.step import LEAST_STEP, Step
from stepwatch.stats.changepoints.uncorrected import RunLevel, true_to_the_values
from stepwatch.stats.pairs import least_size
from stepwatch.stats.robust import Values, of_each_group, sorted_medians
from stepwatch.store.history import History
from stepwatch.store.in_force import attempt_behind

TELLING_SUPPORT = 2
_LASTING_BATCHES = 7


class Outside(NamedTuple):
    """A step of the runner or the suite, which is no part of the levels."""

    move: Move
    before: float
    """The value that was stored before it."""


class HistorySteps:
    def __init__(
        self,
        row: RowHistory,
        number: int,
        known: Course,
        paired: PairedRow | None,
        runner: Runner,
        history: History,
    ) -> None:
        """Of the version of the benchmark that has this `number` among the row's tracks."""
        self.number, self.known, self.runner = number, known, runner
        self._row, self.paired, self._history = row, paired, history
        whole = row.tracks[number]
        points, scale = whole.points, known.scale
        self._heights = known.heights_at(points.positions)
        values = points.values
        if known.moves:
            values = scale.value(scale.height(values) - self._heights)
        self.unpaired = np.ones(len(values), np.bool_)
        """For each point of `track`, whether it was no partner of the one before."""
        self._ends = points.positions
        if paired:
            self.unpaired = ~paired.covered[known.index(points.positions)]
            batches = runner.batches(points)
            begins = np.flatnonzero(self.unpaired | (np.diff(batches, prepend=-1) != 0))
            lengths = np.diff(begins, append=len(values))
            self._ends = points.positions[begins + lengths - 1]
            values, points = of_each_group(sorted_medians, values, lengths), points.where(begins)
            self.unpaired, self._heights = self.unpaired[begins], self._heights[begins]
        left = Points(points.positions, values, points.failed, points.started)
        self.track = Track(whole.series, whole.line, left, whole.threshold)

    def steps(self) -> tuple[list[Move], list[Outside]]:
        moves, outside = [], []
        bounds = [0, *(step.index for step in self._found), len(self.track)]
        for step, start, end in zip(self._found, bounds, bounds[2:], strict=False):
            move = self._judged(step, start, end)
            is_cleared = self.paired and self.paired.reaches_across(move.last)
            if is_cleared and not self.known.exact and not self._is_news(move, step, start, end):
                continue
            if move.cause in ARTEFACTS:
                before = self.known.scale.moved(step.before, float(self._heights[step.index]))
                outside.append(Outside(move, before))
            else:
                moves.append(move)
        return moves, outside

    def suspects(self) -> Iterator[Move]:
        """A jump that is too new to be told from an outlier, where no pair can tell."""
        if not self.known.exact and self.unpaired[1:].any():
            since = self._found[-1].index if self._found else 0
            step = suspect_step(self.track.points.values, self.runner_level, since)
            if (
                step
                and self.unpaired[step.index]
                and abs(step.size) > math.log1p(self.track.threshold)
            ):
                yield self._move(step, "unknown")

    @cached_property
    def runner_level(self) -> Values | None:
        return self.runner.speed.passing_level(self.track.series, self.track.points)

    @cached_property
    def _found(self) -> list[Step]:
        points, level = self.track.points, self.runner_level
        if len(self.track) < 2:
            return []
        if self.known.exact:
            return exact_steps(points.values, level)
        # A finer threshold lowers the floor, but not to where it would mean nothing.
        least = min(LEAST_STEP, max(self.track.threshold / 2, 1e-4))
        steps = find_steps(points.values, level, least)
        if level is None or points.values.min() <= 0:
            return steps
        run = RunLevel(level, self.runner.batches(points), self.runner.speed.lasting_level(points))
        return true_to_the_values(points.values, run, steps, least)

    def _is_news(self, move: Move, step: Step, start: int, end: int) -> bool:
        """Whether a step adds to what pairs say of its place. The runner's ups and downs do not."""
        if abs(move.rise) < least_size(self.track.threshold):
            return False  # It may be no more than the error of a move in the same place.
        if move.cause not in ARTEFACTS or abs(move.rise) > BEYOND_ANY_RUNNER:
            return True
        is_sharp = step.earliest == step.latest and not step.is_noise
        return is_sharp and min(step.index - start, end - step.index) >= _LASTING_BATCHES

    def _judged(self, step: Step, start: int, end: int) -> Move:
        """With its cause. Its two sides reach from the points `start` to `end`."""
        track, sides = self.track, (step.earliest - 1, step.latest)
        blame = self.runner.blame(track.series, track.points, step, start, end)
        move = self._move(step, blame.cause)
        if track.series.logged or self.paired:
            move, blame = self._held_against_pairs(move, blame, step, start, end)
        if blame.cause == "dependencies":
            move = move._replace(locks=(track.lock_at(sides[0]), track.lock_at(sides[1])))
        cause = "runner" if self._packages_were_level(move) else blame.cause
        with_the_batch = self.runner.speed.moved_with_the_batch(*track.points.positions[[*sides]])
        hidden = step.only_in_raw_values or (with_the_batch and cause in ARTEFACTS)
        rise = move.rise - blame.runners_part
        return move._replace(rise=rise, cause=cause, only_in_raw_values=hidden)

    def _held_against_pairs(
        self, move: Move, blame: Blame, step: Step, start: int, end: int
    ) -> tuple[Move, Blame]:
        track, sides = self.track, (step.earliest - 1, step.latest)
        first, last = int(track.points.positions[sides[0]]), int(self._ends[sides[1]])
        support = self.paired.support(first, last, move.rise) if self.paired else {}
        beneath = self._cause_without_code(step, start, end)
        new_method = self._method(sides[0]) != self._method(sides[1])
        enough = 0 if blame.cause == "code" else TELLING_SUPPORT
        if blame.cause == "code" and (new_method or self._inputs_differ(*sides)):
            blame = Blame("unknown")
        # In a wide range, some link leans its way by chance.
        anywhere = np.logaddexp.reduce([*support.values()]) - math.log(len(support) or 1)
        if anywhere > TELLING_SUPPORT and blame.cause not in ARTEFACTS:
            best, positions = max(support, key=support.__getitem__), self.known.positions
            before = int(positions[positions.searchsorted(best) - 1])
            span = min(before, move.span[0]), max(best, move.span[1])
            return move._replace(first=before, last=best, span=span), Blame("code")
        places = track.points.positions[step.earliest : step.latest + 1].tolist()
        searched = any(
            each.bisection
            and first <= self._row.at(each.before) < move.last <= self._row.at(each.after) <= last
            for each in self._row.comparisons
        )
        refuted = (searched or all(x in support for x in places)) and anywhere < enough
        if blame.follows_the_day:
            return move, Blame(beneath or blame.cause)
        if (refuted and not step.is_noise) or (support and new_method):
            return move, Blame(beneath or "runner")
        return move, blame

    def _move(self, step: Step, cause: Cause) -> Move:
        scale, positions = self.known.scale, self.track.points.positions
        rise = (
            float(np.diff(scale.height([step.before, step.after]))[0]) if scale.unit else step.size
        )
        error = step.margin / ERRORS_IN_AN_INTERVAL * abs(rise / step.size)
        span = int(self._ends[step.earliest - 1]), int(positions[step.latest])
        place = int(self._ends[step.index - 1]), int(positions[step.index])
        return Move(*place, rise, error, span, cause=cause, track=self.number)

    def _cause_without_code(self, step: Step, start: int, end: int) -> Cause | None:
        """What is known to have moved beneath both revisions, in case the code is level."""
        track, before, after = self.track, step.earliest - 1, step.latest
        positions, locks = track.points.positions, (track.lock_at(before), track.lock_at(after))
        if self.runner.hardware_differs(positions[[before]], positions[[after]]):
            return "runner"
        if self._method(before) != self._method(after):
            return "suite"
        if all(locks) and locks[0] != locks[1]:
            return "dependencies"
        if self._inputs_differ(before, after):
            alike = self.runner.moved_the_others(track.series, track.points, step, start, end)
            return "runner" if alike else "suite"
        return None

    def _packages_were_level(self, move: Move) -> bool:
        """Whether a bisection has measured one revision with both locks, and found no change."""
        series, row = self.track.series, self._row
        return move.locks is not None and any(
            (machine, each.env, each.row) == (*series.setting, series.row)
            and each.of_packages
            and each.verdict == "none"
            and move.last <= row.at(each.bad) <= move.span[1]
            for machine, each in self._history.bisections
        )

    def _method(self, index: int) -> tuple[str | None, bool]:
        """Slices read lower than whole turns on a busy runner, and a fork unlike a new process."""
        rounds = self.track.standing(index)
        return rounds[-1].launch if rounds else "asv", any(r.method == "slices" for r in rounds)

    def _inputs_differ(self, *indices: int) -> bool:
        """Whether the suite's files or settings differ, as when a helper was edited."""
        rounds = (each for index in indices for each in self.track.standing(index)[-1:])
        setting = self.track.series.setting
        attempts = (attempt_behind(self._history, setting, r.revision, r.started) for r in rounds)
        return len({attempt.inputs for attempt in attempts if attempt}) > 1
