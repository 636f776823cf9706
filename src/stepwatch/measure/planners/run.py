"""The turns of one row in `run`: its planned rounds, and then those that a verdict needs."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from stepwatch.model.records import VALUE, Benchmark, Round, Row, current_rounds, own_rounds
from stepwatch.sources.infrastructure_errors import may_be_the_machines
from stepwatch.sources.lineage import Lineage
from stepwatch.stats.pairs import Difference
from stepwatch.stats.stopping import Need, Renewal, need_of, renewal_for, stands_out
from stepwatch.verdicts.memory import changed_peaks, needs_a_repeat
from stepwatch.verdicts.pairing import Neighbours, compare_revisions, kind_of, partners

DEFAULT_MAX_ROUNDS = 20
DEFAULT_MAX_SECONDS = 60.0
_SECOND_COUNTS = 2
_ROUNDS_FOR_LEVEL = 2
_WORTH_OF_A_CHANGE = 8
_WORTH_OF_A_REGRESSIONS_SIZE = 3


class Plan(NamedTuple):
    chains: list[list[str]]
    """Revisions, each the neighbour of the next."""
    recount: Collection[str]
    room: int
    """How many such turns may be taken before their results are seen."""
    renewal: Renewal


@dataclass
class RowSchedule:
    row: Row
    benchmark: Benchmark
    owed: dict[str, int]
    """The revisions to measure, and how many of their planned rounds each still lacks."""
    stored: Callable[[str], Sequence[Round]]
    """This row's rounds at a revision, with those taken so far."""
    lineage: Lineage
    planned: int
    max_rounds: int | None
    threshold_at: Callable[[str], float]
    """For the change that a revision brings."""
    has_value: Callable[[str], bool]
    """Asked of many revisions, so it must not read their rounds."""
    last_round: Round | None = None
    upcoming: Collection[str] = ()
    """Revisions that this batch measures later."""
    is_hurried: bool = False
    """Whether there may be no time for extra rounds."""
    judges_memory: bool = False
    _dropped: set[str] = field(default_factory=set)
    _retried: set[str] = field(default_factory=set)
    _met: set[Neighbours] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._index = {revision: self.planned - owed for revision, owed in self.owed.items()}
        for revision, owed in self.owed.items():
            if owed == 0:
                self._index[revision] = len(own_rounds(self.stored(revision)))
        self._begun = {revision for revision, index in self._index.items() if index}
        self._successors = [
            later
            for revision in self.owed
            for later in self.lineage.nearest_after(revision, self._usable_or_upcoming)
            if later not in self.owed and later not in self.upcoming
        ]

    @property
    def is_owing(self) -> bool:
        return bool(self._owing())

    def plan(self, least: Need | None = None, allowance: float = math.inf) -> Plan | None:
        """A planned round for each revision that lacks one, or else for those in `least` need.

        Their extra rounds may come to `allowance` seconds, or more where a change stands out.
        """
        owing, differences = self._owing(), self._compare(VALUE)
        links = [
            pair
            for pair in self._neighbours()
            # A failure makes neighbours of revisions that have not met.
            if not owing.isdisjoint(pair) or not (pair in differences or pair in self._met)
        ]
        room = min((self.owed[revision] for revision in owing), default=1)
        peaks = [pair for pair in differences if self._doubts_memory(pair)]
        if least and not (owing or links):
            links = [
                pair
                for pair, each in differences.items()
                if self._need(pair, each, allowance) >= least
                or (pair in peaks and self._pairs_left(pair) > 0)
            ]
            room = min((self._pairs_left(pair) for pair in links), default=0)
        if not (owing or links):
            return None
        # An anchor may have been counted before, but not beside this neighbour.
        uncounted = [pair for pair in links if pair not in self._met and pair not in differences]
        self._met.update(links)
        known = (pair for pair in links if pair in differences)
        renewals = (renewal_for(differences[pair], self.threshold_at(pair[1])) for pair in known)
        recount = {x for pair in (*uncounted, *peaks, *self._counters_to_confirm()) for x in pair}
        renewal = max(renewals, default=Renewal.NO)
        is_last = self.is_hurried or any(self._pairs_left(pair) <= 1 for pair in links)
        renewal = Renewal.NOW if renewal == Renewal.SOON and is_last else renewal
        return Plan(self._chains(links, owing), recount, room, renewal)

    def accept(self, round: Round) -> Round:
        """The round with its role. Store it before the next plan."""
        revision = round.revision
        index = self._index.get(revision, 0)
        if round.failure and may_be_the_machines(round.failure) and revision not in self._retried:
            self._retried.add(revision)  # The trouble may have begun after its partner's round.
        elif not round.samples:
            self._dropped.add(revision)
        else:
            self._index[revision] = index + 1
            self._begun.add(revision)
            if revision in self.owed:
                self.owed[revision] = max(0, self.owed[revision] - 1)
        # Rounds of two lanes may end in another order than they began, and are read by their start.
        started = max(each.started for each in (round, *self.stored(revision)[-1:]))
        round = replace(round, index=index, anchor=revision not in self.owed, started=started)
        self.last_round = round if round.launch else self.last_round
        return round

    def _owing(self) -> set[str]:
        return {revision for revision, owed in self.owed.items() if owed} - self._dropped

    def _chains(self, links: Iterable[Neighbours], owing: set[str]) -> list[list[str]]:
        chains: list[list[str]] = []
        for before, after in sorted(links, key=lambda pair: self.lineage.positions[pair[1]]):
            if chain := next((each for each in chains if each[-1] == before), None):
                chain.append(after)
            else:
                chains.append([before, after])
        return chains + [[revision] for revision in sorted(owing.difference(*chains))]

    def _neighbours(self) -> Iterator[Neighbours]:
        for revision in filter(self._usable, [*self.owed, *self._successors]):
            before = self.lineage.nearest_before(revision, self._usable)
            if before and (revision in self.owed or before in self.owed):
                yield before, revision

    def _usable(self, revision: str) -> bool:
        if revision in self._dropped:
            return False
        return revision in self.owed or self.has_value(revision)

    def _usable_or_upcoming(self, revision: str) -> bool:
        return revision in self.upcoming or self._usable(revision)

    def _compare(self, metric: str) -> dict[Neighbours, Difference]:
        # What is measured afresh has no pairs yet, whatever is stored.
        afresh = self.owed.keys() - self._begun
        neighbours = {
            pair: self.threshold_at(pair[1])
            for pair in self._neighbours()
            if afresh.isdisjoint(pair)
        }
        return compare_revisions(self.stored, neighbours, self.benchmark, metric)

    def _doubts_memory(self, pair: Neighbours) -> bool:
        turns = partners(*map(self.stored, pair)) if self.judges_memory else []
        return any(map(needs_a_repeat, changed_peaks(turns, self.threshold_at(pair[1])).values()))

    def _counters_to_confirm(self) -> set[Neighbours]:
        """One count cannot show that a counter is steady; a few second counts can, for all."""
        if self.benchmark.timeraw:  # Each count would cost a whole interpreter.
            return set()
        rounds = (r for each in self.owed for r in current_rounds(self.stored(each)))
        moved: Counter[Neighbours] = Counter()
        recounted = set()
        for counter in {name for round in rounds for name in round.counters}:
            differences = self._compare(counter)
            moved.update(p for p, each in differences.items() if each.changed and each.pairs < 2)
            if counter == "calls":
                recounted = {pair for pair, each in differences.items() if each.pairs > 1}
        return {pair for pair, _ in moved.most_common(max(0, _SECOND_COUNTS - len(recounted)))}

    def _need(self, pair: Neighbours, difference: Difference, allowance: float) -> Need:
        left, threshold = self._pairs_left(pair), self.threshold_at(pair[1])
        need = need_of(difference, threshold, self.max_rounds or self.planned + _ROUNDS_FOR_LEVEL)
        if need == Need.VERDICT and stands_out(difference, threshold):
            allowance *= _WORTH_OF_A_CHANGE
        elif need == Need.SIZE and kind_of(self.benchmark, VALUE, difference.size) == "improvement":
            need = Need.LEVEL
        elif need == Need.SIZE:
            allowance *= _WORTH_OF_A_REGRESSIONS_SIZE
        # With the round that would come next.
        seconds = self._extra_seconds(pair, self.planned - 1)
        return need if left > 0 and seconds < allowance else Need.NONE

    def _pairs_left(self, pair: Neighbours) -> int:
        taken = len(partners(*map(self.stored, pair)))
        if self.max_rounds is not None:
            return self.max_rounds - taken
        in_time = self._extra_seconds(pair, self.planned) < DEFAULT_MAX_SECONDS
        return DEFAULT_MAX_ROUNDS - taken if in_time else 0

    def _extra_seconds(self, pair: Neighbours, beyond: int) -> float:
        shared = partners(*map(self.stored, pair))
        return sum(after.duration - after.counting for _, after in shared[beyond:])
