"""The steps in a row's counters. A count is its own level, and partners say whether it moved."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.levels.levels import difference_of
from stepwatch.model.records import counter_unit
from stepwatch.stats.pairs import Difference, least_size
from stepwatch.verdicts.pairing import assumption_for, compare_revisions


class CounterStep(NamedTuple):
    name: str
    point: int
    """The index of the first point after it."""
    difference: Difference


def counter_steps(track: Track, stepped: frozenset[int]) -> Iterator[CounterStep]:
    """A phase is as noisy as the time, and is judged only where that has `stepped`."""
    for name in track.series.counters:
        yield from _of_counter(track, name, stepped)


def _of_counter(track: Track, name: str, stepped: frozenset[int]) -> Iterator[CounterStep]:
    series, threshold, is_time = track.series, track.threshold, counter_unit(name) == "seconds"
    counts, assumed = series.counts(name, track.numbers), assumption_for(series.benchmark, name, ())
    gaps, smaller = np.abs(np.diff(counts)), np.fmin(np.abs(counts[1:]), np.abs(counts[:-1]))
    least = 0 if assumed.may_be_exact else least_size(threshold)
    apart = (gaps > least * smaller) & (gaps >= assumed.resolution)
    if is_time:
        apart &= np.isin(track.points.positions[1:], list(stepped))
    indices = (np.flatnonzero(apart) + 1).tolist()
    links = {(track.revision(i - 1).id, track.revision(i).id): i for i in indices}
    thresholds = dict.fromkeys(links, threshold)
    for link, seen in compare_revisions(series.rounds, thresholds, series.benchmark, name).items():
        index = links[link]
        before, after = counts[index - 1 : index + 1].tolist()
        if not seen.changed or (after - before) * seen.size <= 0:
            continue
        # Two counts from different days compare, and two times do not.
        found = seen if is_time else difference_of(before, after, 0, threshold, seen.pairs)
        yield CounterStep(name, index, found)
