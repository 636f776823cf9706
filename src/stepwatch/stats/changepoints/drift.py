"""Noise that looks like steps: a slow drift, and flicker between two levels."""

from typing import NamedTuple

import numpy as np

from stepwatch.stats.changepoints.noise import Noise
from stepwatch.stats.changepoints.segments import SHORTEST_INNER, Cut, Segments
from stepwatch.stats.robust import Values, median_of_three

_MOST_STAIRS = 40
_FEWEST_FLIPS = 5
_SURROUNDINGS = 80
_CLEARLY_APART = 4  # In units of the noise.
_SHARE_GAINED = 0.6


class Trend(NamedTuple):
    cut: Cut | None
    """Where the trend begins. None for the first."""
    slope: float


def stretches_with_drift(
    values: Values, segments: Segments, noise: Noise, price: float
) -> list[Trend]:
    """Replace stairs with a slope wherever that explains the series better for its price."""
    cuts, levels = segments
    scales = noise.scales * noise.redundancy**0.5
    bounds = np.array([0, *(cut.index for cut in cuts), len(values)])
    clipped = levels + np.clip(values - levels, -2 * scales, 2 * scales)
    x = np.arange(len(values)) - len(values) / 2
    terms = np.stack([np.ones_like(x), x, clipped, x * x, x * clipped]) * scales**-2
    sums = np.zeros((len(terms), len(bounds)))
    np.cumsum(np.add.reduceat(terms, bounds[:-1], axis=1), axis=1, out=sums[:, 1:])
    rises = np.diff(levels[bounds[:-1]]) > 0

    best: list[tuple[float, int, float]] = [(0.0, 0, 0.0)]
    stairs_begin = 0
    for end in range(1, len(bounds)):
        if end > 2 and rises[end - 2] != rises[end - 3]:
            stairs_begin = end - 2
        starts = np.arange(max(stairs_begin, end - _MOST_STAIRS), end)
        w, wx, wy, wxx, wxy = sums[:, [end]] - sums[:, starts]
        spread = np.maximum(wxx - wx * wx / w, 1e-9)
        slopes = (wxy - wx * wy / w) / spread
        level = np.array([best[start][0] for start in starts]) + wy * wy / w / 2 - price
        sloped = level + slopes**2 * spread / 2 - price
        i = int(sloped.argmax())
        best.append(max((level[-1], end - 1, 0.0), (sloped[i], int(starts[i]), slopes[i])))
    stretches = []
    end = len(bounds) - 1
    while end:
        _, end, slope = best[end]
        stretches.append(Trend(cuts[end - 1] if end else None, float(slope)))
    return stretches[::-1]


def is_flicker(values: Values, index: int, before: float, after: float, scale: float) -> bool:
    """Whether the series keeps going back and forth between the two levels of a step."""
    size = abs(after - before)
    if size < _CLEARLY_APART * scale:
        return False
    start = max(0, index - _SURROUNDINGS)
    around = median_of_three(values[start : index + _SURROUNDINGS])
    at_after = np.abs(around - after) < size / 3
    places = np.flatnonzero(at_after | (np.abs(around - before) < size / 3))
    sides = at_after[places]
    flips = np.flatnonzero(sides[1:] != sides[:-1]) + 1
    # A few long stays are a regression that was fixed and came back.
    frequent = len(flips) >= 2 * _FEWEST_FLIPS or (np.diff(flips) < SHORTEST_INNER).any()
    if len(flips) < _FEWEST_FLIPS or not frequent:
        return False
    split = int(places.searchsorted(index - start))
    if not 0 < split < len(sides):
        return False
    stays = [len(stay) for stay in np.split(sides[:split], flips[flips < split]) if stay[0]]
    # The new level is for good if the series stays there far longer than it ever did before.
    lasts = sides[split:].sum() > 3 * max(stays, default=0)
    return not (lasts and sides[split:].mean() - sides[:split].mean() > _SHARE_GAINED)
