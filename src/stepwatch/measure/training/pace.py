"""How many steps a training script takes to warm up, in one turn, and for one value."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from stepwatch.measure.training.record import StepRecord
from stepwatch.measure.training.script import Trial
from stepwatch.stats.cadence import period_of

_WARMING_SECONDS, _WARMING_STEPS = 0.3, 2
_TURN_SECONDS = 0.025
_TURN_OF_RANKS = 0.08
_LONG_TURN = 0.25
"""Seconds. Helpers' sleeps and reads go on in a pause, and a GPU's queue must fill again."""
_WAITS = 0.1
_MUCH_QUICKER = 2
_STRETCH_SECONDS, _FEWEST_TURNS = 0.6, 4


def warming_steps(trials: Sequence[Trial]) -> int:
    step = max(_later_mean(each.steps or [_WARMING_SECONDS]) for each in trials)
    wanted = max(_WARMING_STEPS, round(_WARMING_SECONDS / step))
    return int(max(1, min(wanted, steps_of_the_shortest(trials) / 5)))


@dataclass(frozen=True)
class Pace:
    step: float
    """The seconds of a step that it was worked out for."""
    turn: int
    """The steps that a revision takes before its partner does."""
    period: int
    """The steps from one rare cost to the next, such as a checkpoint."""
    least: int
    most: float
    ranks: int

    @classmethod
    def of(cls, warm_ups: Sequence[StepRecord], most: float) -> Self:
        """`most` is the steps that the scripts have after warming up."""
        step = max(_later_mean(each.steps) for each in warm_ups)
        ranks = min(len(each.turns[0]) for each in warm_ups)
        seconds = _TURN_OF_RANKS if ranks > 1 else _TURN_SECONDS
        if any(map(_needs_long_turns, warm_ups)):
            seconds = _LONG_TURN
        turn = int(max(1, min(round(seconds / step), most / _FEWEST_TURNS)))
        least = max(_FEWEST_TURNS * turn, round(_STRETCH_SECONDS / step))
        return cls(step, turn, 1, least, most, ranks)

    @property
    def stretch(self) -> int:
        """The steps of one value. They are whole periods, so that each value holds every cost."""
        return int(max(1, min(max(round(self.least / self.period), 1) * self.period, self.most)))

    def adapted_to(self, records: Sequence[StepRecord]) -> Self:
        """Steps may have become much quicker than they were while warming up."""
        anew = self.of(records, self.most)
        return replace(anew, period=self.period) if anew.step < self.step / _MUCH_QUICKER else self

    def having_seen(self, runs: Iterable[Sequence[float]]) -> Self:
        """Each run is the seconds of a script's steps, from its start."""
        return replace(self, period=max(self.period, *map(period_of, runs)))


def _later_mean(steps: Sequence[float]) -> float:
    """No median would do: on a GPU, most steps may only queue work that a few then wait for."""
    return statistics.fmean(steps[len(steps) // 2 :])


def _needs_long_turns(record: StepRecord) -> bool:
    # Ranks always wait, but mostly for each other.
    waiting = record.data_share if len(record.turns[0]) > 1 else record.blocked_share
    return record.uses_gpu or waiting > _WAITS


def steps_of_the_shortest(trials: Sequence[Trial]) -> float:
    return min(math.inf if each.steps_go_on else len(each.steps) for each in trials)
