"""Tell one row's levels as changes: what moved, where, and by how much."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from stepwatch.analysis.detect.changes import Change, NoChange
from stepwatch.analysis.detect.comparisons import is_gradual
from stepwatch.analysis.detect.contributors import largest_parts
from stepwatch.analysis.detect.creep import gathered
from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.detect.standing import Account, Loss, settle
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.levels.fitting import RowFit
from stepwatch.analysis.levels.levels import Levels, Move
from stepwatch.model.records import VALUE, Revision
from stepwatch.stats.pairs import Difference
from stepwatch.store.series import Series
from stepwatch.verdicts.pairing import kind_of


class Seam(NamedTuple):
    """Neighbours on either side of an edit or a rename, which nothing has compared."""

    series: Series
    before: Revision
    after: Revision


class RowChanges:
    def __init__(self, row: RowHistory, fit: RowFit) -> None:
        self._row, self._fit, self._course = row, fit, fit.course
        self._revisions = row.newest.line.revisions
        self.levels = {
            track.series: Levels(fit.course, track.points, base, track.threshold)
            for track, base in zip(row.tracks, fit.bases, strict=True)
        }

    def changes(self) -> list[Change]:
        course, row = self._course, self._row
        groups = gathered(course, self._revisions, self._least) if course.moves else []
        found = [self._change(numbers) for numbers in groups]
        sign = -1 if row.newest.series.benchmark.higher_is_better else 1
        losses = {
            change: Loss(
                numbers, sign * course.rise_of(numbers), self._least(course.moves[numbers[0]])
            )
            for change, numbers in zip(found, groups, strict=True)
            if change.kind == "regression" and change.matters
        }
        if losses:
            settle(course, [*losses.values()], sign)
            account = Account(
                row, self.levels[row.newest.series], self._fit.gaps, [*losses.values()]
            )
            found = [account.followed(x, losses[x]) if x in losses else x for x in found]
        for move, before in self._fit.outside:
            after = course.scale.moved(before, move.rise)
            difference = self._levels_of(move).difference(before, after, move.error)
            found.append(self._described(move, difference))
        return sorted(found, key=lambda each: row.at(each.after))

    def of_counters(self) -> Iterator[Change]:
        for track, steps in zip(self._row.tracks, self._fit.counters, strict=True):
            for name, index, found in steps:
                locks = track.locks_of_partners(index) or (None, None)
                yield track.change(
                    track.place(index),
                    kind_of(track.series.benchmark, name, found.size),
                    "code" if locks[0] == locks[1] else "unknown",
                    metric=name,
                    difference=found,
                    locks=locks,
                )

    def doubts(self) -> Iterator[NoChange]:
        for move in self._fit.doubts:
            levels, series = self._levels_of(move), self._track_of(move).series
            before = float(levels.at(move.first))
            after = self._course.scale.moved(before, move.rise)
            seen = levels.difference(before, after, min(move.error, 1e3), move.pairs)
            seen = replace(seen, verdict="inconclusive")
            if math.isinf(move.error):
                seen = replace(seen, interval=None, margin=math.inf)
            ends = self._revisions[move.first], self._revisions[move.last]
            yield NoChange(series, *ends, seen, suspect=True)

    def seams(self) -> Iterator[Seam]:
        """The latest, unless a check has tried it."""
        row = self._row
        for after in self._fit.gaps[-1:]:
            before = int(row.positions[row.positions.searchsorted(after) - 1])
            checks = (each for each in row.comparisons if each.question == "edit")
            if after >= row.newest.line.own_from and all(row.at(x.after) < after for x in checks):
                yield Seam(row.newest.series, self._revisions[before], self._revisions[after])

    def _change(self, numbers: Sequence[int]) -> Change:
        course, moves = self._course, [self._course.moves[each] for each in numbers]
        move, rise = max(moves, key=lambda each: abs(each.rise)), course.rise_of(numbers)
        if moves[1:]:
            first, last = min(x.first for x in moves), max(x.last for x in moves)
            pairs = max(each.pairs for each in moves)
            move = move._replace(
                first=first, last=last, span=(first, last), gradual=True, pairs=pairs
            )
        levels = self._levels_of(move)
        before = levels.before_move(numbers[0], move.last)
        after = levels.moved(before, rise, move.last)
        found = levels.difference(before, after, course.error_of(numbers), move.pairs)
        change = self._described(move, found)
        if not move.gradual:
            return replace(change, gradual=True) if self._was_searched_in_vain(change) else change
        track = self._track_of(move)
        parts = largest_parts(track, levels, change, moves)
        return replace(change, parts=parts, seen=self._seen(track, move, rise))

    def _described(self, move: Move, difference: Difference) -> Change:
        track, row = self._track_of(move), self._row
        kind = kind_of(track.series.benchmark, VALUE, difference.size)
        locks = move.locks or row.locks_across(move.first, move.last, paired=bool(move.pairs))
        # Partners show the code's change only if nothing else differed.
        is_mixed = move.cause == "code" and move.pairs and locks[0] != locks[1]
        change = track.change(
            move[:2],
            kind,
            "unknown" if is_mixed else move.cause,
            move.span,
            difference=difference,
            locks=locks,
            gradual=move.gradual,
            only_in_raw_values=move.only_in_raw_values,
            other_names=row.names,
        )
        return replace(change, confirmed=True) if row.confirms(change) else change

    def _seen(self, track: Track, move: Move, rise: float) -> int:
        """When it had first reached the threshold, which stays the same while it grows."""
        share = min(self._least(move) / abs(rise), 1)
        return track.first_seen(move.first + max(1, round(share * (move.last - move.first))))

    def _was_searched_in_vain(self, change: Change) -> bool:
        """Whether a step between distant revisions lies where a bisection found only small ones."""
        row, (before, after) = self._row, change.span
        if not change.matters or after.package or after.depth - before.depth == 1:
            return False
        return any(
            each.bisection
            and is_gradual(each.bisection)
            and row.at(each.before)
            <= row.at(change.before)
            < row.at(change.after)
            <= row.at(each.after)
            for each in row.comparisons
        )

    def _least(self, move: Move) -> float:
        scale = self._course.scale
        value = float(self._levels_of(move).at(move.first)) if scale.unit else 1
        return scale.least_rise(self._row.newest.threshold, value)

    def _levels_of(self, move: Move) -> Levels:
        return self.levels[self._track_of(move).series]

    def _track_of(self, move: Move) -> Track:
        """The oldest version that has the move's end, and if possible its beginning."""
        tracks = self._row.tracks
        if move.track is not None or len(tracks) == 1:
            return tracks[move.track or 0]
        reaching = [each for each in tracks if each.points.positions[-1] >= move.last]
        return next((x for x in reaching if x.points.positions[0] <= move.first), reaching[0])
