"""The moves that new packages brought. Partners share their packages, so no pair shows these."""

from collections.abc import Iterator, Mapping

from stepwatch.analysis.detect.changes import Locks
from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.levels.levels import ERRORS_IN_AN_INTERVAL, Course, Move
from stepwatch.model.culprits import Culprit
from stepwatch.model.records import Lock, Round
from stepwatch.stats.pairs import ERRORS_IN_A_MARGIN
from stepwatch.store.history import History


def arrivals(row: RowHistory, history: History) -> Iterator[Move]:
    """Those that a bisection found, each at the first revision that had the packages."""
    for number, track in enumerate(row.tracks):
        # A later search of the same packages replaces an earlier one.
        found = {x.packages: x for x in track.series.culprits if not (x.revision or x.failure)}
        for culprit in (each for each in found.values() if each.packages):
            if arrival := _arrival(track, culprit, history.locks):
                index, locks = arrival
                first, last = track.points.positions[index - 1 : index + 1].tolist()
                error = culprit.margin / ERRORS_IN_A_MARGIN
                place = first, last, culprit.size, error, (first, last)
                yield Move(*place, False, culprit.pairs, "dependencies", locks, number)


def left_by_checks(row: RowHistory, course: Course) -> list[Move]:
    """What the latest check with the old packages found beyond all known moves, if anything."""
    for check in [each for each in row.comparisons if each.old_packages][-1:]:
        found, (before, after) = (
            check.difference,
            course.index([*map(row.at, (check.before, check.after))]),
        )
        if not (found.pairs and found.levels and after):
            break
        old, new = course.scale.height(found.levels).tolist()
        rise = new - old - float(course.heights[after] - course.heights[before])
        error = (
            found.error**2 + course.error_between(*course.positions[[before, after]]) ** 2
        ) ** 0.5
        least = course.scale.least_rise(row.newest.threshold, found.levels[0])
        if abs(rise) > max(least, ERRORS_IN_AN_INTERVAL * error):
            first, last = course.positions[after - 1 : after + 1].tolist()
            place = first, last, rise, error, (first, last)
            return [Move(*place, False, found.pairs, "dependencies", check.locks)]
    return []


def _arrival(track: Track, culprit: Culprit, locks: Mapping[str, Lock]) -> tuple[int, Locks] | None:
    def rounds(index: int) -> list[Round]:
        # Not only those that stand: newer packages may have replaced them with no new commit.
        revision = track.revision(index).id
        own = [each for each in track.series.rounds(revision) if each.samples and not each.anchor]
        return own or track.series.standing(revision)

    def having(index: int) -> list[Round]:
        found = ((each, locks.get(each.lock or "")) for each in rounds(index))
        return [
            each
            for each, lock in found
            if lock and all(lock.packages.get(p.name) == p.after for p in culprit.packages)
        ]

    first = (index := track.index_of(culprit.after) or 0) + 1
    while first and having(first - 1):
        first -= 1
    if not 0 < first <= index:
        return None
    with_them = having(first)
    earlier = [each.lock for each in rounds(first) if each.started < with_them[0].started]
    return first, (earlier[-1] if earlier else track.lock_at(first - 1), with_them[-1].lock)
