"""The detector: steps in a series of single values.

On logarithms, with the runner's level taken out as far as the series follows it, dynamic
programming finds the likeliest cuts among those that a quick scan proposes. The noise is Student's,
mixed with the series' own residuals, so that outliers, a skew and a second level cost little. Drift
and flicker are then set aside. A step has a 99 % interval, and a range that holds it with 95 %.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.changepoints import noise as noises
from stepwatch.stats.changepoints.drift import Trend, is_flicker, stretches_with_drift
from stepwatch.stats.changepoints.exact import exact_steps, is_exact
from stepwatch.stats.changepoints.noise import Noise
from stepwatch.stats.changepoints.scan import candidate_cuts
from stepwatch.stats.changepoints.segments import (
    PLAIN_STEP,
    SHORTEST_END,
    Cut,
    Segments,
    levels_near,
    locate,
    median_levels,
    segment,
)
from stepwatch.stats.changepoints.step import LEAST_STEP, Step
from stepwatch.stats.robust import Values, median

PRICE = 6.25
"""The log likelihood that a step must gain."""

_FINEST_STEP = 1e-4
_LEAST_NOISE = 1 / 4  # As a share of the least step.
_NORMAL_99 = 2.576
_WANTED_ERROR = 0.003
_FEWEST_FOR_A_LEVEL = 10
_RESPONSE_ERROR = 0.3


def find_steps(
    values: Values,
    run_level: Values | None = None,
    least_step: float = LEAST_STEP,
    price: float = PRICE,
) -> list[Step]:
    """Find the steps in finite `values`. `run_level` is the runner's log slowness at each."""
    if is_exact(values):
        return exact_steps(values, run_level)
    if len(values) < 2 * SHORTEST_END:
        return []
    scale = _Scale(values)
    usable = scale.is_log and run_level is not None and np.ptp(run_level)
    runner = run_level - median(run_level) if usable and run_level is not None else None
    least_size = math.log1p(max(least_step, _FINEST_STEP))
    fit = _fit(scale.forward(values), runner, least_size, price)
    if fit is None or len(fit.segments.bounds) == 2:
        return []
    stretches = stretches_with_drift(fit.values, fit.segments, fit.noise, price)
    return [
        _as_step(each, scale)
        for each in _measure(fit, runner, stretches)
        if abs(each.after - each.before) >= least_size
        and not is_flicker(fit.values, each.cut.index, each.before, each.after)
    ]


class _Scale:
    """Transforms values by log if all are positive, and otherwise by arcsinh."""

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
    """`raw` without the runner's part."""
    noise: Noise
    segments: Segments


def _fit(values: Values, runner: Values | None, least_size: float, price: float) -> _Fit | None:
    """Segment twice: the first pass estimates the noise and the runner's part for the second."""
    least_noise = least_size * _LEAST_NOISE
    corrected, response = values, 0.0
    if runner is not None:
        response = noises.response_to(np.diff(runner), np.diff(values))
        corrected = values - response * runner
    noise = noises.noise_from_jumps(corrected, least_noise)
    candidates = candidate_cuts(corrected, noise.scales, least_size)
    if not len(candidates):
        return None
    bounds, levels, _ = segment(corrected, noise, candidates, price, spacing=1)
    if runner is not None:
        usual_runner = median_levels(runner, bounds)
        raw_levels = levels + response * usual_runner
        response = noises.response_to(runner - usual_runner, values - raw_levels)
        corrected, levels = values - response * runner, raw_levels - response * usual_runner
        corrected = corrected - noises.bias_of_alike_runs(runner, corrected - levels, noise.scales)
    jumps = np.diff(levels, prepend=levels[0])
    drift = corrected - np.cumsum(jumps * (np.abs(jumps) > PLAIN_STEP * noise.scales))
    drift -= median(drift)
    noise = noises.noise_from_residuals(noise, corrected - levels, drift, runner, least_noise)
    candidates = candidate_cuts(corrected, noise.scales, least_size)
    if not len(candidates):
        return None
    return _Fit(values, corrected, noise, segment(corrected, noise, candidates, price, spacing=0.5))


class _MeasuredStep(NamedTuple):
    cut: Cut
    before: float
    after: float
    margin: float


def _measure(fit: _Fit, runner: Values | None, stretches: list[Trend]) -> Iterator[_MeasuredStep]:
    """Size each step from the fewest nearby points that will do, so distant changes stay out."""
    cuts = _located(fit.segments, [each.start for each in stretches[1:]])
    bounds = [0, *(cut.index for cut in cuts), len(fit.values)]
    for i, (left, right) in enumerate(pairwise(stretches)):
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
            size = abs(after - before)
            if abs(raw) < min(math.sqrt(4 * variance), size / 8) and abs(moved) > size:
                continue  # The series ignored the runner, and only the correction made a step.
            variance += (_RESPONSE_ERROR * moved) ** 2
        margin = _NORMAL_99 * math.sqrt(variance)
        # Otherwise only the slope changed, or the runner.
        if abs(after - before) >= margin:
            yield _MeasuredStep(cuts[i], before, after, margin)


def _located(segments: Segments, wanted: list[int]) -> list[Cut]:
    bounds, cuts = list(segments.bounds), []
    for i in np.searchsorted(bounds, wanted).tolist():
        cuts.append(locate(segments.totals, *bounds[i - 1 : i + 2]))
        bounds[i] = cuts[-1].index
    return cuts


def _as_step(step: _MeasuredStep, scale: _Scale) -> Step:
    size, margin, cut = step.after - step.before, step.margin, step.cut
    before, after = scale.back(step.before), scale.back(step.after)
    ends = (math.exp(min(size - margin, 700)), math.exp(min(size + margin, 700)))
    ratio = after / before if before else None
    interval = ends if scale.is_log else None
    return Step(cut.index, ratio, interval, before, after, cut.earliest, cut.latest, size, margin)


def _level_beside(
    fit: _Fit, index: int, side: NDArray[np.intp], slope: float
) -> tuple[float, float]:
    """The level right at a step, from the points on one side of it, and its variance."""
    values = fit.values[side] - slope * (side - index + 0.5)
    guess = median(values) if slope else fit.segments.levels[side[len(side) // 2]]
    scales, whole = fit.noise.scales[side], [0, len(side)]
    (level,), (variance,) = levels_near(values, scales, whole, np.array([guess]))
    # A line is least certain at its ends.
    return float(level), float(variance) * fit.noise.redundancy * (4 if slope else 1)
