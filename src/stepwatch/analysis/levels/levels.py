"""A row's value at every revision, and how any two of them differ."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stepwatch.analysis.detect.changes import Locks
from stepwatch.analysis.detect.runner_or_code import Cause
from stepwatch.analysis.timeline import Points
from stepwatch.stats.levels.weighing import Indices
from stepwatch.stats.pairs import Difference, Verdict, least_size
from stepwatch.stats.robust import Values

ERRORS_IN_AN_INTERVAL = 2.576
"""That of 99 %, so that 95 % hold although a step is reported only where it stood out."""


_BOUNDS_MOVE = 0.2
"""In units of the scale: how far a level near zero may have been moved to meet its values."""


class Scale(NamedTuple):
    """What is added up: logarithms. Where not all values are positive, it is linear near zero."""

    unit: float | None = None
    """The size up to which it is."""

    @classmethod
    def of(cls, values: Values) -> "Scale":
        if values.min() > 0:
            return cls()
        sizes = np.abs(values[values != 0])
        return cls(float(np.quantile(sizes, 0.25, method="lower")) if len(sizes) else 1.0)

    def height(self, values: ArrayLike) -> Values:
        numbers = np.asarray(values, np.float64)
        if self.unit:
            return np.asarray(np.arcsinh((numbers / self.unit).clip(-1e300, 1e300)))
        return np.log(numbers)

    def value(self, heights: ArrayLike) -> Values:
        numbers = np.asarray(heights, np.float64).clip(-700, 700)
        return np.asarray(np.sinh(numbers.round(12)) * self.unit if self.unit else np.exp(numbers))

    def moved(self, value: float, rise: float) -> float:
        return float(self.value(self.height(value) + rise))

    def least_rise(self, threshold: float, value: float) -> float:
        """The smallest rise from this value that reaches the threshold."""
        slope = abs(value) / math.hypot(value, self.unit) if self.unit else 1
        return least_size(threshold) * max(slope, 1e-6)


class Move(NamedTuple):
    """A step or a slope in a row's level, between two positions of its line."""

    first: int
    last: int
    rise: float
    """On the row's scale, as is `error`."""
    error: float
    span: tuple[int, int]
    """The positions that it surely lies between."""
    gradual: bool = False
    pairs: int = 0
    """How many were measured across it. With none, it was seen in the history."""
    cause: Cause = "code"
    locks: Locks | None = None
    """Only where new packages did it."""
    track: int | None = None
    """Which version of the benchmark showed it, if one did so alone."""
    only_in_raw_values: bool = False


