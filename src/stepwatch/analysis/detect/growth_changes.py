"""The steps in a family's growth. Partners decide where there are any, and history elsewhere."""

import dataclasses
import math
from collections.abc import Collection, Sequence

import numpy as np

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.detect.runner_or_code import Cause, Runner, sides_of
from stepwatch.analysis.detect.standing import Loss, settle
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.growth import Family
from stepwatch.analysis.levels.levels import ERRORS_IN_AN_INTERVAL, Course, Move, Scale
from stepwatch.analysis.timeline import Line
from stepwatch.model.culprits import Culprit
from stepwatch.model.records import VALUE
from stepwatch.stats.changepoints.detector import find_steps
from stepwatch.stats.changepoints.step import Step
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.stats.growth.growth_change import (
    DOUBLING,
    LEAST_CHANGE,
    THRESHOLD,
    Sides,
    common_sides,
    compare_growth,
    is_new_shape,
)
from stepwatch.stats.pairs import ERRORS_IN_A_MARGIN, Difference, Verdict, least_size
from stepwatch.stats.robust import row_medians
from stepwatch.verdicts.pairing import compare_revisions, kind_of


def growth_changes(versions: Sequence[Family], line: Line, runner: Runner) -> list[Change]:
    """Return one family's changes through all versions of its benchmark, each with its fix."""
    tracks = [Track(x.largest, line, line.points(x.series), THRESHOLD) for x in versions]
    judged = (_Judge(*each, runner) for each in zip(versions, tracks, strict=True))
    found = [c for x in judged if len(x.track) > 1 and x.track.owns(-1) for c in x.changes()]
    found.sort(key=lambda change: line.position_of(change.after) or 0)
    real = [change for change in found if not change.is_artefact]
    sign = -1 if versions[-1].benchmark.higher_is_better else 1
    losses = {
        change: Loss([number], change.size, least_size(THRESHOLD))
        for number, change in enumerate(real)
        if change.kind == "regression"
    }
    moves = [_as_move(change, line) for change in real]
    settle(Course(np.arange(len(line.revisions)), moves, Scale()), [*losses.values()], sign)
    for number, change in enumerate(found):
        if change in losses and (fix := losses[change].fix):
            after, at = line.revisions[fix.first], line.revisions[fix.last]
            found[number] = dataclasses.replace(change, fixed_after=after, fixed_at=at)
    return found


def _as_move(change: Change, line: Line) -> Move:
    assert change.difference
    first, last = (line.position_of(each) or 0 for each in (change.before, change.after))
    error = change.difference.margin / ERRORS_IN_AN_INTERVAL
    return Move(first, last, change.difference.size, error, (first, last))


