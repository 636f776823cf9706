"""All the logs of a results folder: what they hold, and which of them to read for a revision."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from stepwatch.model.records import Revision, Round, Row
from stepwatch.store.asv import asv_files
from stepwatch.store.cells import LoggedCells
from stepwatch.store.coverage import Coverage
from stepwatch.store.history import History, Setting
from stepwatch.store.limits import Allowance
from stepwatch.store.logs.segment import Segment
from stepwatch.store.rounds import Place, Rounds


class SegmentIndex:
    """Segments by the settings and revisions that they have rounds for."""

    def __init__(self, segments: Iterable[Segment] = ()) -> None:
        self.segments: list[Segment] = []
        self.coverage: dict[Setting, dict[str, Coverage]] = {}
        self._holding: dict[tuple[Setting, str], list[int]] = defaultdict(list)
        for segment in segments:
            self.add(segment)

    def add(self, segment: Segment) -> None:
        for (env, revision), added in segment.coverage.items():
            known = self.coverage.setdefault(setting := Setting(segment.machine, env), {})
            known[revision] = known[revision].plus(added) if revision in known else added
            self._holding[setting, revision].append(len(self.segments))
        self.segments.append(segment)

    def rows(self, setting: Setting) -> set[Row]:
        return set().union(*{each.rows for each in self.coverage.get(setting, {}).values()})

    def rounds(self, setting: Setting, revisions: Collection[str]) -> Rounds:
        def is_wanted(place: Place) -> bool:
            return place.env == setting.env and place.revision in revisions

        numbers = {n for revision in revisions for n in self._holding.get((setting, revision), ())}
        return Rounds.joined(self.segments[n].rounds().at(is_wanted) for n in sorted(numbers))

    def cells(
        self, setting: Setting, revisions: Collection[str]
    ) -> Iterator[tuple[str, LoggedCells]]:
        """Each revision with a cell for each of its rows."""
        rounds = self.rounds(setting, revisions)
        for place, cells in LoggedCells.split(rounds, rounds["place"], rounds["row"]):
            yield rounds.entries("place")[place].revision, cells


class LogIndex(SegmentIndex):
    """All that the logs say, with the rounds that follow from it."""

    def __init__(self, logs: dict[Path, Segment | str]) -> None:
        """A string says why a log cannot be used."""
        super().__init__()
        self.history = History()
        usable = {}
        for path, segment in sorted(logs.items()):
            if reason := segment if isinstance(segment, str) else segment.damage:
                self.history.skip(path, reason)
            if isinstance(segment, Segment):
                usable[path] = segment
        usable = dict(sorted(usable.items(), key=lambda each: _began(each[1])))
        for segment in usable.values():
            self.history.add_log(segment.machine, segment.entries)
            self.add(segment)
        self._add_inferred(self._rounds_of_stock_asv(usable))
        self._add_inferred(self._rounds_of_failed_attempts())

    def moments(self, setting: Setting, revision: str) -> set[tuple[str, int]]:
        """When each benchmark's rounds started. A row that is derived bears one of these."""
        rounds = self.rounds(setting, [revision])
        rows, starts = rounds["row"].tolist(), rounds["started"].tolist()
        names = [row.benchmark for row in rounds.entries("row")]
        return {(names[row], started) for row, started in zip(rows, starts, strict=True)}

    def add(self, segment: Segment) -> None:
        super().add(segment)
        # A damaged log may have lost the line that described the revision.
        for (_, revision), coverage in segment.coverage.items():
            self.history.revisions.setdefault(revision, Revision(revision, coverage.began))

    def _add_inferred(self, rounds: Iterable[tuple[str, Round]]) -> None:
        by_machine = defaultdict(list)
        for machine, round in rounds:
            by_machine[machine].append(round)
        for machine, own in by_machine.items():
            self.add(Segment.of(machine, own))

    def _rounds_of_stock_asv(self, logs: dict[Path, Segment]) -> Iterator[tuple[str, Round]]:
        """From the rows that were copied into a log. Two logs may hold the same one."""
        logged, seen = lru_cache(maxsize=8)(self.moments), set()
        for path, segment in logs.items():
            allowance = Allowance()
            for row in (entry.asv_row for entry in segment.entries if entry.asv_row):
                columns = asv_files.columns_of(row)
                where = Setting(segment.machine, row.env), row.revision
                moment = row.benchmark, columns.started_at
                with self.history.skipping(path):
                    if not columns.result:  # Cells that are spelled out count in the log's size.
                        allowance.spend(row.benchmark, asv_files.axes_in(columns.params))
                    if (where, moment) not in seen and moment not in logged(*where):
                        seen.add((where, moment))
                        yield from ((segment.machine, each) for each in asv_files.rounds_of(row))

    def _rounds_of_failed_attempts(self) -> Iterator[tuple[str, Round]]:
        """A revision that did not build or import fails the rows that other revisions have."""
        for setting, by_revision in self.history.attempts.items():
            failed = [
                each for attempts in by_revision.values() for each in attempts if each.failures
            ]
            for row in sorted(self.rows(setting)) if failed else ():
                for attempt in failed:
                    if failure := attempt.failure_of(row.benchmark):
                        where = attempt.revision, attempt.env, row, attempt.started
                        yield setting.machine, Round(*where, lock=attempt.lock, failure=failure)


def _began(segment: Segment) -> int:
    return next((entry.batch.started for entry in segment.entries[:1] if entry.batch), 0)
