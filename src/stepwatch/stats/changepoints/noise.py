"""How a series scatters about its levels, and how much of that is the runner's doing.

Values here are logarithms. See docs/deciding.md.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.robust import TAIL_WEIGHT, Values, median, running_quantiles

_WIDE, _MIDDLING, _NARROW = 121, 27, 9
_JUMP_SHARE, _JUMP_TO_SCALE = 0.6, 0.7  # That quantile of the jumps gives the scale.
_SMALL_JUMP_SHARE, _SMALL_JUMP_TO_SCALE = 0.3, 2.6
_NEARBY_SHARE, _NEARBY_TO_SCALE = 0.375, 1.35
_AROUND_TO_SCALE = 1.9
_BURST = 1.7  # A few jumps say little, so they count only where they are this much larger.
_USUAL_RESPONSE, _RESPONSE_SPREAD = 0.8, 0.3
_ALIKE_RUNS = 0.04  # Runs whose levels are this close were probably on the same kind of runner.
_FEWEST_ALIKE = 4
_OWN_SHAPE_POINTS = 20  # With this many residuals, their shape gets half of its greatest weight.
_OWN_SHAPE_SHARE = 0.8
_BANDWIDTH = 0.7
_MIDDLE, _CELLS_PER_UNIT = 360, 6

Likelihoods = NDArray[np.float32]


@dataclass(frozen=True)
class Noise:
    usual: Values
    """The scale of the noise at each point."""
    scales: Values
    """The same, raised in bursts of noise."""
    examples: Values
    """Noise samples in units of `usual`, which give its shape, such as a second level or a skew."""
    one_per_point: bool = False
    redundancy: float = 1.0
    """How many points say as much as one independent point would."""

    def log_likelihoods(self, values: Values, levels: Values) -> Likelihoods:
        """The log likelihood of each point (rows) at each level (columns)."""
        values, usual, scales = np.array([values, self.usual, self.scales], np.float32)[..., None]
        offsets = values - levels.astype(np.float32)
        density = _student(offsets / scales)
        offsets /= usual
        density += self._density_of_examples(offsets)
        likelihoods: Likelihoods = np.log(density, out=density)
        likelihoods /= self.redundancy
        return likelihoods

    def _density_of_examples(self, distance: Likelihoods) -> Likelihoods:
        """A leave-one-out kernel density of the examples, weighed against Student's."""
        own, asked = _cells(self.examples), _cells(distance)
        table = np.convolve(np.bincount(own, minlength=2 * _MIDDLE + 1), _KERNEL, "same")
        table[0] = table[-1] = 0
        density = table.astype(np.float32).take(asked)
        if self.one_per_point:
            asked += len(_KERNEL) // 2 - own[:, None]
            density -= _KERNEL.take(asked, mode="clip")
        share = _OWN_SHAPE_SHARE * len(distance) / (len(distance) + _OWN_SHAPE_POINTS)
        density *= share / (1 - share) / len(own)
        return np.maximum(density, 0, out=density)


def noise_from_jumps(values: Values, least: float) -> Noise:
    """Estimate the noise from the jumps between neighbours, before any step is known."""
    jumps = np.abs(np.diff(values))
    jumps = np.append(jumps[0], jumps)
    small, typical = running_quantiles(jumps, _WIDE, (_SMALL_JUMP_SHARE, _JUMP_SHARE))
    # With two levels most jumps are between them, and only the small ones show the scale of each.
    usual = np.hypot(np.minimum(typical * _JUMP_TO_SCALE, small * _SMALL_JUMP_TO_SCALE), least)
    nearby = np.maximum(
        running_quantiles(jumps, _NARROW, (_NEARBY_SHARE,))[0] * _NEARBY_TO_SCALE,
        running_quantiles(jumps, _MIDDLING, (_SMALL_JUMP_SHARE,))[0] * _AROUND_TO_SCALE,
    )
    scales = np.clip(3 * (nearby - _BURST * usual), usual, np.maximum(usual, nearby))
    return Noise(usual, scales, np.concatenate([jumps / usual, -jumps / usual]))


def noise_from_residuals(
    first: Noise, residuals: Values, runner: Values | None, least: float
) -> Noise:
    usual, scales = first.usual, first.scales
    if runner is not None:
        sizes = np.minimum(np.abs(residuals) / scales, 5) + 0.1
        # Some kinds of runner are noisier than others, and a rare kind is presumed to be.
        totals, counts = _sums_over_alike(runner, sizes / sizes.mean())
        factors = (totals + 1.5 * _FEWEST_ALIKE) / (counts + _FEWEST_ALIKE)
        usual, scales = (np.maximum(each * factors, least) for each in (usual, scales))
    return Noise(usual, scales, residuals / usual, True, _redundancy(residuals / scales))


def response_to(runner_shifts: Values, shifts: Values) -> float:
    """By how much the series moves when the runner does: a robust slope, drawn to the usual."""
    response, prior = _USUAL_RESPONSE, _RESPONSE_SPREAD**-2
    for _ in range(4):
        errors = shifts - response * runner_shifts
        variance = max(1.3 * median(np.abs(errors)), 1e-4) ** 2
        weighted = runner_shifts / (variance + errors**2 / TAIL_WEIGHT)
        evidence = float(weighted @ shifts) + prior * _USUAL_RESPONSE
        response = evidence / (float(weighted @ runner_shifts) + prior)
    return response


def bias_of_alike_runs(runner: Values, residuals: Values, scales: Values) -> Values:
    """The mean residual on similar runners: one kind of processor may suit this benchmark."""
    totals, counts = _sums_over_alike(runner, np.clip(residuals, -8 * scales, 8 * scales))
    bias: Values = totals / (counts + _FEWEST_ALIKE)
    return bias


def _sums_over_alike(runner: Values, values: Values) -> tuple[Values, Values]:
    """For each point, the sum and the number of the other points on a similar runner."""
    cells = np.round((runner - runner.min()) * (3 / _ALIKE_RUNS)).astype(np.intp)
    kernel = np.exp(-0.5 * (np.arange(-9, 10) / 3) ** 2)
    totals, counts = (np.convolve(np.bincount(cells, each), kernel)[9:] for each in (values, None))
    return totals[cells] - values, counts[cells] - 1


def _redundancy(residuals: Values) -> float:
    clipped = np.clip(residuals, -2, 2)
    clipped -= clipped.mean()
    correlation = float(clipped[1:] @ clipped[:-1]) / max(float(clipped @ clipped), 1e-9)
    beyond_chance = min(max(correlation - 2 / math.sqrt(len(clipped)), 0.0), 0.8)
    return (1 + beyond_chance) / (1 - beyond_chance)


def _student(distance: Likelihoods) -> Likelihoods:
    """Student's t density up to a constant, written out for 4 degrees of freedom for speed."""
    base = np.square(distance)
    base *= 1 / TAIL_WEIGHT
    base += 1
    np.minimum(base, 1e12, out=base)
    np.reciprocal(base, out=base)
    density = np.sqrt(base)
    density *= base
    density *= base
    return density


def _cells(positions: Values | Likelihoods) -> NDArray[np.intp]:
    cells = positions * _CELLS_PER_UNIT
    cells += _MIDDLE + 0.5
    return cells.clip(0, 2 * _MIDDLE, out=cells).astype(np.intp)


_KERNEL = _student(np.arange(-60, 61, dtype=np.float32) / (_CELLS_PER_UNIT * _BANDWIDTH))
_KERNEL /= _BANDWIDTH
_KERNEL[[0, -1]] = 0
