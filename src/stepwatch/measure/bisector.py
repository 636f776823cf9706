"""Take the measurements that the search asks for, and store each turn as it arrives."""

import logging
import math
import re
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from msgspec.structs import replace

from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.measure.edit_hints import EditHints
from stepwatch.measure.opening import Subject
from stepwatch.measure.sampler import Sampler
from stepwatch.measure.size_sweep import SizeSweep
from stepwatch.measure.turns import Turn
from stepwatch.model.culprits import CallsJump, Favourite, Stretch, Trial, Unmeasured
from stepwatch.model.records import VALUE, Benchmark, Failure, Round, Row, digest
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.infrastructure_errors import may_be_the_machines
from stepwatch.stats.bisection.observations import Link, Observation
from stepwatch.stats.bisection.search import NextTurn, Progress, Search
from stepwatch.stats.pairs import Assumption, Difference
from stepwatch.stats.robust import Values
from stepwatch.stats.stopping import PairLimits
from stepwatch.store.log import Entry
from stepwatch.store.recorder import Recorder
from stepwatch.verdicts.memory import (
    LEAST_SHARE,
    PEAKS,
    SMALLEST_PEAK,
    changed_peaks,
    confirmed_rise,
)
from stepwatch.verdicts.pairing import Turns, assumption_for, kind_of, pair_of

log = logging.getLogger(__name__)

_MOST_TURNS = 1000
_TRIES = 3
_PAIRS_BEFORE_MEMORY = 6
_PATHS_AND_NUMBERS = re.compile(r"\S*/\S+|0x[0-9a-f]+|\d+")
_GUIDE = "calls"
_FAILURE_ASSUMPTION = Assumption(noise=0.1, may_be_exact=True)


@dataclass(frozen=True)
class SearchResult:
    line: Sequence[Subject]
    trials: Sequence[Trial]
    progress: Progress
    failure: Failure | None
    """The failure that was bisected, if one end fails."""
    smaller: Sequence[Trial] = ()
    """In a search for growth: the trials of the other sizes, taken with `trials`."""
    peaks: Mapping[str, Difference] = field(default_factory=dict)
    """The peaks of memory that differ between the ends, and were not followed."""

    @property
    def ends(self) -> Stretch | None:
        ends = self.progress.ends
        return self._stretch((0, len(self.line) - 1), ends) if ends and not self.failure else None

    @property
    def unexplained(self) -> tuple[Stretch, ...]:
        """The stretches outside the confirmed steps that also seem to differ."""
        left = self.progress.unexplained if self.progress.steps and not self.failure else {}
        return tuple(self._stretch(*each) for each in left.items())

    @property
    def candidates(self) -> tuple[str, ...]:
        left = self.progress.candidates if self.progress.outcome == "inconclusive" else []
        return tuple(dict.fromkeys(self.line[position].revision.name for position in left))

    @property
    def favourite(self) -> Favourite | None:
        found = self.progress.favourite if self.progress.outcome == "inconclusive" else None
        if found is None or self.line[found[0]].packages is not None:
            return None
        return Favourite(self.line[found[0]].revision, round(found[1], 3))

    @property
    def calls_jump(self) -> CallsJump | None:
        found = self.progress.count_jump if self.progress.outcome == "inconclusive" else None
        if found is None or self.smaller or self.line[found[0]].packages is not None:
            return None
        return CallsJump(self.line[found[0]].revision, round(found[1]), round(found[2]))

    @property
    def small_steps(self) -> tuple[Stretch, ...]:
        return tuple(self._stretch(*each) for each in self.progress.small_steps.items())

    @property
    def failing_ends(self) -> tuple[bool, bool]:
        return _has_never_worked(self.trials, 0), _has_never_worked(self.trials, len(self.line) - 1)

    def flaky(self) -> Iterator[str]:
        """Yield a note for each revision that failed only some of the time."""
        for position in sorted({at for trial in self.trials for at in trial.rounds}):
            rounds = [t.rounds[position] for t in self.trials if position in t.rounds]
            if 0 < (failed := sum(bool(round.failure) for round in rounds)) < len(rounds):
                label = self.line[position].label
                yield f"{label} failed {failed} of {len(rounds)} times."

    def _stretch(self, link: Link, difference: Difference) -> Stretch:
        before, after = (self.line[position].revision for position in link)
        return Stretch(before, after, difference.size, difference.ratio, difference.interval)

    def trials_of(self, link: Link) -> list[Trial]:
        """The trials of a link that confirmed it or compared its ends."""
        return [
            t
            for t in (*self.trials, *self.smaller)
            if t.rounds.keys() == set(link) and t.purpose in ("confirm", "ends")
        ]

    def rounds(self, link: Link) -> list[Round]:
        return [round for trial in self.trials_of(link) for round in trial.rounds.values()]


