"""What a store says beside its rounds: revisions, suites, attempts, bisections and checks."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from stepwatch.model.checks import Check, Watch
from stepwatch.model.culprits import Bisection, Trial
from stepwatch.model.records import (
    Attempt,
    Batch,
    Benchmark,
    Environment,
    Lock,
    Revision,
    Row,
    Shard,
)
from stepwatch.store.files import as_text
from stepwatch.store.limits import UNUSABLE
from stepwatch.store.log import Entry, PackedFootprints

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


@dataclass
class History:
    batches: list[Batch] = field(default_factory=list)
    revisions: dict[str, Revision] = field(default_factory=dict)
    environments: dict[str, Environment] = field(default_factory=dict)
    locks: dict[str, Lock] = field(default_factory=dict)
    suites: dict[str, tuple[Benchmark, ...]] = field(default_factory=dict)
    benchmarks: dict[str, dict[str, Benchmark]] = field(default_factory=dict)
    """By name and then by version, the one seen last at the end."""
    attempts: dict[Setting, dict[str, list[Attempt]]] = field(default_factory=dict)
    unsettled: dict[tuple[Setting, str], set[Shard | None]] = field(default_factory=dict)
    """The revisions whose batch was interrupted, with the shards that it happened to."""
    bisections: list[tuple[str, Bisection]] = field(default_factory=list)
    """Each with its machine."""
    unfinished: dict[str, list[Trial]] = field(default_factory=dict)
    """The trials of each bisection that has more to do."""
    trails: dict[tuple[str, int], tuple[Trial, ...]] = field(default_factory=dict)
    """The trials that led to each bisection's verdict, by its id and when it finished."""
    checks: list[tuple[str, Check]] = field(default_factory=list)
    watches: list[tuple[str, Watch]] = field(default_factory=list)
    """Each with its machine, as is each check."""
    passed: dict[tuple[Setting, tuple[str, ...]], set[str]] = field(default_factory=dict)
    """The commits that nights left out, by the patterns of the rows that those watched."""
    foreign: dict[tuple[Setting, str], frozenset[Row]] = field(default_factory=dict)
    """The rows that used nothing of the project at a revision."""
    footprints: dict[Setting, dict[str, PackedFootprints]] = field(default_factory=dict)
    """The last entry that has each row, by its label."""
    skipped_files: list[SkippedFile] = field(default_factory=list)

    def copy(self) -> "History":
        """What asv's files add to the copy does not reach this one."""
        return replace(
            self,
            revisions=dict(self.revisions),
            environments=dict(self.environments),
            benchmarks={name: dict(versions) for name, versions in self.benchmarks.items()},
            skipped_files=list(self.skipped_files),
        )

    def add_log(self, machine: str, entries: Iterable[Entry]) -> None:
        shard = None
        for entry in entries:
            if entry.batch:
                shard = entry.batch.shard
                if entry.batch not in self.batches[-1:]:  # A long batch has several logs.
                    self.batches.append(entry.batch)
            self.add(machine, entry, shard)

    def add(self, machine: str, entry: Entry, shard: Shard | None) -> None:
        if entry.revision:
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
                self.unsettled.setdefault((setting, attempt.revision), set()).add(shard)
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
        elif entry.check:
            self.checks.append((machine, entry.check))
        elif entry.watch:
            self.watches.append((machine, entry.watch))
        elif passed := entry.passed:
            watched = Setting(machine, passed.env), passed.patterns
            self.passed.setdefault(watched, set()).update(passed.commits)
        elif used := entry.footprints:
            by_label = self.footprints.setdefault(Setting(machine, used.env), {})
            by_label.update((row.label, used) for row in used.rows)
        elif entry.settled:
            key = Setting(machine, entry.settled.env), entry.settled.revision
            if foreign := entry.settled.foreign:
                self.foreign[key] = self.foreign.get(key, frozenset()).union(foreign)
            others = self.unsettled.pop(key, set()) - {shard}
            if shard and others:  # A shard finishes only its own rows.
                self.unsettled[key] = others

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

    def offered(self, setting: Setting, revision: str) -> set[str] | None:
        """The labels of the rows that the suite had there. None if that is unknown."""
        attempts = self.attempts.get(setting, {}).get(revision)
        if not attempts or attempts[-1].failures:
            return None
        suite = self.suites.get(attempts[-1].suite or "")
        return {row.label for benchmark in suite for row in benchmark.rows()} if suite else None

    def skip(self, path: Path, reason: str) -> None:
        """A file is named once, with its first fault."""
        if not self.skipped_files or self.skipped_files[-1].path != as_text(path):
            self.skipped_files.append(SkippedFile(as_text(path), reason))

    @contextmanager
    def skipping(self, path: Path) -> Iterator[None]:
        try:
            yield
        except UNUSABLE as error:
            self.skip(path, str(error))


def _known_by_name(row: Row) -> Benchmark:
    """A benchmark that has left the suite. asv tells the kind from the name's beginning."""
    name = row.benchmark.rpartition(".")[2].lower()
    for prefix, kind, unit in _KINDS:
        if name.startswith(prefix):
            return Benchmark(row.benchmark, row.version, kind, unit)
    return Benchmark(row.benchmark, row.version)
