"""Derive asv's format 2 files from the logs, so that stock asv works on the same folder."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from stepwatch.config import asv_api
from stepwatch.model.records import Batch, Benchmark, Environment, Row, digest
from stepwatch.store import limits
from stepwatch.store.asv import asv_files
from stepwatch.store.asv.asv_files import ResultFile
from stepwatch.store.asv.file_cells import FileCells
from stepwatch.store.asv.result_files import Content, Seal
from stepwatch.store.asv.result_rows import Precedence, ResultRows
from stepwatch.store.asv.writing import (
    COLUMNS,
    as_list,
    encode_derived,
    encode_results,
    existing_object,
    existing_results,
    write_object,
)
from stepwatch.store.cells import LoggedCells
from stepwatch.store.files import (
    as_text,
    is_plain_name,
    locked,
    remove_abandoned_drafts,
    replace_file,
)
from stepwatch.store.history import Setting
from stepwatch.store.log import FORMAT, AsvRow, BatchLog, Entry
from stepwatch.store.store import Store

log = logging.getLogger(__name__)

_ASV_MACHINE_KEYS = ("arch", "cpu", "num_cpu", "os", "ram")
_TAKEN = "%s belongs to another commit, so asv will not see %s."
_REVISIONS_AT_ONCE = 50


def derive_asv_files(store: Store, batch_log: BatchLog, suite: Iterable[Benchmark]) -> None:
    """Bring the files of the batch's machine up to date. `suite` is as the batch found it."""
    if not batch_log.path.parent.is_dir():
        return
    with locked(results_dir := store.folder):
        deriver, batch = Deriver(store, batch_log), batch_log.batch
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


def precedence_of(row: AsvRow) -> Precedence:
    return max(((bool(r.samples), r.started) for r in asv_files.rounds_of(row)), default=(False, 0))


class _Target(NamedTuple):
    """A result file that the logs have rounds for."""

    setting: Setting
    revision: str
    path: Path


class _Stale(NamedTuple):
    target: _Target
    content: Content
    empty: ResultFile
    """What it should say beside its rows."""
    seal: Seal


