"""One log in two parts: a summary that is always in memory, and rounds that are read on demand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path

import msgspec

from stepwatch.model.records import Round, Row
from stepwatch.store.coverage import Coverage, coverage_in, shared
from stepwatch.store.files import Signature, as_text
from stepwatch.store.log import Entry
from stepwatch.store.logs.cache import LogCache
from stepwatch.store.logs.reading import read_log
from stepwatch.store.rounds import Place, Rounds


@dataclass(frozen=True, eq=False)
class Segment:
    """Some rounds of one machine: a log's, or ones that the store infers."""

    machine: str
    coverage: dict[Place, Coverage]
    rounds: Callable[[], Rounds]
    entries: list[Entry] = field(default_factory=list)
    """All but the rounds."""
    damage: str | None = None

    @classmethod
    def of(cls, machine: str, records: Sequence[Round]) -> "Segment":
        rounds = Rounds.of(records)
        return cls(machine, dict(coverage_in(rounds)), lambda: rounds)


class _Summary(msgspec.Struct, array_like=True):
    entries: list[bytes]
    row_sets: list[frozenset[Row]]
    coverage: list[tuple[Place, tuple[int, int, int], int, tuple[int, str], int]]
    """Its sets of rows are positions in `row_sets`."""
    damage: str | None


def derive(path: Path, signature: Signature, cache: LogCache) -> tuple[bytes, bytes | None]:
    """The summary, and the table of rounds unless the cache has taken it."""
    summary, table = _encoded(path)
    cache.write(path, signature, "summary", summary)
    return summary, None if cache.write(path, signature, "columns", table) else table


def open_segment(
    path: Path, signature: Signature, cache: LogCache, summary: bytes, table: bytes | None = None
) -> Segment:
    def rounds() -> Rounds:
        if not (content := table or cache.read(path, signature, "columns")):
            cache.write(path, signature, "columns", content := _encoded(path)[1])
        return Rounds.from_bytes(content)

    decoded = msgspec.msgpack.decode(summary, type=_Summary)
    sets = [*map(shared, decoded.row_sets)]
    coverage = {
        place: Coverage._make((*(sets[i] for i in numbers), *rest))
        for place, numbers, *rest in decoded.coverage
    }
    entries = [*map(_shared_entry, decoded.entries)]
    return Segment(as_text(path.parent.parent.name), coverage, rounds, entries, decoded.damage)


def _encoded(path: Path) -> tuple[bytes, bytes]:
    entries, damage = read_log(path)
    rounds = Rounds.of([entry.round for entry in entries if entry.round])
    sets: dict[frozenset[Row], int] = {}
    coverage = [
        (place, [sets.setdefault(rows, len(sets)) for rows in each[:3]], *each[3:])
        for place, each in coverage_in(rounds)
    ]
    others = [msgspec.json.encode(entry) for entry in entries if not entry.round]
    return msgspec.msgpack.encode((others, [*sets], coverage, damage)), rounds.to_bytes()


# Every log repeats the suite and the lock.
_shared_entry = lru_cache(maxsize=256)(partial(msgspec.json.decode, type=Entry))
