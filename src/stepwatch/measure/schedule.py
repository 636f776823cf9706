"""Which round comes next. It knows no clock and no process, only what has been measured."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from stepwatch.model import VALUE, Benchmark, Round, Row
from stepwatch.sources.lineage import Lineage
from stepwatch.stats.compare import Difference
from stepwatch.stats.doubt import Doubt, doubt_about
from stepwatch.store.history import current_rounds, own_rounds
from stepwatch.store.pairing import Neighbours, compare_revisions, partners

DEFAULT_MAX_ROUNDS = 20
DEFAULT_MAX_SECONDS = 60.0
_SECOND_COUNTS = 2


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

    @property
    def is_owing(self) -> bool:
        return any(owed and revision not in self._dropped for revision, owed in self.owed.items())

    @property
    def last_round(self) -> Round | None:
        latest = (rounds[-1] for rounds in self.stored.values() if rounds)
        return max(latest, key=lambda round: round.started, default=None)

    def take_turn(self, turn: str, take: Take, least: Doubt | None = None) -> bool:
        """A planned round for each revision that lacks one, or else one for each in `least` doubt.

        False if there was nothing to do.
        """
        owing = {revision for revision, owed in self.owed.items() if owed} - self._dropped
        doubted = self._doubted(least) if least and not owing else set()
        if not (owing or doubted):
            return False
        recount = {revision for pair in self._counters_to_confirm() for revision in pair}
        done: set[str] = set()
        while waiting := self._participants(owing, doubted) - done:
            # Back and forth, so that drift within a turn favours no one.
            pick = min if self._turns % 2 else max
            revision = pick(waiting, key=self._position.__getitem__)
            done.add(revision)
            self._take(revision, turn, take, revision in recount or revision not in self._counted)
        self._turns += 1
        return True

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

    def _compare(self, metric: str) -> dict[Neighbours, Difference]:
        neighbours = list(self._neighbours())
        return compare_revisions(self.stored, neighbours, self.benchmark, metric, self.threshold)

    def _counters_to_confirm(self) -> set[Neighbours]:
        """One count cannot show that a counter is steady; a few second counts can, for all."""
        if self.benchmark.timeraw:  # Each count would cost a whole interpreter.
            return set()
        rounds = (r for each in self.owed for r in current_rounds(self.stored.get(each, ())))
        wanted: set[Neighbours] = set()
        for counter in {name for round in rounds for name in round.counters}:
            differences = self._compare(counter)
            lacking = _SECOND_COUNTS - sum(each.pairs > 1 for each in differences.values())
            moved = [pair for pair, each in differences.items() if each.changed and each.pairs < 2]
            wanted.update(moved[: max(0, lacking)])
        return wanted

    def _doubted(self, least: Doubt) -> set[Neighbours]:
        calls = self._compare("calls")
        return {
            pair
            for pair, difference in self._compare(VALUE).items()
            if doubt_about(difference, self.threshold, calls.get(pair)) >= least
            and self._within_limits(pair)
        }

    def _within_limits(self, pair: Neighbours) -> bool:
        shared = partners(*(self.stored[revision] for revision in pair))
        if self.max_rounds is not None:
            return len(shared) < self.max_rounds
        extra_seconds = sum(after.duration for _, after in shared[self.planned :])
        return len(shared) < DEFAULT_MAX_ROUNDS and extra_seconds < DEFAULT_MAX_SECONDS
