"""Medians without numpy's overhead, which outweighs the work on a short series."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

MAD_TO_SIGMA = 1.4826
TAIL_WEIGHT = 4  # Student's degrees of freedom: low, so that an outlier costs little.


def median(values: Values) -> float:
    ordered = values.copy()
    ordered.sort()
    return (ordered.item(len(ordered) // 2) + ordered.item((len(ordered) - 1) // 2)) / 2


def interquartile_mean(values: Sequence[float]) -> float:
    cut = (len(values) + 1) // 4
    kept = sorted(values)[cut : len(values) - cut]
    return sum(kept) / len(kept)


def median_of_three(values: Values) -> Values:
    """Each value with its two neighbours. It removes lone outliers and keeps steps sharp."""
    a, b, c = values[:-2], values[1:-1], values[2:]
    inner = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return np.concatenate([inner[:1], inner, inner[-1:]])


def running_quantiles(values: Values, width: int, shares: tuple[float, ...]) -> list[Values]:
    """Taken every few points and interpolated."""
    windows, centres, everywhere = _windows(len(values), min(width, len(values)))
    ordered = values.take(windows)
    ordered.sort()
    ranks = (round(share * (windows.shape[1] - 1)) for share in shares)
    return [np.interp(everywhere, centres, ordered[:, rank]) for rank in ranks]


@lru_cache(maxsize=16)  # Most series of a store are equally long.
def _windows(count: int, width: int) -> tuple[NDArray[np.intp], Values, Values]:
    starts = np.append(np.arange(0, count - width, 1 + width // 4), count - width)
    return starts[:, None] + np.arange(width), starts + (width - 1) / 2, np.arange(float(count))


def row_medians(matrix: Values) -> Values:
    """Of each row's finite values, and NaN for a row that has none."""
    ordered = np.sort(matrix, axis=1)
    counts = np.isfinite(ordered).sum(axis=1)
    rows = np.arange(len(ordered))
    medians: Values = (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
    return medians


def by_length(
    values: Values, lengths: NDArray[np.intp]
) -> Iterator[tuple[NDArray[np.intp], Values]]:
    """Groups that follow each other in `values`, as a sorted matrix for each length but zero.

    With each matrix come the numbers of the groups that are its rows.
    """
    starts = np.cumsum(lengths) - lengths
    for length in set(lengths.tolist()) - {0}:
        groups = np.flatnonzero(lengths == length)
        yield groups, np.sort(values[starts[groups, None] + np.arange(length)], axis=1)


def of_each_group(
    statistic: Callable[[Values], Values], values: Values, lengths: NDArray[np.intp]
) -> Values:
    """`statistic` is given sorted rows. An empty group gets NaN."""
    found = np.full(len(lengths), np.nan)
    for groups, ordered in by_length(values, lengths):
        found[groups] = statistic(ordered)
    return found


def sorted_medians(ordered: Values) -> Values:
    length = ordered.shape[1]
    return (ordered[:, (length - 1) // 2] + ordered[:, length // 2]) / 2


def interquartile_means(ordered: Values) -> Values:
    cut = (ordered.shape[1] + 1) // 4
    means: Values = ordered[:, cut : ordered.shape[1] - cut].mean(axis=1)
    return means
