"""Derive asv's format 2 files from the logs, so that stock asv works on the same folder."""

import itertools
import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from stepwatch.config import asv_api
from stepwatch.model import Benchmark, Environment, Round, Row
from stepwatch.store import asv_files
from stepwatch.store.asv_files import ResultFile
from stepwatch.store.files import locked, replace_file
from stepwatch.store.history import Setting, standing_rounds, value_of
from stepwatch.store.log import BatchLog, Entry, now
from stepwatch.store.reading import StoreReader

log = logging.getLogger(__name__)

_STATISTICS = ("ci_99_a", "ci_99_b", "q_25", "q_75", "number", "repeat")
_COLUMNS = [
    *("result", "params", "version", "started_at", "duration"),
    *(f"stats_{name}" for name in _STATISTICS),
    *("samples", "profile"),
]
_ASV_MACHINE_KEYS = ("arch", "cpu", "num_cpu", "os", "ram")


def derive_asv_files(results_dir: Path, batch_log: BatchLog, suite: Iterable[Benchmark]) -> None:
    """Bring the files of the batch's machine up to date. `suite` is as the batch found it."""
    if not batch_log.path.parent.is_dir():
        return
    with locked(results_dir):
        _Deriver(results_dir, batch_log).write_all(suite)


class _Deriver:
    def __init__(self, results_dir: Path, batch_log: BatchLog) -> None:
        self._results_dir = results_dir
        self._batch_log = batch_log
        self._machine = batch_log.batch.machine
        self._reader = StoreReader(results_dir)
        self._reader.read_logs()
        self._history = self._reader.history

    def write_all(self, suite: Iterable[Benchmark]) -> None:
        self._write_benchmarks(suite)
        machine = self._write_machine()
        for setting, by_row in list(self._history.rounds.items()):
            if setting.machine != self._machine:
                continue
            rows_by_revision = defaultdict(list)
            for row, by_revision in by_row.items():
                for revision in by_revision:
                    rows_by_revision[revision].append(row)
            for revision, rows in rows_by_revision.items():
                self._write_results(setting, revision, rows, machine)

    def _write_benchmarks(self, suite: Iterable[Benchmark]) -> None:
        path = self._results_dir / asv_files.BENCHMARKS_FILE
        logged = {n: next(reversed(v.values())).asv for n, v in self._history.benchmarks.items()}
        found = {benchmark.name: benchmark.asv for benchmark in suite}
        entries = logged | _existing_object(path) | found | {"version": 2}
        replace_file(path, json.dumps(entries, indent=4, sort_keys=True).encode())

    def _write_machine(self) -> dict[str, Any]:
        """An existing file stays: asv starts new graphs when any of it changes."""
        path = self._results_dir / self._machine / asv_files.MACHINE_FILE
        machine = _existing_object(path)
        if not machine:
            fingerprint = self._batch_log.batch.fingerprint
            machine = {key: fingerprint.get(key, "") for key in _ASV_MACHINE_KEYS}
            machine |= {"machine": self._machine, "version": 1}
            replace_file(path, json.dumps(machine, indent=4, sort_keys=True).encode())
        return {key: value for key, value in machine.items() if key != "version"}

    def _write_results(
        self, setting: Setting, revision: str, rows: Sequence[Row], machine: dict[str, Any]
    ) -> None:
        path = self._results_dir / asv_api.result_file_name(self._machine, revision, setting.env)
        file = _existing_results(path) or self._empty_file(setting, revision, machine)
        if file.commit_hash != revision:
            log.warning("%s belongs to another commit, so asv will not see %s.", path, revision)
            return
        existing = {row.benchmark: row for row in file.rows()}
        table = {name: row.columns for name, row in existing.items()}
        cells_by_benchmark: dict[str, dict[Row, list[Round]]] = defaultdict(dict)
        for row in rows:
            cells_by_benchmark[row.benchmark][row] = self._standing(setting, revision, row)
        for name, cells in cells_by_benchmark.items():
            foreign = existing.get(name)
            if foreign and not self._reader.accounts_for(self._machine, foreign):
                theirs = list(asv_files.rounds_of(foreign))
                ours = [round for standing in cells.values() for round in standing]
                if _precedence(theirs) >= _precedence(ours):
                    continue
                # The row is about to be replaced, so the log takes it over first.
                self._batch_log.append(Entry(asv_row=foreign), durable=True)
                self._reader.add_asv_row(self._machine, foreign)
                cells |= {r.row: self._standing(setting, revision, r.row) for r in theirs}
            table[name] = self._columns(cells)
        file.result_columns = _COLUMNS
        file.results = {name: _as_list(table[name]) for name in sorted(table)}
        if attempts := self._history.attempts.get(setting, {}).get(revision):
            file.durations["<build>"] = attempts[0].duration
        replace_file(path, json.dumps(msgspec.structs.asdict(file)).encode())

    def _standing(self, setting: Setting, revision: str, row: Row) -> list[Round]:
        return standing_rounds(self._history.rounds_of(setting, row).get(revision, []))

    def _empty_file(self, setting: Setting, revision: str, machine: dict[str, Any]) -> ResultFile:
        environment = self._history.environments.get(setting.env) or Environment(setting.env, "")
        described = self._history.revisions[revision]
        return ResultFile(
            commit_hash=revision,
            env_name=setting.env,
            date=described.authored or described.date,
            params={**machine, "python": environment.python, **environment.requirements},
            python=environment.python,
            requirements=dict(environment.requirements),
            env_vars=environment.variables,
            result_columns=_COLUMNS,
            results={},
        )

    def _columns(self, cells: dict[Row, list[Round]]) -> dict[str, Any]:
        """asv has room for one version of a benchmark: the newest that has a value."""
        newest = max(cells, key=lambda row: _precedence(cells[row]))
        by_params = {
            row.params: standing
            for row, standing in cells.items()
            if row.version == newest.version and len(row.params) == len(newest.params)
        }
        declared = self._history.benchmark_of(newest).params
        axes = [
            list(dict.fromkeys([*(declared[i] if i < len(declared) else ()), *values]))
            for i, values in enumerate(zip(*by_params, strict=True))
        ]
        grid = [by_params.get(params, []) for params in itertools.product(*axes)]
        statistics = [_statistics(standing) for standing in grid]
        rounds = [round for standing in grid for round in standing]
        return {
            "result": [_asv_value(standing) for standing in grid],
            "params": axes,
            "version": newest.version or None,
            "started_at": max(round.started for round in rounds),
            "duration": sum(round.duration for round in rounds),
            **{f"stats_{name}": [each.get(name) for each in statistics] for name in _STATISTICS},
            "samples": [_timed_samples(standing) or None for standing in grid],
        }


def _precedence(rounds: Sequence[Round]) -> tuple[bool, int]:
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


def _as_list(columns: dict[str, Any]) -> list[Any]:
    cells = [columns.get(name) for name in _COLUMNS]
    cells = [
        None if isinstance(c, list) and c and not any(x is not None for x in c) else c
        for c in cells
    ]
    while cells and cells[-1] is None:
        cells.pop()
    return cells


def _existing_object(path: Path) -> dict[str, Any]:
    try:
        return asv_files.read_object(path)
    except FileNotFoundError:
        return {}
    except ValueError as error:
        _set_aside(path, error)
        return {}


def _existing_results(path: Path) -> ResultFile | None:
    try:
        file = asv_files.read_result_file(path)
        for row in file.rows():
            list(asv_files.rounds_of(row))
    except FileNotFoundError:
        return None
    except ValueError as error:
        _set_aside(path, error)
        return None
    return file


def _set_aside(path: Path, error: ValueError) -> None:
    kept = path.replace(path.with_suffix(f".{now()}.damaged"))
    log.warning(
        "%s cannot be read (%s). It is kept as %s and written anew.", path, error, kept.name
    )
