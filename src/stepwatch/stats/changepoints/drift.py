"""Noise that looks like steps: a slow drift, and flicker between two levels."""

from operator import add
from typing import NamedTuple

import numpy as np

from stepwatch.stats.changepoints.noise import Noise
from stepwatch.stats.changepoints.segments import SHORTEST_INNER, Segments
from stepwatch.stats.robust import Values, median_of_three

_MOST_STAIRS = 40
_FEWEST_FLIPS = 5
_SURROUNDINGS = 80
_SHARE_GAINED = 0.6


class Trend(NamedTuple):
    start: int
    slope: float


def stretches_with_drift(
    values: Values, segments: Segments, noise: Noise, price: float
) -> list[Trend]:
    """Replace stairs with a slope wherever that explains the series better for its price."""
    bounds, levels, _ = segments
    scales = noise.scales * noise.redundancy**0.5
    clipped = levels + np.clip(values - levels, -2 * scales, 2 * scales)
    x = np.arange(len(values)) - len(values) / 2
    terms = np.array([np.ones_like(x), x, clipped, x * x, x * clipped]) * scales**-2
    sums = np.add.reduceat(terms, bounds[:-1], axis=1).T.tolist()

    # For each number of stretches: the best score, and where its last trend begins with what slope.
    best = [(0.0, 0, 0.0)]
    for end in range(1, len(bounds)):
        w, _, wy, _, _ = sums[end - 1]
        options = [(best[-1][0] + wy * wy / w / 2 - price, end - 1, 0.0)]
        joined = [0.0] * len(terms)
        for start in reversed(range(max(0, end - _MOST_STAIRS), end)):
            w, wx, wy, wxx, wxy = joined = [*map(add, joined, sums[start])]
            spread = max(wxx - wx * wx / w, 1e-9)
            slope = (wxy - wx * wy / w) / spread
            gain = (wy * wy / w + slope**2 * spread) / 2
            options.append((best[start][0] + gain - 2 * price, start, slope))
        best.append(max(options))
    trends, end = [], len(bounds) - 1
    while end:
        _, end, slope = best[end]
        trends.append(Trend(bounds[end], slope))
    return trends[::-1]


def is_flicker(values: Values, index: int, before: float, after: float) -> bool:
    """Whether the series keeps going back and forth between the two levels of a step."""
    size = abs(after - before)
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
