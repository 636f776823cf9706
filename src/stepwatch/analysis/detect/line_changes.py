"""Judge every row along one line: its steps, its gradual changes, and where they stand."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from stepwatch.analysis.detect.bisection_feedback import Refutations
from stepwatch.analysis.detect.breakages import Excused, breakages
from stepwatch.analysis.detect.changes import Change, NoChange, Span
from stepwatch.analysis.detect.comparisons import Comparisons
from stepwatch.analysis.detect.gradual import add_gradual_changes
from stepwatch.analysis.detect.growth_changes import growth_changes
from stepwatch.analysis.detect.row_history import RowHistory, across_renames
from stepwatch.analysis.detect.rules import Rules
from stepwatch.analysis.detect.runner_or_code import Runner
from stepwatch.analysis.detect.standing import against_partners, settle
from stepwatch.analysis.detect.steps import (
    Detected,
    Verdicts,
    detect_steps,
    find_changes,
    find_unchanged,
)
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.growth import families
from stepwatch.analysis.timeline import Line
from stepwatch.model.records import Revision
from stepwatch.parallel import map_in_parallel
from stepwatch.store.series import Series, Table

_SERIES_PER_WORKER = 150  # With fewer, a fork costs more than it saves.
_REACH_FOR_PARTNERS = 4


class Seam(NamedTuple):
    """Neighbours on either side of an edit or a rename, which no series compares."""

    series: Series
    before: Revision
    after: Revision


@dataclass
class LineFindings:
    changes: list[Change] = field(default_factory=list)
    """Also those from before the line's own revisions."""
    unchanged: list[NoChange] = field(default_factory=list)
    breaks: list[tuple[Series, Revision]] = field(default_factory=list)
    seams: list[Seam] = field(default_factory=list)
    excused: list[Excused] = field(default_factory=list)