@dataclass
class Bisector:
    sampler: Sampler
    recorder: Recorder
    bisection: str
    row: Row
    metric: str
    threshold: float
    limits: PairLimits
    deadline: float
    """Checked between turns. Time spent building extends it."""
    taken: list[Trial]
    """All trials so far, with those of the bisection that this one resumes."""
    sweep: SizeSweep | None = None
    """Set if the metric is growth. `row` is then its largest size."""
    repository: Repository | None = None

    @property
    def benchmark(self) -> Benchmark:
        return self.sampler.benchmarks[self.row.benchmark]

    @property
    def _follows_a_counter(self) -> bool:
        return self.metric != VALUE and not self.sweep

    def search(
        self,
        line: Sequence[Subject],
        *,
        on_steps: Callable[[SearchResult], None] = lambda _: None,
        judges_memory: bool = False,
        leeway: float = 0,
        thorough_for: float = 0,
        ends_work: bool = False,
    ) -> SearchResult:
        """Search a line, or go on with it. `on_steps` hears of each step as it is confirmed.

        If it `judges_memory`, it follows a peak that has risen where the time has not. Where the
        `ends_work` is taken for granted, it returns as soon as one does not. It ends once the steps
        add up to the ends within `leeway`, but first looks for more, `thorough_for` some seconds.
        """
        name = digest((self.sampler.env, self.row, [subject.key for subject in line]))
        taken = [trial for trial in self.taken if trial.search == name]
        trials = [trial for trial in taken if _row_of(trial) == self.row]
        smaller = [trial for trial in taken if _row_of(trial) != self.row]
        shown, most_turns = len(line) - 1, len(trials) + _MOST_TURNS
        hints = EditHints(self.sampler, self.row, line, self.repository)
        thorough_until = time.monotonic() + thorough_for
        while True:
            failure = _failure_of_an_end(trials, len(line) - 1)
            allowed = None if time.monotonic() < thorough_until else leeway
            progress = self._advance(line, trials, smaller, failure, hints.weights, allowed)
            watches_peaks = judges_memory and self.metric == VALUE
            peaks = changed_peaks(_turns_of(trials, len(line) - 1) * watches_peaks, self.threshold)
            if (peak := confirmed_rise(peaks)) and self._is_no_worse(progress):
                self.metric, self.threshold = peak, max(self.threshold, LEAST_SHARE)
                continue
            result = SearchResult(line, trials, progress, failure, smaller, peaks)
            if ends_work and any(result.failing_ends):
                return result
            self._check_ends(line, trials)
            if progress.steps:
                on_steps(result)
            out_of_time = time.monotonic() > self.deadline + self.sampler.budget.building
            if (
                not progress.next_turn
                or progress.at_limit
                or out_of_time
                or len(trials) >= most_turns
            ):
                return result
            left = len(progress.likeliest) or shown
            # A log gets a line whenever the range has halved, or has opened up again.
            notable = not shown / 2 < left < 4 * shown
            shown = left if notable else shown
            log.info("%s", _status(line, progress, len(trials)), extra={"transient": not notable})
            self.sampler.renew_imports(progress.renewal)
            for *others, trial in self._take(line, name, progress.next_turn, trials, bool(peaks)):
                smaller += others
                trials.append(trial)

    def _is_no_worse(self, progress: Progress) -> bool:
        """Whether the ends have had their chance to show a worse value, and do not."""
        ends = progress.ends
        if ends and ends.changed:
            return kind_of(self.benchmark, VALUE, ends.size) == "improvement"
        return bool(ends and (ends.verdict == "same" or ends.pairs >= _PAIRS_BEFORE_MEMORY))

    def _lanes(self, most: float = math.inf) -> int:
        return 1 if self.sweep else self.sampler.lanes_for(self.row, most)

    def _advance(
        self,
        line: Sequence[Subject],
        trials: Sequence[Trial],
        smaller: Sequence[Trial],
        failure: Failure | None,
        weights: Callable[[Link], Values],
        leeway: float | None,
    ) -> Progress:
        assumption = self._assumption(trials, failure)
        how = self.limits, self._lanes(), weights, leeway
        search = Search(len(line) - 1, self.threshold, assumption, *how)
        ready = [
            position for position, subject in enumerate(line) if subject.key in self.sampler.ready
        ]
        if self.sweep and not failure:
            observations = self.sweep.observations(trials, smaller, _GUIDE)
        else:
            observations = [self._observation(trial, failure) for trial in trials]
        return search.advance(observations, ready, _opening_cost(trials))

    def _assumption(self, trials: Sequence[Trial], failure: Failure | None) -> Assumption:
        if failure:
            return _FAILURE_ASSUMPTION
        paired = (trial for trial in trials if len(trial.rounds) > 1)
        rounds = [round for trial in paired for round in trial.rounds.values() if round.samples]
        found = assumption_for(self.benchmark, VALUE if self.sweep else self.metric, rounds)
        exact = found.may_be_exact or self._follows_a_counter
        return Assumption(found.noise, may_be_exact=exact)

    def _observation(self, trial: Trial, failure: Failure | None) -> Observation:
        rounds = trial.rounds.items()
        if failure:  # A failure does not depend on the import, so no load is given.
            return Observation(trial.purpose, {at: _fails_like(r, failure) for at, r in rounds})
        values = {at: round.metric(self.metric) for at, round in rounds}
        first, last = min(values), max(values)
        if first < last and (pair := pair_of(trial.rounds[first], trial.rounds[last], self.metric)):
            values = {first: pair.before, last: pair.after}
        if self.metric in PEAKS:  # A few pages more would be many times a small peak.
            values = {at: x if x is None else max(x, SMALLEST_PEAK) for at, x in values.items()}
        guides = {at: r.counters[_GUIDE] for at, r in rounds if _GUIDE in r.counters}
        load = next(iter(trial.rounds.values())).load
        return Observation(trial.purpose, values, guides if self.metric == VALUE else {}, load)

    def _take(
        self,
        line: Sequence[Subject],
        name: str,
        next_turn: NextTurn,
        trials: Sequence[Trial],
        peaks_differ: bool,
    ) -> list[list[Trial]]:
        """Measure and store a trial per turn and size, the largest last for safe resuming."""
        wanted = [next_turn.positions, *((position,) for position in next_turn.beside)]
        if len(next_turn.positions) > 1:
            alike = (t for t in trials if t.rounds.keys() == set(next_turn.positions))
            room = self.limits.most - sum(trial.purpose == next_turn.purpose for trial in alike)
            wanted *= self._lanes(room)
        position_of = {line[at].key: at for positions in wanted for at in positions}
        counted = {at for t in trials for at, round in t.rounds.items() if round.counters}
        counts_again = self._follows_a_counter or peaks_differ
        uncounted = [key for key, at in position_of.items() if at not in counted or counts_again]
        # Counting takes several calls, and choosing the row or another search may have done it.
        known = {} if counts_again or self.sweep else self._counted_before(uncounted)
        recount = [key for key in uncounted if key not in known]
        start = time.monotonic()
        self.sampler.open(*(line[at] for at in position_of.values()))
        opening = round((time.monotonic() - start) / len(wanted), 4)

        rows = list(self.sweep.rows.values()) if self.sweep else [self.row]
        lone = len(next_turn.positions) == 1
        counts_all = lone or counts_again
        traced = () if self.metric == VALUE and trials and not peaks_differ else position_of
        turns = []
        for number, positions in enumerate(wanted):
            subjects = tuple(line[at] for at in positions)
            keys = recount if counts_all or not number else ()
            turn_of = partial(Turn, rough=lone, traced=traced, metric=self.metric)
            turns.append([turn_of(row, subjects, keys) for row in rows])
        rounds: dict[Turn, dict[int, Round]] = defaultdict(dict)
        for turn, taken in self.sampler.take([turn for sizes in turns for turn in sizes]):
            for key, each in taken.items():
                counters = known.pop(key, {}) if each.samples else {}
                rounds[turn][position_of[key]] = replace(each, counters=counters | each.counters)
        new = [
            self._trials(name, next_turn, [rounds[t] for t in sizes], opening) for sizes in turns
        ]
        self._check_the_machine(line, trials, [*chain(*new)])
        for trial in chain(*new):
            self.recorder.record(Entry(trial=trial))
            self.taken.append(trial)
        return new

    def _counted_before(self, keys: Sequence[str]) -> dict[str, dict[str, float]]:
        return {key: found for key in keys if (found := self.sampler.counters(self.row, key))}

    def _trials(
        self, name: str, next_turn: NextTurn, sizes: Sequence[dict[int, Round]], opening: float
    ) -> list[Trial]:
        """Make a trial per size, all of one turn. As anchors, their rounds displace no value."""
        turn = next(iter(sizes[0].values())).turn
        named = ({at: replace(r, turn=turn, anchor=True) for at, r in x.items()} for x in sizes)
        return [Trial(self.bisection, name, next_turn.purpose, rounds, opening) for rounds in named]

    def _check_the_machine(
        self, line: Sequence[Subject], earlier: Sequence[Trial], new: Sequence[Trial]
    ) -> None:
        """Raise if a turn failed with no working partner, and what had worked now fails too."""
        worked = Counter(at for t in earlier for at, round in t.rounds.items() if round.samples)
        doubtful = any(
            at in worked or (round.failure and may_be_the_machines(round.failure))
            for trial in new
            if _row_of(trial) == self.row and all(round.failure for round in trial.rounds.values())
            for at, round in trial.rounds.items()
        )
        if not (doubtful and worked):
            return
        witness = line[max(worked, key=worked.__getitem__)]
        for _ in range(_TRIES):
            taken = self.sampler.take([Turn(self.row, (witness,), (), rough=True)])
            failures = [x.failure for _, each in taken for x in each.values() if x.failure]
            if not failures:
                return
        raise CannotMeasureError(
            f"{self.row.label} worked at {witness.label}, and now fails there too "
            f"({failures[0].cause}): {failures[0].message}\n"
            "No commit is to blame for that. Check the disk and the network, then bisect again."
        )

    def _check_ends(self, line: Sequence[Subject], trials: Sequence[Trial]) -> None:
        ends = {at: [t.rounds[at] for t in trials if at in t.rounds] for at in (0, len(line) - 1)}
        for position, rounds in ends.items() if trials else ():
            label = line[position].label
            if all(round.skipped is not None for round in rounds):
                raise CannotMeasureError(
                    f"{self.row.label} is skipped at {label}: {rounds[0].skipped}"
                )
            if (
                self._follows_a_counter
                and rounds[0].samples
                and self.metric not in rounds[0].counters
            ):
                offered = ", ".join([VALUE, *sorted(rounds[0].counters)])
                raise UsageError(
                    f"{self.row.label} has no metric {self.metric!r}. It has: {offered}."
                )
        if len(trials) >= _TRIES and all(r.failure for rounds in ends.values() for r in rounds):
            failure = ends[0][0].failure
            assert failure
            raise CannotMeasureError(
                f"{self.row.label} fails at both ends. At {line[0].label} "
                f"({failure.cause}): {failure.message}"
            )


