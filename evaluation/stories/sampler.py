"""Stand in for the product's sampler: draw rounds from a story, with no process and no waiting."""

import random
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path

from stepwatch.measure.deadline import Budget
from stepwatch.measure.open_revision import OpenRevision
from stepwatch.measure.opening import Subject
from stepwatch.measure.options import Options
from stepwatch.measure.sampler import Taken
from stepwatch.measure.turns import Turn
from stepwatch.model.records import Benchmark, Round, Row, digest
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.runnable import Runnable
from stepwatch.stats.stopping import Renewal
from stepwatch.store.log import now
from stories.story import Edition, Kind, Night, Story, StoryRow

_SAMPLES = 5
_ROUND_SECONDS = 0.25
_IMPORT_LUCK = 0.004
_SECOND_SPEED = 1.75
_UNITS = {Kind.COUNT: "queries", Kind.THROUGHPUT: "items/s"}


def benchmark_of(row: StoryRow, edition: Edition) -> Benchmark:
    name = edition.name.rpartition(".")[2]
    code = f"def {name}():\n    work({row.editions[0].name[-1]!r}, {edition.work})"
    described = {
        "name": edition.name,
        "version": digest(code),
        "type": "track" if row.kind in _UNITS else "time",
        "unit": _UNITS.get(row.kind, "seconds"),
    }
    in_asv = described | {"code": code, "params": [], "param_names": []}
    return Benchmark(
        **described, higher_is_better=row.kind is Kind.THROUGHPUT, rounds=2, asv=in_asv
    )


class Machine:
    """One night's runner. Each row draws its own noise, so the order of rows changes no value."""

    def __init__(self, story: Story, night: Night) -> None:
        self.runner = runner = night.runner
        self.rows = {row.editions[night.number].name: row for row in story.rows}
        self._editions = {name: row.editions[night.number] for name, row in self.rows.items()}
        self.benchmarks = {
            name: benchmark_of(row, self._editions[name]) for name, row in self.rows.items()
        }
        self._seed = f"{story.seed} {night.number}"
        self._chances = {name: random.Random(f"{self._seed} {name}") for name in self.rows}
        slowness = random.Random(self._seed).lognormvariate(0, runner.between_nights)
        # No processor is slower at everything alike.
        self._slowness = {
            name: slowness * chance.lognormvariate(0, runner.between_nights / 5)
            for name, chance in self._chances.items()
        }
        self._luck: dict[tuple[str, int, str], float] = {}

    def turn(self, name: str, commits: Sequence[int], load: str) -> Iterator[tuple[float, ...]]:
        """The samples of one round at each commit."""
        row, chance, runner = self.rows[name], self._chances[name], self.runner
        speed = self._slowness[name] * chance.lognormvariate(0, runner.between_turns)
        is_busy = bool(runner.switches) and chance.random() < 0.5
        for commit in commits:
            is_busy ^= chance.random() < runner.switches
            luck = self._luck.setdefault(
                (name, commit, load), chance.lognormvariate(0, _IMPORT_LUCK)
            )
            slowness = speed * luck * chance.lognormvariate(0, runner.scatter)
            slowness *= _SECOND_SPEED**is_busy
            slowness *= chance.uniform(1.2, 2) if chance.random() < runner.outliers else 1
            value = row.values[commit] * self._editions[name].work
            if row.kind is Kind.COUNT:
                yield (float(value),)
            elif row.kind is Kind.THROUGHPUT:
                yield (value / slowness,)
            else:
                jitters = (chance.lognormvariate(0, runner.scatter / 2) for _ in range(_SAMPLES))
                yield tuple(value * slowness * jitter for jitter in jitters)

    def counters(self, name: str, commit: int) -> dict[str, float]:
        row = self.rows[name]
        return (
            {} if row.kind in _UNITS else {"calls": row.calls[commit] * self._editions[name].work}
        )


class SimulatedSampler:
    lanes = 1
    load_seconds = loading_seconds = 0.5

    def __init__(
        self,
        machine: Machine,
        commits: Mapping[str, int],
        python: Interpreter,
        env: str,
        options: Options,
        budget: Budget,
        wait: Callable[[float], None],
    ) -> None:
        """`wait` moves the calendar's clock by some seconds."""
        self._machine, self._commits, self._options, self._wait = machine, commits, options, wait
        self._runnable = Runnable(python, Path(), (), frozenset())
        self.env, self.budget, self.rounds = env, budget, 0
        self.benchmarks = machine.benchmarks
        self.locks = {python.lock.id: python.lock}
        self.reasons: dict[Row, str] = {}
        self.ready: set[str] = set()
        (self._lock,) = self.locks
        self._name = digest(now())[:12]
        self._loads = 0
        self._turns: Counter[Row] = Counter()
        self._counted: set[tuple[Row, str]] = set()
        wait(1)

    @property
    def load(self) -> str:
        return f"{self._name}.{self._loads}"

    def open(self, *subjects: Subject) -> list[OpenRevision]:
        self.ready |= {subject.key for subject in subjects}
        known = {"runnable": self._runnable, "benchmarks": self.benchmarks, "imported": True}
        return [OpenRevision(x.revision, Path(), Path(), now(), 0.5, **known) for x in subjects]

    def keep_only(self, keys: Collection[str]) -> None:
        self.ready &= set(keys)

    def renew_imports(self, renewal: Renewal) -> None:
        self._loads += renewal != Renewal.NO

    def rows(self, subjects: Sequence[Subject]) -> list[Row]:
        if rows := self._options.rows_of(self.benchmarks.values()):
            return sorted(rows)
        raise self._options.no_match(list(self.benchmarks))

    def lanes_for(self, row: Row, most: float = 1) -> int:
        return 1

    def footprint(self, row: Row, key: str) -> None:
        """No code runs, so none is seen."""

    def counters(self, row: Row, key: str) -> dict[str, float]:
        return {}

    def glance(self, row: Row, subjects: Sequence[Subject], seconds: float) -> list[dict[str, str]]:
        return [{"skipped": "no code runs"} for _ in subjects]

    def profile(self, row: Row, subject: Subject, view: object) -> dict[str, str]:
        return {"skipped": "no code runs"}

    def take(self, turns: Sequence[Turn]) -> Iterator[Taken]:
        for turn in turns:
            self._turns[turn.row] += 1
            subjects = turn.subjects[:: -1 if self._turns[turn.row] % 2 else 1]
            yield turn, dict(self._rounds(turn, subjects))

    def _rounds(self, turn: Turn, subjects: Sequence[Subject]) -> Iterator[tuple[str, Round]]:
        machine, name = self._machine, turn.row.benchmark
        commits = [self._commits[subject.revision.id] for subject in subjects]
        in_slices = machine.runner.slices and self.benchmarks[name].type == "time"
        shared = {
            "launch": "fork",
            "lock": self._lock,
            "turn": f"{self._name}.{self._turns.total()}",
            "load": self.load,
            "method": "slices" if in_slices and subjects[1:] else "turns",
            "duration": _ROUND_SECONDS,
            "sampling": _ROUND_SECONDS,
        }
        drawn = machine.turn(name, commits, self.load)
        for subject, commit, samples in zip(subjects, commits, drawn, strict=True):
            counts = subject.key in turn.recount or (turn.row, subject.key) not in self._counted
            self._counted.add((turn.row, subject.key))
            taken = {
                "samples": samples,
                "counters": machine.counters(name, commit) if counts else {},
            }
            self.rounds += 1
            yield (
                subject.key,
                Round(subject.revision.id, self.env, turn.row, now(), **shared, **taken),
            )
            self._wait(_ROUND_SECONDS)