@dataclass(frozen=True, eq=False)
class Course:
    """How one row's level moves along a line, through all versions of its benchmark."""

    positions: Indices
    """Where any version has a value."""
    moves: Sequence[Move]
    """In the order of their ends."""
    scale: Scale
    exact: bool = False
    correlations: Values | None = None
    """Between the moves' errors, if they were fitted together."""
    leeway: tuple[Values, Values] | None = None
    """For each link, the rise that the pairs hint at beyond the moves, and its variance."""

    def without_overlaps(self) -> "Course":
        """With each slope cut at the moves within it, so that no two moves share a link."""
        ends, slopes = self._ends, np.array([each.gradual for each in self.moves])
        if not slopes.any() or (ends[1:, 0] >= ends[:-1, 1]).all():
            return self
        cuts = np.unique(ends)
        overlaps = np.minimum(cuts[1:, None], ends[:, 1]) - np.maximum(cuts[:-1, None], ends[:, 0])
        rises, moves, shares = np.array([each.rise for each in self.moves]), [], []
        for number, overlap in enumerate(overlaps.clip(0) / (ends[:, 1] - ends[:, 0])):
            steps, spread = np.flatnonzero(overlap * ~slopes).tolist(), overlap * slopes
            for step in steps:
                moves.append(self.moves[step])
                shares.append(np.eye(len(rises))[step] + spread * (step == steps[0]))
            if spread.any() and not steps:
                first, last = self.positions[cuts[number : number + 2]].tolist()
                slope = self.moves[int(np.abs(spread * rises).argmax())]
                moves.append(slope._replace(first=first, last=last, span=(first, last)))
                shares.append(spread)
        parts = np.array(shares) * self._errors
        covariance = (parts if self.correlations is None else parts @ self.correlations) @ parts.T
        errors = np.sqrt(covariance.diagonal())
        sized = zip(moves, (shares @ rises).tolist(), errors.tolist(), strict=True)
        moves = [move._replace(rise=rise, error=error) for move, rise, error in sized]
        return replace(
            self, moves=moves, correlations=covariance / (np.outer(errors, errors) + 1e-300)
        )

    def leeway_between(self, before: int, after: int) -> float:
        """The error of taking the level as flat wherever it is, between two positions."""
        if self.leeway is None:
            return 0.0
        start, end = self.index([before, after]).tolist()
        flat = np.diff(self.heights[start : end + 1]) == 0
        rise, variance = (each[start + 1 : end + 1][flat].sum() for each in self.leeway)
        return math.sqrt(variance + (rise / ERRORS_IN_AN_INTERVAL) ** 2)

    def with_moves(self, others: Sequence[Move]) -> "Course":
        """With further moves, whose errors are their own."""
        if not others:
            return self
        moves, count = [*self.moves, *others], len(self.moves)
        order = sorted(range(len(moves)), key=lambda number: moves[number].last)
        correlations = None
        if self.correlations is not None:
            correlations = np.eye(len(moves))
            correlations[:count, :count] = self.correlations
            correlations = correlations[np.ix_(order, order)]
        return replace(self, moves=[moves[each] for each in order], correlations=correlations)

    @cached_property
    def heights(self) -> Values:
        """What the moves add up to at each of `positions`."""
        rises = np.zeros(len(self.positions))
        for move, (first, last) in zip(self.moves, self._ends.tolist(), strict=True):
            rises[first + 1 : last + 1] += move.rise / (last - first)
        return rises.cumsum()

    @cached_property
    def heights_before(self) -> Values:
        """What the earlier moves add up to, for each move."""
        return np.cumsum([0, *(each.rise for each in self.moves)])

    def heights_at(self, positions: ArrayLike) -> Values:
        return self.heights[self.index(positions)]

    def rise_of(self, moves: Iterable[int]) -> float:
        return sum(self.moves[each].rise for each in moves)

    def index(self, positions: ArrayLike) -> Indices:
        """Into `positions`. A revision with no value counts as the last one before it."""
        return np.maximum(self.positions.searchsorted(positions, "right") - 1, 0)

    def error_between(self, before: int, after: int) -> float:
        first, last = self._ends.T
        start, end = (np.clip(x, first, last) for x in self.index([before, after]).tolist())
        return self._error((end - start) / (last - first))

    def errors_among(self, positions: Sequence[int]) -> Values:
        """`error_between` for each two of them."""
        first, last = self._ends.T
        parts = np.clip(self.index(positions)[:, None], first, last) - first
        errors = parts / (last - first) * self._errors
        shared = (errors if self.correlations is None else errors @ self.correlations) @ errors.T
        own = shared.diagonal()
        variances: Values = np.maximum(own[:, None] + own - 2 * shared, 0)
        return variances**0.5

    def error_of(self, moves: Iterable[int]) -> float:
        """That of the sum of these moves."""
        shares = np.zeros(len(self.moves))
        shares[list(moves)] = 1
        return self._error(shares)

    def _error(self, shares: Values) -> float:
        errors = shares * self._errors
        shared = errors if self.correlations is None else self.correlations @ errors
        return math.sqrt(max(float(errors @ shared), 0))

    @cached_property
    def _errors(self) -> Values:
        return np.array([each.error for each in self.moves])

    @cached_property
    def _ends(self) -> Indices:
        """Each move's range, as indices. A step's is the one link before its end."""
        ends = self.index(np.array([each[:2] for each in self.moves], np.intp).reshape(-1, 2))
        steps = [not each.gradual for each in self.moves]
        ends[steps, 0] = ends[steps, 1] - 1
        return ends