def unmeasured(searches: Sequence[SearchResult]) -> tuple[Unmeasured, ...]:
    """Return the revisions that never worked, by their error. One that was sought is left out."""
    alike: dict[object, dict[str, str]] = defaultdict(dict)
    for search in searches:
        last_rounds = {at: round for trial in search.trials for at, round in trial.rounds.items()}
        is_sought = search.failure and search.progress.steps and _kind_of(search.failure)
        for position, round in sorted(last_rounds.items()):
            failure = round.failure or Failure("unknown", f"skipped: {round.skipped}")
            if _has_never_worked(search.trials, position) and _kind_of(failure) != is_sought:
                alike[_kind_of(failure)[1]][search.line[position].label] = failure.message
    return tuple(Unmeasured(tuple(each), next(iter(each.values()))) for each in alike.values())


def _turns_of(trials: Sequence[Trial], last: int) -> Turns:
    """Those that compared the two ends."""
    return [(x.rounds[0], x.rounds[last]) for x in trials if x.rounds.keys() == {0, last}]


def _row_of(trial: Trial) -> Row:
    return next(iter(trial.rounds.values())).row


def _has_never_worked(trials: Sequence[Trial], position: int) -> bool:
    rounds = [trial.rounds[position] for trial in trials if position in trial.rounds]
    return bool(rounds) and not any(round.samples for round in rounds)


