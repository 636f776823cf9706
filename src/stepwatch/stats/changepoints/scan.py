"""A quick look for the places where a series might have a step."""

import math

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.changepoints.segments import SHORTEST_END
from stepwatch.stats.robust import Values

_WIDTHS = (3, 6, 12, 30, 100)
_WORTH_A_LOOK = 2.7  # In standard errors, as is the next.
_WORTH_A_SEARCH = 2.1  # Times the root of the length's logarithm, as the largest noise grows so.


def candidate_cuts(values: Values, scales: Values, least_size: float) -> NDArray[np.intp]:
    """The indices where the means on either side differ most, at a few widths. Often none."""
    sizes, scores = _contrasts(values, scales)
    scores *= sizes > 0.8 * least_size
    if scores.max() < _WORTH_A_SEARCH * math.sqrt(math.log(len(values))):
        return np.zeros(0, np.intp)
    peaks = _peaks(scores) & (scores > _WORTH_A_LOOK)
    return np.flatnonzero(peaks.any(axis=0)) + SHORTEST_END


def _peaks(scores: Values) -> NDArray[np.bool_]:
    peaks = np.ones(scores.shape, np.bool_)
    peaks[..., 1:] = scores[..., 1:] >= scores[..., :-1]
    peaks[..., :-1] &= scores[..., :-1] >= scores[..., 1:]
    return peaks


def _contrasts(values: Values, scales: Values) -> tuple[Values, Values]:
    """How far the means differ at each width (rows) and place, as it is and in standard errors."""
    count, pad = len(values), _WIDTHS[-1]
    weights = 1 / np.square(scales)
    sums = np.zeros((2, count + 2 * pad + 1))
    sums[:, pad + 1 : pad + 1 + count] = weights, weights * values
    np.cumsum(sums, axis=1, out=sums)
    first, last = pad + SHORTEST_END, pad + count - SHORTEST_END + 1
    here = sums[:, first:last]
    left = here - np.array([sums[:, first - width : last - width] for width in _WIDTHS])
    right = np.array([sums[:, first + width : last + width] for width in _WIDTHS]) - here
    sizes = np.abs(right[:, 1] / right[:, 0] - left[:, 1] / left[:, 0])
    return sizes, sizes / np.sqrt(1 / left[:, 0] + 1 / right[:, 0])
