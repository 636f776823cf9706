"""The most likely way to cut a series into stretches that each have one level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.changepoints.noise import Noise
from stepwatch.stats.robust import TAIL_WEIGHT, Values, median, median_of_three

SHORTEST_END = 3
"""The fewest points of a stretch at either end of a series. Fewer may be outliers."""

SHORTEST_INNER = 5
"""An inner stretch with fewer points is more often noise, and costs more."""

_BRIEF_SURCHARGE = 1.5
_MOST_LEVELS = 96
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
    bounds: list[int]
    """The first point of each stretch, and then the length of the series."""
    levels: Values
    """The fitted level at each point."""
    totals: Values
    """The log likelihood of all points before each index (rows), at each level of a grid."""


def segment(
    values: Values, noise: Noise, candidates: NDArray[np.intp], price: float, spacing: float
) -> Segments:
    """Cut a series into level stretches.

    A cut must gain the log likelihood `price`. Levels are tried `spacing` times the noise apart.
    """
    grid = _levels(values, spacing * median(noise.usual))
    totals = np.zeros((len(values) + 1, len(grid)))
    np.cumsum(noise.log_likelihoods(values, grid), axis=0, out=totals[1:])
    bounds = [0, *_best_cuts(totals, candidates.tolist(), price), len(values)]
    reached = totals[bounds]
    guesses = grid[(reached[1:] - reached[:-1]).argmax(axis=1)]
    levels, _ = levels_near(values, noise.usual, bounds, guesses)
    return Segments(*_overlaid(values, noise.usual, bounds, levels.tolist()), totals)


def _overlaid(
    values: Values, scales: Values, bounds: list[int], own: list[float]
) -> tuple[list[int], Values]:
    """The bounds and levels at which neighbours overlay best, without cuts that need no shift."""
    kept, levels = [0], [own[0]]
    for start, cut, end, level in zip(bounds, bounds[1:], bounds[2:], own[1:], strict=False):
        shift, scale = level - levels[-1], scales[cut]
        aligned = _best_overlay(values[start:cut], values[cut:end], shift, scale)
        if aligned == shift or abs(aligned) > 2 * scale:
            kept.append(cut)
            levels.append(levels[-1] + aligned)
    kept.append(len(values))
    return kept, np.repeat(levels, np.diff(kept))


def _best_overlay(before: Values, after: Values, shift: float, scale: float) -> float:
    """The shift that best overlays two stretches. With two-level noise it may not be `shift`."""
    before, after, reach = before[-_MOST_COMPARED:], after[:_MOST_COMPARED], 2.5 * scale
    shifts = np.subtract.outer(after, before).ravel()
    if 3 * np.count_nonzero(np.abs(shifts - shift) < reach) > 2 * len(shifts):
        return shift  # No other shift can have half as much support.
    shifts.sort()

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


def levels_near(
    values: Values, scales: Values, bounds: Sequence[int], levels: Values
) -> tuple[Values, Values]:
    """For each stretch, a mean that outliers and a second level cannot pull, and its variance."""
    starts, lengths, variances = np.array(bounds[:-1]), np.diff(bounds), scales**2
    for _ in range(3):
        weights = 1 / (variances + (values - levels.repeat(lengths)) ** 2 / TAIL_WEIGHT)
        totals = np.add.reduceat(weights, starts)
        levels = np.add.reduceat(weights * values, starts) / totals
    return levels, 1.2 / totals


def median_levels(values: Values, bounds: Sequence[int]) -> Values:
    return np.repeat([median(values[a:b]) for a, b in pairwise(bounds)], np.diff(bounds))


def _levels(values: Values, spacing: float) -> Values:
    """The candidate levels: an even grid, left out where the series never stays."""
    stays = median_of_three(values)
    while True:
        seen = set(np.rint(stays / spacing).tolist())
        cells = sorted({cell + beside for cell in seen for beside in (-1, 0, 1)})
        if len(cells) <= _MOST_LEVELS:
            return np.array([cell * spacing for cell in cells])
        spacing *= max(1.1, math.sqrt(len(cells) / _MOST_LEVELS))


def _best_cuts(totals: Values, candidates: list[int], price: float) -> list[int]:
    """The optimal cuts among the candidates, by dynamic programming over levels."""
    places = [0, *candidates, len(totals) - 1]
    reached = totals[places]
    # What a stretch gains that ends a few candidates later. Only such a one can be brief.
    soon = [(reached[n:] - reached[:-n]).max(axis=1).tolist() for n in range(1, SHORTEST_INNER)]
    openings, best_opening = np.zeros_like(reached), np.zeros(reached.shape[1])
    scores, admitted = [0.0], 1
    # Each last stretch: how many starts it had and its level, or else the start of a brief one.
    choices: list[tuple[int, int | None]] = [(0, None)]
    for position, place in enumerate(places[1:], start=1):
        shortest = SHORTEST_INNER if position <= len(candidates) else SHORTEST_END
        while places[admitted] + shortest <= place:
            opening = np.subtract(scores[admitted], reached[admitted], out=openings[admitted])
            np.maximum(best_opening, opening, out=best_opening)
            admitted += 1
        by_level = best_opening + reached[position]
        level = int(by_level.argmax())
        score = by_level.item(level)
        choices.append((admitted, level))
        for start in range(admitted, position):
            brief = scores[start] + soon[position - start - 1][start] - _BRIEF_SURCHARGE * price
            if brief > score and places[start] + SHORTEST_END <= place:
                score, choices[-1] = brief, (start, None)
        # A series often begins badly, with a benchmark or a runner that is new.
        scores.append(score - price * (2 if place < SHORTEST_INNER else 1))
    cuts, position = [], len(places) - 1
    while position:
        cuts.append(places[position])
        start, at_level = choices[position]
        position = start if at_level is None else int(openings[:start, at_level].argmax())
    return cuts[:0:-1]


def locate(totals: Values, start: int, guess: int, end: int) -> Cut:
    """Place a cut, with its plausible range, between the neighbouring cuts."""
    first = min(guess, max(start + SHORTEST_END, guess - _FARTHEST_MOVE))
    last = max(guess, min(end - SHORTEST_END, guess + _FARTHEST_MOVE))
    places = totals[first : last + 1]
    scores = (places - totals[start]).max(axis=1) + (totals[end] - places).max(axis=1)
    below = np.exp(scores - scores.max()).cumsum()
    tail = (1 - _PLAUSIBLE) / 2
    earliest, middle, latest = first + (below / below[-1]).searchsorted([tail, 0.5, 1 - tail])
    return Cut(int(middle), int(earliest), int(latest))