@dataclass(frozen=True, eq=False)
class Levels:
    """The values of one version of a row, at the runner's usual speed."""

    course: Course
    points: Points
    """What was stored for it, where it has a value."""
    base: float
    """The height of this version where the course is at zero."""
    threshold: float

    @property
    def exact(self) -> bool:
        return self.course.exact

    @cached_property
    def knots(self) -> list[int]:
        """The positions at which a step or a slope begins or ends, with the first and the last."""
        first, last = self.points.positions[[0, -1]].tolist()
        ends = (x for move in self.course.moves for x in move[:2] if first < x < last)
        return sorted({first, last, *ends})

    def at(self, positions: ArrayLike) -> Values:
        course = self.course
        heights = course.heights_at(positions)
        if not (self.exact or course.scale.unit):
            return course.scale.value(self.base + heights)
        if not self.exact:
            # No level lies beyond all values, and zero is zero on any runner.
            values = self.points.values
            fitted = course.scale.value(self.base + heights).clip(values.min(), values.max())
            return np.where(np.isin(heights, self._heights_at_zero), 0, fitted)
        # A count is its own level. Beyond this version's ends, the course carries it on.
        nearest = np.maximum(self.points.positions.searchsorted(positions, "right") - 1, 0)
        counts = self.points.values[nearest]
        rises = heights - course.heights_at(self.points.positions[nearest])
        return np.where(rises, course.scale.value(course.scale.height(counts) + rises), counts)

    @cached_property
    def _heights_at_zero(self) -> Values:
        """Those of the stretches whose values all are zero."""
        heights = self.course.heights_at(self.points.positions)
        return np.setdiff1d(heights, heights[self.points.values != 0])

    def before_move(self, number: int, seen_from: int) -> float:
        """The level just before a move, in the terms of the value at a later position."""
        course = self.course
        since = course.heights_at(seen_from) - course.heights_before[number]
        return self.moved(self.at(seen_from).item(), -float(since), course.moves[number].first)

    def moved(self, value: float, rise: float, to: int) -> float:
        """A value after a rise. If that leads to the level at a position, it is the very same."""
        found, there = self.course.scale.moved(value, rise), self.at(to).item()
        unit = self.course.scale.unit
        slack = _BOUNDS_MOVE * unit if unit and not self.exact else 1e-12
        return there if math.isclose(found, there, rel_tol=1e-9, abs_tol=slack) else found

    def between(self, before: int, after: int) -> Difference:
        old, new = self.at([before, after]).tolist()
        return self.difference(old, new, self.course.error_between(before, after))

    def margins(self, positions: Sequence[int]) -> Values:
        """The margin that `between` gives for each two of them."""
        return ERRORS_IN_AN_INTERVAL * self.course.errors_among(positions)

    def has(self, *positions: int) -> bool:
        """Whether this version has a value at all of them."""
        own = self.points.positions
        return bool((own[own.searchsorted(positions).clip(max=len(own) - 1)] == positions).all())

    def difference(self, before: float, after: float, error: float, pairs: int = 0) -> Difference:
        """That of two of its values. `error` is on the row's scale."""
        return difference_of(before, after, error, self.threshold, pairs)


def difference_of(
    before: float, after: float, error: float, threshold: float, pairs: int = 0
) -> Difference:
    """Its ratio is that of the two values. With no error, it is exact."""
    is_proportional = before > 0 and after > 0
    if is_proportional:
        size = math.log(after) - math.log(before)
    else:
        size = (after - before) / (abs(before) or abs(after) or 1)
    margin, ratio = ERRORS_IN_AN_INTERVAL * error, after / before if before else None
    interval = None
    if ratio is not None and (is_proportional or not margin):
        interval = ratio / math.exp(min(margin, 700)), ratio * math.exp(min(margin, 700))
    verdict: Verdict = "higher" if size > 0 else "lower"
    if abs(size) < least_size(threshold):
        verdict = "same"
    elif abs(size) < margin:
        verdict = "inconclusive"
    numbers = ratio, interval, size, margin, pairs, not margin, error, (before, after)
    return Difference(verdict, *numbers)
