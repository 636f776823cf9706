"""Whether a call's peak memory has changed by more than an allocator's whims can explain."""

from stepwatch.stats.pairs import Assumption, Difference, judge
from stepwatch.verdicts.pairing import Turns, pair_of

PEAKS = ("peak_memory", "gpu_allocated_memory")
"""The counters that raise alarms. What a GPU's allocator only reserves is not among them."""
LEAST_BYTES = 10_000_000
LEAST_SHARE = 0.1

_ASSUMED = Assumption(noise=0.02, resolution=LEAST_BYTES, import_luck=False)
_PAIRS_TO_BELIEVE, _PAIRS_TO_CONFIRM, _MOST_PAIRS = 2, 3, 8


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


def needs_a_repeat(peaks: Difference) -> bool:
    return peaks.pairs < (_PAIRS_TO_CONFIRM if peaks.changed else _MOST_PAIRS)
