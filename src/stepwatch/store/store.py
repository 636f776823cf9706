"""The store: a results folder, opened once for a command and kept in step as it grows."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from stepwatch.model.records import Batch, Benchmark, Environment, Revision, Round, Row, digest
from stepwatch.parallel import usable_cores
from stepwatch.store.asv import asv_files
from stepwatch.store.asv.file_cells import FileCells
from stepwatch.store.asv.result_files import Content, ResultFiles, Seal
from stepwatch.store.coverage import Coverage
from stepwatch.store.files import as_text, signature_of
from stepwatch.store.history import History, Setting
from stepwatch.store.log import Entry
from stepwatch.store.logs.cache import LogCache
from stepwatch.store.logs.folder import LogFolder
from stepwatch.store.logs.index import LogIndex, SegmentIndex
from stepwatch.store.logs.segment import Segment
from stepwatch.store.masking import StoreMasker


class Contents(NamedTuple):
    """The logs and asv's files together, as they were at one moment."""

    history: History
    logged: SegmentIndex
    """The revisions that a log has, with what stock asv has measured at them."""
    stock: dict[Setting, list[FileCells]]
    """The other revisions."""
    masker: StoreMasker
    """It has masked all of the above."""
    stamp: str
    """It changes with any file that tells of a measurement. Empty once entries were added."""


class Store:
    """Nothing is read before it is asked for, and rounds only for the revisions asked about."""

    def __init__(self, folder: Path, machine: str | None = None, *, may_fork: bool = True) -> None:
        """With `machine`, the result files of other machines are left unread."""
        self.workers = usable_cores() if may_fork else 1
        self.folder, self._machine = folder, machine
        self.cache = LogCache(folder)
        self._files = ResultFiles(folder, self.workers)
        self._contents: Contents | None = None
        self._indexes: dict[Setting, SegmentIndex] = {}
        self._rounds: dict[tuple[Setting, str], dict[Row, list[Round]]] = {}

    @cached_property
    def _log_folder(self) -> LogFolder:
        return LogFolder(self.folder, self.cache, self.workers)

    @property
    def logs(self) -> LogIndex:
        return self._log_folder.index

    @property
    def masker_of_logs(self) -> StoreMasker:
        return self._log_folder.masker

    @property
    def contents(self) -> Contents:
        self._contents = self._contents or self._read_contents()
        return self._contents

    @property
    def history(self) -> History:
        return self.contents.history

    def refresh(self) -> None:
        """Take in what was written since. Only the files that changed are read again."""
        self._contents, self._indexes, self._rounds = None, {}, {}
        self._log_folder.refresh()

    def add(self, batch: Batch, entry: Entry) -> None:
        """An entry that was just appended to a log. `coverage` follows at the next refresh."""
        self._contents = self.contents._replace(stamp="")
        if round := entry.round:
            at_revision = self.rounds_at(Setting(batch.machine, round.env), round.revision)
            rounds = at_revision.setdefault(round.row, [])
            bisect.insort(rounds, round, key=lambda each: each.started)
        else:
            self.history.add(batch.machine, entry, batch.shard)

    def rounds_at(self, setting: Setting, revision: str) -> dict[Row, list[Round]]:
        """Oldest first. The lists grow as rounds are added."""
        if (setting, revision) not in self._rounds:
            rounds, by_row = self.index(setting).rounds(setting, [revision]), defaultdict(list)
            for round in map(rounds.record, rounds["started"].argsort(kind="stable").tolist()):
                by_row[round.row].append(round)
            self._rounds[setting, revision] = dict(by_row)
        return self._rounds[setting, revision]

    def rounds_of(self, setting: Setting, row: Row, revision: str) -> list[Round]:
        return self.rounds_at(setting, revision).get(row, [])

    def has_value(self, setting: Setting, row: Row, revision: str) -> bool:
        if (setting, revision) in self._rounds:
            return any(round.samples for round in self.rounds_of(setting, row, revision))
        return revision in (coverage := self.coverage(setting)) and row in coverage[revision].valued

    def coverage(self, setting: Setting) -> dict[str, Coverage]:
        """By revision."""
        return self.index(setting).coverage.get(setting, {})

    def index(self, setting: Setting) -> SegmentIndex:
        """It has all the rounds of this setting, stock asv's too."""
        if setting not in self._indexes:
            files = self.contents.stock.get(setting, ())
            stock = (cells.as_segment(setting.machine) for cells in files)
            self._indexes[setting] = SegmentIndex([*self.contents.logged.segments, *stock])
        return self._indexes[setting]

    def attempted(self, setting: Setting) -> set[str]:
        history = self.history
        return history.attempts.get(setting, {}).keys() & history.revisions | {
            *self.coverage(setting)
        }

    def measured(self, setting: Setting) -> set[str]:
        """The revisions that have a result, good or not, and no interrupted batch."""
        history = self.history
        attempts = (a for each in history.attempts.get(setting, {}).values() for a in each)
        own = {each.revision for each in attempts if not each.anchor} & history.revisions.keys()
        own.update(revision for revision, each in self.coverage(setting).items() if each.own)
        return {revision for revision in own if (setting, revision) not in history.unsettled}

    def read_files(self, paths: Sequence[Path]) -> list[Content]:
        """A file that was derived from the rounds that the logs now hold yields only its seal."""
        current = {
            (setting.machine, Seal.for_rounds(setting, *each))
            for setting, by_revision in self.logs.coverage.items()
            for each in by_revision.items()
        }
        return self._files.read(paths, current)

    def _read_contents(self) -> Contents:
        logs, paths = self.logs, self._files.paths(self._machine)
        history, stock = logs.history.copy(), defaultdict(list)
        # Taken first, so that a file which changes meanwhile cannot pass for what was read.
        signatures = [*map(signature_of, paths)]
        beside_logs: dict[str, list[Round]] = defaultdict(list)
        listed: Sequence[Benchmark] = ()
        if (listing := self.folder / asv_files.BENCHMARKS_FILE).exists():
            with history.skipping(listing):
                listed = asv_files.read_benchmarks(listing)
        files = self.read_files(paths)
        decoded = (each for each in files if isinstance(each, FileCells))
        masker = StoreMasker(self.masker_of_logs.declared.with_files(decoded, listed))
        for benchmark in listed:
            if benchmark.version not in history.benchmarks.get(benchmark.name, ()):
                history.add_benchmark(masker.record(benchmark))
        for path, cells in zip(paths, files, strict=True):
            if isinstance(cells, str):
                history.skip(path, cells)
            elif isinstance(cells, FileCells):
                cells = masker.cells(cells)
                if cells.flaws:
                    history.skip(path, f"{cells.flaws[0]}; the intact rows were read")
                setting, revision = Setting(as_text(path.parent.name), cells.env), cells.revision
                history.revisions.setdefault(revision, Revision(revision, cells.date))
                python = cells.environment.python
                history.environments.setdefault(cells.env, Environment(cells.env, python))
                if revision in logs.coverage.get(setting, ()):
                    beside_logs[setting.machine] += cells.rounds(logs.moments(setting, revision))
                else:
                    stock[setting].append(cells)
        foreign = (Segment.of(machine, rounds) for machine, rounds in beside_logs.items())
        history.skipped_files[:] = [masker.skipped(each) for each in history.skipped_files]
        theirs = [
            x for x, each in zip(signatures, files, strict=True) if not isinstance(each, Seal)
        ]
        stamp = digest((self._log_folder.with_evidence(), theirs, listed))
        logged = SegmentIndex([*logs.segments, *foreign])
        return Contents(history, logged, dict(stock), masker, stamp)
