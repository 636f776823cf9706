"""What a live script's turns add up to: the time of a step, and its counters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from stepwatch.measure.training.script import Report
from stepwatch.model.records import DATA_WAIT, GPU_MEMORY_GROWTH, MEMORY_GROWTH

_ONE_THREAD = 0.1
_PARTS_THAT_MUST_GROW = 3
_LEAST_GROWTH = 2_000_000
_STEPS_OF_A_GROWTH = 1000


@dataclass
class StepRecord:
    turns: list[list[Report]] = field(default_factory=list)
    """Each rank's report of each turn."""

    @property
    def steps(self) -> list[float]:
        """A step lasts as long as its slowest rank."""
        return [step for turn in self._slowest for step in turn.steps]

    @property
    def data_share(self) -> float:
        waited = math.fsum(max(rank.data for rank in turn) for turn in self.turns)
        return min(waited / math.fsum(self.steps), 1)

    @property
    def blocked_share(self) -> float:
        blocked = (x.seconds + x.compiling - x.own_thread - x.queued for x in self._slowest)
        return math.fsum(blocked) / math.fsum(self.steps)

    @property
    def uses_gpu(self) -> bool:
        return self.turns[-1][0].gpu_memory is not None

    @property
    def works_alone(self) -> bool:
        """Whether one thread does it all, so that only other programs can have kept it waiting."""
        if self.uses_gpu or any(len(turn) > 1 or turn[0].has_workers for turn in self.turns):
            return False
        helpers = math.fsum(each.all_threads - each.own_thread for each in self._slowest)
        return helpers <= _ONE_THREAD * math.fsum(each.own_thread for each in self._slowest)

    def last(self, steps: int) -> "StepRecord":
        """The fewest of its last turns that hold so many steps."""
        counts = accumulate(len(turn[0].steps) for turn in reversed(self.turns))
        return StepRecord(self.turns[-1 - sum(count < steps for count in counts) :])

    def step_seconds(self, *, without_queueing: bool) -> float:
        """The mean, since a median would lose what comes only every few steps."""
        total = math.fsum(
            x.seconds - min(x.queued, max(x.seconds - x.own_thread, 0)) * without_queueing
            for x in self._slowest
        )
        return total / len(self.steps)

    def growth(self, counter: str) -> tuple[int, float] | None:
        """The bytes gained over all ranks, and those per step in the part that gained least.

        A leak grows in every part, and an allocator's whims only in some.
        """
        if len(self.turns) <= _PARTS_THAT_MUST_GROW:
            return None
        if counter == GPU_MEMORY_GROWTH and not self.uses_gpu:
            return None
        sizes = [
            sum(x.memory if counter == MEMORY_GROWTH else x.gpu_memory or 0 for x in turn)
            for turn in self.turns
        ]
        counts = [*accumulate(len(turn[0].steps) for turn in self.turns)]
        last = len(sizes) - 1
        ends = (last * part // _PARTS_THAT_MUST_GROW for part in range(_PARTS_THAT_MUST_GROW + 1))
        rates = ((sizes[b] - sizes[a]) / (counts[b] - counts[a]) for a, b in pairwise(ends))
        return sizes[-1] - sizes[0], max(min(rates), 0)

    @property
    def _slowest(self) -> list[Report]:
        return [max(turn, key=lambda rank: rank.seconds) for turn in self.turns]


def measurements(records: Sequence[StepRecord]) -> list[tuple[float, dict[str, float]]]:
    """Each partner's step and counters. All are judged alike, or the rules would set them apart."""
    without_queueing = all(each.works_alone for each in records)
    values = [each.step_seconds(without_queueing=without_queueing) for each in records]
    counters = [dict(each.turns[-1][0].compiled) for each in records]
    if any(each.data_share for each in records):
        for own, record, value in zip(counters, records, values, strict=True):
            own[DATA_WAIT] = record.data_share * value
    for name in (MEMORY_GROWTH, GPU_MEMORY_GROWTH):
        growths = [each.growth(name) for each in records]
        matters = any(each and each[0] >= _LEAST_GROWTH for each in growths)
        for own, growth in zip(counters, growths, strict=True):
            own.update({name: round(growth[1] * _STEPS_OF_A_GROWTH) * matters} if growth else {})
    return [*zip(values, counters, strict=True)]
