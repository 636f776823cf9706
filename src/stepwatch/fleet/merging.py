"""Merge stores: a union of their logs, and then a rebuild of asv's files."""

import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from stepwatch.fleet.layout import is_log, store_files
from stepwatch.fleet.shards import SAME_NIGHT
from stepwatch.fleet.stock_asv import AsvFiles, is_readable
from stepwatch.model.records import Batch, Shard
from stepwatch.store.asv.asv_files import BENCHMARKS_FILE
from stepwatch.store.files import locked, replace_file
from stepwatch.store.history import History
from stepwatch.store.log import refuse_newer_format


class Incoming(NamedTuple):
    name: str
    """Its path inside a store."""
    read: Callable[[], bytes]


@dataclass(frozen=True)
class Merged:
    results_dir: Path
    logs: int
    """How many are new here, or have grown."""
    asv: AsvFiles

    def files(self, has: Callable[[str, bytes], bool]) -> Iterator[tuple[str, bytes]]:
        """What another store needs, beside what it `has`, to become like this one."""
        for name, path in store_files(self.results_dir):
            content = path.read_bytes() if is_log(name) else self.asv.foreign(name)
            if content and not has(name, content) and (is_log(name) or is_readable(name, content)):
                yield name, content


def merge_into(results_dir: Path, incoming: Sequence[Incoming]) -> Merged:
    """Each file is replaced whole and logs come first, so a merge that was killed can be redone."""
    results_dir.mkdir(parents=True, exist_ok=True)
    with locked(results_dir):
        logs = [each for each in incoming if is_log(each.name)]
        grown = {name for name, read in logs if _add_log(results_dir, name, read())}
        asv = AsvFiles(results_dir)
        # The list of benchmarks comes last, since it follows the results.
        for name, read in sorted(incoming, key=lambda each: each.name == BENCHMARKS_FILE):
            if not is_log(name):
                asv.add(name, read())
        asv.rebuild()
    return Merged(results_dir, len(grown), asv)


def _add_log(results_dir: Path, name: str, theirs: bytes) -> bool:
    path = results_dir / name
    # Once in the store, it would stop every command.
    refuse_newer_format(Path(name), theirs.partition(b"\n")[0])
    ours = path.read_bytes() if path.exists() else b""
    united = unite(ours, theirs)
    # A batch may be appending to ours, so it is left alone unless it lacks something.
    if united != ours:
        replace_file(path, united)
    return united != ours


def unite(one: bytes, other: bytes) -> bytes:
    """Two copies of a log. One is the start of the other, unless somebody edited it."""
    shorter, longer = sorted((one, other), key=lambda content: (len(content), content))
    if longer.startswith(shorter):
        return longer
    lines = _whole_lines(longer)
    known = set(lines)
    lacking = [line for line in _whole_lines(shorter) if line not in known]
    return b"".join(line + b"\n" for line in (*lines, *lacking)) if lacking else longer


def _whole_lines(content: bytes) -> list[bytes]:
    lines = content.removeprefix(b"\xef\xbb\xbf").splitlines()
    if not content.endswith(b"\n"):
        try:
            json.loads(lines[-1])
        except (ValueError, IndexError, RecursionError):
            return lines[:-1]
    return lines


def missing_shards(history: History) -> list[Shard]:
    """The shards of the latest night that left no log, on any machine that was sharded then."""
    missing: set[Shard] = set()
    batches = sorted(history.batches, key=lambda batch: batch.started, reverse=True)
    for machine in {batch.machine for batch in batches}:
        own = [batch for batch in batches if batch.machine == machine]
        last = next((batch for batch in own if batch.shard), None)
        if last and last.shard and last.started > batches[0].started - SAME_NIGHT:
            night = [batch for batch in own if batch.started > last.started - SAME_NIGHT]
            count = last.shard.count
            missing |= {Shard(index + 1, count) for index in range(count)} - _arrived(night)
    return sorted(missing, key=lambda shard: (shard.count, shard.index))


def _arrived(newest_first: Sequence[Batch]) -> set[Shard]:
    """An unsharded batch ends a set of shards. Those after it may be late, or begin the next."""
    arrived: set[Shard] = set()
    for _, batches in itertools.groupby(newest_first, key=lambda batch: batch.shard is None):
        shards = {batch.shard for batch in batches if batch.shard}
        if shards & arrived:
            break
        arrived |= shards
    return arrived