class _Judge:
    def __init__(self, family: Family, track: Track, runner: Runner) -> None:
        self._family, self.track, self._runner = family, track, runner
        self._values = family.values[track.numbers]
        self._culprits = {
            index: each
            for each in family.culprits
            for index in (() if each.packages else track.indices_of([(each.before, each.after)]))
        }

    def changes(self) -> list[Change]:
        # The runner's speed cancels in an exponent, so those of different nights compare.
        jumps = np.abs(np.diff(self.track.points.values))
        moved = (np.flatnonzero(jumps >= LEAST_CHANGE / 2) + 1).tolist()
        found = {
            index: self._change(index, difference, sides, self._paired_cause(index, sides))
            for index, (difference, sides) in self._paired({*moved, *self._culprits}).items()
            if difference.changed
        }
        steps = find_steps(2**self.track.points.values, least_step=THRESHOLD / 2)
        bounds = [0, *(step.index for step in steps), len(self.track)]
        for step, start, end in zip(steps, bounds, bounds[2:], strict=False):
            if unpaired := self._unpaired_change(step, start, end):
                found.setdefault(*unpaired)
        return [change for _, change in sorted(found.items()) if change]

    def _paired(self, indices: Collection[int]) -> dict[int, tuple[Difference, Sides]]:
        """What partners say, by the index of the later of two neighbours."""
        track, paired = self.track, {}
        inner = (i for i in sorted(indices) if 0 < i < len(track))
        links = {(track.revision(i - 1).id, track.revision(i).id): i for i in inner}
        by_size = [
            compare_revisions(each.rounds, dict.fromkeys(links, THRESHOLD), each.benchmark, VALUE)
            for each in self._family.members
        ]
        for link, index in links.items():
            if not any(differences := [each.get(link) for each in by_size]):
                continue
            if found := compare_growth(self._family.sizes, self._values[index], differences):
                culprit = None if found[0].changed else self._culprits.get(index)
                paired[index] = (_confirmed(culprit), found[1]) if culprit else found
        return paired

    def _unpaired_change(
        self, step: Step, start: int, end: int
    ) -> tuple[int, Change | None] | None:
        near = self._paired(range(step.earliest - 1, step.latest + 2))
        support = {i: _support_for(near[i][0], step.size) for i in near}
        if any(near[i][0].changed and support[i] > 0 for i in near):
            return None
        earlier, later = sides_of(step, start, end)
        before, after = (row_medians(self._values[side].T) for side in (earlier, later))
        sides = common_sides(self._family.sizes, before, after)
        if sides is None or np.diff(sides.exponents)[0] * np.sign(step.size) < LEAST_CHANGE / 2:
            return None  # Only the sizes that work have changed.
        positions, track = self.track.points.positions, self.track
        locks = track.lock_at(step.earliest - 1), track.lock_at(step.latest)
        index, best = step.index, max(support, key=support.__getitem__, default=None)
        # Another processor has other caches, and a cache that overflows steepens the slope.
        moved = self._runner.hardware_differs(positions[earlier], positions[later])
        cause: Cause = "runner" if moved else "code" if locks[0] == locks[1] else "unknown"
        if best is not None and support[best] > 0:
            index, cause = best, self._paired_cause(best, near[best][1])
        elif not moved and all(i in support for i in range(step.earliest, step.latest + 1)):
            cause = "dependencies" if all(locks) and locks[0] != locks[1] else "runner"
        plausible = min(index, step.earliest), max(index, step.latest)
        return index, self._change(index, _unpaired(step), sides, cause, plausible)

    def _paired_cause(self, index: int, sides: Sides) -> Cause:
        member = self._family.members[self._family.sizes.searchsorted(sides.sizes[-1])]
        locks = dataclasses.replace(self.track, series=member).locks_of_partners(index)
        return "code" if locks and locks[0] == locks[1] else "unknown"

    def _change(
        self,
        index: int,
        difference: Difference,
        sides: Sides,
        cause: Cause,
        plausible: tuple[int, int] | None = None,
    ) -> Change | None:
        benchmark = self._family.benchmark
        if abs(difference.size) < math.log1p(THRESHOLD) - 1e-12 or not is_new_shape(
            sides, difference.margin, benchmark.higher_is_better
        ):
            return None
        kind = kind_of(benchmark, GROWTH, difference.size)
        track, after = self.track, sides.exponents[1]
        earliest, latest = plausible or (index, index)
        return track.change(
            track.place(index),
            kind,
            cause,
            (track.place(earliest)[0], track.place(latest)[1]),
            metric=GROWTH,
            locks=(track.lock_at(earliest - 1), track.lock_at(latest)),
            difference=difference,
            exponents=(after - difference.size / DOUBLING, after),
        )


def _support_for(pairs: Difference, size: float) -> float:
    """The log of how much likelier the pairs are under a step of this size than under none."""
    return (pairs.size**2 - (pairs.size - size) ** 2) / (2 * max(pairs.error, 1e-9) ** 2)


def _confirmed(culprit: Culprit) -> Difference:
    """Its pairs were judged as they came, and stopped when they were enough."""
    verdict: Verdict = "higher" if culprit.size > 0 else "lower"
    numbers = culprit.ratio, culprit.interval, culprit.size, culprit.margin, culprit.pairs
    return Difference(verdict, *numbers, error=culprit.margin / ERRORS_IN_A_MARGIN)


def _unpaired(step: Step) -> Difference:
    verdict: Verdict = "higher" if step.size > 0 else "lower"
    numbers = step.ratio, step.interval, step.size, step.margin
    return Difference(verdict, *numbers, pairs=0, exact=not step.margin)
