"""Read a batch's log. A line that is damaged, or that no batch could have written, costs itself."""

import io
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path

import msgspec
from msgspec.structs import astuple, replace
from packaging.version import Version

from stepwatch.model.checks import CheckedRow
from stepwatch.model.culprits import Stretch
from stepwatch.model.records import Attempt, Revision, Round, Shard
from stepwatch.store import limits
from stepwatch.store.asv import asv_files
from stepwatch.store.files import is_plain_name
from stepwatch.store.log import AsvRow, Entry, Suite, refuse_newer_format

_DECODER = msgspec.json.Decoder(Entry)
_UNKNOWN = Entry()


def read_log(path: Path) -> tuple[list[Entry], str | None]:
    """The entries, and what is wrong with the log."""
    content = limits.read_bounded(path, limits.LARGEST_LOG)
    entries: list[Entry] = []
    damage = None
    for number, line in enumerate(io.BytesIO(content), start=1):
        if not entries:
            refuse_newer_format(path, line)
        try:
            entry = _DECODER.decode(line)
            if entry.round:
                _check_id(entry.round.revision)
                entries.append(entry)
            elif (entry := _checked(line)) != _UNKNOWN:
                entries.append(entry)
        except limits.UNDECODABLE as error:
            # A last line with no newline is still being written, or its writer was killed.
            if not damage and line.strip() and line.endswith(b"\n"):
                damage = f"line {number} is damaged ({error}); the intact lines were read"
    if not entries and not content.startswith(b"{"):
        raise ValueError("it is no log" if content else "it is empty")
    entries = list(_once_each(entries)) if damage else entries
    return _within_range(entries), damage


def _once_each(entries: list[Entry]) -> Iterator[Entry]:
    """Both sides of a merge conflict may hold a measurement, and it must not count twice."""
    seen = set()
    for entry in entries:
        line = msgspec.json.encode(entry)
        if line not in seen or not (entry.round or entry.trial):
            yield entry
        seen.add(line)


def _within_range(entries: list[Entry]) -> list[Entry]:
    """A value that is too large makes its round a skip. Such a count is left out."""

    def fits(values: Iterable[float]) -> bool:
        return max(map(abs, values), default=0) <= limits.LARGEST_VALUE

    def bounded(round: Round) -> Round:
        if not fits(round.samples):
            return replace(round, samples=(), counters={}, skipped="it is too large")
        return replace(round, counters={k: x for k, x in round.counters.items() if fits([x])})

    rounds = [entry.round for entry in entries if entry.round]
    numbers = [round.samples for round in rounds], [round.counters.values() for round in rounds]
    if fits(chain.from_iterable(chain(*numbers))):
        return entries
    return [Entry(round=bounded(entry.round)) if entry.round else entry for entry in entries]


@lru_cache(maxsize=32)
def _checked(line: bytes) -> Entry:
    """Any line but a round. Every log repeats the suite, which is slow to check."""
    entry = _DECODER.decode(line)
    limits.check_nesting(msgspec.to_builtins(entry))
    _check_within(entry)
    if suite := entry.suite:
        return Entry(suite=Suite(suite.id, limits.without_oversized_grids(suite.benchmarks)))
    return entry


def _check_within(value: object) -> None:
    if isinstance(value, msgspec.Struct):
        _check_record(value)
        value = astuple(value)
    if isinstance(value, tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            _check_within(each)
    elif isinstance(value, int) and abs(value) > limits.LARGEST_VALUE:
        raise ValueError("a count is out of range")


def _check_record(record: msgspec.Struct) -> None:
    match record:
        case Round() | Attempt():
            _check_id(record.revision)
        case Revision():
            _check_id(record.id)
            if record.package or record.version:
                Version(record.version or "")
        case Stretch() | CheckedRow() if abs(record.size) > limits.LARGEST_VALUE:
            raise ValueError(f"no change has the size {record.size:g}")
        case Shard() if not 1 <= record.index <= record.count <= limits.MOST_SHARDS:
            raise ValueError(f"there is no shard {record}")
        case AsvRow():
            _check_id(record.revision)
            asv_files.columns_of(record)


@lru_cache(maxsize=1024)
def _check_id(revision: str) -> None:
    """An anchor is made ready in a folder of that name."""
    if not is_plain_name(revision):
        raise ValueError(f"{revision[:60]!r} is no revision")
