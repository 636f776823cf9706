"""Judge neighbouring revisions from values that were taken in pairs. See docs/method.md."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

Pairs = Sequence[tuple[float, float]]
"""(before, after), one for each turn."""

Verdict = Literal["higher", "lower", "same", "inconclusive"]

CONFIDENCE = 0.999
_ASSUMED_WEIGHT = 3  # In degrees of freedom, as is the next.
_NEIGHBOURS_WEIGHT = 6
_TRIMMED_SHARE = 0.2
_CALM_BAND = math.log(1.4)
_CALM_GAIN = 3
_FEWEST_CALM_PAIRS = 4
_PROCESS_BIAS = 0.01  # All rounds of a revision share one memory layout, so it never averages out.


@dataclass(frozen=True)
class Assumption:
    """What the caller knows about a metric before seeing it."""

    noise: float
    """The relative scatter of one pair's ratio that is assumed until the data show another."""
    may_be_exact: bool = False
    resolution: float = 0.0
    """Absolute differences up to this size mean nothing."""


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

    @property
    def changed(self) -> bool:
        return self.verdict in ("higher", "lower")


class _Estimate(NamedTuple):
    size: float
    variance: float
    freedom: int
    pairs: int


def compare_neighbours(
    neighbours: Sequence[Pairs], assumption: Assumption, threshold: float
) -> list[Difference]:
    """One verdict for each two neighbours in a series. They pool what they show of its noise."""
    estimates = [_best_estimate(pairs, assumption.noise) for pairs in neighbours]
    squares = sum(each.variance * each.freedom for each in estimates)
    freedom = sum(each.freedom for each in estimates)
    exact = assumption.may_be_exact and all(map(_repeats, neighbours))
    differences = []
    for pairs, own in zip(neighbours, estimates, strict=True):
        if exact and len(pairs) > 1:
            differences.append(_exact_difference(pairs, own.size))
            continue
        others_freedom = freedom - own.freedom
        others = (squares - own.variance * own.freedom) / max(1, others_freedom)
        margin = _margin(own, others, min(others_freedom, _NEIGHBOURS_WEIGHT), assumption.noise)
        differences.append(_noisy_difference(pairs, own.size, margin, assumption, threshold))
    return differences


def _best_estimate(pairs: Pairs, assumed_noise: float) -> _Estimate:
    """From the calm turns alone, if a runner with two speeds makes that much more precise."""
    whole = _estimate(pairs)
    if not _positive(pairs):
        return whole
    # Chosen by the product, which favours neither side whatever the true difference.
    products = [math.log(before) + math.log(after) for before, after in pairs]
    limit = min(products) + _CALM_BAND
    calm_pairs = [pair for pair, product in zip(pairs, products, strict=True) if product < limit]
    if len(calm_pairs) < _FEWEST_CALM_PAIRS:
        return whole
    calm = _estimate(calm_pairs)
    error = max(calm.variance, assumed_noise**2) / calm.pairs
    return calm if _CALM_GAIN * error < whole.variance / whole.pairs else whole


def _estimate(pairs: Pairs) -> _Estimate:
    """A trimmed mean with its winsorised variance (Tukey and McLaughlin), to survive outliers."""
    sizes = sorted(_sizes(pairs))
    count = len(sizes)
    cut = int(count * _TRIMMED_SHARE)
    kept = sizes[cut : count - cut]
    if len(kept) < 2:
        return _Estimate(kept[0], 0.0, 0, count)
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    centre = statistics.fmean(winsorised)
    squares = math.fsum((size - centre) ** 2 for size in winsorised)
    variance = squares * count / (len(kept) * (len(kept) - 1))
    return _Estimate(statistics.fmean(kept), variance, len(kept) - 1, count)


def _sizes(pairs: Pairs) -> list[float]:
    if _positive(pairs):
        return [math.log(after) - math.log(before) for before, after in pairs]
    before, after = _medians(pairs)
    scale = abs(before) or abs(after) or max(abs(v) for pair in pairs for v in pair) or 1.0
    return [(after - before) / scale for before, after in pairs]


def _margin(own: _Estimate, others: float, others_weight: int, assumed_noise: float) -> float:
    from scipy.special import stdtrit

    seen_weight = own.freedom + others_weight
    seen = (own.variance * own.freedom + others * others_weight) / max(1, seen_weight)
    assumed = assumed_noise**2
    # A few rounds can look quiet by luck, so the assumed noise props them up. Where they look
    # noisier than assumed, the assumption is wrong and counts for less.
    assumed_weight = _ASSUMED_WEIGHT * min(1.0, assumed / seen) if seen else _ASSUMED_WEIGHT
    weight = seen_weight + assumed_weight
    variance = max(seen, (seen * seen_weight + assumed * assumed_weight) / weight)
    quantile = float(stdtrit(weight, (1 + CONFIDENCE) / 2))
    return quantile * math.sqrt(variance / own.pairs + min(_PROCESS_BIAS, assumed_noise) ** 2)


def _noisy_difference(
    pairs: Pairs, size: float, margin: float, assumption: Assumption, threshold: float
) -> Difference:
    before, after = _medians(pairs)
    matters = math.log1p(threshold)
    verdict: Verdict = "inconclusive"
    if abs(size) + margin < matters or abs(after - before) < assumption.resolution:
        verdict = "same"
    elif abs(size) >= matters and abs(size) > margin:
        verdict = "higher" if size > 0 else "lower"
    if not _positive(pairs):
        return Difference(
            verdict, after / before if before else None, None, size, margin, len(pairs)
        )
    low, ratio, high = (math.exp(min(x, 700)) for x in (size - margin, size, size + margin))
    return Difference(verdict, ratio, (low, high), size, margin, len(pairs))


def _exact_difference(pairs: Pairs, size: float) -> Difference:
    before, after = pairs[0]
    verdict: Verdict = "same" if _equal(before, after) else "higher" if after > before else "lower"
    ratio = after / before if before else None
    interval = None if ratio is None else (ratio, ratio)
    return Difference(verdict, ratio, interval, size, 0.0, len(pairs), exact=True)


def _repeats(pairs: Pairs) -> bool:
    return all(
        _equal(before, pairs[0][0]) and _equal(after, pairs[0][1]) for before, after in pairs
    )


def _equal(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-9)


def _positive(pairs: Pairs) -> bool:
    return all(before > 0 and after > 0 for before, after in pairs)


def _medians(pairs: Pairs) -> tuple[float, float]:
    before, after = zip(*pairs, strict=True)
    return statistics.median(before), statistics.median(after)
