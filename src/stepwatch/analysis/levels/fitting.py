"""Fit one row's course. Pairs decide where there are any, and its history elsewhere."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.detect.runner_or_code import Runner
from stepwatch.analysis.levels.counters import CounterStep, counter_steps
from stepwatch.analysis.levels.evidence import evidence_of
from stepwatch.analysis.levels.history_creep import with_creep
from stepwatch.analysis.levels.history_steps import HistorySteps, Outside
from stepwatch.analysis.levels.levels import Course, Move, Scale
from stepwatch.analysis.levels.packages import arrivals, left_by_checks
from stepwatch.analysis.levels.paired import PairedRow
from stepwatch.analysis.levels.peaks import peak_courses
from stepwatch.stats.changepoints.exact import is_exact
from stepwatch.stats.levels.weighing import keeps_its_speed
from stepwatch.stats.robust import median
from stepwatch.store.series import Table

_ROWS_TO_JUDGE_THE_RUNNER = 12
_POINTS_FOR_THE_USUAL_SPEED = 200


class RowFit(NamedTuple):
    """It holds only numbers, so that a worker can send it and the cache can keep it."""

    course: Course
    bases: list[float]
    """For each version of the benchmark, as in `Levels`."""
    outside: list[Outside]
    doubts: list[Move]
    """Neighbours that seem to differ by the threshold, on too little evidence."""
    gaps: list[int]
    """The positions that follow an edit which nothing was measured across."""
    counters: list[list[CounterStep]]
    """For each version of the benchmark."""
    peaks: dict[str, Course]
    """Of the peaks of memory that have changed, by their counter."""


@dataclass
class Fitter:
    """Fits the rows of one line."""

    table: Table
    runner: Runner
    rows: Sequence[RowHistory]

    def __post_init__(self) -> None:
        self._speed = self.runner.speed  # Workers are forked later, and share it.
        logged = [row for row in self.rows if any(x.series.logged for x in row.tracks)]
        self._comparisons = sum(len(row.positions) - 1 for row in logged)
        some = logged[:: 1 + len(logged) // _ROWS_TO_JUDGE_THE_RUNNER]
        found = (evidence_of(row, self.table) for row in some)
        self._steady_turns = keeps_its_speed(each.pairs for each in found if each)

    def fit(self, row: RowHistory) -> RowFit:
        paired = None
        if evidence := evidence_of(row, self.table):
            paired = PairedRow(row, evidence, self.table, self._comparisons, self._steady_turns)
            known = paired.neighbours_course()
        else:
            values = [track.points.values for track in row.tracks]
            exact = all(len(each) < 2 or is_exact(each) for each in values)
            known = Course(row.positions, [], Scale.of(np.concatenate(values)), exact)
        packages = [*arrivals(row, self.table.history)]
        known = known.with_moves(packages)
        seen: list[Move] = []
        outside: list[Outside] = []
        doubts: list[Move] = []
        for number, track in enumerate(row.tracks):
            if len(track) > 1 and track.owns(-1):
                found = HistorySteps(row, number, known, paired, self.runner, self.table.history)
                moves, artefacts = with_creep(found, *found.steps())
                seen += [each for each in moves if not any(_same(each, x) for x in seen)]
                outside += artefacts
                doubts += found.suspects()
        packages += (each for each in seen if each.cause == "dependencies")
        seen = [each for each in seen if each.cause != "dependencies"]
        if paired:
            course, unsure = paired.course(seen)
            course, doubts = course.with_moves(packages), [*doubts, *unsure]
            course = course.with_moves(left_by_checks(row, course))
        else:
            course = replace(known, moves=[]).with_moves([*seen, *packages])
        course = course.without_overlaps()
        bases = [self._base(row, number, course, outside) for number in range(len(row.tracks))]
        stepped = frozenset(each.last for each in (*course.moves, *doubts))
        counters = [[*counter_steps(track, stepped)] for track in row.tracks]
        gaps = [*_gaps(row, paired)]
        return RowFit(course, bases, outside, doubts, gaps, counters, peak_courses(row))

    def _base(
        self, row: RowHistory, number: int, course: Course, outside: Sequence[Outside]
    ) -> float:
        """The level that its values usually have, with the suite as it is today."""
        track = row.tracks[number]
        points = track.points
        rests = course.scale.height(points.values) - course.heights_at(points.positions)
        passing = None if course.scale.unit else self._speed.passing_level(track.series, points)
        own = (each.move for each in outside if each.move.track == number)
        since = max((each.last for each in own if each.cause == "suite"), default=0)
        recent = points.positions >= since
        rests = rests if passing is None else rests - (passing - median(passing))
        return median(rests[recent][-_POINTS_FOR_THE_USUAL_SPEED:])


def _same(one: Move, other: Move) -> bool:
    """Whether two versions of a benchmark have shown the same change."""
    overlap = one.span[0] < other.span[1] and other.span[0] < one.span[1]
    return overlap and one.track != other.track and one.rise * other.rise > 0


def _gaps(row: RowHistory, paired: PairedRow | None) -> Iterator[int]:
    reach = -1
    for track in sorted(row.tracks, key=lambda each: each.points.positions[0]):
        first, last = track.points.positions[[0, -1]].tolist()
        if 0 <= reach < first and not (paired and paired.reaches_across(first)):
            yield first
        reach = max(reach, last)