class Deriver:
    """Use it with the folder locked."""

    def __init__(self, store: Store, batch_log: BatchLog | None = None) -> None:
        store.refresh()
        self._store, self._batch_log = store, batch_log
        for within in ("", "*/", "*/batches/"):
            remove_abandoned_drafts(store.folder, within)
        self._targets: dict[Path, _Target] = {}
        for setting, revisions in self._store.logs.coverage.items():
            for revision in revisions:
                self._add_target(setting, revision)

    def _add_target(self, setting: Setting, revision: str) -> None:
        folder = self._store.folder
        path = folder / asv_api.result_file_name(setting.machine, revision, setting.env)
        target = _Target(setting, revision, path)
        # A log may have come from anywhere, and its names must not lead out of the folder.
        if path.parent != folder / setting.machine or not is_plain_name(path.name):
            log.warning("%r cannot name a file, so asv will not see it.", path.name)
        elif self._targets.setdefault(path, target) is not target:
            log.warning(_TAKEN, path, revision)

    def benchmarks(self) -> dict[str, Any]:
        """The entries for benchmarks.json, as last logged."""
        logged = self._store.logs.history.benchmarks
        return {name: next(reversed(versions.values())).asv for name, versions in logged.items()}

    def foreign_rows(self, machine: str, file: ResultFile) -> dict[str, AsvRow]:
        """Those that no log accounts for. They came from stock asv."""
        env = self._store.masker_of_logs.env(file.env_name)
        logged = self._store.logs.moments(Setting(machine, env), file.commit_hash)
        return {
            row.benchmark: row
            for row in file.rows()
            if (row.benchmark, asv_files.columns_of(row).started_at) not in logged
        }

    def foreign_content(self, paths: Sequence[Path]) -> Iterator[tuple[Path, bytes]]:
        """The part of each result file that the logs do not hold, where there is one."""
        derived = [path for path in paths if path in self._targets]
        others = [path for path in paths if path not in self._targets]
        for path, content in zip(others, self._store.read_files(others), strict=True):
            # One that was derived under a name with a secret in it is no longer a target.
            if not self._is_logged(path, content):
                yield path, path.read_bytes()
        for path, content in zip(derived, self._store.read_files(derived), strict=True):
            file = self._with_foreign_rows(self._targets[path], content)
            if file and (rows := self.foreign_rows(path.parent.name, file)):
                yield path, encode_results(file, rows.values())

    def write_results(self, machine: str) -> None:
        """Only the files whose rounds or description have changed."""
        targets = [each for each in self._targets.values() if each.setting.machine == machine]
        if postponed := self._write(machine, targets):
            self._store.refresh()
            self._write(machine, postponed)
        self._store.refresh()

    def _write(self, machine: str, targets: Sequence[_Target]) -> list[_Target]:
        """Returns the files that must wait until the rows that it took over from them are read."""
        history, coverage = self._store.logs.history, self._store.logs.coverage
        hardware = existing_object(self._store.folder / machine / asv_files.MACHINE_FILE)
        hardware.pop("version", None)

        @cache
        def declared(rows: frozenset[Row]) -> str:
            return digest([history.benchmark_of(row).params for row in sorted(rows)])

        stale: dict[Setting, dict[str, _Stale]] = defaultdict(dict)
        contents = self._store.read_files([target.path for target in targets])
        for target, content in zip(targets, contents, strict=True):
            setting, revision, _ = target
            empty, covered = self._empty_file(target, hardware), coverage[setting][revision]
            description = digest((empty, declared(covered.rows)))
            if content != (seal := Seal(Seal.for_rounds(setting, revision, covered), description)):
                stale[setting][revision] = _Stale(target, content, empty, seal)
        rows = ResultRows(history)
        return [
            by_revision[revision].target
            for setting, by_revision in stale.items()
            for revision, cells in self._cells(setting, list(by_revision))
            if not self._write_file(by_revision[revision], cells, rows)
        ]

    def _cells(self, setting: Setting, revisions: list[str]) -> Iterator[tuple[str, LoggedCells]]:
        for start in range(0, len(revisions), _REVISIONS_AT_ONCE):
            yield from self._store.logs.cells(setting, {*revisions[start:][:_REVISIONS_AT_ONCE]})

    def _write_file(self, stale: _Stale, cells: LoggedCells, rows: ResultRows) -> bool:
        """False if rows of stock asv had to be copied into a log first."""
        (setting, revision, path), empty = stale.target, stale.empty
        existing = self._with_foreign_rows(stale.target, stale.content)
        if existing and existing.commit_hash != revision:
            log.warning(_TAKEN, path, revision)
            return True
        foreign = self.foreign_rows(setting.machine, existing).values() if existing else ()
        ours = rows.precedence(cells) if foreign else {}
        beaten = [
            r for r in foreign if r.benchmark in ours and precedence_of(r) < ours[r.benchmark]
        ]
        for row in beaten:
            self._take_over(setting.machine, row)
        if beaten:
            return False
        file, derived = existing if existing and foreign else empty, rows.of(cells)
        file = replace(file, durations=file.durations | empty.durations)
        content = encode_derived(file, foreign, derived)
        if len(content) > limits.LARGEST_FILE * 0.99:  # The logs keep the samples.
            brief = {name: row[: COLUMNS.index("samples")] for name, row in derived.items()}
            content = encode_derived(file, foreign, brief)
        replace_file(path, content if foreign else stale.seal.put_on(content))
        return True

    def _with_foreign_rows(self, target: _Target, content: Content) -> ResultFile | None:
        """The file in full, unless a first reading has shown that the logs hold all of it."""
        _, revision, path = target
        if isinstance(content, Seal):
            return None
        is_own = isinstance(content, FileCells) and content.revision == revision
        return None if is_own and self._is_logged(path, content) else existing_results(path)

    def _is_logged(self, path: Path, content: Content) -> bool:
        if not isinstance(content, FileCells) or content.flaws:
            return False
        setting = Setting(as_text(path.parent.name), self._store.masker_of_logs.env(content.env))
        return not any(content.rounds(self._store.logs.moments(setting, content.revision)))

    def _take_over(self, machine: str, row: AsvRow) -> None:
        """The row is about to be replaced, so a log gets it first."""
        if self._batch_log:
            self._batch_log.append(Entry(asv_row=row), durable=True)
        else:
            # Named by its content, so that every merge writes the same log.
            columns = dict(zip(COLUMNS, as_list(row.columns), strict=False))
            entry = Entry(asv_row=replace(row, columns=columns))
            path = self._store.folder / machine / "batches" / f"asv-{digest(entry)}.jsonl"
            replace_file(path, msgspec.json.Encoder().encode_lines([Entry(format=FORMAT), entry]))

    def _empty_file(self, target: _Target, hardware: dict[str, Any]) -> ResultFile:
        (setting, revision, _), history = target, self._store.logs.history
        attempts = history.attempts.get(setting, {}).get(revision)
        environment = history.environments.get(setting.env) or Environment(setting.env, "")
        described = history.revisions[revision]
        return ResultFile(
            commit_hash=revision,
            env_name=setting.env,
            date=described.authored or described.date,
            params={**hardware, "python": environment.python, **environment.requirements},
            python=environment.python,
            requirements=dict(environment.requirements),
            env_vars=environment.variables,
            result_columns=COLUMNS,
            results={},
            durations={"<build>": attempts[0].duration} if attempts else {},
        )
