"""Sample two revisions in turn until each row has a verdict, or time is up."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from stepwatch.measure.batch import TRANSIENT
from stepwatch.measure.sampler import Sampler, Subject
from stepwatch.model import VALUE, Benchmark, Failure, Round, Row
from stepwatch.stats.compare import Difference
from stepwatch.stats.verdicts import judge_row
from stepwatch.store.history import value_of
from stepwatch.store.pairing import compare_revisions, kind_of

log = logging.getLogger(__name__)

Judgement = Literal["slower", "faster", "same", "inconclusive"]

MOST_PAIRS = 300
_MOST_FAILURES = 3
_COUNTS = 2


@dataclass(eq=False)
class Duel:
    """One row at two revisions."""

    row: Row
    benchmark: Benchmark
    env: str
    threshold: float
    rounds: tuple[list[Round], list[Round]] = field(default_factory=lambda: ([], []))
    difference: Difference | None = None

    @property
    def failures(self) -> tuple[Failure | None, Failure | None]:
        """Of each side, if it never worked."""
        before, after = (
            side[-1].failure if side and all(r.failure for r in side) else None
            for side in self.rounds
        )
        return before, after

    @property
    def skipped(self) -> str | None:
        return next(
            (r.skipped for side in self.rounds for r in side if r.skipped is not None), None
        )

    @property
    def levels(self) -> tuple[float | None, float | None]:
        return value_of(self.rounds[0]), value_of(self.rounds[1])

    @property
    def verdict(self) -> Judgement:
        """Slower means worse, whatever the unit, and so does a new failure."""
        before, after = self.failures
        if before and after:
            return "same" if before.expected and after.expected else "inconclusive"
        if before or after:
            return "inconclusive" if len(self.rounds[0]) < 2 else "slower" if after else "faster"
        return judgement(self.difference, self.benchmark, VALUE)

    @property
    def is_over(self) -> bool:
        failed = max(sum(bool(round.failure) for round in side) for side in self.rounds)
        return (
            failed >= _MOST_FAILURES or self.skipped is not None or self.verdict != "inconclusive"
        )

    def interest(self, metric: str) -> tuple[int, float]:
        """How well it would repay a bisection."""
        if metric != VALUE:
            moved = [abs(each.size) for name, each, _ in self.moved_counters() if name == metric]
            return any(metric in round.counters for round in self.rounds[1]), max(moved, default=0)
        rank = ("same", "inconclusive", "faster", "slower").index(self.verdict)
        return rank, abs(self.difference.size) if self.difference else math.inf if any(
            self.failures
        ) else 0

    def moved_counters(self) -> Iterator[tuple[str, Difference, tuple[float, float]]]:
        rounds = dict(zip("ab", self.rounds, strict=True))
        for name in sorted({name for round in self.rounds[1] for name in round.counters}):
            found = compare_revisions(rounds, [("a", "b")], self.benchmark, name, self.threshold)
            for difference in (each for each in found.values() if each.changed):
                before, after = (
                    next(r.counters[name] for r in s if name in r.counters) for s in self.rounds
                )
                yield name, difference, (before, after)


def judgement(difference: Difference | None, benchmark: Benchmark, metric: str) -> Judgement:
    if difference and difference.changed:
        return "slower" if kind_of(benchmark, metric, difference.size) == "regression" else "faster"
    return "same" if difference and difference.verdict == "same" else "inconclusive"


def sample_in_turn(
    sampler: Sampler,
    sides: tuple[Subject, Subject],
    duels: Sequence[Duel],
    *,
    deadline: float,
    most_pairs: int,
    rows_in_all: int,
    enough: Callable[[], bool] = lambda: False,
) -> None:
    """Row after row, so that each row's pairs are spread over the whole time."""
    for number in range(most_pairs):
        active = [duel for duel in duels if not duel.is_over]
        if not active or enough():
            return
        for duel in active:
            if time.monotonic() > deadline:
                return
            undecided = f"{len(active)} of {len(duels)} undecided"
            log.info("Pair %d of %s (%s)", number + 1, duel.row.label, undecided, extra=TRANSIENT)
            for side in (0, 1)[:: -1 if number % 2 else 1]:
                count = number < (1 if duel.benchmark.timeraw else _COUNTS)
                duel.rounds[side].append(sampler.take(sides[side], duel.row, str(number), count))
            values = ((a.metric(VALUE), b.metric(VALUE)) for a, b in zip(*duel.rounds, strict=True))
            if pairs := [(a, b) for a, b in values if a is not None and b is not None]:
                may_be_exact = duel.benchmark.type != "time"
                duel.difference = judge_row(pairs, duel.threshold, rows_in_all, may_be_exact)
