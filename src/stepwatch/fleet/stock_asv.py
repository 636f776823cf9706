"""Carry what stock asv wrote from store to store. No log can bring it back."""

import json
import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from stepwatch.store.asv import asv_files
from stepwatch.store.asv.asv_files import BENCHMARKS_FILE, MACHINE_FILE, ResultFile
from stepwatch.store.asv.deriving import Deriver, machine_description, precedence_of
from stepwatch.store.asv.writing import (
    encode_object,
    encode_results,
    existing_object,
    existing_results,
    write_object,
)
from stepwatch.store.files import replace_file
from stepwatch.store.limits import UNUSABLE
from stepwatch.store.log import AsvRow
from stepwatch.store.store import Store
from stepwatch.store.tabulating import tabulate

log = logging.getLogger(__name__)


class AsvFiles:
    """The .json files of a store whose logs are complete. Every choice ignores who came first."""

    def __init__(self, store: Store) -> None:
        self._store, self._folder = store, store.folder
        self._deriver = Deriver(store)

    def add(self, name: str, content: bytes) -> None:
        path = self._folder / name
        if (path.is_file() and path.read_bytes() == content) or not is_readable(name, content):
            return
        document = asv_files.decode_object(content)
        if name == BENCHMARKS_FILE:
            self._add_benchmarks(path, document)
        elif path.name == MACHINE_FILE:
            self._add_machine(path, document)
        else:
            self._add_results(path, asv_files.as_result_file(document), content)

    def rebuild(self) -> None:
        if logged := self._deriver.benchmarks():
            path = self._folder / BENCHMARKS_FILE
            write_object(path, existing_object(path) | logged | {"version": 2})
        for machine in sorted({setting.machine for setting in self._store.logs.coverage}):
            self._add_machine(self._folder / machine / MACHINE_FILE, {})
            self._deriver.write_results(machine)

    def foreign(self, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """The part of each file that the logs do not hold, where there is one."""
        results = {}
        for name, path in ((name, self._folder / name) for name in names):
            if name == BENCHMARKS_FILE:
                if entries := self._unlogged(existing_object(path)):
                    yield name, encode_object(entries)
            elif path.name != MACHINE_FILE:
                results[path] = name
            elif (described := existing_object(path)) not in [{}, *self._descriptions(path)]:
                yield name, encode_object(described)
        for path, content in self._deriver.foreign_content([*results]):
            yield results[path], content

    def _add_results(self, path: Path, theirs: ResultFile, content: bytes) -> None:
        machine = path.parent.name
        rows = self._deriver.foreign_rows(machine, theirs)
        ranks = {name: _rank(row) for name, row in rows.items()}
        if not rows:
            return
        ours = existing_results(path)
        if ours is None:
            replace_file(path, content)
            return
        if ours.commit_hash != theirs.commit_hash:
            log.warning("%s is of another commit than the file of that name, and stays.", path)
            return
        own = self._deriver.foreign_rows(machine, ours)
        headed = [(max(ranks.values()), encode_results(theirs), theirs)]
        if own:
            headed.append((max(map(_rank, own.values())), encode_results(ours), ours))
        rows |= {n: row for n, row in own.items() if n not in rows or _rank(row) >= ranks[n]}
        replace_file(path, encode_results(max(headed, key=lambda h: h[:2])[2], rows.values()))

    def _add_machine(self, path: Path, theirs: dict[str, Any]) -> None:
        """One that was given to `asv machine` goes before that of the first batch."""
        logged = self._descriptions(path)
        given = [each for each in (existing_object(path), theirs) if each and each not in logged]
        chosen = min(given, key=encode_object) if given else next(iter(logged), None)
        if chosen:
            write_object(path, chosen)

    def _descriptions(self, path: Path) -> list[dict[str, Any]]:
        return [
            machine_description(b)
            for b in self._store.logs.history.batches
            if b.machine == path.parent.name
        ]

    def _add_benchmarks(self, path: Path, theirs: dict[str, Any]) -> None:
        ours = existing_object(path)
        entries = dict(ours)
        for name, entry in self._unlogged(theirs).items():
            if entries.setdefault(name, entry) != entry and isinstance(ours[name], dict):
                entries[name] = max(
                    ours[name],
                    entry,
                    key=lambda e: (
                        self._last_run.get((name, str(e.get("version"))), 0),
                        encode_object(e),
                    ),
                )
        if entries != ours:
            write_object(path, entries | {"version": 2})

    def _unlogged(self, entries: dict[str, Any]) -> dict[str, Any]:
        logged = self._store.logs.history.benchmarks
        return {n: e for n, e in entries.items() if isinstance(e, dict) and n not in logged}

    @cached_property
    def _last_run(self) -> dict[tuple[str, str], int]:
        """By benchmark and version."""
        self._store.refresh()
        series = tabulate(self._store).all_series() if self._store.history.revisions else ()
        runs = sorted((int(each.started.max()), each.row) for each in series)
        return {(row.benchmark, row.version): started for started, row in runs}


def is_readable(name: str, content: bytes) -> bool:
    try:
        document = asv_files.decode_object(content)
        if Path(name).name not in (BENCHMARKS_FILE, MACHINE_FILE):
            asv_files.as_result_file(document)
    except UNUSABLE as error:
        log.warning("%s cannot be read (%s), and is left out.", name, error)
        return False
    return True


def _rank(row: AsvRow) -> tuple[tuple[bool, int], str]:
    return precedence_of(row), json.dumps(row.columns.get("result"))
