"""Derive asv's format 2 files from the logs, so that stock asv works on the same folder."""

import hashlib
import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from stepwatch.config import asv_api
from stepwatch.model.records import Batch, Benchmark, Environment, Round, Row, digest
from stepwatch.store import limits
from stepwatch.store.asv import asv_files
from stepwatch.store.asv.asv_files import ResultFile
from stepwatch.store.asv.writing import (
    COLUMNS,
    STATISTICS,
    as_list,
    encode_results,
    existing_object,
    existing_results,
    write_object,
)
from stepwatch.store.files import is_plain_name, locked, remove_abandoned_drafts, replace_file
from stepwatch.store.history import Setting, standing_rounds, value_of
from stepwatch.store.log import FORMAT, AsvRow, BatchLog, Entry
from stepwatch.store.reading import StoreReader

log = logging.getLogger(__name__)

_ASV_MACHINE_KEYS = ("arch", "cpu", "num_cpu", "os", "ram")
_TAKEN = "%s belongs to another commit, so asv will not see %s."


def derive_asv_files(results_dir: Path, batch_log: BatchLog, suite: Iterable[Benchmark]) -> None:
    """Bring the files of the batch's machine up to date. `suite` is as the batch found it."""
    if not batch_log.path.parent.is_dir():
        return
    with locked(results_dir):
        deriver, batch = Deriver(results_dir, batch_log), batch_log.batch
        path = results_dir / asv_files.BENCHMARKS_FILE
        found = {benchmark.name: benchmark.asv for benchmark in suite}
        write_object(path, deriver.benchmarks() | existing_object(path) | found | {"version": 2})
        # An existing description stays: asv starts new graphs when any of it changes.
        path = results_dir / batch.machine / asv_files.MACHINE_FILE
        if not existing_object(path):
            write_object(path, machine_description(batch))
        deriver.write_results(batch.machine)


def machine_description(batch: Batch) -> dict[str, Any]:
    hardware = {key: batch.fingerprint.get(key, "") for key in _ASV_MACHINE_KEYS}
    return hardware | {"machine": batch.machine, "version": 1}


class Logged(NamedTuple):
    """What the logs hold for one result file."""

    setting: Setting
    revision: str
    rows: list[Row]


