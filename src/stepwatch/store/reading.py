"""Read a results folder into a History, changing nothing in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stepwatch.model import Environment, Revision, Round
from stepwatch.store import asv_files
from stepwatch.store.history import History, Setting, SkippedFile
from stepwatch.store.log import LOG_PATTERN, AsvRow, Entry, read_log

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
        self._moments: set[tuple[Setting, str, str, int]] = set()

    def read_logs(self) -> None:
        logs = []
        for path in self._results_dir.glob(LOG_PATTERN):
            with self.skipping(path):
                entries, damaged = read_log(path)
                if damaged:
                    self.skip(path, f"line {damaged[0]} is damaged; the intact lines were read")
                started = entries[0].batch.started if entries and entries[0].batch else 0
                logs.append((started, path, entries))
        for _, path, entries in sorted(logs):
            with self.skipping(path):
                self._add_entries(path.parent.parent.name, entries)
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
        started = row.columns.get("started_at") or 0
        return (Setting(machine, row.env), row.revision, row.benchmark, started) in self._moments

    def add_asv_row(self, machine: str, row: AsvRow) -> None:
        if not self.accounts_for(machine, row):
            for round in asv_files.rounds_of(row):
                self._add_round(machine, round)

    def _add_entries(self, machine: str, entries: list[Entry]) -> None:
        for entry in entries:
            if entry.round:
                self._add_round(machine, entry.round)
            elif entry.asv_row:
                self.add_asv_row(machine, entry.asv_row)
            else:
                self.history.add(machine, entry)

    def _add_round(self, machine: str, round: Round) -> None:
        # A damaged log may have lost the line that described the revision.
        self.history.revisions.setdefault(round.revision, Revision(round.revision, round.started))
        self.history.add_round(machine, round)
        setting = Setting(machine, round.env)
        self._moments.add((setting, round.revision, round.row.benchmark, round.started))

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

    def add_result_file(self, path: Path) -> None:
        file = asv_files.read_result_file(path)
        self.history.revisions.setdefault(file.commit_hash, Revision(file.commit_hash, file.date))
        self.history.environments.setdefault(file.env_name, Environment(file.env_name, file.python))
        for row in file.rows():
            with self.skipping(path):
                self.add_asv_row(path.parent.name, row)

    @contextmanager
    def skipping(self, path: Path) -> Iterator[None]:
        try:
            yield
        except UNUSABLE as error:
            self.skip(path, str(error))

    def skip(self, path: Path, reason: str) -> None:
        skipped = self.history.skipped_files
        if not skipped or skipped[-1].path != str(path):
            skipped.append(SkippedFile(str(path), reason))


def read_logs(results_dir: Path) -> History:
    reader = StoreReader(results_dir)
    reader.read_logs()
    return reader.history


def read_history(results_dir: Path) -> History:
    reader = StoreReader(results_dir)
    reader.read_logs()
    reader.read_benchmarks()
    for path in reader.result_files():
        with reader.skipping(path):
            reader.add_result_file(path)
    return reader.history
