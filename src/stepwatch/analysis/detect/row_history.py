"""One row along one line, through the edits and renames of its benchmark."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cached_property

import numpy as np

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.detect.comparisons import Comparison
from stepwatch.analysis.detect.track import Track
from stepwatch.model.records import Benchmark, Revision
from stepwatch.stats.levels.weighing import Indices

_LONGEST_SEAM = 50
_SIMILAR_TEXT = 0.7
_SIMILAR_LEVEL = 1.3
_HASH = re.compile("[0-9a-f]{16,}")


@dataclass(eq=False)
class RowHistory:
    tracks: list[Track]
    """Of values, one for each version. The one that reaches furthest is last."""
    comparisons: list[Comparison] = field(default_factory=list)
    """Those whose two revisions are on the line, oldest first."""

    def __post_init__(self) -> None:
        self.tracks.sort(key=lambda each: (each.points.positions[-1], each.points.started[-1]))

    @property
    def newest(self) -> Track:
        return self.tracks[-1]

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(track.series.row.label for track in self.tracks))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Those that its benchmark has had."""
        return tuple(dict.fromkeys(track.series.row.benchmark for track in self.tracks))

    @cached_property
    def positions(self) -> Indices:
        """Where any version has a value."""
        found = [track.points.positions for track in self.tracks]
        return np.unique(np.concatenate(found)) if found[1:] else found[0]

    def at(self, revision: Revision) -> int:
        return self.newest.line.position_of(revision) or 0

    def confirms(self, change: Change) -> bool:
        """Whether it was measured again, side by side, and was still there."""
        return any(
            each.question in ("ends", "standing", "culprit")
            and each.finished > change.seen
            and self.at(each.before) < self.at(change.span[1])
            and self.at(each.after) > self.at(change.span[0])
            and abs(each.difference.size) > each.difference.margin
            and each.difference.size * change.difference.size > 0
            for each in self.comparisons
            if change.difference
        )

    def checks_of(self, change: Change) -> Iterator[Comparison]:
        """Those that began before a change, and asked whether it is still there."""
        for each in self.comparisons:
            alike = each.old_packages == (change.cause == "dependencies")
            is_earlier = self.at(change.span[0]) <= self.at(each.before) <= self.at(change.before)
            if (
                each.question == "standing"
                and alike
                and is_earlier
                and each.tells(change.threshold)
            ):
                yield each

    def is_up_to_date(self, check: Comparison) -> bool:
        points = self.newest.points
        # Packages can be mended with no new commit.
        has_todays_packages = not check.old_packages or check.finished >= points.started[-1]
        return bool(self.at(check.after) == points.positions[-1] and has_todays_packages)

    def locks_across(self, first: int, last: int, paired: bool) -> tuple[str | None, str | None]:
        """The locks at two positions: those that they had as partners, if they are `paired`."""
        for track in reversed(self.tracks) if paired else ():
            before, after = track.points.positions.searchsorted([first, last]).tolist()
            for partner in (before, after - 1) if 0 < after < len(track) else ():
                if locks := track.locks_of_partners(after, partner):
                    return locks
        for each in reversed(self.comparisons) if paired else ():
            if not each.old_packages and self.at(each.before) < last <= self.at(each.after):
                return each.locks
        return self._lock_at(first), self._lock_at(last)

    def _lock_at(self, position: int) -> str | None:
        revision = self.newest.line.revisions[position].id
        rounds = [each for track in self.tracks for each in track.series.standing(revision)]
        return rounds[-1].lock if rounds else None


def across_renames(
    histories: Sequence[RowHistory], ended: Collection[RowHistory]
) -> list[RowHistory]:
    """Join each row that has ended to the one that takes its place under another name, if any."""
    by_shape: dict[object, list[RowHistory]] = defaultdict(list)
    for each in histories:
        by_shape[_shape(each)].append(each)
    successor: dict[RowHistory, RowHistory] = {}
    for old in sorted(ended, key=_end):
        if new := _renamed(old, by_shape[_shape(old)], successor.values()):
            successor[old] = new
    for old, new in successor.items():  # Oldest first, so that a chain is handed on whole.
        new.tracks[:0] = old.tracks
    return [each for each in histories if each not in successor]


def _shape(history: RowHistory) -> object:
    series = history.newest.series
    return series.row.params, series.benchmark.type, series.benchmark.unit


def _end(history: RowHistory) -> tuple[int, int]:
    points = history.newest.points
    return int(points.positions[-1]), int(points.started[-1])


def _renamed(
    old: RowHistory, rows: Sequence[RowHistory], taken: Collection[RowHistory]
) -> RowHistory | None:
    """The same code under a new name, or else the only newcomer that looks and reads alike."""
    before, newcomers = old.newest, dict(_newcomers(old, rows, taken))
    same, similar = [], []
    for new, first in newcomers.items():
        ends = before.series.benchmark, new.tracks[0].series.benchmark
        codes, names = [_code(each) for each in ends], [each.name for each in ends]
        versions = before.series.row.version, new.tracks[0].series.row.version
        # A version that was set by hand, such as "1", may be any number of benchmarks'.
        same_hash = versions[0] == versions[1] and _HASH.fullmatch(versions[0])
        if same_hash or (codes[0] and codes[0] == codes[1]):
            same.append((_likeness(*names), new))
        elif _likeness(*(codes if all(codes) else names)) >= _SIMILAR_TEXT:
            last = float(before.points.values[-1])
            if last * first > 0 and abs(math.log(first / last)) < math.log(_SIMILAR_LEVEL):
                similar.append(new)
    if same:
        return max(same, key=lambda each: each[0])[1]
    return similar[0] if len(similar) == 1 else None


def _newcomers(
    old: RowHistory, rows: Sequence[RowHistory], taken: Collection[RowHistory]
) -> Iterator[tuple[RowHistory, float]]:
    """The rows that were first measured once the old one had ended, each with its next value."""
    end, ended = _end(old)
    for new in rows:
        points = new.tracks[0].points
        if points.started[0] > ended and points.positions[-1] >= end and new not in taken:
            index = int(points.positions.searchsorted(end))
            if points.positions[index] - end <= _LONGEST_SEAM and points.started.min() > ended:
                yield new, float(points.values[index])


def _code(benchmark: Benchmark) -> str:
    """Its source, without the names of its function and its class."""
    return re.sub(r"\b(def|class) \w+", r"\1", str(benchmark.asv.get("code", "")))


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other, autojunk=False).ratio()
