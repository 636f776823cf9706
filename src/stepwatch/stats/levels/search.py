"""Find where a level moves: the steps and slopes that the pairs establish, and no others.

Free rises at every link would let the errors of a year's pairs add up to a drift that never was. So
the level is flat, and the shape that explains most is added while it stands out from its error.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stepwatch.stats.levels.least_squares import Belief, Fit, Shape, Turns
from stepwatch.stats.levels.weighing import Indices, Mask, Weighed, sums
from stepwatch.stats.robust import Values

_RISK = 0.01
"""Of any false step among all the comparisons of a setting."""
_LOWEST_BAR = 3.3  # Measuring goes on while a row looks changed, which favours chance.
_FOR_MORE_CREEP = 3  # A slope through slight steps that already matter only adds to their size.
_OVERLAPPING_SLOPES = 2
_AS_LIKELY = 2 * math.log(20)
_PRICE_OF_A_SLOPE = 4  # It has one more end to choose than a step.
_WORTH_OF_WIDTH = 3
_SLOPES_TRIED = 3
_FEW_LINKS = 12
_AS_WRONG = 0.4
_MOST_CONTRADICTIONS = 20


class Bar(NamedTuple):
    """What a shape must reach to be believed."""

    errors: float
    for_a_repair: float
    """Lower, for a gain after a loss. It raises no alarm, and few places can hold one."""
    least_error: float
    """That of a revision's own luck, which no number of rounds takes away."""
    least_loss: float
    """The rise that matters. It is negative where higher is better."""

    def share(self, sizes: Values | float, precisions: Values | float) -> Values:
        """At least one for a size that reaches it."""
        variances = 1 / (np.asarray(precisions) + 1e-12) + self.least_error**2
        return np.asarray(np.abs(sizes) / np.sqrt(variances) / self.errors)

    def share_at(self, fit: Fit, ends: Indices, sizes: Values, precisions: Values) -> Values:
        """That of shapes whose firsts and lasts are the two rows of `ends`."""
        (firsts, lasts), losses = ends, np.cumsum(fit.rises) / self.least_loss
        repairs = (losses - np.minimum.accumulate(losses))[firsts] >= 1
        for slope in (each for each in fit.shapes if each.width > 1):
            repairs &= (firsts <= slope.first) | (firsts >= slope.last)
        bars = np.where(repairs & (sizes * self.least_loss < 0), self.for_a_repair, self.errors)
        # A history has room for fewer wide slopes than steps, and so for fewer false ones.
        fewer = np.maximum((lasts - firsts) / _OVERLAPPING_SLOPES, 1)
        bars = np.sqrt(np.maximum(bars**2 - 2 * np.log(fewer), _LOWEST_BAR**2))
        known = np.zeros(len(sizes))
        for step, size in self.slight_steps(fit).items():
            known += size * ((firsts <= step.first) & (lasts >= step.last) & (lasts - firsts > 1))
        bars[known * np.sign(sizes) >= abs(self.least_loss)] = _FOR_MORE_CREEP
        return np.asarray(self.share(sizes, precisions) * self.errors / bars)

    def slight_steps(self, fit: Fit) -> dict[Shape, float]:
        sized = zip(fit.shapes, fit.sizes.tolist(), strict=True)
        return {x: size for x, size in sized if x.width == 1 and abs(size / self.least_loss) < 2}


def errors_among(comparisons: int) -> float:
    """By how many errors a step must stand out, where so many comparisons were looked at."""
    return max(-NormalDist().inv_cdf(_RISK / 2 / max(comparisons, 1)), _LOWEST_BAR)


def find_shapes(weighed: Weighed, revisions: int, known: Mapping[Shape, Belief], bar: Bar) -> Fit:
    """The fit of the `known` shapes and of those that reach the bar."""
    for _ in range(_MOST_CONTRADICTIONS):
        fit = _Search(known, bar).run(Fit(Turns(weighed, revisions), known))
        if (overruled := _overruled(fit, bar)) is None:
            break
        weighed = weighed.where(~overruled)
    return fit


def whole_sizes(fit: Fit) -> tuple[dict[Shape, bool], Values, Values]:
    """The shapes, each with whether it is of a slope, and their sizes and covariance.

    A slope is cut at the steps within it, and is not taken to be even: that would carry the pace
    of its quiet nights over to the noisy ones.
    """
    sizes = dict(zip(fit.shapes, fit.sizes.tolist(), strict=True))
    free = [each for each in sizes if each.width > 1 and fit.beliefs[each] == Belief()]
    beliefs = {shape: belief for shape, belief in fit.beliefs.items() if shape not in free}
    parts, sloping = {x: [x] for x in beliefs}, {x: x.width > 1 for x in beliefs}
    cuts = sorted({end for each in sizes if each.width == 1 or each in free for end in each})
    for stretch in map(Shape._make, pairwise(cuts)):
        slopes = [x for x in free if x.first <= stretch.first and stretch.last <= x.last]
        ends = np.linspace(*stretch, min(stretch.width, _FEW_LINKS) + 1).round().astype(int)
        pieces = [x for x in map(Shape._make, pairwise(ends.tolist())) if x not in beliefs]
        if slopes and pieces and stretch not in parts:
            pace, whole = sum(sizes[x] / x.width for x in slopes), abs(sizes[slopes[0]])
            beliefs |= {each: Belief(pace * each.width, whole) for each in pieces}
            parts[stretch], sloping[stretch] = pieces, True
    finer = Fit(fit.turns, beliefs) if free else fit
    shares = np.array([[each in own for each in finer.shapes] for own in parts.values()])
    shares = shares.reshape(len(parts), len(finer.shapes))
    return sloping, shares @ finer.sizes, shares @ finer.covariance @ shares.T


