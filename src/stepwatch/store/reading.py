"""Read a results folder into a History, changing nothing in it."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stepwatch.model.records import Environment, Revision, Round
from stepwatch.store.asv import asv_files
from stepwatch.store.asv.cells import CellReader, Cells
from stepwatch.store.files import as_text
from stepwatch.store.history import History, Setting, SkippedFile
from stepwatch.store.limits import Allowance
from stepwatch.store.log import LOG_PATTERN, AsvRow, Entry
from stepwatch.store.log_reading import read_log

UNUSABLE = (
    OSError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
)


class StoreReader:
    def __init__(self, results_dir: Path) -> None:
        self.history = History()
        self._results_dir = results_dir
        self._moments: dict[tuple[str, str, str], set[tuple[str, int]]] = defaultdict(set)
        """When each benchmark's rounds started, by machine, environment and revision."""

    def read_logs(self) -> None:
        logs = []
        for path in sorted(self._results_dir.glob(LOG_PATTERN)):
            with self.skipping(path):
                entries, damage = read_log(path)
                if damage:
                    self.skip(path, damage)
                started = entries[0].batch.started if entries and entries[0].batch else 0
                logs.append((started, path, entries))
        for _, path, entries in sorted(logs):
            self._add_entries(path, entries)
        self._spread_failed_attempts()

    def read_benchmarks(self) -> None:
        listing = self._results_dir / asv_files.BENCHMARKS_FILE
        if listing.exists():
            with self.skipping(listing):
                for benchmark in asv_files.read_benchmarks(listing):
                    if benchmark.version not in self.history.benchmarks.get(benchmark.name, ()):
                        self.history.add_benchmark(benchmark)

    def result_files(self) -> list[Path]:
        files = self._results_dir.glob("*/*.json")
        return sorted((path for path in files if path.name != asv_files.MACHINE_FILE), key=str)

    def accounts_for(self, machine: str, row: AsvRow) -> bool:
        """Whether a log holds what this row says: a derived row bears the time of a round."""
        started = asv_files.columns_of(row).started_at
        return (row.benchmark, started) in self._moments[machine, row.env, row.revision]

    def add_asv_row(self, machine: str, row: AsvRow) -> None:
        if not self.accounts_for(machine, row):
            for round in asv_files.rounds_of(row):
                self._add_round(machine, round)

    def _add_entries(self, path: Path, entries: list[Entry]) -> None:
        machine, allowance = as_text(path.parent.parent.name), Allowance()
        for entry in entries:
            if entry.round:
                self._add_round(machine, entry.round)
            elif entry.asv_row:
                columns = asv_files.columns_of(entry.asv_row)
                with self.skipping(path):
                    if not columns.result:  # Cells that are spelled out count in the log's size.
                        allowance.spend(entry.asv_row.benchmark, columns.params or [])
                    self.add_asv_row(machine, entry.asv_row)
            else:
                self.history.add(machine, entry)

    def _add_round(self, machine: str, round: Round) -> None:
        # A damaged log may have lost the line that described the revision.
        if round.revision not in self.history.revisions:
            self.history.revisions[round.revision] = Revision(round.revision, round.started)
        self.history.add_round(machine, round)
        self._moments[machine, round.env, round.revision].add((round.row.benchmark, round.started))

    def _spread_failed_attempts(self) -> None:
        """A revision that did not build or import fails the rows that other revisions have."""
        for setting, by_revision in self.history.attempts.items():
            rows = list(self.history.rounds.get(setting, ()))
            for attempt in (a for each in by_revision.values() for a in each if a.failures):
                for row in rows:
                    if failure := attempt.failure_of(row.benchmark):
                        round = Round(
                            attempt.revision,
                            attempt.env,
                            row,
                            attempt.started,
                            lock=attempt.lock,
                            failure=failure,
                        )
                        self._add_round(setting.machine, round)

    def describe(self, path: Path, cells: Cells) -> Setting:
        """Take in all that a result file says, but for its values."""
        if cells.flaws:
            self.skip(path, f"{cells.flaws[0]}; the intact rows were read")
        self.history.revisions.setdefault(cells.revision, Revision(cells.revision, cells.date))
        self.history.environments.setdefault(cells.env, Environment(cells.env, cells.python))
        return Setting(as_text(path.parent.name), cells.env)

    def add_cells(self, machine: str, cells: Cells) -> None:
        """Those that no log accounts for."""
        for round in cells.rounds(self._moments.get((machine, cells.env, cells.revision), ())):
            self.history.add_round(machine, round)

    @contextmanager
    def skipping(self, path: Path) -> Iterator[None]:
        try:
            yield
        except UNUSABLE as error:
            self.skip(path, str(error))

    def skip(self, path: Path, reason: str) -> None:
        skipped = self.history.skipped_files
        if not skipped or skipped[-1].path != as_text(path):
            skipped.append(SkippedFile(as_text(path), reason))


def read_logs(results_dir: Path) -> History:
    reader = StoreReader(results_dir)
    reader.read_logs()
    return reader.history


def read_history(results_dir: Path, machine: str | None = None) -> History:
    """With `machine`, the result files of other machines are left unread."""
    reader, cell_reader = StoreReader(results_dir), CellReader()
    reader.read_logs()
    reader.read_benchmarks()
    for path in reader.result_files():
        if machine in (None, as_text(path.parent.name)):
            with reader.skipping(path):
                cells = cell_reader.read(path)
                reader.add_cells(reader.describe(path, cells).machine, cells)
    return reader.history
