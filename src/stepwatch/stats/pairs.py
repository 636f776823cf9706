"""The one judge of two revisions, from values that were taken in pairs. See docs/deciding.md.

A pair's log ratio is the true size, plus the luck of the imports that it came from, plus noise. The
scales of both are unknown, and are weighed on a grid. The evidence is a Bayes factor. With no
difference, the chance that this ever reaches F is at most 1/F, however often one looks.
"""

import math
import statistics
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from stepwatch.stats.robust import MAD_TO_SIGMA, Values

Verdict = Literal["higher", "lower", "same", "inconclusive"]

ERRORS_IN_A_MARGIN = 3.5
"""Roughly, for results that were stored without their standard error."""

_CHANGE_FACTOR = 300
_INTERVAL_FACTOR = 20  # So the interval holds with 95 %, at all looks together.
_SURELY_WITHIN = 0.97
_ERRORS_TO_BE_LIKELY = 1.28
_TYPICAL_SIZE = 0.15

_NOISES = np.geomspace(5e-4, 2, 36)[:, None]
_DOUBT_OF_ASSUMED, _DOUBT_OF_POOLED = 0.8, 0.45
"""How far, in logs, the noise of a comparison may be from what is expected."""
_IMPORT_LUCK = np.array([0.002, 0.005, 0.012, 0.03, 0.08, 0.2, 0.4])
_CHANCE_OF_LUCK = np.array([0.45, 0.38, 0.155, 0.005, 0.004, 0.004, 0.002])
"""Two imports of the same code differ by a trifle, unless the suite draws its input at random."""
_LASTING_LUCK = 0.003  # Paths and hash seeds, which no new import changes.
_USUAL_THRESHOLD, _FINEST_THRESHOLD = 0.05, 0.005
_THRESHOLD_IN_LUCK = 5
_NEAR, _FAR = 2, 5  # In standard deviations.
_SLOW_SPEED = 1.4
_CALM_GAIN = 1.7
FEWEST_WITH_OUTLIERS = 4
_OFFSETS = np.append(0, np.geomspace(1, 200, 48))


class Pair(NamedTuple):
    before: float
    after: float
    load: Hashable = None
    """Pairs with the same one came from the same imports. None for imports of its own."""


@dataclass(frozen=True)
class Assumption:
    """What the caller knows about a metric before seeing it."""

    noise: float
    """The relative scatter of one pair's ratio that is expected until the data show another."""
    may_be_exact: bool = False
    resolution: float = 0.0
    """Absolute differences up to this size mean nothing."""
    import_luck: bool = True
    """Whether a change must show in more than one import."""
    two_speeds: bool = False
    """Whether the machine may have slowed one value of a pair and not the other."""


class Pooled(NamedTuple):
    """The noise that other comparisons have shown."""

    noise: float
    freedom: int


@dataclass(frozen=True)
class Difference:
    verdict: Verdict
    ratio: float | None
    """After / before. None where before is zero."""
    interval: tuple[float, float] | None
    size: float
    """The change on a symmetric scale: the log of the ratio, for positive values."""
    margin: float
    """Half the interval's width, on that scale."""
    pairs: int
    exact: bool = False
    error: float = 0.0
    """The standard error of the size."""
    levels: tuple[float, float] | None = None
    """Before and after. Their ratio is `ratio`."""
    loads: int = 0
    """How many independent imports the pairs came from."""
    log_factor: float = 0.0
    """For a difference, against none."""
    detectable: float | None = None
    """The smallest size that pairs like these would call a change, nine times in ten."""
    _mixture: tuple[Values, Values] | None = field(default=None, compare=False, repr=False)

    @property
    def changed(self) -> bool:
        return self.verdict in ("higher", "lower")

    def differs(self, factor: float) -> bool:
        return self.log_factor >= math.log(factor)

    def reaches(self, threshold: float) -> bool:
        return abs(self.size) >= least_size(threshold)

    def chance_within(self, limit: float) -> float:
        if self._mixture is None:
            return float(abs(self.size) < limit)
        return _chance_within(self.size, limit, *self._mixture)


