"""The most likely way to cut a series into stretches that each have one level."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.changepoints.noise import Noise
from stepwatch.stats.robust import TAIL_WEIGHT, Values, median, median_of_three

SHORTEST_END = 3
"""The fewest points of a stretch at either end of a series. Fewer may be outliers."""

PLAIN_STEP = 2.5
"""In units of the noise. Smaller steps may be drift."""

SHORTEST_INNER = 5
"""An inner stretch with fewer points is more often noise, and costs more."""

_BRIEF_SURCHARGE = 1.5
_MOST_LEVELS = 96
_LEVEL_SPACING = 0.5  # In units of the noise.
_PLAUSIBLE = 0.95
_FARTHEST_MOVE = 100
_MOST_COMPARED = 50


@dataclass(frozen=True)
class Cut:
    index: int
    """The first point of the new stretch."""
    earliest: int
    latest: int


class Segments(NamedTuple):
    cuts: list[Cut]
    levels: Values
    """The fitted level at each point."""


def segment(values: Values, noise: Noise, candidates: NDArray[np.intp], price: float) -> Segments:
    """Cut a series into level stretches. `price` is the log likelihood that a cut must gain."""
    levels = _levels(values, noise.usual)
    likelihoods = noise.log_likelihoods(values, levels)
    totals = np.zeros((len(likelihoods), len(values) + 1))
    np.cumsum(likelihoods, axis=1, out=totals[:, 1:])
    bounds = [0, *_best_cuts(totals, candidates.tolist(), price), len(values)]
    best = levels[np.diff(totals[:, bounds], axis=1).argmax(axis=0)]
    located = []
    for i, size in enumerate(np.abs(np.diff(best)), start=1):
        # Drift makes a step less certain, but does not blur the place of a large one.
        plain = size > 2 * PLAIN_STEP * noise.usual[bounds[i]]
        start, guess, end = bounds[i - 1 : i + 2]
        located.append(_locate(totals, start, guess, end, noise.redundancy if plain else 1))
        bounds[i] = located[-1].index
    stretches = [slice(start, end) for start, end in pairwise(bounds)]
    own = [
        level_near(values[s], noise.usual[s], b)[0] for s, b in zip(stretches, best, strict=True)
    ]

    cuts, fitted = [], own[:1]
    for cut, (before, after), level in zip(located, pairwise(stretches), own[1:], strict=True):
        shift, scale = level - fitted[-1], noise.usual[cut.index]
        aligned = _best_overlay(values[before], values[after], shift, scale)
        if aligned == shift or abs(aligned) > 2 * scale:
            cuts.append(cut)
            fitted.append(fitted[-1] + aligned)
    lengths = np.diff([0, *(cut.index for cut in cuts), len(values)])
    return Segments(cuts, np.repeat(fitted, lengths))


def _best_overlay(before: Values, after: Values, shift: float, scale: float) -> float:
    """The shift that best overlays two stretches. With two-level noise it may not be `shift`."""
    shifts = np.sort(np.subtract.outer(after[:_MOST_COMPARED], before[-_MOST_COMPARED:]), axis=None)
    reach = 2.5 * scale

    def support(centres: Values) -> NDArray[np.intp]:
        return shifts.searchsorted(centres + reach) - shifts.searchsorted(centres - reach)

    others = np.append(shifts[:: 1 + len(shifts) // 50], 0.0)
    others = others[np.abs(others - shift) > 2 * reach]
    if not len(others):
        return shift
    supports = support(others)
    best = others[supports.argmax()]
    # Between equals, the smaller step is the likelier.
    needed = support(np.array(shift)) * (0.7 if abs(best) < abs(shift) else 1.2)
    if supports.max() <= needed:
        return shift
    return median(shifts[np.abs(shifts - best) <= reach])


def level_near(values: Values, scales: Values, level: float) -> tuple[float, float]:
    """A mean that outliers and a second level cannot pull, and its variance."""
    for _ in range(3):
        weights = 1 / (scales**2 + (values - level) ** 2 / TAIL_WEIGHT)
        level += float(weights @ (values - level) / weights.sum())
    return level, 1.2 / float(weights.sum())


def fitted_levels(values: Values, cuts: list[Cut]) -> Values:
    bounds = [0, *(cut.index for cut in cuts), len(values)]
    return np.repeat([median(values[a:b]) for a, b in pairwise(bounds)], np.diff(bounds))


def _levels(values: Values, scales: Values) -> Values:
    """The candidate levels: an even grid, left out where the series never stays."""
    stays, spacing = median_of_three(values), median(scales) * _LEVEL_SPACING
    while True:
        cells = np.unique(np.round(stays / spacing))
        cells = np.unique(np.concatenate([cells - 1, cells, cells + 1]))
        if len(cells) <= _MOST_LEVELS:
            return cells * spacing
        spacing *= max(1.1, math.sqrt(len(cells) / _MOST_LEVELS))


def _best_cuts(totals: Values, candidates: list[int], price: float) -> list[int]:
    """The optimal cuts among the candidates, by dynamic programming over levels."""
    places = [*candidates, totals.shape[1] - 1]
    reached = np.ascontiguousarray(totals[:, places].T)
    best_past, came_from = np.zeros(len(totals)), np.full(len(totals), -1)
    scores: list[float] = []
    previous: list[int] = []
    admitted = 0
    for position, place in enumerate(places):
        shortest = SHORTEST_INNER if position < len(candidates) else SHORTEST_END
        while admitted < position and places[admitted] + shortest <= place:
            after_cut = scores[admitted] - reached[admitted]
            np.putmask(came_from, after_cut > best_past, admitted)
            np.maximum(best_past, after_cut, out=best_past)
            admitted += 1
        score = best_past + reached[position]
        level = score.argmax()
        best = score[level], came_from[level]
        for start in range(admitted, position):
            if places[start] + SHORTEST_END <= place:
                brief = (reached[position] - reached[start]).max() - _BRIEF_SURCHARGE * price
                best = max(best, (scores[start] + brief, start))
        # A series often begins badly, with a benchmark or a runner that is new.
        scores.append(best[0] - price * (2 if place < SHORTEST_INNER else 1))
        previous.append(best[1])
    cuts = []
    position = previous[-1]
    while position >= 0:
        cuts.append(places[position])
        position = previous[position]
    return cuts[::-1]


def _locate(totals: Values, start: int, guess: int, end: int, sharpness: float) -> Cut:
    """Place a cut, with its plausible range, between the neighbouring cuts."""
    first = min(guess, max(start + SHORTEST_END, guess - _FARTHEST_MOVE))
    last = max(guess, min(end - SHORTEST_END, guess + _FARTHEST_MOVE))
    places = totals[:, first : last + 1]
    scores = (places - totals[:, [start]]).max(axis=0) + (totals[:, [end]] - places).max(axis=0)
    chances = np.exp((scores - scores.max()) * sharpness)
    below = np.cumsum(chances) / chances.sum()
    tail = (1 - _PLAUSIBLE) / 2
    earliest, middle, latest = (first + int(i) for i in below.searchsorted([tail, 0.5, 1 - tail]))
    return Cut(middle, earliest, latest)
