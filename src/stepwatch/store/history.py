"""Everything that a store holds, in memory."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stepwatch.model.culprits import Bisection, Trial
from stepwatch.model.records import (
    Attempt,
    Batch,
    Benchmark,
    Environment,
    Lock,
    Revision,
    Round,
    Row,
    Shard,
)
from stepwatch.store.log import Entry

_KINDS = [
    ("time", "time", "seconds"),
    ("mem", "memory", "bytes"),
    ("peakmem", "peakmemory", "bytes"),
]


class Setting(NamedTuple):
    """Where something ran. Results from two settings are never compared."""

    machine: str
    env: str


class SkippedFile(NamedTuple):
    path: str
    reason: str


Rounds = dict[Row, dict[str, list[Round]]]
"""By row and then by revision, oldest first."""


@dataclass
class History:
    batches: list[Batch] = field(default_factory=list)
    revisions: dict[str, Revision] = field(default_factory=dict)
    environments: dict[str, Environment] = field(default_factory=dict)
    locks: dict[str, Lock] = field(default_factory=dict)
    suites: dict[str, tuple[Benchmark, ...]] = field(default_factory=dict)
    benchmarks: dict[str, dict[str, Benchmark]] = field(default_factory=dict)
    """By name and then by version, the one seen last at the end."""
    rounds: dict[Setting, Rounds] = field(default_factory=dict)
    attempts: dict[Setting, dict[str, list[Attempt]]] = field(default_factory=dict)
    unsettled: dict[tuple[Setting, str], set[Shard | None]] = field(default_factory=dict)
    """The revisions whose batch was interrupted, with the shards that it happened to."""
    bisections: list[tuple[str, Bisection]] = field(default_factory=list)
    """Each with its machine."""
    unfinished: dict[str, list[Trial]] = field(default_factory=dict)
    """The trials of each bisection that has more to do."""
    trails: dict[tuple[str, int], tuple[Trial, ...]] = field(default_factory=dict)
    """The trials that led to each bisection's verdict, by its id and when it finished."""
    skipped_files: list[SkippedFile] = field(default_factory=list)

    def add(self, machine: str, entry: Entry) -> None:
        if entry.round:
            self.add_round(machine, entry.round)
        elif entry.batch:
            self.batches.append(entry.batch)
        elif entry.revision:
            self.revisions[entry.revision.id] = entry.revision
        elif entry.environment:
            self.environments[entry.environment.name] = entry.environment
        elif entry.lock:
            self.locks[entry.lock.id] = entry.lock
        elif entry.suite:
            self.suites[entry.suite.id] = entry.suite.benchmarks
            for benchmark in entry.suite.benchmarks:
                self.add_benchmark(benchmark)
        elif attempt := entry.attempt:
            setting = Setting(machine, attempt.env)
            self.attempts.setdefault(setting, {}).setdefault(attempt.revision, []).append(attempt)
            if not attempt.anchor:
                self.unsettled.setdefault((setting, attempt.revision), set()).add(self._shard)
        elif entry.trial:
            self.unfinished.setdefault(entry.trial.bisection, []).append(entry.trial)
        elif entry.abandoned:
            self.unfinished.pop(entry.abandoned, None)
        elif bisection := entry.bisection:
            self.bisections.append((machine, bisection))
            trials = self.unfinished.get(bisection.id, ())
            self.trails[bisection.id, bisection.finished] = tuple(trials)
            if bisection.complete:
                self.unfinished.pop(bisection.id, None)
        elif entry.settled:
            key = Setting(machine, entry.settled.env), entry.settled.revision
            others = self.unsettled.pop(key, set()) - {self._shard}
            if self._shard and others:  # A shard finishes only its own rows.
                self.unsettled[key] = others

    @property
    def _shard(self) -> Shard | None:
        """That of the log whose entries are being added."""
        return self.batches[-1].shard if self.batches else None

    def add_round(self, machine: str, round: Round) -> None:
        by_row = self.rounds.setdefault(Setting(machine, round.env), {})
        rounds = by_row.setdefault(round.row, {}).setdefault(round.revision, [])
        rounds.append(round)
        if len(rounds) > 1 and round.started < rounds[-2].started:
            rounds.sort(key=lambda each: each.started)

    def add_benchmark(self, benchmark: Benchmark) -> None:
        versions = self.benchmarks.setdefault(benchmark.name, {})
        versions.pop(benchmark.version, None)
        versions[benchmark.version] = benchmark

    def benchmark_of(self, row: Row) -> Benchmark:
        """Its own definition, or else the nearest: asv keeps only the newest one."""
        versions = self.benchmarks.get(row.benchmark)
        if not versions:
            return _known_by_name(row)
        return versions.get(row.version) or next(reversed(versions.values()))

    def rounds_of(self, setting: Setting, row: Row) -> dict[str, list[Round]]:
        return self.rounds.get(setting, {}).get(row, {})

    def attempted(self, setting: Setting) -> set[str]:
        revisions = set(self.attempts.get(setting, ())) & self.revisions.keys()
        return revisions.union(*self.rounds.get(setting, {}).values())

    def measured(self, setting: Setting) -> set[str]:
        """The revisions that have a result, good or not, and no interrupted batch."""
        attempts = (a for each in self.attempts.get(setting, {}).values() for a in each)
        by_row = self.rounds.get(setting, {}).values()
        rounds = (r for by_revision in by_row for each in by_revision.values() for r in each)
        own = {each.revision for each in attempts if not each.anchor} & self.revisions.keys()
        own.update(each.revision for each in rounds if not each.anchor)
        return {name for name in own if (setting, name) not in self.unsettled}


def _known_by_name(row: Row) -> Benchmark:
    """A benchmark that has left the suite. asv tells the kind from the name's beginning."""
    name = row.benchmark.rpartition(".")[2].lower()
    for prefix, kind, unit in _KINDS:
        if name.startswith(prefix):
            return Benchmark(row.benchmark, row.version, kind, unit)
    return Benchmark(row.benchmark, row.version)


def current_rounds(rounds: Sequence[Round]) -> list[Round]:
    """stepwatch's good rounds since it last began the row afresh, anchors' rounds included."""
    good = [r for r in rounds if r.samples and r.launch != "asv"]
    beginnings = (i for i, r in enumerate(good) if r.index == 0 and not r.anchor)
    return good[max(beginnings, default=0) :]


def own_rounds(rounds: Sequence[Round]) -> list[Round]:
    """The current rounds without those taken as an anchor, which belong to another night."""
    return [r for r in current_rounds(rounds) if not r.anchor]


def standing_rounds(rounds: Sequence[Round]) -> list[Round]:
    """What stands as a row's result at one revision. Nothing displaces a value but a newer one."""
    own = own_rounds(rounds)
    by_asv = [r for r in rounds if r.samples and r.launch == "asv"]
    if by_asv and (not own or by_asv[-1].started > own[-1].started):
        return by_asv[-1:]
    return own or current_rounds(rounds) or list(rounds[-1:])


def value_of(standing: Sequence[Round]) -> float | None:
    """The median of all samples, as asv takes it."""
    samples = [sample for round in standing for sample in round.samples]
    return statistics.median(samples) if samples else None
