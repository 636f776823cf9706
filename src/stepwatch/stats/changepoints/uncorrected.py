"""Hold the steps that were found with the runner taken out against the values as they are.

The runner's level is an estimate, so taking it out can make a step as well as hide one. A step that
the raw values rule out is dropped. A plain one, between two tight groups, is always listed.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.changepoints.detector import find_steps
from stepwatch.stats.changepoints.drift import is_flicker
from stepwatch.stats.changepoints.step import Step
from stepwatch.stats.robust import Values, median, row_medians

_PLAIN = math.log(1.15)
_NEAR, _FEWEST_NEAR, _FAR = 10, 5, 30
_SAME_PLACE = 2
_ERRORS_IN_A_MARGIN = 3.5  # For 99 %, of two medians of a few points.


class RunLevel(NamedTuple):
    """At each point of a series."""

    passing: Values
    batches: NDArray[np.intp]
    lasting: Values


def true_to_the_values(
    values: Values, run: RunLevel, steps: Sequence[Step], least_step: float
) -> list[Step]:
    """Without the steps that taking out the runner made, and with the plain ones that it hid."""
    logs, kept = np.log(values), []
    raw_steps = cache(lambda: find_steps(values, None, least_step))
    bounds = [0, *(step.index for step in steps), len(logs)]
    for step, start, end in zip(steps, bounds, bounds[2:], strict=False):
        shared = abs(run.lasting[step.latest] - run.lasting[step.earliest - 1]) > 0
        if _shows_nearby(logs, step, start, end):
            kept.append(step)
        elif shared and abs(step.size) >= _PLAIN:
            # It has the place and size of the level's own step, which are far less sure.
            own = (s for s in raw_steps() if s.size * step.size > 0)
            kept += (s for s in own if start < s.earliest and s.latest < end)
        elif not _is_contradicted(logs, run, step, start, end):
            kept.append(step)
    kept += [*_plain_steps(logs, run.passing, kept)]
    return sorted({step.index: step for step in kept}.values(), key=lambda step: step.index)


def _shows_nearby(logs: Values, step: Step, start: int, end: int) -> bool:
    """Whether the nearest values between `start` and `end` move by half of the step."""
    before, after = _sides(step.index, _NEAR, start, end)
    return (median(logs[after]) - median(logs[before])) / step.size > 0.5


def _is_contradicted(logs: Values, run: RunLevel, step: Step, start: int, end: int) -> bool:
    """Whether the values stay put, for longer than the runner's ups and downs could hold them."""
    level, batches, _ = run
    before, after = sides = _sides(step.index, _FAR, start, end)
    error = level.std() * math.sqrt(sum(1 / len(np.unique(batches[side])) for side in sides))
    lacking = (1 - (logs[after].mean() - logs[before].mean()) / step.size) * abs(step.size)
    return bool(lacking > max(abs(step.size) / 2, 2 * error))


def _plain_steps(logs: Values, level: Values, found: Sequence[Step]) -> Iterator[Step]:
    """Steps that anyone would see in a chart, and that are not among those found."""
    for index in _plain_places(logs):
        before, after = sides = _sides(index, _NEAR, 0, len(logs))
        low, high = (median(logs[side]) for side in sides)
        size = high - low
        if any(_covers(step, index, size) for step in found):
            continue
        explained = median(level[after]) - median(level[before])
        is_noise = explained / size > 0.5 or is_flicker(logs, index, low, high)
        errors = (logs[side].std() / math.sqrt(len(logs[side])) for side in sides)
        margin = max(_ERRORS_IN_A_MARGIN * math.hypot(*errors), 1e-9)
        interval = math.exp(size - margin), math.exp(size + margin)
        levels = math.exp(low), math.exp(high)
        numbers = math.exp(size), interval, *levels, index, index, size, margin
        yield Step(index, *numbers, is_noise=is_noise, only_in_raw_values=True)


def _covers(step: Step, index: int, size: float) -> bool:
    near = step.earliest - _SAME_PLACE <= index <= step.latest + _SAME_PLACE
    return near and step.size * size > 0


def _plain_places(logs: Values) -> list[int]:
    """Where two tight groups of values meet, far apart. Each may have one stray, further off."""
    places = np.flatnonzero(np.abs(np.diff(logs)) >= _PLAIN / 3) + 1
    places = places[(places >= _FEWEST_NEAR) & (places <= len(logs) - _FEWEST_NEAR)]
    if not len(places):
        return []
    padded, outwards = np.append(logs, np.full(_NEAR, np.nan)), np.arange(_NEAR)
    sides = padded[places[:, None] - 1 - outwards], padded[places[:, None] + outwards]
    medians = [row_medians(side) for side in sides]
    gaps = np.abs(medians[1] - medians[0])
    plain = gaps >= _PLAIN
    for side, middle in zip(sides, medians, strict=True):
        astray = np.abs(side - middle[:, None]) > gaps[:, None] / 3
        plain &= (astray.sum(axis=1) <= 1) & ~astray[:, 0]
    return [*places[plain].tolist()]


def _sides(index: int, width: int, start: int, end: int) -> tuple[slice, slice]:
    return slice(max(start, index - width), index), slice(index, min(end, index + width))