@dataclass
class LineJudge:
    line: Line
    table: Table
    rules: Rules
    comparisons: Comparisons
    refutations: Refutations

    def judge(self, workers: int) -> LineFindings:
        found, runner = LineFindings(), Runner(self.line, self.table)
        judged: list[tuple[Verdicts, Detected, list[Change]]] = []
        rows: list[RowHistory] = []
        offered = self.table.history.offered(self.line.setting, self.line.revisions[-1].id)
        for label, versions in self._detected(runner, workers).items():
            changes: list[Change] = []
            for track, detected in versions:
                if detected:
                    verdicts = Verdicts(track.with_values(), self.table.history)
                    steps = find_changes(verdicts, runner, detected, self.table.history)
                    changes += self.refutations.applied_to(steps)
                    judged.append((verdicts, detected, steps))
            tracks = [track for track, _ in versions if len(track)]
            broken, excused = breakages(tracks, self.table.history)
            found.excused += excused
            for change in broken:
                change.retired |= offered is not None and label not in offered
                found.changes.append(change)
            found.changes += (change for change in changes if change.is_counter)
            later = sorted(tracks, key=lambda track: track.points.positions[0])[1:]
            found.breaks += ((track.series, track.revision(0)) for track in later if track.owns(0))
            if valued := [each for track in tracks if len(each := track.with_values())]:
                rows.append(RowHistory(valued, [c for c in changes if not c.is_counter]))
        ended = dict.fromkeys(row for row in rows if self._has_ended(row, offered))
        for row in across_renames(rows, ended):
            self._follow(row, runner)
            for change in row.changes if offered is not None and row in ended else ():
                change.retired = True
            found.changes += row.changes
            found.seams += self._seams(row)
        found.changes += self._growth_changes(runner, offered)
        found.unchanged += self._unchanged(judged, found.changes)
        self._note_doubts(found)
        return found

    def _note_doubts(self, found: LineFindings) -> None:
        """A sum of the changes since says little where one of them may have been missed."""
        doubts: dict[Series, list[NoChange]] = defaultdict(list)
        for each in (each for each in found.unchanged if each.suspect):
            doubts[each.series].append(each)
        for change in found.changes:
            if (now := change.now) and not now.measured:
                since = self.line.position_of(change.checked_at or change.after) or 0
                later = (
                    x for x in doubts[now.series] if (self.line.position_of(x.after) or 0) > since
                )
                # Most doubts are noise. One that could have undone it is worth a word.
                undoing = (x for x in later if -x.difference.size * now.size > now.size**2 / 2)
                now = now._replace(in_doubt=now.in_doubt or any(undoing))
                change.now = against_partners(change, now, self._as_good(change, found.changes))

    def _as_good(self, change: Change, changes: Sequence[Change]) -> Iterator[Revision]:
        """The last revisions before it. The nearest may be one that only a bisection measured."""
        end = (self.line.position_of(change.before) or 0) + 1
        for revision in reversed(self.line.revisions[max(0, end - _REACH_FOR_PARTNERS) : end]):
            yield revision
            if any(c.series is change.series and c.after == revision for c in changes):
                return

    def _detected(
        self, runner: Runner, workers: int
    ) -> dict[str, list[tuple[Track, Detected | None]]]:
        """The versions of each row, by its label."""
        line, everything = self.line, self.table.series[self.line.setting]

        def track_of(series: Series) -> Track:
            return Track(series, line, line.points(series), self.rules.threshold(series.row, line))

        def detect(series: Series) -> Detected | None:
            track = track_of(series).with_values()
            return detect_steps(track, runner) if len(track) > 1 and track.owns(-1) else None

        workers = min(workers, len(everything) // _SERIES_PER_WORKER)
        by_label = defaultdict(list)
        for series, detected in zip(
            everything, map_in_parallel(detect, everything, workers), strict=True
        ):
            by_label[series.row.label].append((track_of(series), detected))
        return by_label

    def _has_ended(self, row: RowHistory, offered: set[str] | None) -> bool:
        if offered is not None:
            return row.newest.series.row.label not in offered
        return bool(row.newest.points.positions[-1] < len(self.line.revisions) - 1)

    def _follow(self, row: RowHistory, runner: Runner) -> None:
        row.comparisons = self.comparisons.along(self.line, row.labels)
        if row.newest.owns(-1):
            add_gradual_changes(row, runner)
            settle(row)
        names = tuple(track.series.row.benchmark for track in row.tracks)
        for change in (each for each in row.changes if each.matters):
            change.other_names, change.confirmed = names, row.confirms(change)

    def _seams(self, row: RowHistory) -> Iterator[Seam]:
        for old, new in list(pairwise(row.tracks))[-1:]:
            index = int(new.points.positions.searchsorted(old.points.positions[-1]))
            seam = Seam(new.series, old.revision(len(old)), new.revision(index))
            checks = (each for each in row.comparisons if each.question == "edit")
            bridged = any(row.at(each.after) >= row.at(seam.after) for each in checks)
            if seam.before != seam.after and new.owns(index) and not bridged:
                yield seam

    def _growth_changes(self, runner: Runner, offered: set[str] | None) -> Iterator[Change]:
        line, by_label = self.line, defaultdict(list)
        for family in families(self.table, self.table.series[line.setting]):
            by_label[family.label].append(family)
        for versions in by_label.values():
            found = (change for each in versions for change in growth_changes(each, line, runner))
            if changes := list(self.refutations.applied_to(found)):
                tracks = (
                    Track(each.largest, line, line.points(each.series), 0) for each in versions
                )
                settle(RowHistory([track for track in tracks if len(track)], changes))
                labels = {member.row.label for each in versions for member in each.members}
                for change in changes:
                    change.now, change.fix_checked = None, True
                    change.retired |= offered is not None and offered.isdisjoint(labels)
                    yield change

    def _unchanged(
        self, judged: Sequence[tuple[Verdicts, Detected, list[Change]]], changes: Sequence[Change]
    ) -> Iterator[NoChange]:
        moved: dict[str, set[Span]] = defaultdict(set)
        for change in (each for each in changes if not each.is_counter):
            moved[change.series.row.benchmark].add((change.before, change.after))
        for verdicts, (_, suspect), steps in judged:
            row = verdicts.track.series.row
            for each in find_unchanged(verdicts, suspect, steps, moved[row.benchmark]):
                if not self.rules.ignores(row, self.line, each.after.id):
                    yield each
