"""How a cost grows with a size, and where that leads.

An exponent's interval comes from the scatter between rounds, or else around the line. A projection
takes the lowest whole power that fits, and its interval spans the curves up to one power higher.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepwatch.stats.growth.curves import Curves
from stepwatch.stats.robust import Values

GROWTH = "growth"
"""The metric: the slope of a value against its size, with both on logarithmic scales."""

FEWEST_SIZES = 3

_CONFIDENCE = 0.95
_MARGIN_OF_A_LONE_VALUE = 0.15
_ERROR_OF_A_MEDIAN = 1.2  # Against that of a mean, for three values or more.


@dataclass(frozen=True, eq=False)
class Growth:
    sizes: Values
    """The sizes that had a positive value, the smallest first."""
    values: Values
    exponent: float
    interval: tuple[float, float]
    """The exponent's 95 % interval."""
    _margins: Values
    """Half the interval of each value's logarithm."""

    def at(self, size: float) -> float:
        """Project to `size` by overhead + factor × size^power, so a fixed cost is not scaled."""
        return self._curves.at(size) ** self._direction

    def interval_at(self, size: float) -> tuple[float, float]:
        low, high = sorted(end**self._direction for end in self._curves.interval_at(size))
        return low, high

    @property
    def power(self) -> float:
        """The exponent of what is left without the overhead."""
        return self._curves.power * self._direction

    @property
    def overhead(self) -> float | None:
        """The fixed cost. None for a value that falls with size."""
        return self._curves.overhead if self._direction > 0 else None

    @property
    def _direction(self) -> int:
        return -1 if self.interval[1] < 0 else 1

    @cached_property
    def _curves(self) -> Curves:
        return Curves(self.sizes, self.values**self._direction, self._margins)


def fit_growth(
    sizes: Sequence[float] | Values,
    values: Sequence[float | None] | Values,
    rounds: Sequence[Sequence[float]] = (),
) -> Growth | None:
    """None unless three distinct sizes have a positive value.

    `rounds` holds, for each size, what the single processes measured. Their scatter gives the
    interval. Without them it comes from the scatter around the line, and is far wider.
    """
    from scipy.special import stdtrit

    all_sizes, all_values = np.array(sizes, np.float64), np.array(values, np.float64)
    kept = np.flatnonzero(is_usable(all_sizes) & is_usable(all_values))
    kept = kept[np.argsort(all_sizes[kept])]
    x, y = all_sizes[kept], all_values[kept]
    if len(set(x.tolist())) < FEWEST_SIZES:
        return None
    weights, logs = slope_weights(x), np.log(y)
    exponent = float(weights @ logs)
    taken = ([v for v in rounds[i] if v > 0] if rounds else [] for i in kept.tolist())
    repeats = [np.log(each or [1]) for each in taken]
    counts = np.array([len(each) for each in repeats])
    if freedom := int((counts - 1).sum()):
        squares = sum(float(each.var()) * len(each) for each in repeats)
    else:
        freedom, squares = len(x) - 2, float((logs - exponent * np.log(x)).var()) * len(x)
    errors = np.sqrt(squares / freedom / counts) * np.where(counts > 2, _ERROR_OF_A_MEDIAN, 1)
    margins = errors * float(stdtrit(freedom, (1 + _CONFIDENCE) / 2))
    margin = math.hypot(*(weights * margins))
    if counts.max() == 1:  # A bend looks like scatter, and the curves are there to follow it.
        margins = np.minimum(margins, _MARGIN_OF_A_LONE_VALUE)
    return Growth(x, y, exponent, (exponent - margin, exponent + margin), margins)


def exponents_of(sizes: Values, values: Values) -> Values:
    """The exponent of each row of `values`, which has a column per size. NaN if it has none."""
    usable = is_usable(values)
    counts = usable.sum(axis=1)
    x = np.where(usable, np.log(sizes), 0)
    x = np.where(usable, x - (x.sum(axis=1) / np.maximum(counts, 1))[:, None], 0)
    spread = np.where(counts >= FEWEST_SIZES, (x * x).sum(axis=1), np.nan)
    exponents: Values = (x * np.log(np.where(usable, values, 1))).sum(axis=1) / spread
    return exponents


def slope_weights(sizes: Values) -> Values:
    """The exponent is the sum of the values' logarithms, each times its weight."""
    centred = np.log(sizes) - np.log(sizes).mean()
    weights: Values = centred / (centred @ centred)
    return weights


def is_usable(values: Values) -> np.ndarray:
    usable: np.ndarray = np.isfinite(values) & (values > 0)
    return usable
