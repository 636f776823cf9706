"""Whether growth has changed between two revisions.

An exponent is judged as 2**exponent, the factor by which the value grows when the size doubles.
Ratios of that factor are differences of exponents, so the statistics of ratios apply.

An overhead flattens the slope, so the two sides must not be merely a constant apart, and the
flatter one must grow more slowly even without its overhead. If the steeper one may be linear, it
must also cost clearly more at the largest size.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepwatch.stats.growth.curves import Curves
from stepwatch.stats.growth.exponents import FEWEST_SIZES, is_usable, slope_weights
from stepwatch.stats.pairs import Difference, Verdict
from stepwatch.stats.robust import Values

LEAST_CHANGE = 0.3
"""Of an exponent. Linear turning into n log n adds about 0.15."""

THRESHOLD = 2**LEAST_CHANGE - 1
"""The same, as a relative change of the factor."""

DOUBLING = math.log(2)

_LEVEL = 0.1
_COSTLIER = math.log(1.2)
_LEAST_DOUBT = 0.01


class Sides(NamedTuple):
    """Values at the sizes that two revisions both have, the smallest first."""

    sizes: Values
    before: Values
    after: Values

    @property
    def exponents(self) -> tuple[float, float]:
        weights = slope_weights(self.sizes)
        return float(weights @ np.log(self.before)), float(weights @ np.log(self.after))


def common_sides(sizes: Values, before: Values, after: Values) -> Sides | None:
    """A size that one side lacks would bend the comparison, so the other loses it too."""
    kept = is_usable(before) & is_usable(after)
    return Sides(sizes[kept], before[kept], after[kept]) if kept.sum() >= FEWEST_SIZES else None


def compare_growth(
    sizes: Values, after: Values, differences: Sequence[Difference | None]
) -> tuple[Difference, Sides] | None:
    """From how each size differs from its partner, so the runner's speed plays no part."""
    ratios = np.array([d.ratio if d and d.interval and d.ratio else math.nan for d in differences])
    sides = common_sides(sizes, after / ratios, after)
    if sides is None:
        return None
    used = [d for d, size in zip(differences, sizes, strict=True) if d and size in sides.sizes]
    weights = slope_weights(sides.sizes) * DOUBLING
    size = float(weights @ [each.size for each in used])
    margin = math.hypot(*(weights * [each.margin for each in used]))
    verdict: Verdict = "inconclusive"
    if abs(size) + margin < math.log1p(THRESHOLD):
        verdict = "same"
    elif abs(size) >= max(math.log1p(THRESHOLD) - 1e-12, margin):
        verdict = "higher" if size > 0 else "lower"
    low, ratio, high = (math.exp(min(x, 700)) for x in (size - margin, size, size + margin))
    pairs, exact = min(each.pairs for each in used), all(each.exact for each in used)
    error = math.hypot(*(weights * [each.error for each in used]))
    return Difference(verdict, ratio, (low, high), size, margin, pairs, exact, error), sides


def is_new_shape(sides: Sides, margin: float, higher_is_better: bool) -> bool:
    """False if a fixed overhead, added or removed, could have moved the slope as well.

    An overhead only ever flattens, so the steep side truly grows at least as fast as it seems.
    The question is whether the flat side does too. `margin` is that of their Difference.
    """
    costs = (1 / side if higher_is_better else side for side in (sides.before, sides.after))
    weights = slope_weights(sides.sizes)
    flat, steep = sorted(costs, key=lambda side: float(weights @ np.log(side)))
    low, high = (float(weights @ np.log(side)) for side in (flat, steep))
    doubt = max(margin / DOUBLING / 3, _LEAST_DOUBT)  # About one standard error of the slopes.
    errors = np.full(len(flat), doubt / math.hypot(*weights))
    # A slope well below 1 mostly comes from an overhead, so it takes more to rule one out.
    leeway = errors * (4 if low < 1 - LEAST_CHANGE / 2 else 1.5)
    if high - doubt < LEAST_CHANGE / 2 or _constant_apart(flat, steep, leeway):
        return False
    power = Curves(sides.sizes, flat, errors).best_power
    if high - doubt > 1 + LEAST_CHANGE / 2:
        return power < (max(low, 1) + high) / 2
    # It may be linear on both sides, and a cost that fell with its overhead is no worse.
    costlier = math.log(steep[-1] / flat[-1]) > _COSTLIER + errors[-1]
    steep_power = Curves(sides.sizes, steep, errors).best_power
    return bool(costlier and (low < _LEVEL or steep_power - power > LEAST_CHANGE + 4 * doubt))


def _constant_apart(flat: Values, steep: Values, errors: Values) -> bool:
    lowest, highest = flat * np.exp(-errors) - steep, flat * np.exp(errors) - steep
    return bool(max(lowest.max(), 0) <= highest.min())
