"""Compare pairs of subjects for as long as the caller asks. Nothing is stored."""

import math
import time
from collections import defaultdict
from collections.abc import Callable

from stepwatch.measure.comparing import Sides
from stepwatch.measure.deadline import OutOfTime
from stepwatch.measure.sampler import Sampler
from stepwatch.measure.turns import Turn
from stepwatch.model.records import VALUE, Failure, Round, Row
from stepwatch.stats.pairs import Difference
from stepwatch.stats.stopping import Renewal
from stepwatch.verdicts.pairing import Turns, compare_partners

_THRESHOLD = 0.05  # Callers go by the size and its error, and not by the verdict.
_FACTOR = 20
_BEYOND_LUCK = 0.25
_PATIENCE_SECONDS, _PATIENCE_ROUNDS, _PATIENCE_LOADS = 5, 20, 4


def is_real(difference: Difference) -> bool:
    """Whether it is neither noise, nor the luck of one import."""
    is_repeated = difference.loads > 1 or abs(difference.size) > _BEYOND_LUCK
    return difference.pairs > 1 and is_repeated and difference.differs(_FACTOR)


class PairMeter:
    def __init__(self, sampler: Sampler, row: Row, metric: str) -> None:
        self._sampler, self._row, self._metric = sampler, row, metric
        self._turns: dict[tuple[str, str], Turns] = defaultdict(list)
        self._failures: dict[tuple[str, str], Failure] = {}
        self._longest_round = 0.0

    def compare(
        self,
        sides: Sides,
        is_enough: Callable[[Difference], bool],
        most_pairs: int,
        *,
        renews: bool = False,
    ) -> Difference | Failure:
        """Go on from the pairs that these sides have. If it `renews`, it also imports them anew."""
        keys, sampler = (sides[0].key, sides[1].key), self._sampler
        turns, benchmark = self._turns[keys], sampler.benchmarks[self._row.benchmark]
        while keys not in self._failures:
            found = compare_partners(turns, benchmark, self._metric, _THRESHOLD, 1, False)
            if found and (len(turns) >= most_pairs or is_enough(found)):
                return found
            if turns and not found:
                return Failure("unknown", f"it has no {self._metric}")
            if found and renews and found.pairs >= 2 * found.loads:
                sampler.renew_imports(Renewal.NOW)
            self._take_in_time(sides, keys, sampler.lanes_for(self._row, most_pairs - len(turns)))
        return self._failures[keys]

    def _take_in_time(self, sides: Sides, keys: tuple[str, str], count: int) -> None:
        """Half of a change may loop for ever, which must not take the benchmark's whole timeout."""
        sampler, budget = self._sampler, self._sampler.budget
        loading = max(sampler.loading_seconds, 1) * _PATIENCE_LOADS
        patience = (
            _PATIENCE_SECONDS + loading + _PATIENCE_ROUNDS * (self._longest_round or math.inf)
        )
        earlier, budget.ends = budget.ends, time.monotonic() + patience - budget.building
        try:
            self._take(sides, keys, count)
        except OutOfTime:
            if budget.left > 0:  # It is the end of a whole night.
                raise
            self._failures[keys] = Failure("timeout", "it takes far longer than either revision")
            sampler.keep_only({*sampler.ready} - {*keys})
        finally:
            budget.ends = earlier

    def _take(self, sides: Sides, keys: tuple[str, str], count: int) -> None:
        recount = keys if self._metric != VALUE else ()
        wanted = [
            Turn(self._row, sides, recount, traced=keys, metric=self._metric) for _ in range(count)
        ]
        taken: dict[Turn, dict[str, Round]] = defaultdict(dict)
        # The first shows whether both run at all.
        for turn, rounds in self._sampler.take(wanted if self._turns[keys] else wanted[:1]):
            taken[turn] |= rounds
        for rounds in taken.values():
            for each in rounds.values():
                self._longest_round = max(self._longest_round, each.duration - each.counting)
                if not each.samples:
                    self._failures[keys] = each.failure or Failure("unknown", each.skipped or "")
            if keys not in self._failures:
                self._turns[keys].append((rounds[keys[0]], rounds[keys[1]]))
