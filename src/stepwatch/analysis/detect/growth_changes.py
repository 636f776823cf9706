"""The steps in a family's growth. Partners decide where there are any, and history elsewhere."""

import dataclasses
import math
from collections.abc import Collection

import numpy as np

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.detect.runner_or_code import Cause, Runner
from stepwatch.analysis.detect.steps import (
    as_difference,
    confirmed_difference,
    partners_locks,
    support_for,
)
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.growth import Family
from stepwatch.analysis.timeline import Line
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
    least_size_to_steepen,
)
from stepwatch.stats.pairs import Difference
from stepwatch.stats.robust import row_medians
from stepwatch.verdicts.along_series import SeriesVerdicts, partners_along
from stepwatch.verdicts.pairing import kind_of

_COMPARED = 15


def growth_changes(family: Family, line: Line, runner: Runner) -> list[Change]:
    points = line.points(family.series)
    track = Track(family.largest, line, points, THRESHOLD)
    return _Judge(family, track, runner).changes() if len(track) > 1 and track.owns(-1) else []


class _Judge:
    def __init__(self, family: Family, track: Track, runner: Runner) -> None:
        self._family, self._track, self._runner = family, track, runner
        self._values = family.values[track.numbers]
        self._by_size = [
            SeriesVerdicts(member, partners_along(member, track.numbers), VALUE, THRESHOLD)
            for member in family.members
        ]
        self._culprits = {
            index: each
            for each in family.culprits
            for index in (() if each.packages else track.indices_of([(each.before, each.after)]))
        }

    def changes(self) -> list[Change]:
        least = least_size_to_steepen(self._family.sizes)
        moved = (i for each in self._by_size for i in each.indices[each.bounds() >= least].tolist())
        found = {
            index: self._change(index, difference, sides, self._paired_cause(index, sides))
            for index, (difference, sides) in self._paired({*moved, *self._culprits}).items()
            if difference.changed
        }
        steps = find_steps(2**self._track.points.values, least_step=THRESHOLD / 2)
        bounds = [0, *(step.index for step in steps), len(self._track)]
        for step, start, end in zip(steps, bounds, bounds[2:], strict=False):
            if unpaired := self._unpaired_change(step, start, end):
                found.setdefault(*unpaired)
        changes = {index: change for index, change in sorted(found.items()) if change}
        return list(changes.values())

    def _paired(self, indices: Collection[int]) -> dict[int, tuple[Difference, Sides]]:
        """What partners say, by the index of the later of two neighbours."""
        by_size, paired = [each.among(indices) for each in self._by_size], {}
        for index in sorted(set().union(*by_size)):
            differences = [each.get(index) for each in by_size]
            if found := compare_growth(self._family.sizes, self._values[index], differences):
                culprit = None if found[0].changed else self._culprits.get(index)
                paired[index] = (confirmed_difference(culprit), found[1]) if culprit else found
        return paired

    def _unpaired_change(
        self, step: Step, start: int, end: int
    ) -> tuple[int, Change | None] | None:
        near = self._paired(range(step.earliest - 1, step.latest + 2))
        support = {i: support_for(near[i][0], step.size) for i in near}
        if any(near[i][0].changed and support[i] > 0 for i in near):
            return None
        earlier = slice(max(start, step.index - _COMPARED), step.index)
        later = slice(step.index, min(end, step.index + _COMPARED))
        before, after = (row_medians(self._values[side].T) for side in (earlier, later))
        sides = common_sides(self._family.sizes, before, after)
        if sides is None or np.diff(sides.exponents)[0] * np.sign(step.size) < LEAST_CHANGE / 2:
            return None  # Only the sizes that work have changed.
        positions, track = self._track.points.positions, self._track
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
        change = self._change(index, as_difference(step), sides, cause, plausible)
        return index, change and dataclasses.replace(change, locks=locks)

    def _paired_cause(self, index: int, sides: Sides) -> Cause:
        member = self._family.members[self._family.sizes.searchsorted(sides.sizes[-1])]
        locks = partners_locks(dataclasses.replace(self._track, series=member), index)
        return "code" if locks[0] == locks[1] else "unknown"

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
        change = self._track.change(index, kind, cause, GROWTH, plausible)
        after = sides.exponents[1]
        change.difference, change.exponents = (
            difference,
            (after - difference.size / DOUBLING, after),
        )
        return change
