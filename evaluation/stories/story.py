"""Write a story from a seed: what each row costs at each commit, and how each night measures."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import accumulate
from operator import mul
from typing import NamedTuple

_LEVEL_ROWS = 4
_EDITED, _RENAMED = 0.15, 0.1
_NOISY_NIGHTS = 0.1


class Habit(Enum):
    """How the project is watched."""

    NIGHTLY = "nightly"
    EVERY_COMMIT = "run --new"
    TIPS = "run, bisect"


class Kind(Enum):
    NATIVE = "a time whose calls tell nothing"
    PYTHON = "a time whose calls rise with it"
    COUNT = "an exact count"
    THROUGHPUT = "a noisy rate, where higher is better"


@dataclass(frozen=True)
class Runner:
    """Its numbers are standard deviations of logarithms, or else shares."""

    name: str
    scatter: float
    """Between the rounds of one turn."""
    between_turns: float = 0.0
    between_nights: float = 0.0
    outliers: float = 0.0
    switches: float = 0.0
    """The chance that it changes between its two speeds before a round."""
    slices: bool = False

    @property
    def noise(self) -> float:
        return self.scatter + (self.outliers + self.switches) / 5


RUNNERS = (
    Runner("steady", 0.005),
    Runner("slices", 0.01, between_turns=0.15, between_nights=0.2, slices=True),
    Runner("pool", 0.02, between_turns=0.04, between_nights=0.2),
    Runner("outliers", 0.03, between_turns=0.08, between_nights=0.1, outliers=0.05),
    Runner("two speeds", 0.02, between_nights=0.05, switches=0.1),
)


class Edition(NamedTuple):
    """A benchmark as the suite has it on one night."""

    name: str
    work: int


@dataclass(frozen=True, eq=False)
class StoryRow:
    plot: str
    kind: Kind
    values: Sequence[float]
    """At each commit, for one unit of work, on a runner of speed 1."""
    calls: Sequence[int]
    editions: Sequence[Edition]
    """On each night."""

    def loss(self, before: int, after: int) -> float:
        """The logarithm of how much worse the later commit is."""
        return self.as_loss(self.values[after] / self.values[before])

    def as_loss(self, ratio: float) -> float:
        return -math.log(ratio) if self.kind is Kind.THROUGHPUT else math.log(ratio)

    def __str__(self) -> str:
        steps = range(1, len(self.values))
        moves = [f"{math.expm1(x):+.1%} at {n}" for n in steps if (x := self.loss(n - 1, n))]
        told = ", ".join(moves if len(moves) < 9 else [*moves[:2], "...", *moves[-2:]])
        edits = [
            n for n in range(1, len(self.editions)) if len({*self.editions[n - 1 : n + 1]}) > 1
        ]
        edited = "".join(f", edited on night {night}" for night in edits)
        return f"{self.editions[0].name} ({self.plot}: {told or 'no change'}{edited})"


class Night(NamedTuple):
    number: int
    tip: int
    runner: Runner


@dataclass(frozen=True)
class Story:
    seed: int
    habit: Habit
    nights: Sequence[Night]
    rows: Sequence[StoryRow]

    def __str__(self) -> str:
        return f"seed {self.seed} ({self.habit.value}, {self.nights[0].runner.name})"

    def night_of(self, commit: int) -> Night:
        return next(night for night in self.nights if night.tip >= commit)

    def row_named(self, name: str) -> StoryRow:
        return next(row for row in self.rows if any(x.name == name for x in row.editions))


def _step(chance: random.Random) -> float:
    return 1 + math.exp(chance.uniform(math.log(0.1), math.log(1.5)))


def _small_steps(chance: random.Random) -> list[float]:
    return [chance.uniform(1.03, 1.045) for _ in range(chance.randint(3, 5))]


def _mended(step: float, *shares: float) -> list[float]:
    return [step, *(step**-share for share in shares)]


def _stacked(chance: random.Random, undone: int) -> list[float]:
    steps = [_step(chance), _step(chance)]
    return [*steps, 1 / steps[undone]]


Plot = Callable[[random.Random], list[float]]
"""It returns what some commits multiply a row's cost by, in their order."""

