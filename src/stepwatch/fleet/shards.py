"""Split work by benchmark, so that every revision of a row, and its anchor, share one machine."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from stepwatch.errors import UsageError
from stepwatch.model.records import Benchmark, Row, Shard, Split, digest
from stepwatch.store.costs import row_costs
from stepwatch.store.history import Setting
from stepwatch.store.log import now
from stepwatch.store.store import Store

_MOST_SHARDS = 1000
SAME_NIGHT = 12 * 3_600_000
"""The shards of one night start within this many milliseconds."""


def parse_shard(text: str) -> Shard:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not (match and 1 <= int(match[1]) <= int(match[2]) <= _MOST_SHARDS):
        raise UsageError(
            f"--shard {text!r} names no shard. Write I/N, from 1/N to N/N, "
            f"with N up to {_MOST_SHARDS}."
        )
    return Shard(int(match[1]), int(match[2]))


@dataclass(frozen=True)
class Share:
    """What one shard measures."""

    shard: Shard
    split: Split

    def owns(self, env: str, benchmark: Benchmark, row: Row) -> bool:
        unit = _unit(env, benchmark, row)
        by_chance = int(digest(unit), 16) % self.shard.count + 1
        return self.split.owners.get(unit, by_chance) == self.shard.index

    def measured(self, store: Store, setting: Setting) -> set[str]:
        """Shards may share a folder, where a revision that another has finished is still owed."""
        rows, coverage = store.index(setting).rows(setting), store.coverage(setting)
        ours = {row for row in rows if self.owns(setting.env, store.history.benchmark_of(row), row)}
        covered = {revision for revision, each in coverage.items() if not ours.isdisjoint(each.own)}
        return store.measured(setting) & covered


def share_of(shard: Shard, store: Store, machine: str, tips: Sequence[str | None]) -> Share:
    """Shards that start from the same store, or in the same folder, agree on the split."""
    key = digest((machine, shard.count, tips))
    for split in (batch.split for batch in store.history.batches):
        # What the first shard measured has changed the costs that it split by.
        if split and split.key == key and now() - split.made < SAME_NIGHT:
            return Share(shard, split)
    return Share(shard, Split(key, now(), _balanced(store, machine, shard.count)))


def _balanced(store: Store, machine: str, count: int) -> dict[str, int]:
    """The costliest first, each to the shard that has least so far."""
    milliseconds: Counter[str] = Counter()
    for setting in (each for each in store.logs.coverage if each.machine == machine):
        for row, cost in row_costs(store, setting).items():
            milliseconds[_unit(setting.env, store.history.benchmark_of(row), row)] += round(
                cost * 1000
            )
    loads = dict.fromkeys(range(1, count + 1), 0)
    owners = {}
    for unit in sorted(milliseconds, key=lambda unit: (-milliseconds[unit], unit)):
        owners[unit] = min(loads, key=loads.__getitem__)
        loads[owners[unit]] += milliseconds[unit] + 1
    return owners


def _unit(env: str, benchmark: Benchmark, row: Row) -> str:
    """Sizes stay together, since growth compares them with each other."""
    return f"{env} {row.benchmark if benchmark.size_param else row.label}"