def lasting_luck(threshold: float) -> float:
    """The error that no number of pairs removes. A fine threshold says that the row has less."""
    return min(_LASTING_LUCK, max(threshold, _FINEST_THRESHOLD) / _THRESHOLD_IN_LUCK)


def least_size(threshold: float) -> float:
    """A step of exactly the threshold must not be lost to rounding."""
    return max(math.log1p(threshold) - 1e-12, 1e-9)


def judge(
    pairs: Sequence[Pair],
    assumption: Assumption,
    threshold: float,
    *,
    pooled: Pooled | None = None,
    among: int = 1,
    unit: float | None = None,
) -> Difference:
    """`among` rows share one verdict. `unit` is for sizes, in place of `unit_for` these pairs."""
    return _judge(tuple(pairs), assumption, threshold, pooled, among, unit or unit_for(pairs))


@lru_cache(maxsize=512)
def _judge(
    pairs: tuple[Pair, ...],
    assumption: Assumption,
    threshold: float,
    pooled: Pooled | None,
    among: int,
    unit: float | None,
) -> Difference:
    sizes = pair_sizes(pairs, unit)
    loads = [(i,) if pair.load is None else pair.load for i, pair in enumerate(pairs)]
    load_count, steady = len(set(loads)), repeats(pairs)
    if assumption.may_be_exact and steady and len(pairs) > 1:
        found = _exact(pairs, sizes[0], load_count)
        may_be_luck = found.changed and assumption.import_luck and load_count == 1
        return replace(found, verdict="inconclusive", log_factor=0) if may_be_luck else found

    luck = min(lasting_luck(threshold), assumption.noise)
    estimate = _estimate(sizes, loads, assumption, pooled, luck)
    if assumption.two_speeds and unit is None and (calm := _calm(pairs)):
        other = _estimate(
            [sizes[i] for i in calm], [loads[i] for i in calm], assumption, None, luck
        )
        estimate = other if _CALM_GAIN * other.error < estimate.error else estimate
    size, error, weights, errors = estimate
    size = min(max(size, min(sizes)), max(sizes))
    # Who sets a fine threshold looks for small changes.
    fineness = min(max(threshold, _FINEST_THRESHOLD) / _USUAL_THRESHOLD, 1)
    spread = math.hypot(_TYPICAL_SIZE * fineness, error)
    expected = spread / (math.pi * (spread**2 + size**2))
    offsets = np.append(_OFFSETS * error, size)
    density = (weights / errors) @ np.exp(-0.5 * np.square(offsets / errors[:, None]))
    log_factors = math.log(expected * math.sqrt(2 * math.pi)) - np.log(density + 1e-300)
    margin = float(np.interp(math.log(_INTERVAL_FACTOR), log_factors[:-1], offsets[:-1]))
    log_factor = float(log_factors[-1])

    before, after = pairs[0][:2] if steady else _levels(pairs, size, unit)
    matters, needed = least_size(threshold), _CHANGE_FACTOR * among
    called_a_change = float(np.interp(math.log(needed), log_factors[:-1], offsets[:-1]))
    verdict: Verdict = "inconclusive"
    if abs(after - before) < assumption.resolution:
        verdict = "same"
    elif abs(size) >= matters:
        if log_factor >= math.log(needed):
            verdict = "higher" if size > 0 else "lower"
    elif len(pairs) > 1 and _chance_within(size, matters, weights, errors) >= _SURELY_WITHIN:
        verdict = "same"
    return Difference(
        verdict,
        ratio=after / before if before else None,
        interval=None if unit else (_exp(size - margin), _exp(size + margin)),
        size=size,
        margin=margin,
        pairs=len(pairs),
        error=error,
        levels=(before, after),
        loads=load_count,
        log_factor=log_factor,
        detectable=max(matters, called_a_change) + _ERRORS_TO_BE_LIKELY * error,
        _mixture=(weights, errors),
    )


