"""What pairs say about a difference, in terms that stay valid however often one looks.

The measure is a Bayes factor. With no difference, the chance that it ever reaches F is at most 1/F.
See docs/bisecting.md.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from stepwatch.stats.robust import TAIL_WEIGHT, Values, median

_SCALES = np.geomspace(0.005, 0.8, 18)
_SCALE_DOUBT = 0.4  # How far, in logs, the noise of one comparison may be from that of others.
_OFFSETS = np.sinh(np.linspace(-7, 7, 141)) / 4
_TYPICAL_SIZE = 0.15
_INTERVAL_FACTOR = 20  # So the interval holds with 95 %, at all looks together.
_FEWEST_PAIRS = 3


@dataclass(frozen=True, eq=False)
class Evidence:
    """Sizes are logs of ratios."""

    size: float
    low: float
    high: float
    error: float
    """The standard error of the size."""
    log_factor: float
    """For a difference, against none."""
    pairs: int
    exact: bool
    _sizes: Values
    _chances: Values

    def chance_within(self, limit: float) -> float:
        return float(self._chances[np.abs(self._sizes) < limit].sum())

    def differs(self, factor: float) -> bool:
        return self.pairs >= _FEWEST_PAIRS and self.log_factor >= math.log(factor)

    def is_within(self, limit: float, chance: float) -> bool:
        return self.pairs >= _FEWEST_PAIRS and self.chance_within(limit) >= chance


def pair_sizes(pairs: Sequence[tuple[float, float]], unit: float | None) -> tuple[float, ...]:
    """Logs of ratios, or differences in `unit` for values that are not all positive."""
    if unit is None:
        return tuple(math.log(after) - math.log(before) for before, after in pairs)
    return tuple(min(max((after - before) / unit, -50), 50) for before, after in pairs)


def unit_for(pairs: Sequence[tuple[float, float]]) -> float | None:
    if all(value > 0 for pair in pairs for value in pair):
        return None
    before, after = (abs(median(side)) for side in np.array(pairs).T)
    return before or after or float(np.abs(pairs).max()) or 1.0


@lru_cache(maxsize=512)
def weigh(
    sizes: tuple[float, ...], threshold: float, may_be_exact: bool, scale: float | None = None
) -> Evidence:
    """`threshold` is a log as well. `scale` is the noise that other comparisons have shown."""
    if may_be_exact and len(sizes) > 1 and max(sizes) - min(sizes) < 1e-9:
        size = sizes[0]
        factor = math.inf if abs(size) > 1e-9 else -math.inf
        return Evidence(size, size, size, 0, factor, len(sizes), True, np.array([size]), np.ones(1))
    grid, widths = _grid(sizes)
    # Two processes differ a little by their memory layout alone, however often they are forked.
    nothing = np.array([-1, 0, 1]) * min(0.01, threshold / 5)
    likelihoods = _log_likelihoods(sizes, np.concatenate([grid, nothing]))
    prior = (
        np.zeros(len(_SCALES))
        if scale is None
        else -0.5 * (np.log(_SCALES / scale) / _SCALE_DOUBT) ** 2
    )
    likelihoods += prior[:, None]
    peak = likelihoods.max()
    overall = np.exp(likelihoods - peak).sum(axis=0) + 1e-300
    fits, null = overall[: len(grid)], overall[len(grid) :].max()
    weights = fits * widths / (math.pi * _TYPICAL_SIZE * (1 + (grid / _TYPICAL_SIZE) ** 2))
    total = weights.sum()
    chances = fits * widths / (fits @ widths)
    below = np.cumsum(chances) - chances / 2
    lower, size, upper = np.interp([0.16, 0.5, 0.84], below, grid).tolist()
    plausible = grid[fits * _INTERVAL_FACTOR >= total]
    low, high = min(float(plausible[0]), lower), max(float(plausible[-1]), upper)
    log_factor = math.log(total) - math.log(null)
    return Evidence(
        size, low, high, (upper - lower) / 2, log_factor, len(sizes), False, grid, chances
    )


def common_scale(groups: Iterable[tuple[float, ...]]) -> float | None:
    """The noise of one pair, from groups of pairs that each repeat one comparison."""
    fits = [_scale_fits(group) for group in groups if len(group) > 1]
    if not fits:
        return None
    total = np.sum(fits, axis=0)
    chances = np.exp(total - total.max())
    # Rounded, so that `weigh` finds most of its answers cached.
    return math.exp(round(float(chances @ np.log(_SCALES) / chances.sum()), 1))


@lru_cache(maxsize=512)
def _scale_fits(sizes: tuple[float, ...]) -> Values:
    grid, widths = _grid(sizes)
    likelihoods = _log_likelihoods(sizes, grid)
    peaks = likelihoods.max(axis=1)
    fits: Values = peaks + np.log(np.exp(likelihoods - peaks[:, None]) @ widths)
    return fits


def _grid(sizes: tuple[float, ...]) -> tuple[Values, Values]:
    """Fine around the sizes' middle, and coarse far from it."""
    values = np.array(sizes)
    centre = median(values)
    spread = max(median(np.abs(values - centre)), _SCALES[0]) / math.sqrt(len(sizes))
    grid = centre + spread * _OFFSETS
    return grid, np.gradient(grid)


def _log_likelihoods(sizes: tuple[float, ...], grid: Values) -> Values:
    """Student's, for each scale (rows) and each true size (columns)."""
    squares = np.square(np.subtract.outer(np.array(sizes), grid))
    losses = np.log1p(squares[:, None, :] / (TAIL_WEIGHT * _SCALES[:, None] ** 2)).sum(axis=0)
    likelihoods: Values = -(TAIL_WEIGHT + 1) / 2 * losses - len(sizes) * np.log(_SCALES)[:, None]
    return likelihoods
