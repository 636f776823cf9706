"""A batch's log: JSON lines that are only ever appended. docs/store.md gives the format."""

import io
import time
from codecs import BOM_UTF8
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from stepwatch._version import __version__
from stepwatch.errors import UsageError
from stepwatch.model.checks import Check, Watch
from stepwatch.model.culprits import Bisection, Trial
from stepwatch.model.masked import masked_record
from stepwatch.model.records import (
    Attempt,
    Batch,
    Benchmark,
    Environment,
    Lock,
    Record,
    Revision,
    Round,
    Row,
    Shard,
    Split,
    digest,
)
from stepwatch.store.files import append_line, check_writable, replace_file, unique_name
from stepwatch.store.limits import LARGEST_FILE, UNDECODABLE, read_bounded

FORMAT = 1
PART_SIZE = 16_000_000
"""Bytes after which a log is continued in a new file, so that reading one takes little memory."""
LOG_PATTERN = "*/batches/*.jsonl"

_T = TypeVar("_T")


class Suite(Record, frozen=True):
    id: str
    benchmarks: tuple[Benchmark, ...]


class Settled(Record, frozen=True):
    """The batch took every round that it meant to for this revision."""

    revision: str
    env: str
    foreign: tuple[Row, ...] = ()
    """The rows that used nothing of the project there."""


class Passed(Record, frozen=True):
    """Commits that a night left out, since they edit nothing that any row uses."""

    env: str
    commits: tuple[str, ...]
    patterns: tuple[str, ...] = ()
    """Of the rows that the night watched. With none, it watched all."""


class PackedFootprints(Record, frozen=True):
    """What some rows used. `store.footprints` packs and unpacks it."""

    env: str
    taken: int
    rows: tuple[Row, ...]
    packed: bytes


class AsvRow(Record, frozen=True):
    """A row that stock asv wrote, as it stood in its file."""

    revision: str
    env: str
    benchmark: str
    columns: dict[str, Any]


class Entry(Record, frozen=True):
    """One line. The first has `format` and `batch`; every other has exactly one field."""

    format: int | None = None
    batch: Batch | None = None
    revision: Revision | None = None
    environment: Environment | None = None
    lock: Lock | None = None
    suite: Suite | None = None
    attempt: Attempt | None = None
    round: Round | None = None
    settled: Settled | None = None
    asv_row: AsvRow | None = None
    trial: Trial | None = None
    bisection: Bisection | None = None
    abandoned: str | None = None
    """The id of a bisection whose trials so far are not to be resumed."""
    check: Check | None = None
    watch: Watch | None = None
    passed: Passed | None = None
    footprints: PackedFootprints | None = None


def now() -> int:
    return time.time_ns() // 1_000_000


class BatchLog:
    """Its file appears with the first entry, so a batch that measures nothing leaves none.

    A long batch goes on in further files, each with the same first line.
    """

    def __init__(
        self,
        results_dir: Path,
        machine: str,
        project: str,
        fingerprint: dict[str, str],
        shard: Shard | None = None,
        split: Split | None = None,
        given: tuple[str, ...] = (),
    ) -> None:
        name = unique_name()
        self.batch = masked_record(
            Batch(name, machine, now(), project, __version__, fingerprint, shard, split, given)
        )
        self.path = results_dir / machine / "batches" / f"{name}.jsonl"
        self._parts, self._size = [self.path], 0
        self._declared: set[str] = set()
        check_writable(results_dir, results_dir / machine, self.path.parent)

    def begin(self) -> None:
        """Leave word that the machine was at work, even if it finds nothing to measure."""
        if not (part := self._parts[-1]).exists():
            replace_file(part, _ENCODER.encode_lines([Entry(format=FORMAT, batch=self.batch)]))

    def append(self, entry: Entry, *, durable: bool = False) -> None:
        if self._size >= PART_SIZE:
            self._parts.append(self.path.with_stem(f"{self.batch.id}_{len(self._parts) + 1:04}"))
            self._size = 0
        self.begin()
        line = _ENCODER.encode_lines([entry if entry.asv_row else masked_record(entry)])
        self._size += len(line)
        append_line(self._parts[-1], line, durable=durable or self._size >= PART_SIZE)

    def declare(self, entry: Entry) -> None:
        """Append something that other entries refer to, unless this log has it already."""
        if (key := digest(entry)) not in self._declared:
            self.append(entry)
            self._declared.add(key)


class _Header(msgspec.Struct):
    format: int


_ENCODER = msgspec.json.Encoder()


def read_batch(path: Path) -> Batch | None:
    """Return the batch that a log's first line describes, without reading the rest."""
    with path.open("rb") as file:
        line = file.readline(LARGEST_FILE).removeprefix(BOM_UTF8)
    try:
        return msgspec.json.decode(line, type=Entry).batch
    except UNDECODABLE:
        return None


def read_records(path: Path, shape: type[_T], newest: int) -> tuple[list[_T], str | None]:
    """Return the intact lines of a file of ids or notices, masked, and its first damage."""
    records, damage = [], None
    for line in filter(bytes.strip, io.BytesIO(read_bounded(path))):
        refuse_newer_format(path, line, newest)
        try:
            records.append(msgspec.json.decode(line, type=shape))
        except UNDECODABLE as error:
            damage = damage or f"a line is damaged ({error}); the intact lines were read"
    return masked_record(records), damage


def refuse_newer_format(path: Path, line: bytes, newest: int = FORMAT) -> None:
    try:
        found = msgspec.json.decode(line.removeprefix(BOM_UTF8), type=_Header).format
    except UNDECODABLE:
        return
    if found > newest:
        raise UsageError(
            f"{path} has store format {found}, and this stepwatch reads up to {newest}. "
            "Upgrade stepwatch."
        )
