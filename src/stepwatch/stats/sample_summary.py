"""The statistics that asv stores beside a value, for many cells at once."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.robust import Values, by_length

_TAIL = 0.005


def summarise(samples: Values, lengths: NDArray[np.intp]) -> Values:
    """Four rows: the ends of each median's 99 % interval, and the quartiles. NaN for no samples."""
    found = np.full((4, len(lengths)), np.nan)
    for cells, ordered in by_length(samples, lengths):
        if ordered.shape[1] == 1:
            found[:2, cells] = [[-np.inf], [np.inf]]
        elif (rank := _rank_of_the_bound(ordered.shape[1])) is None:
            found[:2, cells] = _below(ordered), -_below(-ordered[:, ::-1])
        else:
            found[:2, cells] = ordered[:, rank], ordered[:, -1 - rank]
        found[2:, cells] = _quantile(ordered, 0.25), _quantile(ordered, 0.75)
    return found


def _quantile(ordered: Values, share: float) -> Values:
    """`np.quantile` takes ten times as long to set out."""
    whole, part = divmod((ordered.shape[1] - 1) * share, 1)
    found: Values = (1 - part) * ordered[:, int(whole)] + part * ordered[:, int(whole) + (part > 0)]
    return found


@cache
def _rank_of_the_bound(count: int) -> int | None:
    """The highest sample that lies below the true median surely enough, if any does."""
    ways, total, rank = 1, 1, None
    for below in range(count):
        if total / 2**count > _TAIL:
            break
        rank, ways = below, ways * (count - below) // (below + 1)
        total += ways
    return rank


def _below(ordered: Values) -> Values:
    """With few samples asv assumes Laplace noise, and reaches at least to the lowest.

    Of n samples, a median m then has a density in proportion to S(m)**-n, where S is the sum of
    its distances to them. S is linear between samples, so every piece has a closed integral.
    """
    count, lowest = ordered.shape[1], ordered[:, 0].copy()
    varying = ordered[:, -1] > lowest
    if varying.any():
        width = ordered[varying, -1] - lowest[varying]
        points = (ordered[varying] - lowest[varying, None]) / width[:, None]
        sums = np.abs(points[:, :, None] - points[:, None, :]).sum(axis=2)
        slopes, primitives = 2 * np.arange(1, count) - count, sums ** (1 - count) / (count - 1)
        sloping = -np.diff(primitives) / np.where(slopes, slopes, 1)
        between = np.where(slopes, sloping, np.diff(points) * sums[:, 1:] ** -count)
        total = between.sum(axis=1) + (primitives[:, 0] + primitives[:, -1]) / count
        bound = (_TAIL * total * count * (count - 1)) ** (1 / (1 - count))
        lowest[varying] -= np.maximum(bound - sums[:, 0], 0) / count * width
    return lowest
