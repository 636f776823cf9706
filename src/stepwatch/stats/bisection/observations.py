"""What a bisection has observed. Revisions are positions, from 0 for the good end."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from stepwatch.model.culprits import Purpose
from stepwatch.stats.pairs import (
    Assumption,
    Difference,
    Pair,
    judge,
    least_size,
    pair_sizes,
    pool,
    unit_for,
)

Link = tuple[int, int]


@dataclass(frozen=True)
class Observation:
    """One or two revisions, measured together."""

    purpose: Purpose
    values: Mapping[int, float | None]
    """Values by position. None for a revision that cannot be measured."""
    counts: Mapping[int, float] = field(default_factory=dict)
    """A counter that is nearly free of noise, where it was taken."""
    load: Hashable = None


class Observations:
    def __init__(
        self, turns: Sequence[Observation], threshold: float, assumption: Assumption
    ) -> None:
        self._threshold = threshold
        self.matters = least_size(threshold)
        self.working: set[int] = set()
        self.failures: Counter[int] = Counter()
        self.counts: dict[int, float] = {}
        self.pairs: dict[Link, list[Pair]] = defaultdict(list)
        self.fresh: dict[Link, list[Pair]] = defaultdict(list)
        """The pairs that were taken to confirm a link, and so played no part in choosing it."""
        self.last_confirming: dict[Link, int] = {}
        self._turns_of: dict[Link, list[int]] = defaultdict(list)
        for number, turn in enumerate(turns):
            self._add(number, turn)
        self.broken = self.failures.keys() - self.working
        ends = next(iter(self.pairs.values()), [])
        everything = [pair for pairs in self.pairs.values() for pair in pairs]
        self.unit = unit_for(everything) and (unit_for(ends) or ends[0][0])
        self.sizes = {link: pair_sizes(pairs, self.unit) for link, pairs in self.pairs.items()}
        pooled = pool(self.sizes.values())
        self.scale = pooled.noise if pooled else None
        repeated = [sizes for sizes in self.sizes.values() if len(sizes) > 1]
        self.exact = assumption.may_be_exact and all(max(x) - min(x) < 1e-9 for x in repeated)
        self._assumption = replace(assumption, may_be_exact=self.exact)
        self.counts_are_values = bool(self.exact and repeated and self.unit is None)
        if self.counts_are_values:
            values = (each for turn in turns for each in turn.values.items())
            self.counts = {at: math.log(value) for at, value in values if value and value > 0}

    def about(self, link: Link) -> Difference | None:
        pairs = self.pairs.get(link)
        return self._judge(pairs, link, self.sizes) if pairs else None

    def confirming(self, link: Link) -> Difference | None:
        """Judge a link's confirming pairs by the noise known then, so no later turn undoes it."""
        if link not in self.fresh:
            return None
        then = {
            other: sizes[: bisect_right(self._turns_of[other], self.last_confirming[link])]
            for other, sizes in self.sizes.items()
        }
        return self._judge(self.fresh[link], link, then)

    def _judge(
        self, pairs: Sequence[Pair], link: Link, known: Mapping[Link, Sequence[float]]
    ) -> Difference:
        pooled = pool(sizes for other, sizes in known.items() if other != link)
        return judge(pairs, self._assumption, self._threshold, pooled=pooled, unit=self.unit)

    def _add(self, number: int, turn: Observation) -> None:
        good = {position: value for position, value in turn.values.items() if value is not None}
        self.working.update(good)
        self.failures.update(turn.values.keys() - good.keys())
        self.counts.update((at, math.log(count)) for at, count in turn.counts.items() if count > 0)
        if len(good) == 2:
            link = min(good), max(good)
            self.pairs[link].append(Pair(good[link[0]], good[link[1]], turn.load))
            self._turns_of[link].append(number)
            if turn.purpose == "confirm":
                self.fresh[link].append(self.pairs[link][-1])
                self.last_confirming[link] = number
