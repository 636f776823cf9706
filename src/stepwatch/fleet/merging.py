"""Merge stores: a union of their logs, and then a rebuild of asv's files."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepwatch.fleet.branch import Tip
from stepwatch.fleet.layout import is_log, store_files
from stepwatch.fleet.shards import SAME_NIGHT
from stepwatch.fleet.stock_asv import AsvFiles, is_readable
from stepwatch.model.records import Batch, Shard
from stepwatch.store.asv.asv_files import BENCHMARKS_FILE
from stepwatch.store.files import locked, replace_file
from stepwatch.store.history import History
from stepwatch.store.log import refuse_newer_format
from stepwatch.store.store import Store

_MASKED = re.compile(rb"\*{4}|_{4}")
_LANDMARKS = re.compile(rb'^\{"\w+"|"started": ?(\d+)')


@dataclass(frozen=True)
class Merged:
    logs: int
    """How many are new here, or have grown."""
    asv: AsvFiles
    store: Store
    arrived_masked: set[str]
    """The logs that came in whole, and differ from ours only in what is masked."""

    def lacking_on(self, tip: Tip) -> Iterator[tuple[str, bytes]]:
        """What the branch needs to become like this store, without any secret."""
        files = dict(store_files(self.store.folder))
        for name, path in files.items():
            is_lacking = is_log(name) and not (
                name in self.arrived_masked or tip.has_file(name, path, self.store.cache)
            )
            if is_lacking and (content := path.read_bytes()):
                yield name, self.store.masker_of_logs.log(content)
        for name, content in self.asv.foreign([name for name in files if not is_log(name)]):
            if not tip.has(name, content) and is_readable(name, content):
                name, content = self.store.contents.masker.asv_file(name, content)
                if not tip.has(name, content):
                    yield name, content


def merge_into(store: Store, incoming: Iterable[tuple[str, bytes]]) -> Merged:
    """`incoming` has files by their paths inside a store, in `merging_order`.

    Each is replaced whole and logs come first, so a merge that was killed can be redone.
    """
    store.folder.mkdir(parents=True, exist_ok=True)
    with locked(store.folder):
        grown, arrived_masked, asv = set(), set(), None
        for name, content in incoming:
            if not is_log(name):
                (asv := asv or AsvFiles(store)).add(name, content)
            elif _is_masked_copy(store.folder / name, content):
                arrived_masked.add(name)
            elif _add_log(store.folder, name, content):
                grown.add(name)
        (asv := asv or AsvFiles(store)).rebuild()
    return Merged(len(grown), asv, store, arrived_masked)


def merging_order(name: str) -> tuple[bool, bool]:
    """The list of benchmarks comes last, since it follows the results."""
    return not is_log(name), name == BENCHMARKS_FILE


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
    ours, theirs = _whole_lines(one), _whole_lines(other)
    if _differ_only_in_secrets(ours, theirs):
        added = theirs[len(ours) :]
        return b"".join(line + b"\n" for line in (*ours, *added)) if added else one
    lines = _whole_lines(longer)
    known = set(lines)
    lacking = [line for line in _whole_lines(shorter) if line not in known]
    return b"".join(line + b"\n" for line in (*lines, *lacking)) if lacking else longer


def _is_masked_copy(path: Path, content: bytes) -> bool:
    ours = path.read_bytes() if path.is_file() else b""
    if ours.count(b"\n") != content.count(b"\n"):
        return False
    return _differ_only_in_secrets(_whole_lines(ours), _whole_lines(content))


def _differ_only_in_secrets(one: Sequence[bytes], other: Sequence[bytes]) -> bool:
    """A log that holds a secret travels masked, line for line, and may then come back."""
    differing = [pair for pair in zip(one, other, strict=False) if pair[0] != pair[1]]
    return bool(differing) and all(
        _MASKED.search(ours + theirs) and _LANDMARKS.findall(ours) == _LANDMARKS.findall(theirs)
        for ours, theirs in differing
    )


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
