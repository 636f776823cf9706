"""The curves overhead + factor × size^power that fit a few measured sizes."""

import numpy as np

from stepwatch.stats.robust import Values

_POWERS = np.arange(1, 501) / 100
_WHOLE_POWERS = (1.0, 2.0, 3.0)
_LEAST_MARGIN = 0.002
_LEVEL = 1.1
_FARTHEST = 1e30


class Curves:
    """The best-fitting curve for each power. Neither overhead nor factor may be negative."""

    def __init__(self, sizes: Values, values: Values, margins: Values) -> None:
        """`sizes` ascend. `margins` are half the intervals of the values' logarithms."""
        self._largest, self._unit = float(sizes[-1]), float(values[-1])
        y = values / self._unit
        self._smallest, self._floor = float(sizes[0]), float(y[0] / (1 + margins[0]))
        weights = (y * np.maximum(margins, _LEAST_MARGIN)) ** -2
        x = (sizes / self._largest) ** _POWERS[:, None]
        self._weight = float(weights.sum())
        self._centres, level = x @ weights / self._weight, float(y @ weights) / self._weight
        centred = x - self._centres[:, None]
        self._spreads = centred**2 @ weights
        factors = np.maximum(centred @ (weights * y) / self._spreads, 0)
        overheads = level - factors * self._centres
        self._factors = np.where(overheads < 0, x @ (weights * y) / (x**2 @ weights), factors)
        self._overheads = np.maximum(overheads, 0)
        misfits = (self._overheads[:, None] + self._factors[:, None] * x - y) ** 2 @ weights
        # What no curve fits is as uncertain as noise is.
        least = float(misfits.min())
        self._allowance = max(1.0, 4 * least)
        self._slack = least + self._allowance - misfits
        self.best_power = float(_POWERS[misfits.argmin()])

        # A small error in the power is large far away, so prefer a whole power that fits.
        whole = (p for p in _WHOLE_POWERS if self._slack[_POWERS.searchsorted(p)] >= 0)
        self.power = next(whole, self.best_power)
        chosen = int(_POWERS.searchsorted(self.power))
        self._overhead, self._factor = float(self._overheads[chosen]), float(self._factors[chosen])
        if y[0] * _LEVEL > 1 and (y - level) ** 2 @ weights <= least + self._allowance:
            self.power, self._overhead, self._factor = 0.0, level, 0.0

    @property
    def overhead(self) -> float:
        return self._overhead * self._unit

    def at(self, size: float) -> float:
        grown: float = self._relative(size) ** self.power
        return (self._overhead + self._factor * grown) * self._unit

    def interval_at(self, size: float) -> tuple[float, float]:
        """The range of the curves that fit, up to `power` + 1: any power fits a tiny part."""
        fitting = (self._slack >= 0) & (self.power + 1 >= _POWERS)
        x = self._relative(size) ** _POWERS[fitting]
        middles = self._overheads[fitting] + self._factors[fitting] * x
        errors = np.hypot(
            self._weight**-0.5, (x - self._centres[fitting]) / np.sqrt(self._spreads[fitting])
        )
        margins = errors * np.sqrt(self._slack[fitting])
        value = self.at(size) / self._unit
        # No curve falls, so none ends below what the smallest size surely costs.
        floor = self._floor * min(1.0, size / self._smallest) ** _POWERS[fitting]
        lows = np.maximum(middles - margins, floor)
        low, high = lows.min(initial=value), (middles + margins).max(initial=value)
        return float(low) * self._unit, float(high) * self._unit

    def _relative(self, size: float) -> float:
        return min(max(size / self._largest, 1 / _FARTHEST), _FARTHEST)
