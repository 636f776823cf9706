"""Write a project's history from a seed: its commits, suite and runners, night by night."""

import math
import random
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from year.truth import GREY_ZONE, Commit, Regression, Row

ROWS = (
    Row("time_fit"),
    Row("time_predict"),
    Row("time_save"),
    Row("time_parse"),
    Row("time_load", "mmap"),
    Row("time_load", "read"),
    Row("track_queries"),
)
_USUAL_NOISE, _HIGH_NOISE = (0.01, 0.03), (0.06, 0.10)
_PLOTS_A_NIGHT = 0.25


class Edition(NamedTuple):
    """A benchmark as the suite has it on one night."""

    name: str
    work: float = 1.0


@dataclass(frozen=True)
class Runner:
    cpu: str
    slowness: Mapping[str, float]
    """For each benchmark, since no processor is slower at everything alike."""
    noise: float = 0.0
    """The standard deviation of a round's logarithm."""


@dataclass(frozen=True)
class Night:
    """A night that ran. Missed ones are the gaps between the `day`s."""

    day: int
    tip: Commit
    suite: Mapping[str, Edition]
    runner: Runner
    prunes: bool
    """Whether the clone loses the commits that were force-pushed away, as a fresh one would."""
    notifies_again: bool


@dataclass(frozen=True)
class Story:
    seed: int
    nights: Sequence[Night]
    regressions: Sequence[Regression]
    benchmarks: Mapping[str, str]
    """From every name that a benchmark has had to its first."""


Script = Iterator[None]
"""It changes the project, and yields to let a night run."""


class _Writer:
    def __init__(self, seed: int, *, brisk: bool) -> None:
        self.seed, self.brisk = seed, brisk
        self.chance = random.Random(seed)
        self.tip = Commit(0, "Begin", dict.fromkeys(ROWS, 1.0), None)
        self.suite = {row.benchmark: Edition(row.benchmark) for row in ROWS}
        self.names = {name: name for name in self.suite}
        self.regressions: list[Regression] = []
        self.nights: list[Night] = []
        self.noisy_tonight = False
        self.playing: dict[Script, list[Row]] = {}
        self._commits = self._processors = 0
        self._pool = [self._new_runner() for _ in range(3)]

    def commit(self, subject: str, factors: Mapping[Row, float]) -> int:
        self._commits += 1
        self.tip = Commit(self._commits, f"{subject} ({self._commits})", factors, self.tip)
        return self._commits

    def tidy(self) -> int:
        return self.commit("Tidy", {})

    def slow(self, plot: str, rows: Sequence[Row], size: float = 0) -> dict[Row, float]:
        """A step. Its first row has the whole `size`, and the others may have less."""
        size = size or 1 + math.exp(self.chance.uniform(math.log(0.10), math.log(0.8)))
        factors = {row: max(size ** self.chance.uniform(0.6, 1), 1.1) for row in rows[1:]}
        factors[rows[0]] = size
        number = self.commit("Add a feature", factors)
        if size >= GREY_ZONE[0]:
            self.regressions.append(Regression(plot, tuple(rows), [number], size))
        return factors

    def undo(self, factors: Mapping[Row, float], share: float = 1) -> None:
        self.commit("Win time back", {row: x**-share for row, x in factors.items()})

    def force_push(self, without: int) -> None:
        later = [commit for commit in self.tip.ancestry() if commit.number >= without]
        self.tip = later.pop().parent or self.tip
        for commit in reversed(later):
            self.tip = replace(commit, parent=self.tip)

    def wait(self, least: int, most: int) -> Script:
        for _ in range(least if self.brisk else self.chance.randint(least, most)):
            yield

    def begin(self, plot: "Plot") -> bool:
        """False if too few rows are free. Plots keep to their own, so each has a clear truth."""
        free = [row for row in ROWS if not any(row in rows for rows in self.playing.values())]
        if len(free) < plot.rows:
            return False
        rows = self.chance.sample(free, plot.rows)
        self.playing[self._with_rest(plot.script(self, rows))] = rows
        return True

    def _with_rest(self, script: Script) -> Script:
        yield from script
        yield

    def renew_pool(self) -> None:
        self._pool = [*self._pool[2:], self._new_runner(), self._new_runner()]

    def _new_runner(self) -> Runner:
        self._processors += 1
        usual = self.chance.uniform(0.72, 1.3)
        slowness = {name: usual * self.chance.uniform(0.95, 1.05) for name in self.suite}
        return Runner(f"Processor {self._processors}", slowness)

    def end_night(self, *, missed: int, chores: int, notifies_again: bool) -> None:
        """Play the days up to a night that runs, with `chores` harmless commits among the rest."""
        chance, ended = self.chance, object()
        turns: list[Script | None] = [*self.playing, *[None] * chores]
        for script in chance.sample(turns, len(turns)):
            if script is None:
                self.tidy()
            elif next(script, ended) is ended:
                del self.playing[script]
        noisy = self.noisy_tonight or (not self.brisk and chance.random() < 0.07)
        kind, load = chance.choice(self._pool), chance.uniform(0.96, 1.04)
        slowness = {name: x * load for name, x in kind.slowness.items()}
        runner = Runner(kind.cpu, slowness, chance.uniform(*_HIGH_NOISE if noisy else _USUAL_NOISE))
        day = self.nights[-1].day + 1 + missed if self.nights else 0
        prunes = chance.random() < 0.5
        self.nights.append(Night(day, self.tip, dict(self.suite), runner, prunes, notifies_again))
        self.noisy_tonight = False

    def story(self) -> Story:
        return Story(self.seed, self.nights, self.regressions, self.names)


