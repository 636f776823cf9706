"""Whether a call's peak memory has changed by more than an allocator's whims can explain."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from stepwatch.model.records import GPU_MEMORY_GROWTH, MEMORY_GROWTH
from stepwatch.stats.pairs import Assumption, Difference, judge
from stepwatch.stats.robust import Values
from stepwatch.verdicts.pairing import Turns, pair_of

PEAKS = ("peak_memory", "gpu_allocated_memory", MEMORY_GROWTH, GPU_MEMORY_GROWTH)
"""The counters that raise alarms. What a GPU's allocator only reserves is not among them."""
LEAST_BYTES = 10_000_000
LEAST_SHARE = 0.1
SMALLEST_PEAK = 1_000_000
"""Smaller ones cannot be told apart."""

_ASSUMED = Assumption(noise=0.02, resolution=LEAST_BYTES, import_luck=False)
_MARGINS_BEYOND_DOUBT = 3
_PAIRS_TO_BELIEVE, _PAIRS_TO_CONFIRM, _MOST_PAIRS = 2, 3, 8


def least_rise(peaks: ArrayLike, threshold: float) -> Values:
    """Return how many bytes each peak must gain for that to matter."""
    return np.asarray(np.maximum(np.multiply(peaks, max(threshold, LEAST_SHARE)), LEAST_BYTES))


def changed_peaks(turns: Turns, threshold: float) -> dict[str, Difference]:
    """Return the peaks that seem to differ by enough to matter, by their counter."""
    found = {name: compare_peaks(turns, name, threshold) for name in PEAKS}
    return {name: each for name, each in found.items() if each}


def compare_peaks(turns: Turns, metric: str, threshold: float) -> Difference | None:
    """Return None unless the peaks seem to differ by enough to matter."""
    pairs = [pair for turn in turns if (pair := pair_of(*turn, metric))]
    least = max(threshold, LEAST_SHARE)
    if not pairs or max(abs(x.after - x.before) for x in pairs) < LEAST_BYTES:
        return None
    # Small peaks scatter by whole pages, so their ratios would say little.
    sizes = sorted(peak for pair in pairs for peak in pair[:2])
    unit = max(sizes[len(sizes) // 2], LEAST_BYTES) if sizes[0] < LEAST_BYTES else None
    found = judge(pairs, _ASSUMED, least, unit=unit)
    return found if found.verdict != "same" and found.reaches(least) else None


def is_confirmed(peaks: Difference) -> bool:
    return peaks.changed and peaks.pairs >= _PAIRS_TO_BELIEVE


def confirmed_rise(peaks: Mapping[str, Difference]) -> str | None:
    """Return the name of a peak that has surely risen."""
    return next((name for name, x in peaks.items() if is_confirmed(x) and x.size > 0), None)


def needs_a_repeat(peaks: Difference) -> bool:
    if not peaks.changed:
        return peaks.pairs < _MOST_PAIRS
    # A fall raises no alarm, and a third count would add nothing to two that are so far from none.
    is_settled = peaks.size < 0 or peaks.size > _MARGINS_BEYOND_DOUBT * peaks.margin
    return peaks.pairs < (_PAIRS_TO_BELIEVE if is_settled else _PAIRS_TO_CONFIRM)
