"""How much each pair of partners tells, from how well the repeats of a comparison agree.

A pair's size is the difference of two levels, plus the luck of its imports, plus noise. The
runner's speed cancels. Each occasion has a noise of its own, which is drawn towards the row's.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.pairs import (
    ERRORS_IN_A_MARGIN,
    FEWEST_WITH_OUTLIERS,
    Difference,
    Pair,
    Pooled,
    pooled_from,
)
from stepwatch.stats.robust import Values, of_each_group, sorted_medians

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

_DEVIATION_TO_SIGMA = math.sqrt(math.pi / 2)
_LEAST_WORTH, _MOST_WORTH = 3, 8
"""Of a row's usual noise for one occasion, in degrees of freedom. With fewer, it has no mean."""
_LEAST_LUCK = 0.005
_PLAIN_LUCK = 6
_OUTLIER = 2  # In standard deviations.
_ERRORS_IN_A_DOUBT, _ERRORS_BEYOND_DOUBT = 3, 4.7
_SQUARE_OF_EVEN_ODDS = 5
"""That of the number of errors at which a difference is as likely as none."""
_LONG_TURN = 3
_MOST_WANDERING = 1.5


class Pairs(NamedTuple):
    """Neighbours within turns, with one entry in every array. Revisions are numbered in order."""

    before: Indices
    after: Indices
    old: Values
    new: Values
    sizes: Values
    """After less before, on the scale of the fit."""
    follows: Mask
    """Whether its earlier round is the later round of the entry before it."""
    occasions: Indices
    """Pairs of one batch share a number, and later batches have higher ones."""
    loads: Indices
    """Pairs from the same imports share a number."""
    sliced: Mask
    errors: Values
    """NaN, unless all that is known of a comparison is its size and this error."""

    def where(self, kept: Mask) -> "Pairs":
        unbroken = self._replace(follows=self.follows & np.roll(kept, 1))
        return Pairs._make(each[kept] for each in unbroken)

    def comparisons(self) -> Indices:
        """Numbers the pairs, so that repeats on one occasion are alike, in order of occasions."""
        count = int(self.after.max(initial=0)) + 1
        return _numbered(
            ((self.occasions * 2 + self.sliced) * count + self.after) * count + self.before
        )


class Weighed(NamedTuple):
    pairs: Pairs
    """`follows` is set only where the runner is taken to have kept its speed."""
    weights: Values
    comparisons: Indices
    luck: float
    """The variance that the imports add to a pair."""

    def where(self, kept: Mask) -> "Weighed":
        pairs, weights, comparisons, luck = self
        return Weighed(pairs.where(kept), weights[kept], comparisons[kept], luck)


def weigh(pairs: Pairs, assumed: tuple[float, float], steady_turns: bool) -> Weighed:
    """`assumed` is the scatter of a pair that is expected in whole turns, and in slices."""
    comparisons = pairs.comparisons()
    strays, repeats = _strays(pairs.sizes, comparisons)
    noise = _noise(pairs, strays, repeats, assumed)
    loads = _numbered(comparisons * (int(pairs.loads.max()) + 1) + pairs.loads)
    luck = _luck(pairs.sizes, comparisons, loads)
    # An outlier is taken to be as unsure as it is far out.
    variances = np.maximum(noise, strays**2 - (_OUTLIER**2 - 1) * noise)
    usual = (variances == noise) & (pairs.sliced | steady_turns)
    variances += luck * np.bincount(loads)[loads]
    variances = np.where(np.isnan(pairs.errors), variances, np.fmax(pairs.errors, 1e-4) ** 2)
    follows = pairs.follows & usual & np.roll(usual, 1)
    return Weighed(pairs._replace(follows=follows), 1 / variances, comparisons, luck)


