"""Steps in a series whose points have no partners, so that only the series shows its noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.compare import CONFIDENCE, Difference, Verdict

_FEWEST_POINTS = 8
_TAIL_WEIGHT = 4  # Student's degrees of freedom: low, so that an outlier costs little.
_PENALTY = 2.5
_LEVELS = 128

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Step:
    index: int
    """The first changed point."""
    difference: Difference


def find_steps(values: Sequence[float], threshold: float) -> list[Step]:
    if len(values) < _FEWEST_POINTS:
        return []
    raw = np.asarray(values, dtype=float)
    positive = bool((raw > 0).all())
    scaled = np.log(raw) if positive else raw / (np.abs(raw).max() or 1.0)
    noise = _noise(scaled)
    bounds = [0, *_segment(scaled, noise), len(raw)]
    steps = []
    for (start, index), (_, end) in pairwise(pairwise(bounds)):
        before, after = float(np.median(raw[start:index])), float(np.median(raw[index:end]))
        size = (
            math.log(after / before)
            if positive
            else (after - before) / (abs(before) or abs(after) or 1)
        )
        margin = _normal_margin(noise, index - start, end - index)
        if abs(size) >= math.log1p(threshold):
            interval = (math.exp(size - margin), math.exp(size + margin)) if positive else None
            ratio = after / before if before else None
            verdict: Verdict = "higher" if size > 0 else "lower"
            steps.append(Step(index, Difference(verdict, ratio, interval, size, margin, pairs=0)))
    return steps


def _noise(scaled: Values) -> float:
    """From the jumps between neighbours, which a few steps barely affect."""
    jumps = np.abs(np.diff(scaled))
    return max(float(np.quantile(jumps, 0.7)) / (1.036 * math.sqrt(2)), 1e-6)


def _normal_margin(noise: float, before: int, after: int) -> float:
    from statistics import NormalDist

    median_error = 1.253 * noise * math.sqrt(1 / before + 1 / after)
    return NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * median_error


def _segment(scaled: Values, noise: float) -> list[int]:
    """The cheapest path through a grid of levels, where each switch of level has a price."""
    levels = np.unique(np.quantile(scaled, np.linspace(0, 1, _LEVELS), method="nearest"))
    distance = (scaled[:, None] - levels) / noise
    losses = (_TAIL_WEIGHT + 1) / 2 * np.log1p(distance**2 / _TAIL_WEIGHT)
    penalty = _PENALTY * math.log(len(scaled)) + 4
    # No single point, however far out, pays for a switch: it may be an outlier.
    losses = np.minimum(losses, 0.45 * penalty)
    cost = np.zeros(len(levels))
    began = np.zeros(len(levels), dtype=int)
    last_switch = [0]
    for index, loss in enumerate(losses):
        switches = cost > cost.min() + penalty
        began[switches] = index
        cost = np.minimum(cost, cost.min() + penalty) + loss
        last_switch.append(int(began[cost.argmin()]))
    cuts = []
    end = len(scaled)
    while end := last_switch[end]:
        cuts.append(end)
    return cuts[::-1]