class Deriver:
    """Use it with the folder locked."""

    def __init__(self, results_dir: Path, batch_log: BatchLog | None = None) -> None:
        self.results_dir = results_dir
        self._batch_log = batch_log
        self._reader = StoreReader(results_dir)
        self._reader.read_logs()
        for within in ("", "*/", "*/batches/"):
            remove_abandoned_drafts(results_dir, within)
        self.history = self._reader.history
        self.logged: dict[Path, Logged] = {}
        for setting, by_row in self.history.rounds.items():
            rows_by_revision = defaultdict(list)
            for row, by_revision in by_row.items():
                for revision in by_revision:
                    rows_by_revision[revision].append(row)
            for revision, rows in rows_by_revision.items():
                self._add_file(Logged(setting, revision, rows))

    def _add_file(self, logged: Logged) -> None:
        machine, env = logged.setting
        path = self.results_dir / asv_api.result_file_name(machine, logged.revision, env)
        # A log may have come from anywhere, and its names must not lead out of the folder.
        if path.parent != self.results_dir / machine or not is_plain_name(path.name):
            log.warning("%r cannot name a file, so asv will not see it.", path.name)
        elif self.logged.setdefault(path, logged) is not logged:
            log.warning(_TAKEN, path, logged.revision)

    def benchmarks(self) -> dict[str, Any]:
        """The entries for benchmarks.json, as last logged."""
        return {n: next(reversed(v.values())).asv for n, v in self.history.benchmarks.items()}

    def foreign_rows(self, machine: str, file: ResultFile) -> dict[str, AsvRow]:
        """Those that no log accounts for. They came from stock asv."""
        return {r.benchmark: r for r in file.rows() if not self._reader.accounts_for(machine, r)}

    def write_results(self, machine: str) -> None:
        for path, logged in self.logged.items():
            if logged.setting.machine == machine and not self.is_sealed(path):
                self._write_file(path, logged)

    def is_sealed(self, path: Path) -> bool:
        """Whether it is up to date and has no foreign rows. Far cheaper than deriving it."""
        try:
            content = limits.read_bounded(path)
        except (FileNotFoundError, ValueError):
            return False
        return content == self._sealed(b"{" + content.partition(b'", ')[2], self.logged[path])

    def _write_file(self, path: Path, logged: Logged) -> None:
        setting, revision, rows = logged
        empty = self._empty_file(logged)
        existing = existing_results(path) or empty
        if existing.commit_hash != revision:
            log.warning(_TAKEN, path, revision)
            return
        foreign = self.foreign_rows(setting.machine, existing)
        table = {}
        cells_by_benchmark: dict[str, dict[Row, list[Round]]] = defaultdict(dict)
        for row in rows:
            cells_by_benchmark[row.benchmark][row] = self._standing(setting, revision, row)
        allowance = limits.Allowance()
        for name, cells in cells_by_benchmark.items():
            if name in foreign:
                theirs = list(asv_files.rounds_of(foreign[name]))
                ours = [round for standing in cells.values() for round in standing]
                if precedence(theirs) >= precedence(ours):
                    continue
                self._take_over(setting.machine, foreign.pop(name))
                cells |= {r.row: self._standing(setting, revision, r.row) for r in theirs}
            try:
                table[name] = self._columns(cells, allowance)
            except ValueError as error:
                log.warning("asv will not see %s in %s: %s.", name, path, error)
        file = existing if foreign else empty
        table |= {name: row.columns for name, row in foreign.items()}
        content = encode_results(replace(file, durations=file.durations | empty.durations), table)
        replace_file(path, content if foreign else self._sealed(content, logged))

    def _take_over(self, machine: str, row: AsvRow) -> None:
        """The row is about to be replaced, so a log gets it first."""
        if self._batch_log:
            self._batch_log.append(Entry(asv_row=row), durable=True)
        else:
            # Named by its content, so that every merge writes the same log.
            columns = dict(zip(COLUMNS, as_list(row.columns), strict=False))
            entry = Entry(asv_row=replace(row, columns=columns))
            path = self.results_dir / machine / "batches" / f"asv-{digest(entry)}.jsonl"
            replace_file(path, msgspec.json.Encoder().encode_lines([Entry(format=FORMAT), entry]))
        self._reader.add_asv_row(machine, row)

    def _sealed(self, content: bytes, logged: Logged) -> bytes:
        """With a first key that stands for the rest and for its rounds. Stock asv ignores it."""
        by_row = self.history.rounds[logged.setting]
        rows = [
            (row, self.history.benchmark_of(row).params, len(by_row[row][logged.revision]))
            for row in sorted(logged.rows)
        ]
        latest = max(by_row[row][logged.revision][-1].started for row in logged.rows)
        source = msgspec.json.encode((self._empty_file(logged), rows, latest))
        seal = hashlib.sha256(source + content).hexdigest()[:16]
        return f'{{"stepwatch": "{seal}", '.encode() + content[1:]

    def _standing(self, setting: Setting, revision: str, row: Row) -> list[Round]:
        return standing_rounds(self.history.rounds_of(setting, row).get(revision, []))

    def _empty_file(self, logged: Logged) -> ResultFile:
        setting, revision, _ = logged
        machine = existing_object(self.results_dir / setting.machine / asv_files.MACHINE_FILE)
        machine.pop("version", None)
        attempts = self.history.attempts.get(setting, {}).get(revision)
        environment = self.history.environments.get(setting.env) or Environment(setting.env, "")
        described = self.history.revisions[revision]
        return ResultFile(
            commit_hash=revision,
            env_name=setting.env,
            date=described.authored or described.date,
            params={**machine, "python": environment.python, **environment.requirements},
            python=environment.python,
            requirements=dict(environment.requirements),
            env_vars=environment.variables,
            result_columns=COLUMNS,
            results={},
            durations={"<build>": attempts[0].duration} if attempts else {},
        )

    def _columns(
        self, cells: dict[Row, list[Round]], allowance: limits.Allowance
    ) -> dict[str, Any]:
        """asv has room for one version of a benchmark: the newest that has a value."""
        newest = max(cells, key=lambda row: precedence(cells[row]))
        by_params = {
            row.params: standing
            for row, standing in cells.items()
            if row.version == newest.version and len(row.params) == len(newest.params)
        }
        declared = self.history.benchmark_of(newest).params
        axes = [
            list(dict.fromkeys([*(declared[i] if i < len(declared) else ()), *values]))
            for i, values in enumerate(zip(*by_params, strict=True))
        ]
        allowance.spend(newest.benchmark, axes)
        grid = [by_params.get(params, []) for params in itertools.product(*axes)]
        statistics = [_statistics(standing) for standing in grid]
        rounds = [round for standing in grid for round in standing]
        return {
            "result": [_asv_value(standing) for standing in grid],
            "params": axes,
            "version": newest.version or None,
            "started_at": max(round.started for round in rounds),
            "duration": sum(round.duration for round in rounds),
            **{f"stats_{name}": [each.get(name) for each in statistics] for name in STATISTICS},
            "samples": [_timed_samples(standing) or None for standing in grid],
        }


def precedence(rounds: Sequence[Round]) -> tuple[bool, int]:
    """A value goes before a failure, and then the newer before the older."""
    return max(((bool(r.samples) and not r.anchor, r.started) for r in rounds), default=(False, 0))


def _asv_value(standing: Sequence[Round]) -> float | None:
    """asv has null for failed, and NaN for skipped or not measured."""
    value = value_of(standing)
    if value is not None or (standing and standing[-1].failure):
        return value
    return math.nan


def _timed_samples(standing: Sequence[Round]) -> list[float]:
    return [sample for round in standing if round.number for sample in round.samples]


def _statistics(standing: Sequence[Round]) -> dict[str, float]:
    samples = _timed_samples(standing)
    return asv_api.sample_statistics(samples, standing[-1].number or 1) if samples else {}
