"""All the logs of a results folder: what they hold, and which of them to read for a revision."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from stepwatch.model.records import Revision, Round, Row
from stepwatch.parallel import map_in_parallel
from stepwatch.store.asv import asv_files
from stepwatch.store.cells import LoggedCells
from stepwatch.store.columns import RoundColumns
from stepwatch.store.coverage import Coverage
from stepwatch.store.files import Signature, signature_of
from stepwatch.store.history import History, Setting
from stepwatch.store.limits import UNUSABLE, Allowance
from stepwatch.store.log import LOG_PATTERN
from stepwatch.store.logs.cache import LogCache
from stepwatch.store.logs.segment import SUMMARY, WORTH_CACHING, Segment, derive, open_segment

_BYTES_PER_WORKER = 20_000_000  # With fewer, a fork costs more than it saves.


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

    def columns(self, setting: Setting, revisions: Collection[str]) -> RoundColumns:
        numbers = {n for revision in revisions for n in self._holding.get((setting, revision), ())}
        return RoundColumns.joined(
            (self.segments[number].columns() for number in sorted(numbers)),
            lambda place: place.env == setting.env and place.revision in revisions,
        )

    def cells(
        self, setting: Setting, revisions: Collection[str]
    ) -> Iterator[tuple[str, LoggedCells]]:
        """Each revision with a cell for each of its rows."""
        columns = self.columns(setting, revisions)
        places, rows = columns.fields["place"], columns.fields["row"]
        for place, cells in LoggedCells.split(columns, places, rows):
            yield columns.legend.places[place].revision, cells


class Logs:
    def __init__(self, results_dir: Path, workers: int = 1) -> None:
        self._results_dir, self._workers = results_dir, workers
        self._cache = LogCache(results_dir)
        self._read: dict[Path, tuple[Signature, Segment | str]] = {}
        """Each log as it was last seen, or why it cannot be used."""
        self._index_segments()
        self.refresh()

    def refresh(self) -> None:
        """Take in the logs that are new or have grown, whoever wrote them."""
        found = {path: signature_of(path) for path in sorted(self._results_dir.glob(LOG_PATTERN))}
        known = {path: each for path, each in self._read.items() if each[0] == found.get(path)}
        if known.keys() == found.keys() == self._read.keys():
            return
        changed = {path: signature for path, signature in found.items() if path not in known}
        self._read = known | {path: (changed[path], each) for path, each in self._open(changed)}
        self._index_segments()

    def moments(self, setting: Setting, revision: str) -> set[tuple[str, int]]:
        """When each benchmark's rounds started. A row that is derived bears one of these."""
        columns = self.index.columns(setting, [revision])
        rows, starts = (columns.fields[name].tolist() for name in ("row", "started"))
        names = [row.benchmark for row in columns.legend.rows]
        return {(names[row], started) for row, started in zip(rows, starts, strict=True)}

    def _open(self, logs: dict[Path, Signature]) -> Iterator[tuple[Path, Segment | str]]:
        def derived(path: Path) -> tuple[bytes, bytes | None] | str:
            try:
                return derive(path, logs[path], self._cache)
            except UNUSABLE as error:
                return str(error)

        lacking = []
        for path, signature in logs.items():
            if summary := self._cache.read(path, signature, SUMMARY):
                yield path, open_segment(path, signature, self._cache, summary, None)
            else:
                lacking.append(path)
        sizes = [logs[path].size for path in lacking]
        workers = min(self._workers, sum(sizes) // _BYTES_PER_WORKER)
        for path, parts in zip(lacking, map_in_parallel(derived, lacking, workers), strict=True):
            if isinstance(parts, str):
                yield path, parts
            else:
                yield path, open_segment(path, logs[path], self._cache, *parts)
        if max(sizes, default=0) >= WORTH_CACHING:
            self._cache.tidy([*self._results_dir.glob(LOG_PATTERN)])

    def _index_segments(self) -> None:
        self.history, self.index = History(), SegmentIndex()
        usable = {}
        for path, (_, segment) in sorted(self._read.items()):
            if reason := segment if isinstance(segment, str) else segment.damage:
                self.history.skip(path, reason)
            if isinstance(segment, Segment):
                usable[path] = segment
        usable = dict(sorted(usable.items(), key=lambda each: _began(each[1])))
        for segment in usable.values():
            self.history.add_log(segment.machine, segment.entries)
            self._add(segment)
        self._add_inferred(self._rounds_of_stock_asv(usable))
        self._add_inferred(self._rounds_of_failed_attempts())

    def _add(self, segment: Segment) -> None:
        self.index.add(segment)
        # A damaged log may have lost the line that described the revision.
        for (_, revision), coverage in segment.coverage.items():
            self.history.revisions.setdefault(revision, Revision(revision, coverage.began))

    def _add_inferred(self, rounds: Iterable[tuple[str, Round]]) -> None:
        by_machine = defaultdict(list)
        for machine, round in rounds:
            by_machine[machine].append(round)
        for machine, own in by_machine.items():
            self._add(Segment.of(machine, own))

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
                        allowance.spend(row.benchmark, columns.params or [])
                    if (where, moment) not in seen and moment not in logged(*where):
                        seen.add((where, moment))
                        yield from ((segment.machine, each) for each in asv_files.rounds_of(row))

    def _rounds_of_failed_attempts(self) -> Iterator[tuple[str, Round]]:
        """A revision that did not build or import fails the rows that other revisions have."""
        for setting, by_revision in self.history.attempts.items():
            failed = [
                each for attempts in by_revision.values() for each in attempts if each.failures
            ]
            for row in sorted(self.index.rows(setting)) if failed else ():
                for attempt in failed:
                    if failure := attempt.failure_of(row.benchmark):
                        where = attempt.revision, attempt.env, row, attempt.started
                        yield setting.machine, Round(*where, lock=attempt.lock, failure=failure)


def _began(segment: Segment) -> int:
    return next((entry.batch.started for entry in segment.entries[:1] if entry.batch), 0)
