"""Find where a series climbs or sinks over many points.

A ramp is a level, a slope and a level, fitted once the sharp steps are taken out. It must fit
clearly better than one step, and than the stairs that the detector may have cut it into.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.robust import (
    MAD_TO_SIGMA,
    Values,
    median,
    median_of_three,
    of_each_group,
    sorted_medians,
)

_FEWEST_POINTS = 6
_LEAST_NOISE = 0.002
_WIDEST_BLOCK = 60
_SHARP = 4.5  # In standard errors. The detector has picked the sharpest place.
_BINS = 20, 48
_ERRORS_IN_A_MARGIN = 4  # Its ends were chosen to fit, and neighbours are not independent.
_GAIN_OVER_A_STEP = 16
_GAIN_OF_A_STAIR = 2  # In units of the noise. Its place and level were chosen to fit.
_SURROUNDINGS = 10


class Ramp(NamedTuple):
    start: int
    """The last point at the old level."""
    end: int
    """The first point at the new one."""
    size: float
    margin: float


def may_hold_a_ramp(logs: Values, least: float) -> bool:
    return len(logs) >= _FEWEST_POINTS and bool(np.ptp(_blocks(logs, least)[1]) >= 0.6 * least)


def find_ramps(logs: Values, least: float) -> list[Ramp]:
    """The ramps of at least this size, in logarithms from which the steps were taken out."""
    if len(logs) < _FEWEST_POINTS:
        return []
    least = max(least, _LEAST_NOISE)
    centres, levels = _blocks(logs, least)
    if np.ptp(levels) < 0.6 * least:
        return []
    smooth = np.interp(np.arange(len(logs)), centres, levels)
    turns = centres[_turning_points(levels, 0.6 * least)].tolist()
    ramps = []
    for first, last in pairwise(turns):
        # The plateaus on both sides belong to it, as far as they keep their level.
        low, high = _plateau_end(smooth, first, -1, least), _plateau_end(smooth, last, 1, least)
        for part in _between_pauses(smooth, low, high, first, last, least):
            if abs(smooth[part[3]] - smooth[part[2]]) < 0.7 * least:
                continue
            if (ramp := _fitted(logs, smooth, *part)) and abs(ramp.size) >= least:
                ramps.append(ramp)
    return ramps


def _blocks(logs: Values, least: float) -> tuple[NDArray[np.intp], Values]:
    """Their centres and medians. They are just wide enough that noise makes no turn."""
    width = int(
        min((12 * _scatter(logs) / max(least, _LEAST_NOISE)) ** 2, _WIDEST_BLOCK, len(logs) / 6)
    )
    if width <= 3:
        steady = np.concatenate([logs[:1], median_of_three(logs)[1:-1], logs[-1:]])
        return np.arange(len(logs)), steady
    starts = np.arange(len(logs) - width, -1, -(width // 2))[::-1]
    return starts + width // 2, sorted_medians(np.sort(logs[starts[:, None] + np.arange(width)]))


def is_sharp(logs: Values, index: int, size: float, first: int, end: int) -> bool:
    """Whether most of a step is one jump before `index`, which no slope or noise would explain."""
    points = np.arange(max(first, index - _SURROUNDINGS), min(end, index + _SURROUNDINGS))
    distances, after = points - index + 0.5, points >= index
    # Each side has a slope of its own, or the place where a slope levels out would pass for a jump.
    terms = np.array([np.ones(len(points)), distances, after, after * distances])
    # A side of one point has no slope, and the small addition keeps that solvable.
    weights = np.linalg.solve(terms @ terms.T + 1e-9 * np.eye(len(terms)), terms)[2]
    jump, scatter = weights @ logs[points], _scatter(logs[max(0, index - 30) : index + 30])
    return bool(jump / size > 0.5 and abs(jump) > _SHARP * scatter * np.linalg.norm(weights))


def fits_better_than_steps(logs: Values, ramp: Ramp, steps: Sequence[int]) -> bool:
    """Whether the ramp fits as well as stairs that rise just before each of `steps`."""
    points = np.arange(
        max(0, min(ramp.start, *steps) - 3), min(len(logs), max(ramp.end, *steps) + 4)
    )
    shape = np.interp(points, [ramp.start, ramp.end], [0, ramp.size])
    stairs = np.split(logs[points], np.array(steps) - points[0])
    misfits = (np.abs(each - median(each)).sum() for each in stairs if len(each))
    rests = logs[points] - shape
    by_choice = _GAIN_OF_A_STAIR * _scatter(rests) * len(steps)
    return bool(np.abs(rests - median(rests)).sum() < sum(misfits) + by_choice)


def _scatter(values: Values) -> float:
    jumps = np.diff(values)
    return max(MAD_TO_SIGMA * median(np.abs(jumps - median(jumps))) / 2**0.5, _LEAST_NOISE)


def _turning_points(smooth: Values, reversal: float) -> list[int]:
    """Lows and highs in turn, each at least `reversal` from the one before."""
    values = smooth.tolist()
    turns: list[int] = []
    low = high = direction = 0
    for index, value in enumerate(values):
        low, high = index if value < values[low] else low, index if value > values[high] else high
        if direction <= 0 and value - values[low] >= reversal:
            turns.append(low)
            direction, high = 1, index
        elif direction >= 0 and values[high] - value >= reversal:
            turns.append(high)
            direction, low = -1, index
    return [*turns, high if direction > 0 else low] if turns else []


def _plateau_end(smooth: Values, turn: int, direction: int, least: float) -> int:
    away = np.abs(smooth[turn::direction] - smooth[turn]) > least / 2
    return turn + direction * (int(away.argmax() if away.any() else len(away)) - 1)


def _between_pauses(
    smooth: Values, low: int, high: int, first: int, last: int, least: float
) -> Iterator[tuple[int, int, int, int]]:
    """Cut a climb from `first` to `last` where it rests for most of its length."""
    whole = abs(smooth[last] - smooth[first])
    climbed = np.maximum.accumulate(
        (smooth[first : last + 1] - smooth[first]) * np.sign(smooth[last] - smooth[first])
    )
    rests = climbed.searchsorted(climbed + whole / 7) - np.arange(len(climbed))
    inner = (climbed >= least) & (whole - climbed >= least + whole / 7)
    at = int((rests * inner).argmax())
    length = np.diff(climbed.searchsorted([0.1 * whole, 0.9 * whole]))[0]
    if inner[at] and rests[at] > max(length / 2, _SURROUNDINGS):
        pause = first + at + int(rests[at]) // 2
        yield from _between_pauses(smooth, low, pause, first, pause, least)
        yield from _between_pauses(smooth, pause, high, pause, last, least)
    else:
        yield low, high, first, last


def _fitted(
    logs: Values, smooth: Values, low: int, high: int, first: int, last: int
) -> Ramp | None:
    """Fit a level, a slope and a level, closing in on the slope."""
    share = (smooth[first : last + 1] - smooth[first]) / (smooth[last] - smooth[first])
    end = int((share >= 0.9).argmax())
    start, end = first + int(np.flatnonzero(share[:end] <= 0.1)[-1]), first + end
    for bins in _BINS:
        around = max(end - start, _SURROUNDINGS)
        points = np.arange(max(low, start - around), min(high, end + around) + 1)
        if len(points) < _FEWEST_POINTS:
            return None
        edges = np.linspace(0, len(points), min(len(points), bins) + 1).astype(np.intp)
        places = points[0] + (edges[:-1] + edges[1:] - 1) / 2
        values = of_each_group(sorted_medians, logs[points], np.diff(edges))
        early, late, size, error, is_gradual = _best_slope(values)
        places[[0, -1]] = points[[0, -1]]
        start, end = round(places[early]), round(places[late])
    is_long = end - start + 1 >= _FEWEST_POINTS
    return Ramp(start, end, size, _ERRORS_IN_A_MARGIN * error) if is_gradual and is_long else None


def _best_slope(values: Values) -> tuple[int, int, float, float, bool]:
    """Its two ends, its size and error, and whether it fits clearly better than one step."""
    steady = np.concatenate([values[:1], median_of_three(values)[1:-1], values[-1:]])
    limit = 3 * _scatter(values)
    values = steady + np.clip(values - steady, -limit, limit)
    starts, ends, shapes, weights = _slopes(len(values))
    centred = values - values.mean()
    sizes = shapes @ centred / weights
    misfits = np.maximum(centred @ centred - np.square(sizes) * weights, 0)
    best = int(misfits.argmin())
    noise = max((misfits[best] / max(len(values) - 4, 1)) ** 0.5, _LEAST_NOISE)
    gain = (misfits[ends - starts == 1].min() - misfits[best]) / noise**2
    is_gradual = gain > _GAIN_OVER_A_STEP
    error = noise / weights[best] ** 0.5
    return int(starts[best]), int(ends[best]), float(sizes[best]), float(error), bool(is_gradual)


@cache
def _slopes(count: int) -> tuple[NDArray[np.intp], NDArray[np.intp], Values, Values]:
    """Every slope between two of so many places: its ends, its centred shape, and that squared."""
    starts, ends = np.triu_indices(count, 1)
    shapes = np.clip((np.arange(count) - starts[:, None]) / (ends - starts)[:, None], 0, 1)
    shapes -= shapes.mean(axis=1, keepdims=True)
    return starts, ends, shapes, np.square(shapes).sum(axis=1)