class _Estimate(NamedTuple):
    size: float
    error: float
    weights: Values
    """The chance of each of the `errors` that it may have."""
    errors: Values


def _calm(pairs: Sequence[Pair]) -> list[int]:
    """Those taken at the fast speed, if both sides have met a slow one too."""
    sides = [pair.before for pair in pairs], [pair.after for pair in pairs]
    if any(max(side) < _SLOW_SPEED * min(side) for side in sides):
        return []
    # Their product favours neither side, whatever the true difference.
    products = [pair.before * pair.after for pair in pairs]
    calm = [i for i, product in enumerate(products) if product < _SLOW_SPEED * min(products)]
    return calm if len(calm) >= FEWEST_WITH_OUTLIERS else []


def _estimate(
    sizes: Sequence[float],
    loads: Sequence[Hashable],
    assumption: Assumption,
    pooled: Pooled | None,
    lasting: float,
) -> _Estimate:
    """A pair's size is the true one, plus the luck of its imports, plus noise.

    The scales of both are unknown, so all on a grid are weighed.
    """
    by_load: dict[Hashable, list[float]] = {}
    least_scatter = 0 if assumption.may_be_exact else assumption.noise / 10
    for size, load in _without_outliers(sizes, loads, least_scatter):
        by_load.setdefault(load, []).append(size)
    groups = list(by_load.values())
    counts = np.array([len(group) for group in groups])
    means = np.array([math.fsum(group) / len(group) for group in groups])
    within = sum((x - mean) ** 2 for g, mean in zip(groups, means.tolist(), strict=True) for x in g)
    luck, chances = (_IMPORT_LUCK, _CHANCE_OF_LUCK) if assumption.import_luck else (np.zeros(1), 1)
    precisions = 1 / (np.square(_NOISES)[..., None] / counts + np.square(luck)[:, None])
    total = precisions.sum(axis=-1)
    centres = precisions @ means / total
    between = (precisions * np.square(means - centres[..., None])).sum(axis=-1)
    fits = 0.5 * (np.log(precisions).sum(axis=-1) - np.log(total) - between) + np.log(chances)
    fits += (
        _noise_prior(assumption.noise, pooled)
        - (counts.sum() - len(groups)) * np.log(_NOISES)
        - 0.5 * within / np.square(_NOISES)
    )
    weights = np.exp(fits - fits.max())
    likely = weights > 1e-9
    weights = weights[likely] / weights[likely].sum()
    errors = np.sqrt(1 / total[likely] + lasting**2)
    error = math.exp(weights @ np.log(errors))
    return _Estimate(float(weights @ centres[likely]), error, weights, errors)


@lru_cache(maxsize=64)
def _noise_prior(assumed: float, pooled: Pooled | None) -> Values:
    prior: Values = -0.5 * np.square(np.log(_NOISES / assumed) / _DOUBT_OF_ASSUMED)
    if pooled:
        beyond = np.log(_NOISES / max(pooled.noise, assumed / 10))
        prior -= 0.5 * np.square(beyond) / (_DOUBT_OF_POOLED**2 + 2 / pooled.freedom)
    return prior


