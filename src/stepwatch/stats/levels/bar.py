"""By how much a step or a slope must stand out from its error to be believed."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stepwatch.stats.levels.least_squares import Fit, Shape
from stepwatch.stats.levels.weighing import Indices
from stepwatch.stats.robust import Values

_RISK = 0.01
"""Of any false step among all the comparisons of a setting."""
LOWEST_BAR = 3.3  # Measuring goes on while a row looks changed, which favours chance.
_FOR_MORE_CREEP = 3  # A slope through slight steps that already matter only adds to their size.
_OVERLAPPING_SLOPES = 2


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
        bars = np.sqrt(np.maximum(bars**2 - 2 * np.log(fewer), LOWEST_BAR**2))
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
    return max(-NormalDist().inv_cdf(_RISK / 2 / max(comparisons, 1)), LOWEST_BAR)
