"""The detector: steps in a series of single values. See docs/detection.md."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats import noise as noises
from stepwatch.stats.noise import Noise
from stepwatch.stats.robust import MAD_TO_SIGMA, Values, median
from stepwatch.stats.scan import candidate_cuts
from stepwatch.stats.segments import (
    PLAIN_STEP,
    SHORTEST_END,
    Cut,
    Segments,
    best_overlay,
    fitted_levels,
    level_near,
    segment,
)
from stepwatch.stats.wander import Stretch, is_flicker, stretches_with_drift

LEAST_STEP = 0.02
"""Code layout alone moves a time by up to this much."""

PRICE = 6.25
"""The log likelihood that a step must gain."""

_LEAST_NOISE = 1 / 4  # As a share of the least step.
_NORMAL_99 = 2.576
_WANTED_ERROR = 0.003
_FEWEST_FOR_A_LEVEL = 10
_FAR_OUT = 5
_RESPONSE_ERROR = 0.3


@dataclass(frozen=True)
class Step:
    index: int
    """The first changed point."""
    ratio: float | None
    """After / before, close to the step. None where before is zero."""
    interval: tuple[float, float] | None
    """For the ratio, at 99 %. None unless all values are positive."""
    before: float
    after: float
    earliest: int
    """With `latest`, the range that `index` lies in, at 95 %."""
    latest: int
    size: float
    """On a symmetric scale: the log of the ratio, for positive values."""
    margin: float
    """Half the interval's width on that scale. Zero for an exact series."""


def find_steps(
    values: Values,
    run_level: Values | None = None,
    least_step: float = LEAST_STEP,
    price: float = PRICE,
) -> list[Step]:
    """`values` are finite. `run_level` is the log of how slow the runner was at each."""
    if _is_exact(values):
        return [step for step in _exact_steps(values) if not _follows(run_level, step)]
    if len(values) < 2 * SHORTEST_END:
        return []
    scale = _Scale(values)
    usable = scale.is_log and run_level is not None and np.ptp(run_level)
    runner = run_level - median(run_level) if usable and run_level is not None else None
    least_size = math.log1p(least_step)
    fit = _fit(scale.forward(values), runner, least_size, price)
    if fit is None or not fit.segments.cuts:
        return []
    stretches = stretches_with_drift(fit.values, fit.segments, fit.noise, price)
    found = _without_flicker(fit, list(_measure(fit, runner, stretches)))
    return [_as_step(each, scale) for each in found if abs(each.after - each.before) >= least_size]


def suspect_step(values: Values, run_level: Values | None, since: int) -> Step | None:
    """A far jump with too few points around it to tell a step from outliers."""
    recent = slice(max(since, len(values) - 30), None)
    if _is_exact(values) or values[recent].min() <= 0:
        return None
    logs = np.log(values[recent])
    if len(values) < 2 * SHORTEST_END:
        jumps = np.diff(logs)
        index = int(np.abs(jumps).argmax()) + 1
        others = np.abs(np.delete(jumps, index - 1)).max(initial=LEAST_STEP * 2)
        size = float(jumps[index - 1])
        return _suspect(index, logs[index - 1], size) if abs(size) > _FAR_OUT * others else None
    if len(logs) < 2 * SHORTEST_END:
        return None
    if run_level is not None:
        runner = run_level[recent] - median(run_level[recent])
        logs -= noises.response_to(np.diff(runner), np.diff(logs)) * runner
    for count in range(SHORTEST_END - 1, 0, -1):
        level = median(logs[:-count])
        usual, last = np.abs(logs[:-count] - level), logs[-count:] - level
        limit = max(_FAR_OUT * MAD_TO_SIGMA * median(usual), float(usual.max()), LEAST_STEP)
        if (last > limit).all() or (last < -limit).all():
            return _suspect(len(values) - count, level, median(last))
    return None


def _suspect(index: int, level: float, size: float) -> Step:
    before, after = math.exp(level), math.exp(level + size)
    return Step(index, after / before, None, before, after, index, index, size, math.inf)


class _Scale:
    """Logarithms where all values are positive, and otherwise their like across zero."""

    def __init__(self, values: Values) -> None:
        self.is_log = bool(values.min() > 0)
        self._unit = median(np.abs(values)) or float(np.abs(values).mean()) or 1.0

    def forward(self, values: Values) -> Values:
        if self.is_log:
            return np.log(values) - math.log(self._unit)
        return np.arcsinh(np.clip(values / self._unit, -1e300, 1e300))

    def back(self, level: float) -> float:
        return (math.exp if self.is_log else math.sinh)(min(max(level, -700), 700)) * self._unit


class _Fit(NamedTuple):
    raw: Values
    values: Values
    """Without the runner's part."""
    noise: Noise
    segments: Segments


def _fit(values: Values, runner: Values | None, least_size: float, price: float) -> _Fit | None:
    """Twice: the first cuts show the noise and the runner's part well enough for the second."""
    least_noise = least_size * _LEAST_NOISE
    corrected, response = values, 0.0
    if runner is not None:
        response = noises.response_to(np.diff(runner), np.diff(values))
        corrected = values - response * runner
    noise = noises.noise_from_jumps(corrected, least_noise)
    candidates = candidate_cuts(corrected, noise.scales, least_size)
    if not len(candidates):
        return None
    cuts, levels = segment(corrected, noise, candidates, price)
    if runner is not None:
        usual_runner = fitted_levels(runner, cuts)
        raw_levels = levels + response * usual_runner
        response = noises.response_to(runner - usual_runner, values - raw_levels)
        corrected, levels = values - response * runner, raw_levels - response * usual_runner
        corrected = corrected - noises.bias_of_alike_runs(runner, corrected - levels, noise.scales)
        noise = noises.noise_from_jumps(corrected, least_noise)
    jumps = np.diff(levels, prepend=levels[0])
    wander = corrected - np.cumsum(jumps * (np.abs(jumps) > PLAIN_STEP * noise.scales))
    wander -= median(wander)
    noise = noises.noise_from_residuals(noise, corrected - levels, wander, runner, least_noise)
    candidates = candidate_cuts(corrected, noise.scales, least_size)
    if not len(candidates):
        return None
    return _Fit(values, corrected, noise, segment(corrected, noise, candidates, price))


