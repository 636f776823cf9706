"""Find where a level moves: the steps and slopes that the pairs establish, and no others.

Free rises at every link would let the errors of a year's pairs add up to a drift that never was. So
the level is flat, and the shape that explains most is added while it stands out from its error.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stepwatch.stats.levels.bar import LOWEST_BAR, Bar
from stepwatch.stats.levels.least_squares import Belief, Fit, Shape, Turns
from stepwatch.stats.levels.weighing import Mask, Weighed, sums
from stepwatch.stats.robust import Values

_PRICE_OF_A_SLOPE = 4  # It has one more end to choose than a step.
_WORTH_OF_WIDTH = 5
_SLOPES_TRIED = 3
_FEW_LINKS = 12
_PLAIN_MISFIT = 1.5
"""Times the bar. Comparisons that differ by less are left to average out."""
_AS_WRONG = 0.25
"""Of the worst misfit. A comparison with less is taken to be no party to a contradiction."""
_MOST_CONTRADICTIONS = 20


def find_shapes(weighed: Weighed, revisions: int, known: Mapping[Shape, Belief], bar: Bar) -> Fit:
    """The fit of the `known` shapes and of those that reach the bar."""
    for _ in range(_MOST_CONTRADICTIONS):
        fit = _Search(known, bar).run(Fit(Turns(weighed, revisions), known))
        if (overruled := _overruled(fit, bar)) is None:
            break
        weighed = weighed.where(~overruled)
    return fit


class _Search(NamedTuple):
    known: Mapping[Shape, Belief]
    bar: Bar

    def run(self, fit: Fit) -> Fit:
        tried: set[Shape] = set()
        while found := max(self._candidates(fit, tried), default=None):
            tried.add(found[1])
            fit = self._pruned(_with(fit, found[1]))
        fit = self._joined(fit)
        for shape in [each for each in fit.shapes if each not in self.known]:
            if shape in fit.beliefs:
                fit = self._pruned(self._settled(fit, shape))
        return fit

    def _candidates(self, fit: Fit, tried: set[Shape]) -> Iterator[tuple[float, Shape]]:
        sizes, precisions = fit.steps()
        links = np.arange(len(sizes))
        shares = self.bar.share_at(fit, np.array([links - 1, links]), sizes, precisions)
        gains = sizes**2 * precisions * (shares >= 1)
        gains[[each.last for each in tried if each.width == 1]] = 0
        if best := float(gains.max()):
            yield best, _best_step(gains)
        for slope in map(partial(_best_slope_near, fit), self._slopes_to_try(fit, best)):
            size, precision = np.array(fit.further(slope))[:, None]
            is_sure = self.bar.share_at(fit, np.array([slope]).T, size, precision) >= 1
            if is_sure and slope not in tried:
                yield _gain(fit, slope) - _PRICE_OF_A_SLOPE, slope

    def _slopes_to_try(self, fit: Fit, best_step: float) -> Iterator[Shape]:
        """The best of a quick scan, and once no step is left, one through any two slight ones."""
        if fit.turns.revisions < 3:
            return
        firsts, lasts, precisions = fit.turns.slopes
        totals, wanted = fit.scores.cumsum(), max(best_step, LOWEST_BAR**2)
        rough = ((totals[lasts] - totals[firsts]) / (lasts - firsts)) ** 2 / (precisions + 1e-3)
        promising = np.flatnonzero(rough > wanted / 4)
        merits = rough[promising] + _WORTH_OF_WIDTH * np.log((lasts - firsts)[promising])
        tops = promising[np.argsort(-merits)[:_SLOPES_TRIED]]
        slopes = (Shape(int(firsts[i]), int(lasts[i])) for i in tops)
        slope = max(slopes, key=partial(_merit, fit), default=None)
        if slope and _gain(fit, slope) > 0.7 * wanted:
            yield slope
        slight = [] if best_step else sorted(self.bar.slight_steps(fit).items())
        yield from (Shape(a.first, b.last) for (a, x), (b, y) in pairwise(slight) if x * y > 0)

    def _pruned(self, fit: Fit) -> Fit:
        """Without the shapes that those found later have made needless."""
        while fit.shapes:
            shares = self.bar.share_at(
                fit, np.array(fit.shapes).T, fit.sizes, 1 / fit.covariance.diagonal()
            )
            shares[[each in self.known for each in fit.shapes]] = math.inf
            if shares.min() >= 1:
                break
            fit = _without(fit, fit.shapes[int(shares.argmin())])
        return fit

    def _joined(self, fit: Fit) -> Fit:
        """With one slope in place of two neighbouring shapes, wherever that fits about as well."""
        free = sorted(
            (x, size) for x, size in zip(fit.shapes, fit.sizes, strict=True) if x not in self.known
        )
        for (one, size), (other, next_size) in pairwise(free):
            if size * next_size > 0:
                rest = _without(_without(fit, one), other)
                both = Shape(one.first, max(one.last, other.last))
                if rest.gain + _gain(rest, both) > fit.gain - 4 * self.bar.errors**2:
                    joined = _with(rest, _best_slope_near(rest, both))
                    if joined.gain > fit.gain - 2 * _PRICE_OF_A_SLOPE:
                        return self._joined(joined)
        return fit

    def _settled(self, fit: Fit, shape: Shape) -> Fit:
        """With the shape where it fits best, now that all the others are known."""
        if shape.width == 1:
            sizes, precisions = fit.steps(without=shape)
            gains = sizes**2 * precisions
            step, rivals = _best_step(gains), np.flatnonzero(gains > gains.max() / 2)
            fit = fit if step == shape else _with(_without(fit, shape), step)
            if len(rivals) < 2:
                return fit
            # A wide comparison has seen it, and its neighbours may not tell a step from a slope.
            rest = _without(fit, step)
            slope = _best_slope_near(rest, Shape(rivals.item(0) - 1, rivals.item(-1)))
            is_better = _merit(rest, slope) > gains.max() + 2 * _PRICE_OF_A_SLOPE
            return _with(rest, slope) if is_better else fit
        rest = _without(fit, shape)
        fit = _with(rest, shape := _best_slope_near(rest, shape))
        if shape.width > _FEW_LINKS:
            return fit
        # Equal steps in a row lie on a slope too, but each has a commit to blame.
        links = (Shape(i, i + 1) for i in range(*shape))
        stairs = self._pruned(_with(rest, *(each for each in links if fit.turns.told[each.last])))
        return stairs if stairs.gain > fit.gain - _PRICE_OF_A_SLOPE else fit


def _best_step(gains: Values) -> Shape:
    """Of links that fit equally well, the last: only there is the new level known to be reached."""
    last = int(np.flatnonzero(gains >= gains.max() * (1 - 1e-6))[-1])
    return Shape(last - 1, last)


def _best_slope_near(fit: Fit, slope: Shape) -> Shape:
    """It begins and ends with links that were measured, if it has two."""
    told = np.flatnonzero(fit.turns.told)
    low, high = told.searchsorted([slope.first + 1, slope.last + 1]).tolist()
    if high - low < 2:
        return slope

    def rated(low: int, high: int) -> tuple[float, int, int]:
        low, high = max(low, 0), min(high, len(told))
        shape = high - low > 1 and Shape(told.item(low) - 1, told.item(high - 1))
        return _merit(fit, shape) if shape else -math.inf, low, high

    stride, most = high - low, rated(low, high)[0]
    while stride:
        moves = (stride, 0), (-stride, 0), (0, stride), (0, -stride)
        best = max(rated(low + one, high + other) for one, other in moves)
        if best[0] > most + 1e-6:
            most, low, high = best
        else:
            stride //= 2
    return Shape(told.item(low) - 1, told.item(high - 1))


def _merit(fit: Fit, slope: Shape) -> float:
    """Among the many narrow shapes, some fit well by chance. So width counts for one too."""
    measured = fit.turns.neighbours[slope.last] - fit.turns.neighbours[slope.first]
    return _gain(fit, slope) + _WORTH_OF_WIDTH * math.log(max(measured, 1))


def _gain(fit: Fit, shape: Shape) -> float:
    size, precision = fit.further(shape)
    return size**2 * precision


def _with(fit: Fit, *shapes: Shape) -> Fit:
    return Fit(fit.turns, {**dict.fromkeys(shapes, Belief()), **fit.beliefs})


def _without(fit: Fit, shape: Shape) -> Fit:
    return Fit(fit.turns, {each: x for each, x in fit.beliefs.items() if each != shape})


def _overruled(fit: Fit, bar: Bar) -> Mask | None:
    """The pairs of a comparison that others contradict: the oldest that no repeat bears out."""
    pairs, weights, comparisons, _ = fit.turns.weighed
    heights, precisions = fit.rises.cumsum(), sums(comparisons, weights)[comparisons]
    sizes = sums(comparisons, weights * pairs.sizes)[comparisons] / precisions
    shares = bar.share(sizes - (heights[pairs.after] - heights[pairs.before]), precisions)
    worst = int(shares.argmax())
    if shares[worst] < _PLAIN_MISFIT:
        return None
    involved = np.array([worst])
    for _ in range(2):  # From a link to the wide comparison across it, and on to its other links.
        first, last = pairs.before[involved].min(), pairs.after[involved].max()
        overlap = (pairs.before < last) & (pairs.after > first)
        involved = np.flatnonzero(overlap & (shares >= _AS_WRONG * shares[worst]))
    if len(np.unique(pairs.occasions[overlap])) < 2:
        return None

    def rank(pair: int) -> tuple[bool, int, int]:
        repeats = (pairs.before == pairs.before[pair]) & (pairs.after == pairs.after[pair])
        agree = bar.share(sizes - sizes[pair], 1 / (1 / precisions + 1 / precisions[pair])) < 1
        is_borne_out = (repeats & agree & (comparisons != comparisons[pair])).any()
        # Within one occasion, the newer revision has been looked at less often.
        return bool(is_borne_out), pairs.occasions.item(pair), -pairs.after.item(pair)

    firsts = involved[np.unique(comparisons[involved], return_index=True)[1]]
    overruled: Mask = comparisons == comparisons[min(firsts.tolist(), key=rank)]
    return overruled