def _revert(writer: _Writer, rows: Sequence[Row]) -> Script:
    step = writer.slow("revert", rows)
    yield from writer.wait(2, 10)
    writer.undo(step)


def _noisy_revert(writer: _Writer, rows: Sequence[Row]) -> Script:
    step = writer.slow("noisy revert", rows)
    yield from writer.wait(2, 10)
    writer.undo(step)
    writer.noisy_tonight = True


def _lasting(writer: _Writer, rows: Sequence[Row]) -> Script:
    writer.slow("lasting", rows)
    yield


def _small(writer: _Writer, rows: Sequence[Row]) -> Script:
    step = writer.slow("small", rows, writer.chance.uniform(1.015, 1.095))
    yield from writer.wait(2, 10)
    writer.undo(step)


def _improvement(writer: _Writer, rows: Sequence[Row]) -> Script:
    writer.commit("Speed up", dict.fromkeys(rows, writer.chance.uniform(0.7, 0.92)))
    yield


def _two_culprits(writer: _Writer, rows: Sequence[Row]) -> Script:
    steps = [writer.slow("two culprits", [row]) for row in rows]
    yield
    for step in steps:
        yield from writer.wait(1, 6)
        writer.undo(step)


def _stacked(writer: _Writer, rows: Sequence[Row]) -> Script:
    steps = []
    for _ in range(2):
        steps.append(writer.slow("stacked", rows))
        yield from writer.wait(1, 5)
    for step in reversed(steps):
        yield from writer.wait(1, 5)
        writer.undo(step)


def _partial_fix(writer: _Writer, rows: Sequence[Row]) -> Script:
    size = writer.chance.uniform(1.4, 2.2)
    step = writer.slow("partial fix", rows, size)
    yield from writer.wait(2, 6)
    left = math.log(writer.chance.uniform(1.11, 1.2)) / math.log(size)
    writer.undo(step, 1 - left)
    yield from writer.wait(2, 8)
    writer.undo(step, left)


def _return(writer: _Writer, rows: Sequence[Row]) -> Script:
    step = writer.slow("before a return", rows)
    yield from writer.wait(2, 6)
    writer.undo(step)
    yield from writer.wait(2, 8)
    step = writer.slow("return", rows, step[rows[0]])
    yield from writer.wait(2, 6)
    writer.undo(step)


def _creep(writer: _Writer, rows: Sequence[Row]) -> Script:
    chance = writer.chance
    count, each = (8, 0.025) if writer.brisk else (chance.randint(20, 30), 0.01)
    commits_a_night = 4 if writer.brisk else chance.choice([1, 2, 4, count])
    creep = Regression("creep", tuple(rows), [], 1.0)
    writer.regressions.append(creep)
    for done in range(1, count + 1):
        factor = 1 + each * chance.uniform(0.7, 1.3)
        creep.commits.append(writer.commit("Add a check", dict.fromkeys(rows, factor)))
        creep.size *= factor
        if done % commits_a_night == 0:
            yield
    yield from writer.wait(*(5, 5) if writer.brisk else (10, 20))
    writer.undo(dict.fromkeys(rows, creep.size))