def _without_outliers(
    sizes: Sequence[float], loads: Sequence[Hashable], least_scatter: float
) -> list[tuple[float, Hashable]]:
    """Far ones are dropped, and near ones pulled in as Huber's pseudo-values."""
    counts, both = Counter(loads), list(zip(sizes, loads, strict=True))
    if len(sizes) < FEWEST_WITH_OUTLIERS:
        return both
    # Each import weighs the same, and one of only a few is never an outlier.
    weights = [1 / (counts[load] * len(counts)) for load in loads]
    share = max(0.5 + 1.5 / len(sizes), 0.8 if 1 < len(counts) < 5 else 0)
    centre = _quantile(sizes, weights, 0.5)
    usual = _quantile([abs(size - centre) for size in sizes], weights, share)
    scatter = max(usual / statistics.NormalDist().inv_cdf((1 + share) / 2), least_scatter)
    if scatter < 1e-9:  # Counts that mostly repeat have no scatter to judge the others by.
        return both
    gaps = [(size - centre, load) for size, load in both if abs(size - centre) < _FAR * scatter]
    near = _NEAR * scatter
    stretch = len(gaps) / sum(abs(gap) <= near for gap, _ in gaps)
    return [(centre + stretch * min(max(gap, -near), near), load) for gap, load in gaps]


def _quantile(values: Sequence[float], weights: Sequence[float], share: float) -> float:
    """The middle of two values where the share falls between them."""
    ordered, below = sorted(zip(values, weights, strict=True)), 0.0
    for i, (value, weight) in enumerate(ordered[:-1]):
        below += weight
        if below > share - 1e-9:
            return value if below > share + 1e-9 else (value + ordered[i + 1][0]) / 2
    return ordered[-1][0]


def pool(groups: Iterable[Sequence[float]]) -> Pooled | None:
    """From groups of sizes that each repeat one comparison."""
    return pooled_from([b - a for group in groups for a, b in pairwise(group)])


def pooled_from(gaps: Sequence[float]) -> Pooled | None:
    """From the differences between successive repeats of comparisons."""
    if not gaps:
        return None
    noise = MAD_TO_SIGMA * statistics.median(map(abs, gaps)) / math.sqrt(2)
    # Rounded, so that most judgements are found in the cache.
    return Pooled(float(f"{noise:.2g}"), min(len(gaps), 32))


def pair_sizes(pairs: Sequence[Pair], unit: float | None) -> list[float]:
    """Logs of ratios, or differences in `unit` for values that are not all positive."""
    if unit is None:
        return [math.log(pair.after) - math.log(pair.before) for pair in pairs]
    return [min(max((pair.after - pair.before) / unit, -1e6), 1e6) for pair in pairs]


def unit_for(pairs: Sequence[Pair]) -> float | None:
    if all(pair.before > 0 and pair.after > 0 for pair in pairs):
        return None
    before = abs(statistics.median(pair.before for pair in pairs))
    after = abs(statistics.median(pair.after for pair in pairs))
    return before or after or max(abs(value) for pair in pairs for value in pair[:2]) or 1.0


def repeats(pairs: Sequence[Pair]) -> bool:
    first = pairs[0]
    return all(_equal(p.before, first.before) and _equal(p.after, first.after) for p in pairs)


def _exact(pairs: Sequence[Pair], size: float, loads: int) -> Difference:
    before, after = pairs[0][:2]
    same = _equal(before, after)
    ratio = after / before if before else None
    return Difference(
        "same" if same else "higher" if after > before else "lower",
        ratio,
        interval=None if ratio is None else (ratio, ratio),
        size=size,
        margin=0.0,
        pairs=len(pairs),
        exact=True,
        levels=(before, after),
        loads=loads,
        log_factor=-math.inf if same else math.inf,
    )


def _levels(pairs: Sequence[Pair], size: float, unit: float | None) -> tuple[float, float]:
    if unit:
        before = statistics.median(pair.before for pair in pairs)
        return before, before + size * unit
    after = statistics.median(pair.after for pair in pairs)
    return after / _exp(size), after


def _chance_within(size: float, limit: float, weights: Values, errors: Values) -> float:
    from scipy.special import ndtr

    return float(weights @ (ndtr((limit - size) / errors) - ndtr((-limit - size) / errors)))


def _exp(size: float) -> float:
    return math.exp(min(max(size, -700), 700))


def _equal(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-9)
