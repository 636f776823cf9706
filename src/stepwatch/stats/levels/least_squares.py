"""Weighted least squares for a level that moves only at given steps and along given slopes.

The unknowns are the rises from one revision to the next, and each turn has an offset of its own.
Index `i` of an array stands for the link from revision `i - 1` to revision `i`. Nothing here is
larger than the number of revisions times the number of shapes.
"""

import math
from collections.abc import Mapping
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from stepwatch.stats.levels.weighing import Indices, Weighed, sums
from stepwatch.stats.robust import Values


class Shape(NamedTuple):
    """A rise that is spread evenly over the links from `first` to `last`. A step has one link."""

    first: int
    last: int

    @property
    def width(self) -> int:
        return self.last - self.first


class Belief(NamedTuple):
    """What is known of a shape's size apart from the pairs."""

    size: float = 0.0
    error: float = math.inf


class Turns:
    """The pairs as rounds in turns, and what they say of any rises."""

    def __init__(self, weighed: Weighed, revisions: int) -> None:
        pairs, self.revisions = weighed.pairs, revisions
        self.weighed = weighed
        begins = np.flatnonzero(~pairs.follows)
        heights = np.cumsum(pairs.sizes)

        def by_round(first: Values | Indices, others: Values | Indices) -> Values:
            return np.insert(others, begins, first[begins])

        self._revision = np.insert(pairs.after, begins, pairs.before[begins])
        self._weight = 2 * by_round(weighed.weights, weighed.weights)
        turn_of_pair = np.cumsum(~pairs.follows) - 1
        self._turn = np.insert(turn_of_pair, begins, turn_of_pair[begins])
        self._totals = sums(self._turn, self._weight)
        self.scores = self._scores(by_round(heights - pairs.sizes, heights))
        """For each link, the gradient of the likelihood at a flat level."""

        # A turn tells of a link as much as its rounds on the lighter side of it weigh.
        above = (
            np.cumsum(self._totals)[turn_of_pair]
            - np.cumsum(self._weight)[np.arange(len(heights)) + turn_of_pair]
        )
        self._across = above * (1 - above / self._totals[turn_of_pair])
        self._spans = sums(turn_of_pair, 1.0 * (pairs.after - pairs.before))[turn_of_pair]
        self.precisions = self.crossing(self._across)
        """For each link, the precision of a step there, if it were the only one."""
        self.told = self.crossing(np.ones(len(heights))) > 0.5
        """The links that some pair reaches across."""
        adjacent = pairs.after[pairs.after - pairs.before == 1]
        self.neighbours = np.cumsum(np.bincount(adjacent, None, revisions) > 0)
        """How many links up to each had their two revisions as partners."""
        self._pulls: dict[Shape, Values] = {}

    def crossing(self, amounts: Values) -> Values:
        """For each link, the sum over the pairs that reach across it."""
        before, after = self.weighed.pairs[:2]
        added, removed = (sums(x + 1, amounts, self.revisions + 1) for x in (before, after))
        return np.cumsum(added - removed)[:-1]

    def pull(self, shape: Shape) -> Values:
        """By how much a shape of size one lowers each link's score."""
        if shape not in self._pulls:
            heights = (self._revision.clip(*shape) - shape.first) / shape.width
            self._pulls[shape] = self._scores(heights)
        return self._pulls[shape]

    @cached_property
    def slopes(self) -> tuple[Indices, Indices, Values]:
        """Firsts and lasts of slopes of all widths and places, and at least their precisions."""

        @cache
        def totals_for(reach: float) -> Values:
            return np.cumsum(self.crossing(self._across * np.minimum(self._spans, reach)))

        found, longest = [], self._spans.max(initial=1)
        for width in np.unique(np.round(2 ** np.arange(1, math.log2(self.revisions), 0.5))):
            width = min(int(width), self.revisions - 1)
            totals = totals_for(min(width, longest))
            lasts = np.arange(self.revisions - 1, width - 1, -max(1, width // 4))
            found.append((lasts - width, lasts, (totals[lasts] - totals[lasts - width]) / width**2))
        firsts, lasts, precisions = map(np.concatenate, zip(*found, strict=True))
        return firsts, lasts, precisions

    def _scores(self, heights: Values) -> Values:
        offsets = sums(self._turn, self._weight * heights) / self._totals
        rests = self._weight * (heights - offsets[self._turn])
        return np.cumsum(sums(self._revision, rests, self.revisions)[::-1])[::-1]


class Fit:
    """The best sizes for some shapes, and what the pairs say beyond them."""

    def __init__(self, turns: Turns, beliefs: Mapping[Shape, Belief]) -> None:
        self.turns, self.beliefs, self.shapes = turns, beliefs, list(beliefs)
        self._pulls = np.array([*map(turns.pull, beliefs)]).reshape(-1, turns.revisions)
        self._totals = self._pulls.cumsum(axis=1)
        self._firsts, self._lasts = np.array(self.shapes, np.intp).reshape(-1, 2).T
        sizes, errors = np.array([*beliefs.values()]).reshape(-1, 2).T
        held = np.maximum(errors, 1e-5) ** -2.0 + 1e-6
        self.covariance = np.linalg.inv(self._means(self._totals) + np.diag(held))
        evidence = self._means(turns.scores.cumsum()) + held * sizes
        self.sizes: Values = self.covariance @ evidence
        self.gain = float(self.sizes @ evidence)
        """Twice the log of how much likelier the pairs are than with a flat level."""
        self.scores: Values = turns.scores - self.sizes @ self._pulls

    @cached_property
    def rises(self) -> Values:
        rises = np.zeros(self.turns.revisions)
        for shape, size in zip(self.shapes, self.sizes.tolist(), strict=True):
            rises[shape.first + 1 : shape.last + 1] += size / shape.width
        return rises

    def steps(self, without: Shape | None = None) -> tuple[Values, Values]:
        """For each link, the size and precision of one more step. Zero where nothing tells."""
        scores, precisions = self.scores, self._precisions
        if without:
            i = self.shapes.index(without)
            shift = self._shifts[i] / self.covariance[i, i]
            scores, precisions = (
                scores + self.sizes[i] * shift,
                precisions + shift * self._shifts[i],
            )
        telling = precisions > 1e-6 * self.turns.precisions + 1e-3
        sizes = np.divide(scores, precisions, out=np.zeros(len(scores)), where=telling)
        return sizes, precisions * telling

    def further(self, shape: Shape) -> tuple[float, float]:
        """The size and precision of one more shape."""
        first, last = shape
        shared = (self._totals[:, last] - self._totals[:, first]) / shape.width
        alone = float(self.turns.pull(shape)[first + 1 : last + 1].mean())
        precision = alone - float(shared @ self.covariance @ shared)
        if precision <= 1e-6 * alone + 1e-3:
            return 0.0, 0.0
        return float(self.scores[first + 1 : last + 1].mean()) / precision, precision

    @cached_property
    def _shifts(self) -> Values:
        return np.asarray(self.covariance @ self._pulls)

    @cached_property
    def _precisions(self) -> Values:
        left: Values = self.turns.precisions - (self._shifts * self._pulls).sum(axis=0)
        return left

    def _means(self, totals: Values) -> Values:
        """Over each shape's links, from running totals."""
        within: Values = totals[..., self._lasts] - totals[..., self._firsts]
        return np.asarray(within / (self._lasts - self._firsts))
