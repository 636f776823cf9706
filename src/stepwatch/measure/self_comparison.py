"""Pair a revision with itself, to learn a runner's noise and what it could hide."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from stepwatch.measure.comparing import Sides, sample_until_decided
from stepwatch.measure.glancing import glance_at
from stepwatch.measure.options import Options
from stepwatch.measure.planners.run import DEFAULT_MAX_ROUNDS, DEFAULT_MAX_SECONDS
from stepwatch.measure.row_comparison import RowComparison
from stepwatch.measure.sampler import Sampler
from stepwatch.model.records import VALUE
from stepwatch.stats.sensitivity import FEWEST_PAIRS, PairNoise
from stepwatch.stats.stopping import Need, PairLimits
from stepwatch.verdicts.pairing import assumption_for, partners

_FIRST_PAIRS, _ALL_PAIRS = 8, 40


class DetectableChange(NamedTuple):
    rounds: int
    size: float | None
    """The smallest relative change that so many rounds find, if any. Zero if exact."""


class Sensitivity(NamedTuple):
    scatter: float
    planned: DetectableChange
    most: DetectableChange


class SelfComparison(RowComparison):
    @property
    def need(self) -> Need:
        """Sample on past a verdict, which comes early when the pairs happen to be quiet."""
        exact = bool(self.difference and self.difference.exact)
        enough = exact and len(self.pairs) >= FEWEST_PAIRS
        over = enough or self.skipped is not None or any(self.failures)
        return Need.NONE if over or self.turns >= self.limits.most else Need.LEVEL

    @property
    def pairs(self) -> list[tuple[float, float]]:
        return [(a.value, b.value) for a, b in partners(*self.rounds)]

    def sensitivity(self, options: Options) -> Sensitivity | None:
        """The change that `run` and `nightly` could detect. None if the pairs cannot tell."""
        pairs = self.pairs
        if len(pairs) < FEWEST_PAIRS:
            return None
        rounds = [round for side in self.rounds for round in side if round.samples]
        assumption = assumption_for(self.benchmark, VALUE, rounds)
        planned = options.rounds(self.benchmark)
        most = options.max_rounds(self.benchmark)
        if most is None:
            seconds = max(min(round.duration for round in rounds), 1e-3)
            most = min(DEFAULT_MAX_ROUNDS, planned + math.ceil(DEFAULT_MAX_SECONDS / seconds))
        counts = planned, max(planned, most)
        if self.difference and self.difference.exact:
            return Sensitivity(0, *(DetectableChange(count, 0) for count in counts))
        if min(map(min, pairs)) <= 0:
            return None
        noise = PairNoise(pairs, assumption)
        changes = (
            DetectableChange(count, noise.detectable(count, self.threshold)) for count in counts
        )
        return Sensitivity(noise.scatter, *changes)


def sample_noise(
    sampler: Sampler, sides: Sides, comparisons: Sequence[SelfComparison], deadline: float
) -> None:
    """Give every row a minimum of pairs, then share the remaining time among all."""
    sampler.budget.ends = deadline
    glance_at(sampler, sides, comparisons, deadline - time.monotonic(), edits=None)
    for pairs in (_FIRST_PAIRS, _ALL_PAIRS):
        for comparison in comparisons:
            comparison.limits = PairLimits(most=pairs)
        sample_until_decided(sampler, sides, comparisons, deadline=deadline)
