"""Which round comes next. It knows no clock and no process, only what has been measured."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from stepwatch.model import VALUE, Benchmark, Round, Row
from stepwatch.sources.lineage import Lineage
from stepwatch.stats.doubt import in_doubt
from stepwatch.store.history import current_rounds, own_rounds
from stepwatch.store.pairing import Neighbours, compare_revisions, partners

DEFAULT_MAX_ROUNDS = 20
DEFAULT_MAX_SECONDS = 60.0


@dataclass(frozen=True)
class Task:
    revision: str
    row: Row
    turn: str
    index: int
    anchor: bool
    count: bool
    attributes: dict[str, int]


Take = Callable[[Task], Round | None]
"""Measures and stores one round. None if the revision cannot run the row."""


@dataclass
class RowSchedule:
    """One row's rounds across a few revisions, taken in turn."""

    row: Row
    benchmark: Benchmark
    owed: dict[str, int]
    """The revisions to measure, and how many of their planned rounds each still lacks."""
    stored: Mapping[str, Sequence[Round]]
    """This row's rounds by revision. It grows as rounds are taken."""
    lineage: Lineage
    planned: int
    max_rounds: int | None
    threshold: float
    upcoming: Collection[str] = ()
    """Revisions that this batch measures later."""
    _dropped: set[str] = field(default_factory=set)
    _numbers: dict[str, int] = field(default_factory=dict)
    _counted: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._index = {revision: self.planned - owed for revision, owed in self.owed.items()}
        for revision, owed in self.owed.items():
            if owed == 0:
                self._index[revision] = len(own_rounds(self.stored[revision]))
        self._position = {revision: i for i, revision in enumerate(self.lineage.in_order())}
        self._successors = [
            revision
            for revision in self.stored
            if revision not in self.owed
            and revision not in self.upcoming
            and self._usable(revision)
            and self.lineage.nearest_before(revision, self._usable_or_upcoming) in self.owed
        ]
        self._turns = 0

    def take_turn(self, turn: str, take: Take) -> bool:
        """One round for each revision that needs it. False if none does."""
        owing = {revision for revision, owed in self.owed.items() if owed} - self._dropped
        uncounted = self._counters_to_confirm()
        doubted = set() if owing else self._doubted()
        recount = {revision for pair in uncounted for revision in pair}
        done: set[str] = set()
        while waiting := self._participants(owing, doubted) - done:
            # Back and forth, so that drift within a turn favours no one.
            pick = min if self._turns % 2 else max
            revision = pick(waiting, key=self._position.__getitem__)
            done.add(revision)
            self._take(revision, turn, take, revision in recount or revision not in self._counted)
        self._turns += 1
        return bool(done)

    def _participants(self, owing: set[str], doubted: set[Neighbours]) -> set[str]:
        """Found anew after each round, since a failure makes other revisions neighbours."""
        owing = owing - self._dropped
        pairs = (p for p in self._neighbours() if p in doubted or not owing.isdisjoint(p))
        return owing.union(*pairs)

    def _take(self, revision: str, turn: str, take: Take, count: bool) -> None:
        anchor = revision not in self.owed
        index = self._index.get(revision, 0)
        # As in asv, the first round's calibration of `number` holds for the rest.
        attributes = {"number": self._numbers[revision]} if revision in self._numbers else {}
        round = take(Task(revision, self.row, turn, index, anchor, count, attributes))
        if round is None or not round.samples:
            self._dropped.add(revision)
            return
        self._index[revision] = index + 1
        self._counted.add(revision)
        if round.number:
            self._numbers[revision] = round.number
        if not anchor:
            self.owed[revision] = max(0, self.owed[revision] - 1)

    def _neighbours(self) -> Iterator[Neighbours]:
        for revision in filter(self._usable, [*self.owed, *self._successors]):
            before = self.lineage.nearest_before(revision, self._usable)
            if before and (revision in self.owed or before in self.owed):
                yield before, revision

    def _usable(self, revision: str) -> bool:
        if revision in self._dropped:
            return False
        return revision in self.owed or any(r.samples for r in self.stored.get(revision, ()))

    def _usable_or_upcoming(self, revision: str) -> bool:
        return revision in self.upcoming or self._usable(revision)

    def _moved(self, counter: str) -> dict[Neighbours, int]:
        """The neighbours between which a counter moved, and how many pairs of counts say so."""
        differences = compare_revisions(
            self.stored, list(self._neighbours()), self.benchmark, counter, self.threshold
        )
        return {pair: each.pairs for pair, each in differences.items() if each.changed}

    def _counters_to_confirm(self) -> set[Neighbours]:
        """One count cannot show that a counter is steady. `timeraw_` counts cost too much."""
        if self.benchmark.timeraw:
            return set()
        rounds = (r for each in self.owed for r in current_rounds(self.stored.get(each, ())))
        counters = {name for round in rounds for name in round.counters}
        return {pair for name in counters for pair, n in self._moved(name).items() if n < 2}

    def _doubted(self) -> set[Neighbours]:
        differences = compare_revisions(
            self.stored, list(self._neighbours()), self.benchmark, VALUE, self.threshold
        )
        hints = self._moved("calls")
        return {
            pair
            for pair, difference in differences.items()
            if in_doubt(difference, self.planned, self.threshold, hinted=pair in hints)
            and self._within_limits(pair)
        }

    def _within_limits(self, pair: Neighbours) -> bool:
        shared = partners(*(self.stored[revision] for revision in pair))
        if self.max_rounds is not None:
            return len(shared) < self.max_rounds
        extra_seconds = sum(after.duration for _, after in shared[self.planned :])
        return len(shared) < DEFAULT_MAX_ROUNDS and extra_seconds < DEFAULT_MAX_SECONDS
