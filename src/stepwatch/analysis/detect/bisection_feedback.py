"""What bisections add to detection: they measured again, side by side, what it had only seen."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.detect.comparisons import ends_of
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.timeline import Timeline
from stepwatch.model.culprits import Bisection, Culprit
from stepwatch.model.records import Lock, Round
from stepwatch.stats.robust import median
from stepwatch.store.history import History


class Refutations:
    """A step that was level when measured again was noise, or something beneath the code."""

    def __init__(self, history: History, timeline: Timeline) -> None:
        self._timeline = timeline
        self._level: dict[tuple[object, ...], list[Bisection]] = {}
        for machine, each in history.bisections:
            if each.verdict == "none" and each.complete:
                key = (machine, each.env), each.row, each.metric
                self._level.setdefault(key, []).append(each)

    def applied_to(self, changes: Iterable[Change]) -> Iterator[Change]:
        for change in changes:
            own = self._level.get((change.series.setting, change.series.row, change.metric), ())
            looks = [x for x in own if _tests(x, change, self._timeline) and _is_level(x, change)]
            code, packages = (any(x.of_packages == kind for x in looks) for kind in (False, True))
            if change.is_paired:
                if code:
                    continue
            elif change.cause != "suite" and (
                code or (packages and change.cause == "dependencies")
            ):
                new_packages = all(change.locks) and len(set(change.locks)) > 1
                suspected = new_packages and not packages and change.cause != "runner"
                change.cause = "dependencies" if suspected else "runner"
            yield change


def _is_level(bisection: Bisection, change: Change) -> bool:
    """A search finds no step in a gradual change either, but there its ends differ."""
    ends, found = ends_of(bisection), change.difference
    return not (ends and found and ends.size * found.size > 0 and ends.reaches(change.threshold))


def _tests(bisection: Bisection, change: Change, timeline: Timeline) -> bool:
    """A wider range says nothing: it may hold the change and its repair."""
    measured = change.series.standing(change.after.id)[:1]
    if not change.difference or any(round.started > bisection.finished for round in measured):
        return False
    if bisection.bad.id not in timeline.revisions:
        return False
    tested = set(timeline.between(bisection.good.id, bisection.bad.id))
    span = timeline.between(change.span[0].id, change.span[1].id)
    return change.after.id in tested and tested.issubset(span)


class Arrival(NamedTuple):
    """Of packages that made one revision differ from itself."""

    culprit: Culprit
    first: int
    """The index of the first point that had them."""
    locks: tuple[str | None, str | None]
    value: float


def blamed_packages(track: Track, locks: Mapping[str, Lock]) -> Iterator[Arrival]:
    def rounds(index: int) -> list[Round]:
        # Not only those that stand: newer packages may have replaced them with no new commit.
        revision = track.revision(index).id
        own = [each for each in track.series.rounds(revision) if each.samples and not each.anchor]
        return own or track.series.standing(revision)

    def having(index: int, culprit: Culprit) -> list[Round]:
        found = ((each, locks.get(each.lock or "")) for each in rounds(index))
        return [
            each
            for each, lock in found
            if lock and all(lock.packages.get(p.name) == p.after for p in culprit.packages)
        ]

    for culprit in track.series.culprits:
        if culprit.packages and not (culprit.revision or culprit.failure):
            first = (index := track.index_of(culprit.after) or 0) + 1
            while first and having(first - 1, culprit):
                first -= 1
            if 0 < first <= index:
                with_them = having(first, culprit)
                earlier = [x.lock for x in rounds(first) if x.started < with_them[0].started]
                ends = earlier[-1] if earlier else track.lock_at(first - 1), with_them[-1].lock
                value = median(np.array([each.value for each in with_them]))
                yield Arrival(culprit, first, ends, value)