def places_of(fit: Fit, step: Shape) -> tuple[Shape, Shape]:
    """The range that fits a step best, and the one that surely holds it."""
    sizes, precisions = fit.steps(without=step)
    gains = np.where(sizes * sizes[step.last] > 0, sizes**2 * precisions, 0)
    own = gains[step.last]
    # A range that also held a step the other way could not be searched.
    for other, size in zip(fit.shapes, fit.sizes.tolist(), strict=True):
        if other.width == 1 and size * sizes[step.last] < 0:
            gains[slice(other.last, None) if other > step else slice(other.last)] = 0
    best, likely = (np.flatnonzero(gains >= x) for x in (own * (1 - 1e-6), own - _AS_LIKELY))
    if own <= _AS_LIKELY:
        return step, step
    settled = max((x.last for x in fit.shapes if x.first < step.first), default=0)
    first = min(max(int(best[0]) - 1, settled), step.first)
    return Shape(first, step.last), Shape(int(likely[0]) - 1, int(likely[-1]))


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
        gains = (
            sizes**2
            * precisions
            * (self.bar.share_at(fit, np.array([links - 1, links]), sizes, precisions) >= 1)
        )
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
        totals, wanted = fit.scores.cumsum(), max(best_step, _LOWEST_BAR**2)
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
            best = _best_step(sizes**2 * precisions)
            return fit if best == shape else _with(_without(fit, shape), best)
        rest = _without(fit, shape)
        fit = _with(rest, shape := _best_slope_near(rest, shape))
        if shape.width > _FEW_LINKS:
            return fit
        # Equal steps in a row lie on a slope too, but each has a commit to blame.
        links = (Shape(i, i + 1) for i in range(*shape))
        stairs = self._pruned(
            _with(rest, *(x for x in links if fit.turns.precisions[x.last] > 1e-3))
        )
        return stairs if stairs.gain > fit.gain - _PRICE_OF_A_SLOPE else fit


def _best_step(gains: Values) -> Shape:
    """Of links that fit equally well, the last: only there is the new level known to be reached."""
    last = int(np.flatnonzero(gains >= gains.max() * (1 - 1e-6))[-1])
    return Shape(last - 1, last)


def _best_slope_near(fit: Fit, slope: Shape) -> Shape:
    stride, most, end = slope.width, _merit(fit, slope), fit.turns.revisions - 1
    while stride:
        first, last = slope
        moved = [Shape(max(first + x, 0), last) for x in (stride, -stride)]
        moved += [Shape(first, min(last + x, end)) for x in (-stride, stride)]
        merit, best = max((_merit(fit, each), each) for each in moved if each.width > 1)
        if merit > most + 1e-6:
            most, slope = merit, best
        else:
            stride //= 2
    return slope


def _merit(fit: Fit, slope: Shape) -> float:
    """Among the many narrow slopes, some fit well by chance. So width counts for one too."""
    return _gain(fit, slope) + _WORTH_OF_WIDTH * math.log(slope.width)


def _gain(fit: Fit, shape: Shape) -> float:
    size, precision = fit.further(shape)
    return size**2 * precision


def _with(fit: Fit, *shapes: Shape) -> Fit:
    return Fit(fit.turns, {**dict.fromkeys(shapes, Belief()), **fit.beliefs})


def _without(fit: Fit, shape: Shape) -> Fit:
    return Fit(fit.turns, {each: x for each, x in fit.beliefs.items() if each != shape})


def _overruled(fit: Fit, bar: Bar) -> Mask | None:
    """The pairs of a comparison that others contradict. Of two, the older is overruled."""
    pairs, weights, comparisons, _ = fit.turns.weighed
    heights = fit.rises.cumsum()
    misses = pairs.sizes - (heights[pairs.after] - heights[pairs.before])
    precisions = sums(comparisons, weights)[comparisons]
    shares = bar.share(sums(comparisons, weights * misses)[comparisons] / precisions, precisions)
    worst = int(shares.argmax())
    if shares[worst] < 1:
        return None
    overlap = (pairs.before < pairs.after[worst]) & (pairs.after > pairs.before[worst])
    involved = np.flatnonzero(overlap & (shares >= _AS_WRONG * shares[worst]))
    if len(np.unique(pairs.occasions[overlap])) < 2:
        return None
    # Within one occasion, the newer revision has been looked at less often.
    oldest = involved[np.lexsort((-pairs.after[involved], pairs.occasions[involved]))[0]]
    overruled: Mask = comparisons == comparisons[oldest]
    return overruled
