"""The changes in a row's counters. A count is its own level, and partners say whether it moved."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.levels.levels import difference_of
from stepwatch.model.records import counter_unit
from stepwatch.stats.pairs import least_size
from stepwatch.verdicts.pairing import assumption_for, compare_revisions, kind_of


def counter_changes(track: Track, stepped: frozenset[int]) -> Iterator[Change]:
    """A phase is as noisy as the time, and is judged only where that has `stepped`."""
    series, positions = track.series, track.points.positions
    for name in series.counters:
        counts, assumed = (
            series.counts(name, track.numbers),
            assumption_for(series.benchmark, name, ()),
        )
        gaps = np.abs(np.diff(counts))
        least = 0 if assumed.may_be_exact else least_size(track.threshold)
        apart = (gaps > least * np.fmin(np.abs(counts[1:]), np.abs(counts[:-1]))) & (
            gaps >= assumed.resolution
        )
        if counter_unit(name) == "seconds":
            apart &= np.isin(positions[1:], list(stepped))
        links = {
            (track.revision(i).id, track.revision(i + 1).id): i
            for i in np.flatnonzero(apart).tolist()
        }
        thresholds = dict.fromkeys(links, track.threshold)
        for link, seen in compare_revisions(
            series.rounds, thresholds, series.benchmark, name
        ).items():
            index = links[link]
            before, after = counts[index : index + 2].tolist()
            if not seen.changed or (after - before) * seen.size <= 0:
                continue
            is_time = counter_unit(name) == "seconds"
            # Two counts from different days compare, and two times do not.
            found = (
                seen if is_time else difference_of(before, after, 0, track.threshold, seen.pairs)
            )
            place = int(positions[index]), int(positions[index + 1])
            change = track.change(
                place,
                kind_of(series.benchmark, name, seen.size),
                "code",
                metric=name,
                difference=found,
            )
            locks = track.locks_of_partners(index + 1) or change.locks
            yield replace(change, locks=locks, cause="code" if locks[0] == locks[1] else "unknown")