_PLOTS: dict[str, Plot] = {
    "step": lambda chance: [_step(chance)],
    "small steps": _small_steps,
    "creep": lambda chance: [chance.uniform(1.007, 1.018) for _ in range(chance.randint(12, 24))],
    "stacked": lambda chance: [_step(chance) for _ in range(chance.randint(2, 3))],
    "stacked, first undone": lambda chance: _stacked(chance, 0),
    "stacked, last undone": lambda chance: _stacked(chance, 1),
    "partial fix": lambda chance: _mended(chance.uniform(1.4, 3), chance.uniform(0.3, 0.7)),
    "fix in small steps": lambda chance: _mended(chance.uniform(1.1, 1.14), *[1 / 3] * 3),
    "revert": lambda chance: _mended(_step(chance), 1),
    "return": lambda chance: _mended(_step(chance), 1, -1),
    "more than fixed": lambda chance: _mended(_step(chance), 1.5),
    "gain, then loss": lambda chance: [chance.uniform(0.4, 0.7), chance.uniform(1.1, 1.4)],
}
_OF_THE_WHOLE_SUITE = ("step", "small steps", "revert")


def _factors(chance: random.Random, plot: str, commits: int) -> list[float]:
    """One for each commit. The plot's commits are neighbours, or lie further apart."""
    moves = (_PLOTS[plot](chance) if plot in _PLOTS else [])[: commits - 1]
    width = min(commits - 1, len(moves) * chance.choice([1, 3, 10, 10]))
    first = chance.randint(1, commits - width)
    places = sorted(chance.sample(range(first, first + width), len(moves)))
    by_commit = dict(zip(places, moves, strict=True))
    return [by_commit.get(commit, 1.0) for commit in range(commits)]


def _editions(chance: random.Random, name: str, nights: int) -> list[Edition]:
    first = later = Edition(name, 2)
    if chance.random() < _EDITED:
        later = first._replace(work=chance.choice([1, 3, 5]))
    elif chance.random() < _RENAMED:
        later = first._replace(name=f"{name}_renamed")
    since = chance.randrange(1, nights)
    return [first] * since + [later] * (nights - since)


def _row(
    chance: random.Random, number: int, plot: str, shared: list[float], nights: int
) -> StoryRow:
    kind = chance.choices(list(Kind), [3, 2, 1, 1])[0]
    costs = list(accumulate(map(mul, _factors(chance, plot, len(shared)), shared), mul))
    usual = 10 ** chance.uniform(-3, -1)
    values, calls = [usual * cost for cost in costs], [7] * len(costs)
    if kind is Kind.COUNT:
        values = [round(usual * 20_000 * cost) for cost in costs]
    elif kind is Kind.THROUGHPUT:
        values = [1 / each for each in values]
    elif kind is Kind.PYTHON:
        # A fix may make the calls cheaper, and leave their number.
        counted = chance.choice([costs, accumulate(costs, max)])
        calls = [round(263 * cost) for cost in counted]
    prefix = "time" if kind in (Kind.NATIVE, Kind.PYTHON) else "track"
    editions = _editions(chance, f"suite.{prefix}_{chr(ord('a') + number)}", nights)
    return StoryRow(plot, kind, values, calls, editions)


def write_story(seed: int, nights: int = 10) -> Story:
    """Each plot has a row of its own. Any 15 seeds in a row pair each habit with each runner."""
    chance = random.Random(seed)
    habit, usual = list(Habit)[seed % len(Habit)], RUNNERS[seed % len(RUNNERS)]
    noisy = replace(usual, scatter=3 * usual.scatter)
    tips = accumulate((chance.randint(1, 8) for _ in range(nights - 1)), initial=0)
    written = [
        Night(number, tip, noisy if chance.random() < _NOISY_NIGHTS else usual)
        for number, tip in enumerate(tips)
    ]
    of_all = chance.choice(_OF_THE_WHOLE_SUITE) if chance.random() < 0.25 else "level"
    shared = _factors(chance, of_all, written[-1].tip + 1)
    plots = [*_PLOTS, *["level"] * _LEVEL_ROWS]
    rows = [_row(chance, number, plot, shared, nights) for number, plot in enumerate(plots)]
    return Story(seed, habit, written, rows)
