"""The links that add most to a gradual change, of those that stand out from the noise."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from stepwatch.analysis.detect.changes import Change, Part
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.levels.levels import Levels, Move, difference_of
from stepwatch.model.records import VALUE
from stepwatch.stats.robust import MAD_TO_SIGMA, median

_SHOWN = 3
_LEAST = 0.005
_STANDS_OUT = 3.3  # In errors.


def largest_parts(
    track: Track, levels: Levels, change: Change, moves: Sequence[Move]
) -> tuple[Part, ...]:
    """Its slight steps, or else the jumps in its calls, or in values that have no pairs."""
    assert change.difference
    sign, revisions = math.copysign(1, change.difference.size), track.line.revisions
    steps = (each[:2] for each in moves if not each.gradual)
    parts = [Part(revisions[a], revisions[b], levels.between(a, b)) for a, b in steps]
    parts = parts or [*_jumps(track, change, "calls" if change.is_paired else VALUE, sign)]
    parts = [each for each in parts if sign * each.difference.size >= _LEAST]
    return tuple(sorted(parts, key=lambda each: -abs(each.difference.size))[:_SHOWN])


def _jumps(track: Track, change: Change, metric: str, sign: float) -> Iterator[Part]:
    first, last = (track.line.position_of(each) or 0 for each in change.span)
    start, end = track.points.positions.searchsorted([first, last + 1]).tolist()
    values = track.points.values if metric == VALUE else track.series.counts(metric, track.numbers)
    if end - start < 2 or not (values[start:end] > 0).all():
        return
    jumps = sign * np.diff(np.log(values[start:end]))
    pace = median(jumps) if metric == VALUE else 0.0
    error = MAD_TO_SIGMA * median(np.abs(jumps - pace)) * (metric == VALUE)
    # An outlier's jump is taken back by the next one, or takes back the last.
    beside = np.minimum(np.append(jumps[1:], pace), np.append(pace, jumps[:-1])) - pace
    stands_out = jumps - pace > np.maximum(_STANDS_OUT * error, -2 * beside)
    for index in (start + np.flatnonzero(stands_out)).tolist():
        found = difference_of(values.item(index), values.item(index + 1), error, track.threshold)
        yield Part(track.revision(index), track.revision(index + 1), found, metric)
