"""Read a batch's log. A line that is damaged, or that no batch could have written, costs itself."""

import io
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import astuple, replace
from packaging.version import Version

from stepwatch.model.culprits import Bisection, Stretch
from stepwatch.model.records import Attempt, Batch, Benchmark, Revision, Round, Shard
from stepwatch.store import limits
from stepwatch.store.asv import asv_files
from stepwatch.store.files import is_plain_name
from stepwatch.store.log import AsvRow, Entry, refuse_newer_format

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
            if (entry := _checked(_DECODER.decode(line))) != _UNKNOWN:
                entries.append(entry)
        except limits.UNDECODABLE as error:
            # A last line with no newline is still being written, or its writer was killed.
            if not damage and line.strip() and line.endswith(b"\n"):
                damage = f"line {number} is damaged ({error}); the intact lines were read"
    if not entries and not content.startswith(b"{"):
        raise ValueError("it is no log" if content else "it is empty")
    return list(_once_each(entries)) if damage else entries, damage


def _once_each(entries: list[Entry]) -> Iterator[Entry]:
    """Both sides of a merge conflict may hold a measurement, and it must not count twice."""
    seen = set()
    for entry in entries:
        line = msgspec.json.encode(entry)
        if line not in seen or not (entry.round or entry.trial):
            yield entry
        seen.add(line)


def _checked(entry: Entry) -> Entry:
    if not (round := entry.round):
        limits.check_nesting(msgspec.to_builtins(entry))
        _check_within(entry)
        return entry
    _check_record(round)
    if max(map(abs, round.samples), default=0) > limits.LARGEST_VALUE:
        entry = Entry(round=replace(round, samples=(), counters={}, skipped="it is too large"))
    elif max(map(abs, round.counters.values()), default=0) > limits.LARGEST_VALUE:
        kept = {name: x for name, x in round.counters.items() if abs(x) <= limits.LARGEST_VALUE}
        entry = Entry(round=replace(round, counters=kept))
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
            _check_moment(record.started)
            if not abs(record.duration) <= limits.LONGEST_SECONDS:
                raise ValueError(f"nothing takes {record.duration:g} seconds")
        case Revision():
            _check_id(record.id)
            _check_moment(record.date)
            _check_moment(record.authored or 0)
            if record.package or record.version:
                Version(record.version or "")
        case Batch():
            _check_moment(record.started)
        case Bisection():
            _check_moment(record.finished)
        case Stretch() if abs(record.size) > limits.LARGEST_VALUE:
            raise ValueError(f"no change has the size {record.size:g}")
        case Shard() if not 1 <= record.index <= record.count <= limits.MOST_SHARDS:
            raise ValueError(f"there is no shard {record}")
        case Benchmark():
            limits.count_combinations(record.params)
        case AsvRow():
            _check_id(record.revision)
            asv_files.columns_of(record)


@lru_cache(maxsize=1024)
def _check_id(revision: str) -> None:
    """An anchor is made ready in a folder of that name."""
    if not is_plain_name(revision):
        raise ValueError(f"{revision[:60]!r} is no revision")


def _check_moment(moment: int) -> None:
    if not limits.EARLIEST <= moment <= limits.LATEST:
        raise ValueError("a date is out of range")