def _failure_of_an_end(trials: Sequence[Trial], last: int) -> Failure | None:
    """The failure of the one end that has always failed, if exactly one has."""
    ends = ([trial.rounds[end] for trial in trials if end in trial.rounds] for end in (0, last))
    failing = [rounds for rounds in ends if rounds and all(round.failure for round in rounds)]
    return failing[0][0].failure if len(failing) == 1 else None


def _fails_like(round: Round, failure: Failure) -> float | None:
    """1 if the round failed in this way, 0 if it worked, and otherwise None."""
    if round.failure is None:
        return 0 if round.samples else None
    return 1 if _kind_of(round.failure) == _kind_of(failure) else None


def _kind_of(failure: Failure) -> tuple[str, str]:
    """A failure's cause and first line, without the paths and numbers that vary by revision."""
    return failure.cause, _PATHS_AND_NUMBERS.sub("", failure.message.partition("\n")[0])


def _opening_cost(trials: Sequence[Trial]) -> float:
    """The cost of opening a revision, in rounds. The first turn, with its start-up, is ignored."""
    seen: set[int] = set()
    openings = []
    for trial in trials:
        if seen and (new := trial.rounds.keys() - seen):
            openings.append(
                trial.opening / len(new) + max(r.counting for r in trial.rounds.values())
            )
        seen.update(trial.rounds)
    durations = [r.duration - r.counting for t in trials for r in t.rounds.values() if r.samples]
    if not (openings and durations):
        return 0.0
    return statistics.median(openings) / max(statistics.median(durations), 1e-3)


def _status(line: Sequence[Subject], progress: Progress, turns: int) -> str:
    assert progress.next_turn
    positions, purpose = progress.next_turn.positions, progress.next_turn.purpose
    first, last = (line[at].label for at in (positions * 2)[:2])
    turn, left = f"(turn {turns + 1})", len(progress.likeliest)
    if line[0].packages is not None:
        if purpose == "ends" and positions == (0, len(line) - 1):
            return f"Comparing the old packages with the new {turn}"
        if purpose == "confirm":
            return f"Confirming {last} {turn}"
        return f"Trying {last} " + (f"({left} of {len(line) - 1} packages left)" if left else turn)
    if purpose == "confirm":
        return f"Confirming {last} against {first} {turn}"
    if purpose == "ends":
        return f"Comparing {first} with {last} {turn}"
    if not left:
        return f"Looking at {first} {turn}"
    first, last = (line[progress.likeliest[i]].label for i in (0, -1))
    return f"Probably among {left} of {len(line) - 1}: {first}" + f" to {last}" * (left > 1)