def rejudged(
    weighed: Weighed,
    least: float,
    bar: float,
    judge: Callable[[list[Pair], bool, Pooled | None], Difference],
) -> Weighed:
    """With the size and error that `judge` gives the comparisons that may matter.

    It sees through outliers and a runner of two speeds, and measuring stopped on its verdict. It is
    too slow for all, and is told whether the pairs were sliced, and how their batch scatters.
    `bar` is in errors, as in `Bar`. No comparison that may matter keeps more than `_most_weight`.
    """
    pairs, weights, comparisons, luck = weighed
    counts, order = np.bincount(comparisons), comparisons.argsort(kind="stable")
    means = sums(comparisons, weights * pairs.sizes) / sums(comparisons, weights)
    medians = of_each_group(sorted_medians, pairs.sizes[order], counts)
    # A wide comparison was asked for, and must not be wasted because outliers have blurred it.
    is_wide = sums(comparisons, pairs.after - pairs.before - 1.0) > 0
    is_blurred = is_wide & (sums(comparisons, weights) ** -0.5 > least / _ERRORS_IN_A_DOUBT)
    may_matter = is_blurred | (np.fmax(abs(means), abs(medians)) >= least)
    # Measuring may have been cut short before a verdict. Few pairs must not do better without one.
    stands_out = abs(means) * np.sqrt(2 * sums(comparisons, weights)) >= _ERRORS_IN_A_DOUBT
    chosen = may_matter & ((counts >= FEWEST_WITH_OUTLIERS) | (stands_out & (counts > 1)))
    sizes, weights, ends = pairs.sizes.copy(), weights.copy(), counts.cumsum()
    gaps = _Gaps.of(pairs, comparisons)
    for number in np.flatnonzero(chosen).tolist():
        own = order[ends[number] - counts[number] : ends[number]]
        listed = map(Pair, *(each[own].tolist() for each in (pairs.old, pairs.new, pairs.loads)))
        found = judge(
            [*listed], bool(pairs.sliced[own[0]]), pooled_from(gaps.beside(number).tolist())
        )
        error = max(found.error, found.margin / ERRORS_IN_A_MARGIN, math.sqrt(luck / found.loads))
        # A verdict is for one comparison. Among many, one that barely got it must not stand out.
        worth = math.sqrt(2 * max(found.log_factor, 0) + _SQUARE_OF_EVEN_ODDS)
        if found.verdict == "inconclusive":
            error = max(error, abs(found.size) / _ERRORS_IN_A_DOUBT)
        elif found.changed and worth < min(bar, _ERRORS_BEYOND_DOUBT):
            error = max(error, abs(found.size) / worth)
        weight = 1 / (error**2 * len(own))
        if len(own) >= FEWEST_WITH_OUTLIERS:
            sizes[own], weights[own] = found.size, weight
        elif abs(found.size) < 2 * bar * error:  # A step beyond doubt keeps its sharper size.
            weights[own] = np.minimum(weights[own], weight)
    for number in np.flatnonzero(may_matter).tolist():
        own = order[ends[number] - counts[number] : ends[number]]
        typical = np.sort(np.abs(pairs.sizes[own])).item(len(own) // 2)
        most = _most_weight(typical, gaps.beside(number))
        # Holding a round against its whole turn, and not its partner, may double its weight.
        if most < 2 * weights[own].mean():
            weights[own], chosen[number] = np.minimum(weights[own], most), True
    others = ~chosen[comparisons]
    follows = pairs.follows & others & np.roll(others, 1)
    return Weighed(pairs._replace(sizes=sizes, follows=follows), weights, comparisons, luck)


class _Gaps(NamedTuple):
    """The differences between successive repeats, which no change of the code can cause."""

    sizes: Values
    comparisons: Indices
    """That of each size, in rising order."""
    occasions: Indices
    """That of each comparison, in rising order. Slices and whole turns count as two."""

    @classmethod
    def of(cls, pairs: Pairs, comparisons: Indices) -> "_Gaps":
        order = comparisons.argsort(kind="stable")
        repeats = np.diff(comparisons[order], prepend=-1) == 0
        occasions = (pairs.occasions * 2 + pairs.sliced)[order][~repeats]
        sizes = np.diff(pairs.sizes[order], prepend=0)
        return cls(sizes[repeats], comparisons[order][repeats], occasions)

    def beside(self, number: int) -> Values:
        """Return those of the other comparisons on the same occasion as this one."""
        occasion = self.occasions[number]
        first, end = self.occasions.searchsorted([occasion, occasion + 1])
        bounds = self.comparisons.searchsorted([first, number, number + 1, end])
        return np.append(self.sizes[bounds[0] : bounds[1]], self.sizes[bounds[2] : bounds[3]])


def _most_weight(size: float, gaps: Values) -> float:
    """Return what a pair of this size can tell, given how often repeats differ by as much.

    A busy scheduler delays work by whole time slices, so pairs that it has hit agree with each
    other, far more often than normal noise would let them.
    """
    shares = np.abs(gaps) / (size or math.inf)
    alike = int((np.abs(shares - 1) < 1 / 4).sum())
    if not alike:
        return math.inf
    # A gap may come from either of two pairs, in either direction.
    odds = 4 * int((shares < 1 / 4).sum()) / alike
    return 2 * math.log(max(odds, 2)) / size**2


def keeps_its_speed(rows: Iterable[Pairs]) -> bool:
    """Whether the ends of a long whole turn agree as well as neighbours do.

    If so, every round of a turn is held against all the others. If not, only against the next.
    """
    ends, neighbours, count = 0.0, 0.0, 0
    for pairs in (each.where(~each.sliced) for each in rows):
        if not len(pairs.sizes):
            continue
        comparisons = pairs.comparisons()
        repeats = np.bincount(comparisons)[comparisons]
        strays = pairs.sizes - sums(comparisons, pairs.sizes)[comparisons] / repeats
        turns = np.cumsum(~pairs.follows) - 1
        lengths = np.bincount(turns)
        telling = (lengths >= _LONG_TURN) & (np.bincount(turns, repeats < 2) == 0)
        ends += float(np.abs(np.bincount(turns, strays))[telling].sum())
        neighbours += float((np.bincount(turns, np.abs(strays)) / lengths)[telling].sum())
        count += int(telling.sum())
    return count > 0 and ends * (1 + 2 / math.sqrt(count)) <= _MOST_WANDERING * neighbours


def _strays(sizes: Values, comparisons: Indices) -> tuple[Values, Indices]:
    """Each pair's distance from the median of its repeats, and how many those are."""
    counts = np.bincount(comparisons)
    medians = of_each_group(sorted_medians, sizes[comparisons.argsort(kind="stable")], counts)
    return sizes - medians[comparisons], counts[comparisons]


def _noise(pairs: Pairs, strays: Values, repeats: Indices, assumed: tuple[float, float]) -> Values:
    """The variance of each pair, raised by what few repeats leave unknown of it."""
    # The median lies among the values, and so nearer to them than the truth does.
    shares = (repeats - 1 + 0.4 * (repeats % 2 == 0)) / repeats
    expected = np.array(assumed)[pairs.sliced.astype(np.intp)]

    def scatter(groups: Indices) -> tuple[Values, Values]:
        total, share, freedom = (
            sums(groups, each)[groups] for each in (np.abs(strays), shares, 1 - 1 / repeats)
        )
        return np.maximum(_DEVIATION_TO_SIGMA * total / (share + 1e-9), expected / 10), freedom

    seen, freedom = scatter(pairs.sliced.astype(np.intp))
    usual = np.exp((np.log(expected) + freedom * np.log(seen)) / (1 + freedom))
    worth = np.minimum(_LEAST_WORTH + freedom / 4, _MOST_WORTH)
    own, freedom = scatter(_numbered(pairs.occasions * 2 + pairs.sliced))
    squares = worth * usual**2 + freedom * own**2
    return np.asarray(squares / (worth + freedom - 2))


def _luck(sizes: Values, comparisons: Indices, loads: Indices) -> float:
    """The variance that imports add, if repeats plainly differ more between them than within."""
    order = loads.argsort(kind="stable")
    gaps, within = np.abs(np.diff(sizes[order])), np.diff(loads[order]) == 0
    between = ~within & (np.diff(comparisons[order]) == 0)
    if not (within.any() and between.any()):
        return _LEAST_LUCK**2
    near, far = (_DEVIATION_TO_SIGMA * float(gaps[each].mean()) for each in (within, between))
    is_plain = far > near * (1 + _PLAIN_LUCK / math.sqrt(min(within.sum(), between.sum())))
    return max((far**2 - near**2) / 2 * is_plain, _LEAST_LUCK**2)


def sums(groups: Indices, amounts: Values, count: int = 0) -> Values:
    """The sum of the amounts in each group, for at least `count` groups."""
    return np.asarray(np.bincount(groups, amounts, count), np.float64)


def _numbered(keys: Indices) -> Indices:
    return np.unique(keys, return_inverse=True)[1]
