"""One row at two revisions: its rounds, and what they show."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from statistics import median
from typing import Literal

from msgspec.structs import replace

from stepwatch.measure.sharing import OWN_LENGTH
from stepwatch.model.footprints import Footprint
from stepwatch.model.records import VALUE, Benchmark, Failure, Method, Round, Row
from stepwatch.stats.pairs import Difference
from stepwatch.stats.stopping import FEWEST_EXACT_PAIRS, Need, PairLimits, need_of
from stepwatch.verdicts.memory import changed_peaks, confirmed_rise, needs_a_repeat
from stepwatch.verdicts.pairing import compare_partners, kind_of, partners, usable_turns

Judgement = Literal["slower", "faster", "same", "inconclusive"]

MOST_PAIRS = 300
_MOST_PAIRS_FOR_SIZE = 20
_MOST_FAILURES = 3
_LARGEST_SIZE = math.log(1e6)


class Suspicion(IntEnum):
    """What a glance at both sides showed."""

    NONE = 0
    FILE = 1
    """It may depend on something else that was edited, or could not be seen."""
    FUNCTION = 2
    CALLS = 3


@dataclass(eq=False)
class RowComparison:
    row: Row
    benchmark: Benchmark
    env: str
    threshold: float
    rounds: tuple[list[Round], list[Round]] = field(default_factory=lambda: ([], []))
    difference: Difference | None = None
    metric: str = VALUE
    limits: PairLimits = field(default_factory=PairLimits)
    among: int = 1
    """How many comparisons share the risk of a false alarm."""
    suspicion: Suspicion = Suspicion.NONE
    trusts_one_import: bool = False
    """Judge from one import: its code differs, and imports are too slow to repeat."""
    first_calls: tuple[float, float] | None = None
    """The calls that a glance counted on each side."""
    guessed_seconds: float = 0.0
    """Of a turn. Infinite if its glance did not come to an end."""
    footprints: tuple[Footprint | None, Footprint | None] = (None, None)
    is_traced: bool = False
    """Whether footprints decide what it covers, and whether the project can be to blame for it."""
    judges_memory: bool = False
    peaks: dict[str, Difference] = field(default_factory=dict)
    """The peaks of memory that seem to have changed, by their counter."""
    pairs_for_size: int = _MOST_PAIRS_FOR_SIZE
    """After so many, a change is not measured on for the sake of its size."""
    whole_turns: str = ""
    """Why it was not measured in slices."""
    steps_watched: int = 0
    """Of a training script. A cost that comes less often than that was not seen."""

    def add(self, rounds: Mapping[int, Round]) -> None:
        """Add one turn's rounds, keyed by side (0 before, 1 after), and judge again."""
        for side, round in rounds.items():
            # Marked as an anchor, so that it does not restart a series.
            self.rounds[side].append(replace(round, anchor=True))
        self.difference = self._compare(self.metric, decides=True)
        if self.judges_memory:
            self.peaks = changed_peaks(partners(*self.rounds), self.threshold)

    @property
    def is_foreign(self) -> bool:
        """Whether neither side ran anything of the project, and both had the same packages."""
        locks = {round.lock for side in self.rounds for round in side}
        return self.is_traced and all(x and x.foreign for x in self.footprints) and len(locks) == 1

    @property
    def doubts_memory(self) -> bool:
        return any(map(needs_a_repeat, self.peaks.values()))

    @property
    def seconds(self) -> float:
        return sum(round.duration for side in self.rounds for round in side)

    @property
    def turn_seconds(self) -> float:
        """The duration of the last turn, without the time spent counting."""
        return sum(side[-1].duration - side[-1].counting for side in self.rounds if side)

    @property
    def turns(self) -> int:
        return max(map(len, self.rounds))

    def turns_in(self, load: str) -> int:
        return sum(round.load == load for round in self.rounds[1])

    @property
    def method(self) -> Method | None:
        """How its last turn was measured."""
        return self.rounds[1][-1].method if self.rounds[1] else None

    @property
    def failures(self) -> tuple[Failure | None, Failure | None]:
        """The failure of each side that never worked."""
        before, after = (
            side[-1].failure if side and all(r.failure for r in side) else None
            for side in self.rounds
        )
        return before, after

    @property
    def own_length(self) -> str | None:
        """Why its time says nothing, if it sets its own length and its work cannot be counted."""
        reasons = (r.skipped or "" for side in self.rounds for r in side)
        return next((each for each in reasons if each.startswith(OWN_LENGTH)), None)

    @property
    def skipped(self) -> str | None:
        if self.own_length:
            return None  # It must count against an all-clear.
        failures = [r.failure for side in self.rounds for r in side if r.failure]
        if failures and self.benchmark.is_ordinary_test:  # It has passed, so timing it is at fault.
            return f"it cannot be repeated: {failures[0].message.partition(chr(10))[0]}"
        reasons = (r.skipped for side in self.rounds for r in side if r.skipped is not None)
        lacks_metric = self.difference is None and partners(*self.rounds)
        return next(reasons, f"it has no metric {self.metric!r}" if lacks_metric else None)

    @property
    def levels(self) -> tuple[float | None, float | None]:
        if self.difference and self.difference.levels:
            return self.difference.levels
        before, after = (side[-1].metric(self.metric) if side else None for side in self.rounds)
        return before, after

    @property
    def verdict(self) -> Judgement:
        """The verdict. "slower" means worse in any unit, and includes a new failure."""
        before, after = self.failures
        if before and after:
            return "same" if before.expected and after.expected else "inconclusive"
        if before or after:
            # The machine is at fault if the partner has ceased to work too.
            partner = self.rounds[0 if after else 1]
            if self.turns < 2 or any(round.failure for round in partner[-2:]):
                return "inconclusive"
            return "slower" if after else "faster"
        if self.own_length:
            return "inconclusive"
        difference = self.difference
        is_slight = difference and difference.changed and not difference.reaches(self.threshold)
        verdict = "same" if is_slight else judgement(difference, self.benchmark, self.metric)
        if self.is_foreign and verdict != "same":
            return "inconclusive"
        # The rounds that worked cannot clear a revision that alone fails now and then.
        fails = [any(r.failure and not r.failure.expected for r in side) for side in self.rounds]
        return "inconclusive" if fails == [False, True] and verdict != "slower" else verdict

    @property
    def detectable(self) -> float | None:
        """The smallest ratio that it would have called a change, where noise left it undecided."""
        found = self.difference
        if found and found.verdict == "inconclusive" and found.interval and found.detectable:
            return math.exp(min(found.detectable, _LARGEST_SIZE))
        return None

    @property
    def need(self) -> Need:
        failed = max(sum(bool(round.failure) for round in side) for side in self.rounds)
        most = self.limits.most if math.isfinite(self.limits.most) else MOST_PAIRS
        if failed >= _MOST_FAILURES or self.skipped is not None or self.own_length:
            return Need.NONE
        if self.turns >= max(most, self.limits.fewest):
            return Need.NONE
        difference = self.difference
        if difference is None:
            return Need.VERDICT if self.verdict == "inconclusive" else Need.NONE
        if self.doubts_memory:
            return Need.VERDICT
        fewest = max(self.limits.fewest, FEWEST_EXACT_PAIRS if difference.exact else 2)
        need = need_of(difference, self.threshold)
        if need == Need.SIZE and difference.pairs >= self.pairs_for_size:
            need = Need.NONE
        # Where a script's threads and ranks have landed may hide a change for as long as it runs.
        is_one_start = self.benchmark.is_stepwise and difference.loads < 2
        return max(need, Need.LEVEL) if difference.pairs < fewest or is_one_start else need

    @property
    def moved_calls(self) -> tuple[float, float] | None:
        """Call counts before and after, if they moved. From a glance, if never counted."""
        if (counted := self._compare("calls")) is not None:
            return counted.levels if counted.changed else None
        calls = self.first_calls
        return calls if calls and abs(calls[1] - calls[0]) > self.threshold * calls[0] else None

    def usual_counts(self, name: str) -> tuple[float, float] | None:
        """A counter's medians before and after, whether or not they differ."""
        if not (turns := usable_turns(partners(*self.rounds), name)):
            return None
        before, after = (
            median(x.counters[name] for x in side) for side in zip(*turns, strict=True)
        )
        return before, after

    def interest(self, metric: str) -> tuple[float, float]:
        """A sort key: the higher, the more the row is worth bisecting."""
        if metric != VALUE:
            moved = [abs(each.size) for name, each in self.moved_counters() if name == metric]
            return any(metric in round.counters for round in self.rounds[1]), max(moved, default=0)
        rank = ("same", "inconclusive", "faster", "slower").index(self.verdict)
        if self.verdict != "slower" and (name := confirmed_rise(self.peaks)):
            return 2.5, self.peaks[name].size
        unpaired = math.inf if any(self.failures) else 0
        return rank, abs(self.difference.size) if self.difference else unpaired

    def moved_counters(self) -> Iterator[tuple[str, Difference]]:
        names = {name for round in self.rounds[1] for name in round.counters}
        for name in sorted(names - {self.metric, *self.peaks}):
            if (difference := self._compare(name)) and difference.changed:
                yield name, difference

    def _compare(self, metric: str, decides: bool = False) -> Difference | None:
        among = self.among if decides else 1
        turns = partners(*self.rounds)
        if self.trusts_one_import:
            turns = [(before, replace(after, load=None)) for before, after in turns]
        return compare_partners(turns, self.benchmark, metric, self.threshold, among, decides)


def judgement(difference: Difference | None, benchmark: Benchmark, metric: str) -> Judgement:
    if difference and difference.changed:
        return "slower" if kind_of(benchmark, metric, difference.size) == "regression" else "faster"
    return "same" if difference and difference.verdict == "same" else "inconclusive"
