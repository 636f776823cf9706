"""A quick look for the places where a series might have a step."""

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.changepoints.segments import SHORTEST_END
from stepwatch.stats.robust import Values, median_of_three

_WIDTHS = (3, 6, 12, 30, 100)
_WIDE = 30
# All three are in standard errors.
_WORTH_A_LOOK = 2.7
_WORTH_A_SEARCH = 3.5
_WORTH_TWO_CUTS = 5.5


def candidate_cuts(values: Values, scales: Values, least_size: float) -> NDArray[np.intp]:
    """The indices where the means on either side differ most, at a few widths. Often none."""
    count, pad = len(values), _WIDTHS[-1]
    smooth = median_of_three(values)
    weights = 1 / np.square(scales)
    clipped = smooth + np.minimum(np.maximum(values - smooth, -2 * scales), 2 * scales)
    sums = np.zeros((2, count + 2 * pad + 1))
    sums[:, pad + 1 : pad + 1 + count] = weights, weights * clipped
    np.cumsum(sums, axis=1, out=sums)
    first, last = pad + SHORTEST_END, pad + count - SHORTEST_END + 1
    scores = np.zeros((len(_WIDTHS), last - first + 2))
    promising = False
    for row, width in zip(scores[:, 1:-1], _WIDTHS, strict=True):
        left = sums[:, first:last] - sums[:, first - width : last - width]
        right = sums[:, first + width : last + width] - sums[:, first:last]
        size = np.abs(right[1] / right[0] - left[1] / left[0])
        row[:] = size * (size > least_size / 2) / np.sqrt(1 / left[0] + 1 / right[0])
        # What shows only close up, away from the ends, is a bump and must pay for two cuts.
        lasting = row[size > 0.9 * least_size] if width >= _WIDE else row[:0]
        single = max(row[:_WIDE].max(), row[-_WIDE:].max(), lasting.max(initial=0))
        promising = promising or single > _WORTH_A_SEARCH or row.max() > _WORTH_TWO_CUTS
    if not promising:
        return np.zeros(0, np.intp)
    inner = scores[:, 1:-1]
    peaks = (inner > _WORTH_A_LOOK) & (inner >= scores[:, :-2]) & (inner >= scores[:, 2:])
    return np.flatnonzero(peaks.any(axis=0)) + SHORTEST_END