class _Sides(NamedTuple):
    cut: Cut
    before: float
    after: float
    margin: float


def _measure(fit: _Fit, runner: Values | None, stretches: list[Stretch]) -> Iterator[_Sides]:
    """From as few points as will do, so that what happened far from a step is not part of it."""
    bounds = [0, *(each.cut.index for each in stretches if each.cut), len(fit.values)]
    for i, (left, right) in enumerate(pairwise(stretches)):
        assert right.cut
        start, index, end = bounds[i : i + 3]
        enough = _FEWEST_FOR_A_LEVEL + int((fit.noise.scales[index] / _WANTED_ERROR) ** 2)
        earlier = np.arange(max(start, index - enough), index)
        later = np.arange(index, min(end, index + enough))
        before, variance_before = _level_beside(fit, index, earlier, left.slope)
        after, variance_after = _level_beside(fit, index, later, right.slope)
        variance = variance_before + variance_after
        if runner is not None:
            moved = runner[later].mean() - runner[earlier].mean()
            raw = median(fit.raw[later]) - median(fit.raw[earlier])
            if abs(raw) < min(math.sqrt(4 * variance), abs(after - before) / 8) and abs(
                moved
            ) > abs(after - before):
                continue  # The series ignored the runner, and only the correction made a step.
            variance += (_RESPONSE_ERROR * moved) ** 2
        margin = _NORMAL_99 * math.sqrt(variance)
        # Otherwise only the slope changed, or the runner.
        if abs(after - before) >= margin * (1.5 if left.slope or right.slope else 1):
            yield _Sides(right.cut, before, after, margin)


def _without_flicker(fit: _Fit, measured: list[_Sides]) -> Iterator[_Sides]:
    values, usual = fit.values, fit.noise.usual
    kept = [
        each
        for each in measured
        if not is_flicker(values, each.cut.index, each.before, each.after, usual[each.cut.index])
    ]
    bounds = [0, *(each.cut.index for each in kept), len(values)]
    for each, start, index, end in zip(kept, bounds, bounds[1:], bounds[2:], strict=False):
        if len(kept) < len(measured):
            # The stretches beside it may have been at different ones of the two levels.
            sides = values[start:index], values[index:end]
            size = best_overlay(*sides, each.after - each.before, usual[index])
            each = each._replace(after=each.before + size)
        yield each


def _as_step(sides: _Sides, scale: _Scale) -> Step:
    size, margin, cut = sides.after - sides.before, sides.margin, sides.cut
    before, after = scale.back(sides.before), scale.back(sides.after)
    ends = (math.exp(min(size - margin, 700)), math.exp(min(size + margin, 700)))
    ratio = after / before if before else None
    interval = ends if scale.is_log else None
    return Step(cut.index, ratio, interval, before, after, cut.earliest, cut.latest, size, margin)


def _level_beside(
    fit: _Fit, index: int, side: NDArray[np.intp], slope: float
) -> tuple[float, float]:
    """The level right at a step, from the points on one side of it, and its variance."""
    values = fit.values[side] - slope * (side - index + 0.5)
    guess = median(values) if slope else float(fit.segments.levels[side[0]])
    level, variance = level_near(values, fit.noise.scales[side], guess)
    # A line is least certain at its ends.
    return level, variance * fit.noise.redundancy * (4 if slope else 1)


def _is_exact(values: Values) -> bool:
    """Most values repeat the one before, and few are blips, as from a coarse timer."""
    moves = np.flatnonzero(_differ(values[1:], values[:-1])) + 1
    if 2 * len(moves) > len(values) - 1:
        return False
    back_again = ~_differ(values[moves[1:]], values[moves[:-1] - 1])
    blips = int((back_again & (np.diff(moves) < SHORTEST_END)).sum())
    counts = bool((values == np.round(values)).all())
    return blips <= (2 + len(values) // 15 if counts else 1 + len(values) // 50)


def _follows(run_level: Values | None, step: Step) -> bool:
    jump = 0 if run_level is None else run_level[step.index] - run_level[step.index - 1]
    return bool(0.8 < jump / step.size < 1.25)


def _differ(one: Values, other: Values) -> NDArray[np.bool_]:
    return np.abs(one - other) > 1e-9 * np.abs(one)


def _exact_steps(values: Values) -> list[Step]:
    steps = []
    for index in (np.flatnonzero(_differ(values[1:], values[:-1])) + 1).tolist():
        before, after = float(values[index - 1]), float(values[index])
        ratio = after / before if before else None
        if before > 0 and after > 0:
            size = math.log(after) - math.log(before)
        else:
            size = (after - before) / (abs(before) or abs(after))
        interval = None if ratio is None else (ratio, ratio)
        steps.append(Step(index, ratio, interval, before, after, index, index, size, 0.0))
    return steps
