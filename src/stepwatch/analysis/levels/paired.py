"""What was measured side by side says of one row's course."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.levels.evidence import Evidence
from stepwatch.analysis.levels.levels import ERRORS_IN_AN_INTERVAL, Course, Move
from stepwatch.model.records import VALUE
from stepwatch.stats.changepoints.step import LEAST_STEP
from stepwatch.stats.levels.bar import Bar, errors_among
from stepwatch.stats.levels.least_squares import Belief, Fit, Shape, Turns
from stepwatch.stats.levels.search import find_shapes
from stepwatch.stats.levels.sizing import places_of, whole_sizes
from stepwatch.stats.levels.weighing import Mask, Weighed, rejudged, weigh
from stepwatch.stats.pairs import Assumption, Difference, Pair, Pooled, judge, lasting_luck
from stepwatch.stats.robust import Values, median
from stepwatch.store.series import Table
from stepwatch.verdicts.pairing import SLICED_NOISE, TIMING_NOISE, assumption_for

_BEYOND_ANY_LUCK = math.log(2.5)


class PairedRow:
    """Links are numbered by their later end, as indices into the row's `positions`."""

    def __init__(
        self, row: RowHistory, evidence: Evidence, table: Table, among: int, steady_turns: bool
    ) -> None:
        self._row, self._table, self._scale = row, table, evidence.scale
        self._count, self._pairs = len(row.positions), evidence.pairs
        newest = row.newest
        assumed = assumption_for(newest.series.benchmark, VALUE, ())
        in_whole_turns = replace(assumed, noise=min(assumed.noise, TIMING_NOISE))
        self._counted, self._luck = evidence.counted, lasting_luck(newest.threshold)
        usual = median(np.abs(newest.points.values)) or 1
        self._least = self._scale.least_rise(newest.threshold, usual)

        def judged(pairs: list[Pair], sliced: bool, pooled: Pooled | None) -> Difference:
            expected = Assumption(SLICED_NOISE) if sliced else in_whole_turns
            if self._scale.unit:  # It takes logarithms, which must give the row's heights.
                pairs = [Pair._make([*np.exp(self._scale.height(x[:2])), x.load]) for x in pairs]
            return judge(pairs, expected, newest.threshold, pooled=pooled)

        self._weighed = weigh(self._pairs, (assumed.noise, SLICED_NOISE), steady_turns)
        if not self._counted:
            self._weighed = rejudged(
                self._weighed, max(self._least, LEAST_STEP), errors_among(among), judged
            )
        self._bar = Bar(
            errors_among(among),
            errors_among(min(among, self._count)),
            max(self._luck, assumed.resolution / usual / 3),
            -self._least if newest.series.benchmark.higher_is_better else self._least,
        )
        self._adjacent = self._pairs.after - self._pairs.before == 1
        self.covered: Mask = np.bincount(self._pairs.after[self._adjacent], None, self._count) > 0
        """The links whose two revisions were partners."""
        lacking = np.cumsum(~self.covered)
        self._along = lacking[self._pairs.after] == lacking[self._pairs.before]

    def neighbours_course(self) -> Course:
        """The course along the covered links. It is flat on the others."""
        if self._counted:
            return self._exact_course([], self._along)[0]
        return self._course_of(self._along_covered, {})

    def course(self, seen: Sequence[Move]) -> tuple[Course, list[Move]]:
        """The course from all pairs and from what the history has `seen`, and the doubts."""
        if self._counted:
            return self._exact_course(seen, np.ones(len(self._along), np.bool_))
        known = {self._shape(each): each for each in seen}
        fit = self._along_covered
        if seen or not self._along.all():
            beliefs = {shape: Belief(each.rise, each.error) for shape, each in known.items()}
            fit = find_shapes(self._weighed, self._count, self._culprits | beliefs, self._bar)
        course = self._course_of(fit, known)
        return course, [*self._doubts(fit, course)]

    def support(self, first: int, last: int, rise: float) -> dict[int, float]:
        """The log of how much likelier the pairs are with such a step, at each place they test.

        A wider comparison than these two positions says nothing: it may hold a step and its repair.
        """
        start, end = self._row.positions.searchsorted([first, last]).tolist()
        fit = self._along_covered
        inside = (self._pairs.before >= start) & (self._pairs.after <= end) & ~self._along
        if inside.any():
            fit = Fit(Turns(self._weighed.where(self._along | inside), self._count), fit.beliefs)
        links = [i for i in range(start + 1, end + 1) if fit.turns.told[i]]
        sizes, precisions = fit.steps()
        if self._counted:
            sizes, precisions = sizes * ~self.covered, np.full(self._count, 1e12)
        # A step that is already known has the size that the pairs gave it, and no more.
        precisions = np.where(precisions > 0, precisions, fit.turns.precisions)
        supports = precisions * rise * (sizes - rise / 2)
        return {int(self._row.positions[i]): float(supports[i]) for i in links}

    def support_for_slope(self, first: int, last: int, rise: float) -> float:
        """As `support`, for a rise that is spread over all the links between two positions."""
        shape = Shape(*self._row.positions.searchsorted([first, last]).tolist())
        size, precision = self._along_covered.further(shape)
        return precision * rise * (size - rise / 2)

    def reaches_across(self, position: int) -> bool:
        return bool(self._across(int(self._row.positions.searchsorted(position))).any())

    @cached_property
    def _along_covered(self) -> Fit:
        weighed = self._weighed.where(self._along)
        if self._counted or not self._along.any():
            return Fit(Turns(weighed, self._count), {})
        culprits = {shape: x for shape, x in self._culprits.items() if self.covered[shape.last]}
        return find_shapes(weighed, self._count, culprits, self._bar)

    @cached_property
    def _culprits(self) -> dict[Shape, Belief]:
        """A bisection has confirmed them, so only their size is in question."""
        row = self._row
        found = (each for track in row.tracks for each in track.series.culprits)
        ends = ((row.at(x.before), row.at(x.after)) for x in found if not (x.packages or x.failure))
        links = (row.positions.searchsorted(each).tolist() for each in ends if each[0] < each[1])
        return {
            Shape(a, b): Belief()
            for a, b in links
            if b == a + 1 and b < self._count and self.covered[b]
        }

    def _course_of(self, fit: Fit, known: Mapping[Shape, Move]) -> Course:
        """Without the shapes that the luck of one import may explain."""
        sloping, sizes, covariance = whole_sizes(fit)
        errors = np.sqrt(covariance.diagonal())
        moves, kept = [], []
        for i, shape in sorted(enumerate(sloping), key=lambda each: each[1][::-1]):
            rise = float(sizes[i])
            error = math.hypot(errors[i], self._luck)
            if seen := known.get(shape):
                move = seen._replace(rise=rise, error=error)
            else:
                places = (shape, shape) if sloping[shape] else places_of(fit, shape)
                move = self._move(*places, rise, error)._replace(gradual=sloping[shape])
            if shape in self._culprits and error > abs(rise):
                continue  # Later pairs have overruled those of its bisection.
            if seen or shape in self._culprits or not self._may_be_luck(shape, rise / shape.width):
                moves.append(move)
                kept.append(i)
        correlations = (covariance / np.outer(errors, errors))[np.ix_(kept, kept)]
        reach = np.maximum(fit.turns.pull(Shape(0, self._count - 1)) * (self._count - 1), 1)
        leeway = fit.scores / reach, 1 / reach
        return Course(self._row.positions, moves, self._scale, False, correlations, leeway)

    def _exact_course(self, seen: Sequence[Move], used: Mask) -> tuple[Course, list[Move]]:
        """Counts need no fit. The newest comparison of neighbours gives each rise."""
        assert self._counted
        pairs, (sizes, is_sure) = self._pairs, self._counted
        rises, strays = np.zeros(self._count), np.zeros(self._count, np.bool_)
        known = {self._shape(each).last: each for each in seen}
        rises[list(known)] = [each.rise for each in known.values()]
        order = np.lexsort((pairs.occasions, pairs.before - pairs.after))
        near = order[self._adjacent[order]]
        rises[pairs.after[near]], strays[pairs.after[near]] = sizes[near], ~is_sure[near]
        # A wider comparison settles the last link within it that no neighbours have shown.
        for i in order[(used & is_sure & ~self._along)[order]][::-1].tolist():
            links = np.arange(pairs.before[i] + 1, pairs.after[i] + 1)
            rises[links[~self.covered[links]][-1]] += sizes[i] - rises[links].sum()
        moves, unsure = [], []
        for link in np.flatnonzero(np.abs(rises) > 1e-9).tolist():
            shape, rise = Shape(link - 1, link), float(rises[link])
            if link in known:
                moves.append(known[link]._replace(rise=rise, error=0.0))
            elif (strays[link] and abs(rise) >= self._least) or self._may_be_luck(shape, rise):
                unsure.append(self._move(shape, shape, rise, 0.0))
            else:
                moves.append(self._move(shape, shape, rise, 0.0))
        return Course(self._row.positions, moves, self._scale, exact=True), unsure

    def _may_be_luck(self, shape: Shape, rise: float) -> bool:
        """Whether a step that would matter has shown in one import only."""
        if abs(rise) < self._least:
            return False
        across = self._across(shape.last)
        if (
            len(set(self._pairs.loads[across].tolist())) > 1
            or (self._pairs.errors[across] >= 0).any()
        ):
            return False
        line, unsettled = self._row.newest.line, self._table.history.unsettled
        sides = (line.revisions[each].id for each in self._row.positions[[*shape]].tolist())
        # The rounds that an interrupted batch still owes might well overturn it.
        return abs(rise) < _BEYOND_ANY_LUCK or any((line.setting, x) in unsettled for x in sides)

    def _doubts(self, fit: Fit, course: Course) -> Iterator[Move]:
        weighed: Weighed = fit.turns.weighed
        pairs = weighed.pairs
        weights = weighed.weights * (pairs.after - pairs.before == 1)
        precisions = np.bincount(pairs.after, weights, self._count) + 1e-12
        sizes: Values = np.bincount(pairs.after, weights * pairs.sizes, self._count) / precisions
        rises = np.diff(course.heights, prepend=0)
        errors, beyond = precisions**-0.5, sizes - rises
        # With a very fine threshold, noise alone would put every link in doubt.
        visible = np.abs(beyond) >= np.minimum(LEAST_STEP, ERRORS_IN_AN_INTERVAL * errors)
        borne_out = (fit.steps()[0] + fit.rises - rises) * np.sign(beyond) >= self._least / 2
        apart = (np.abs(beyond) >= self._least) & (precisions > 1e-9)
        for link in np.flatnonzero(apart & visible & borne_out).tolist():
            shape = Shape(link - 1, link)
            yield self._move(shape, shape, float(sizes[link]), float(errors[link]))

    def _move(self, place: Shape, span: Shape, rise: float, error: float) -> Move:
        first, last, *ends = self._row.positions[[*place, *span]].tolist()
        pairs = int(self._across(place.last).sum())
        return Move(first, last, rise, error, (ends[0], ends[1]), pairs=pairs)

    def _shape(self, move: Move) -> Shape:
        first, last = self._row.positions.searchsorted(move[:2]).tolist()
        return Shape(first if move.gradual else last - 1, last)

    def _across(self, link: int) -> Mask:
        return (self._pairs.before < link) & (self._pairs.after >= link)