def _edit(writer: _Writer, rows: Sequence[Row]) -> Script:
    step, benchmark = writer.slow("edit", rows), rows[0].benchmark
    yield from writer.wait(2, 5)
    edition = writer.suite[benchmark]
    work = edition.work * writer.chance.choice([0.6, 0.8, 1.3, 1.7])
    writer.suite[benchmark] = edition._replace(work=work)
    yield from writer.wait(1, 5)
    writer.undo(step)


def _rename(writer: _Writer, rows: Sequence[Row]) -> Script:
    step, benchmark = writer.slow("rename", rows), rows[0].benchmark
    yield from writer.wait(2, 5)
    name = f"{benchmark}_{len(writer.names)}"
    writer.names[name] = benchmark
    writer.suite[benchmark] = writer.suite[benchmark]._replace(name=name)
    yield from writer.wait(1, 5)
    writer.undo(step)


def _dropped(writer: _Writer, rows: Sequence[Row]) -> Script:
    writer.slow("dropped", rows)
    culprit = writer.tip.number
    yield from writer.wait(2, 3)
    writer.force_push(without=culprit)


def _rebased(writer: _Writer, rows: Sequence[Row]) -> Script:
    harmless, step = writer.tidy(), writer.slow("rebased", rows)
    yield from writer.wait(2, 3)
    writer.force_push(without=harmless)
    yield from writer.wait(2, 6)
    writer.undo(step)


class Plot(NamedTuple):
    script: Callable[[_Writer, Sequence[Row]], Script]
    rows: int
    weight: int


# In the short story's order: the longest first, and force-pushes when they rewrite little.
_PLOTS = (
    Plot(_return, 1, 2),
    Plot(_partial_fix, 1, 2),
    Plot(_edit, 1, 2),
    Plot(_rename, 1, 2),
    Plot(_creep, 1, 2),
    Plot(_stacked, 1, 1),
    Plot(_two_culprits, 2, 2),
    Plot(_noisy_revert, 1, 3),
    Plot(_small, 1, 3),
    Plot(_revert, 3, 3),
    Plot(_improvement, 1, 2),
    Plot(_lasting, 1, 1),
    Plot(_rebased, 1, 2),
    Plot(_dropped, 1, 2),
)


def long_story(seed: int, days: int) -> Story:
    """Plots at random. A story of fewer days is the beginning of one of more."""
    writer = _Writer(seed, brisk=False)
    chance, day, due = writer.chance, 0, deque[Plot]()
    writer.end_night(missed=0, chores=0, notifies_again=False)
    while True:
        missed = chance.randint(1, 4) if chance.random() < 0.04 else 0
        if (day := day + 1 + missed) >= days:
            return writer.story()
        if chance.random() < _PLOTS_A_NIGHT:
            # Dealt like cards, so that no seed's year lacks a plot.
            deck = [plot for plot in _PLOTS for _ in range(plot.weight)]
            due = due or deque(chance.sample(deck, len(deck)))
            if writer.begin(due[0]):
                due.popleft()
        if chance.random() < 1 / 60:
            writer.renew_pool()
        chores = sum(chance.choice([0, 0, 1, 2, 2, 3, 4]) for _ in range(1 + missed))
        writer.end_night(missed=missed, chores=chores, notifies_again=chance.random() < 0.1)


def short_story(seed: int) -> Story:
    """Every plot once, with no idle nights."""
    writer = _Writer(seed, brisk=True)
    waiting = list(_PLOTS)
    writer.end_night(missed=0, chores=0, notifies_again=False)
    while waiting or writer.playing:
        waiting = [plot for plot in waiting if not writer.begin(plot)]
        number = len(writer.nights)
        if number == 5:
            writer.renew_pool()
        missed = 4 if number == 6 else 0
        writer.end_night(missed=missed, chores=int(number % 4 == 1), notifies_again=number % 3 == 1)
    return writer.story()
