"""Take turns for every command: in slices where that does not change the work, else whole."""

import dataclasses
import logging
import math
import secrets
import statistics
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, pairwise, permutations
from operator import mul

from msgspec.structs import replace

from stepwatch.errors import CannotMeasureError
from stepwatch.measure import capacity
from stepwatch.measure.deadline import Budget
from stepwatch.measure.executor import Executor, Task, has_cuda_param
from stepwatch.measure.lanes import in_lanes
from stepwatch.measure.open_revision import OpenRevision
from stepwatch.measure.opening import TRANSIENT, Opener, Subject
from stepwatch.measure.options import Options
from stepwatch.measure.processes import Message
from stepwatch.measure.replies import footprint_from
from stepwatch.measure.row_inspector import RowInspector
from stepwatch.measure.sharing import (
    BESIDE_A_PARTNER,
    REVISIONS_AT_ONCE,
    Sharing,
    unexpected_behaviour,
)
from stepwatch.measure.training.stepper import MOST_ALIVE, Stepper, StepsToProfile
from stepwatch.measure.turn_parts import Part, RowState, SubjectState, groups_of
from stepwatch.measure.turns import Turn
from stepwatch.model.footprints import Footprint
from stepwatch.model.records import (
    FIRST_STEP,
    Attempt,
    Benchmark,
    Failure,
    Lock,
    Method,
    Round,
    Row,
)
from stepwatch.stats.stopping import Renewal
from stepwatch.store.log import now

log = logging.getLogger(__name__)

Taken = tuple[Turn, dict[str, Round]]
"""Rounds that are partners, by their subject's key. A long turn is taken in several parts."""

_MOST_OPEN = REVISIONS_AT_ONCE + 4  # With their anchors.
_SECONDS_UNSTORED = 10.0
_TRIES_IN_SLICES = 2
_SAMPLING_PER_IMPORT = {
    Renewal.NO: math.inf,
    Renewal.IF_CHEAP: 2,
    Renewal.SOON: 0.5,
    Renewal.NOW: 0,
}
"""Imports are renewed once sampling has taken this multiple of the import time."""


class Sampler:
    def __init__(
        self, opener: Opener, executor: Executor, options: Options, env: str, budget: Budget
    ) -> None:
        self._opener = opener
        self._executor = executor
        self._options = options
        self._cores = capacity.lane_cores(capacity.usable_cpus())
        self._can_slice = capacity.can_slice()
        self._rows: dict[Row, RowState] = defaultdict(RowState)
        self._recent: dict[str, None] = {}
        self._name = secrets.token_hex(6)
        self._turns = 0
        self._sampling_seconds = 0.0
        self.env = env
        self.budget = budget
        self.lanes = len(self._cores) if options.attributes.get("share_core", True) else 1
        self._inspector = RowInspector(executor, options, self.lanes, budget)
        self._stepper = Stepper(executor, self.lanes, self._cores[0] if self._can_slice else None)
        self.locks: dict[str, Lock] = {}
        self.benchmarks: dict[str, Benchmark] = {}
        self.reasons: dict[Row, str] = {}
        """Why a row's last turn was not in slices."""
        self.rounds = 0

    @property
    def ready(self) -> Collection[str]:
        return self._recent.keys()

    @property
    def load(self) -> str:
        """A unique name for the current load."""
        return f"{self._name}.{self._opener.load}"

    @property
    def load_seconds(self) -> float:
        return self._opener.load_seconds + self._stepper.starting_seconds

    @property
    def loading_seconds(self) -> float:
        """The longest that one of the open revisions took to import."""
        return max((each.importing for each in self._opener.opened.values()), default=0)

    def open(self, *subjects: Subject) -> list[OpenRevision]:
        """Build and import these subjects, closing the least recently used to make room."""
        for subject in subjects:
            self._recent.pop(subject.key, None)
            self._recent[subject.key] = None
        self.keep_only(list(self._recent)[-max(_MOST_OPEN, len(subjects)) :])
        opened = self._opener.open(subjects, self.lanes)
        for each in opened:
            self.benchmarks |= each.benchmarks
            if each.runnable:
                self.locks[each.runnable.python.lock.id] = each.runnable.python.lock
        return opened

    def keep_only(self, keys: Collection[str]) -> None:
        if any(key not in keys for key in self._recent):
            self._recent = {key: None for key in self._recent if key in keys}
            self._opener.keep_only(keys)

    def renew_imports(self, renewal: Renewal) -> None:
        """Start a new load if one is due, so that the random effects of imports average out."""
        if self._sampling_seconds > _SAMPLING_PER_IMPORT[renewal] * max(self.load_seconds, 1e-9):
            self._opener.load += 1
            self._sampling_seconds = self._opener.load_seconds = 0.0
            self._stepper.starting_seconds = 0.0

    def rows(self, subjects: Sequence[Subject]) -> list[Row]:
        """The rows of these subjects that `--bench` selects. Raises if there is none."""
        opened = self.open(*subjects)
        if rows := self._options.rows_of(self.benchmarks.values()):
            return sorted(rows)
        for subject, each in zip(subjects, opened, strict=True):
            for module, failure in each.failures.items():
                raise CannotMeasureError(
                    f"{module or 'The suite'} cannot run at {subject.label} "
                    f"({failure.cause}): {failure.message}"
                )
        raise self._options.no_match(list(self.benchmarks))

    def take(self, turns: Sequence[Turn]) -> Iterator[Taken]:
        """Yield each turn's rounds, with no role yet. A subject without the row has no `launch`."""
        waiting: list[Part] = []
        start, loading = time.monotonic(), self.load_seconds
        stored, in_use = start, set[str]()
        for turn in turns:
            keys = {subject.key for subject in turn.subjects}
            # Opening more would close revisions that are still to be sampled.
            if len(in_use | keys) > _MOST_OPEN or time.monotonic() > stored + _SECONDS_UNSTORED:
                yield from self._take_side_by_side(waiting)
                waiting, stored, in_use = [], time.monotonic(), set()
            if not self._has_time_for(turn):
                continue
            in_use |= keys
            absent, parts = self._divide(turn, math.ceil(self.lanes / len(turns)))
            if absent:
                yield turn, absent
            for part in parts:
                if part.sharing.side_by_side:
                    waiting.append(part)
                elif self.benchmarks[turn.row.benchmark].is_stepwise:
                    yield turn, self._take_steps(part)
                elif rounds := self._take_alone(part):
                    yield turn, rounds
        yield from self._take_side_by_side(waiting)
        self._sampling_seconds += time.monotonic() - start - (self.load_seconds - loading)

    def lanes_for(self, row: Row, most: float = math.inf) -> int:
        """How many turns of a row can be taken in the time of one: at least 1, at most `most`."""
        return int(max(1, min(self.lanes, most))) if self._runs_side_by_side(row) else 1

    def footprint(self, row: Row, key: str) -> Footprint | None:
        """Return what the row used when it was last counted at that subject."""
        return self._rows[row].subjects[key].footprint

    def counters(self, row: Row, key: str) -> dict[str, float]:
        """Return the row's counters from when its calls were last counted at that subject."""
        return self._rows[row].subjects[key].counters

    def glance(self, row: Row, subjects: Sequence[Subject], seconds: float) -> list[Message]:
        """Make one cold call per side, for at most `seconds`. Replies are empty if it cannot."""
        job = {"job": "glance", "seconds": seconds}
        tasks = [Task(each, row, job) for each in self.open(*subjects) if _offers(each, row)]
        if len(tasks) < len(subjects) or tasks[0].benchmark.timeraw or has_cuda_param(row):
            return [{} for _ in subjects]
        if tasks[0].benchmark.is_stepwise:
            return [{} for _ in subjects]
        self._stepper.end()
        if any(self._executor.ready(task.opened, task.benchmark) for task in tasks):
            return [{} for _ in subjects]
        return self._inspector.glance(tasks)

    def profile(self, row: Row, subject: Subject, view: Message) -> Message:
        """Take one view of a call, alone, since profilers need a core too."""
        (opened,) = self.open(subject)
        if (unsampled := self._failed_or_skipped(opened, row)) is not None:
            failure = unsampled.failure
            return {"skipped": failure.message if failure else unsampled.skipped}
        self._stepper.end()
        return self._executor.profile(opened, row, view | self.steps_to_profile(row)._asdict())

    def steps_watched(self, row: Row) -> int:
        return self._stepper.steps_watched.get(row, 0)

    def steps_to_profile(self, row: Row) -> StepsToProfile:
        return self._stepper.profiling(row)

    def try_tests(self, subject: Subject, files: Sequence[list[str]], job: Message) -> Message:
        """Run ordinary tests untimed. A revision that lacks a package may get it, and try again."""
        reply = self._executor.try_tests(self.open(subject)[0], files, job)
        lacking = [Failure("import", text) for text in reply.get("unimportable", {}).values()]
        if self._opener.try_other_packages({subject.key: lacking}):
            return self.try_tests(subject, files, job)
        return reply

    def add_tests(self, nodes: Sequence[str]) -> None:
        self._opener.add_tests(nodes)

    def _runs_side_by_side(self, row: Row) -> bool:
        looks = self._inspector.looks(row)
        may_slice = bool(looks) and not self.reasons.get(row)
        return may_slice and self._inspector.sharing(looks).side_by_side

    def _has_time_for(self, turn: Turn) -> bool:
        return time.monotonic() < turn.latest

    def _divide(self, turn: Turn, lanes: int) -> tuple[dict[str, Round], list[Part]]:
        """The rounds of those that cannot be sampled, and the parts of the turn for the others."""
        row, state, absent, usable = turn.row, self._rows[turn.row], {}, {}
        labels = ", ".join(dict.fromkeys(s.label for s in turn.subjects))
        log.info("%s at %s", row.label, labels, extra=TRANSIENT)
        self._stepper.end(but=row)
        for subject, opened in zip(turn.subjects, self.open(*turn.subjects), strict=True):
            if unsampled := self._failed_or_skipped(opened, row):
                absent[subject.key] = unsampled
                self.rounds += 1
            else:
                usable[subject.key] = opened
        if usable and self.benchmarks[row.benchmark].is_stepwise:
            alive = Sharing(partners=MOST_ALIVE)
            return absent, [Part(turn, x, alive, {}) for x in groups_of([*usable], alive, 1)]
        reason = self._reason_for_whole_turns(row, usable.values())
        inspected, counted = {} if reason else self._inspector.look_at(turn, usable), {}
        if self._may_work_with_other_packages({key: x.round for key, x in inspected.items()}):
            return self._divide(turn, lanes)
        for key, (round, collects, footprint) in inspected.items():
            if round.failure or round.skipped is not None:
                absent |= self._stamp_turn({key: round}, "turns")
            else:
                counted[key] = round
                number = state.subjects[key].number
                state.subjects[key] = SubjectState(number, True, collects, footprint)
        keys = [key for key in usable if key not in absent]
        looks = self._inspector.looks(row, keys)
        complete = not reason and len(looks) == len(keys) > 1
        sharing = self._inspector.sharing(looks) if complete else Sharing(reason or "has no look")
        if turn.rough and len(keys) == 1 and self._runs_side_by_side(row):
            sharing = dataclasses.replace(sharing, side_by_side=True)
        elif len(turn.subjects) > 1:
            self.reasons[row] = sharing.reason
        state.turns += 1
        # Back and forth, so that drift within a turn favours no one.
        order = -1 if state.turns % 2 else 1
        return absent, [
            Part(turn, group[::order], own, counted)
            for stretch, own in self._inspector.stretches(row, keys, sharing)
            for group in groups_of(stretch, own, lanes)
        ]

    def _failed_or_skipped(self, opened: OpenRevision, row: Row) -> Round | None:
        lock = opened.runnable.python.lock.id if opened.runnable else None
        round = Round(opened.revision.id, self.env, row, now(), lock=lock, turn=self._next_turn())
        if _offers(opened, row):
            failure = self._executor.ready(opened, opened.benchmarks[row.benchmark])
            launch = "fork" if self._opener.forks else "fresh"
            return replace(round, failure=failure, launch=launch) if failure else None
        attempt = Attempt(opened.revision.id, self.env, 0, "", failures=opened.failures)
        if failure := attempt.failure_of(row.benchmark):
            return replace(round, failure=failure)
        return replace(round, skipped="the suite does not offer it at this revision")

    def _reason_for_whole_turns(self, row: Row, revisions: Collection[OpenRevision]) -> str:
        """Why the row cannot be sliced, as far as is known without a look. Else empty."""
        benchmarks = [each.benchmarks[row.benchmark] for each in revisions]
        if len(benchmarks) < 2:
            return "has no partner"
        if not self._can_slice:
            return "needs scheduler statistics that this system does not report"
        if has_cuda_param(row):
            return "uses a GPU"
        if not benchmarks[0].is_a_time:
            return "is no time"
        if not all(map(self._options.shares_core, benchmarks)):
            return "has share_core off, or a timer of its own"
        return self._rows[row].whole_turns

    def _take_side_by_side(self, parts: Sequence[Part]) -> Iterator[Taken]:
        def work(number: int, lane: int) -> list[Message] | None:
            part = parts[number]
            if not self._has_time_for(part.turn):
                return []
            if len(part.keys) > 1:
                return self._in_slices(part, lane)
            reply = self._executor.perform(self._task(part, part.keys[0]), lane)
            return [reply] if "samples" in reply else None

        again = []
        if parts:
            self._stepper.end()
        for number, replies in in_lanes(work, range(len(parts)), self.lanes, self.budget):
            if replies and not self._slicing_problem(parts[number], replies):
                yield parts[number].turn, self._as_rounds(parts[number], replies)
            elif replies != []:
                again.append(parts[number])
        for part in again:
            if rounds := self._take_alone(part, tries=_TRIES_IN_SLICES - 1):
                yield part.turn, rounds

    def _take_alone(self, part: Part, tries: int = _TRIES_IN_SLICES) -> dict[str, Round]:
        """Take a part while nothing else runs. If slices fail, take whole turns instead."""
        row, state, problem = part.turn.row, self._rows[part.turn.row], ""
        subjects = [subject for subject in part.turn.subjects if subject.key in part.keys]
        for _ in range(0 if part.sharing.reason or state.whole_turns else tries):
            replies = self._in_slices(part, 0)
            if not (problem := self._slicing_problem(part, replies)):
                assert replies
                return self._as_rounds(part, replies)
        if problem:
            state.whole_turns = self.reasons[row] = problem
        if not self._has_time_for(part.turn):
            return {}
        while True:
            # A round may have killed its revision's process, which then imports anew.
            opened = zip(subjects, self.open(*subjects), strict=True)
            if absent := {
                s.key: x for s, each in opened if (x := self._failed_or_skipped(each, row))
            }:
                return absent
            replies = [self._executor.perform(self._task(part, key)) for key in part.keys]
            if not self._executor.needs_fresh_process(row, replies):
                rounds = self._as_rounds(part, replies)
                if not self._may_work_with_other_packages(rounds):
                    return rounds

    def _take_steps(self, part: Part) -> dict[str, Round]:
        row = part.turn.row
        job = {"job": "steps", "traced": bool(part.turn.traced)}
        tasks = [Task(self._opener.opened[key], row, job) for key in part.keys]
        replies = self._stepper.take(tasks, restarts=part.turn.metric == FIRST_STEP)
        rounds = dict(zip(part.keys, map(self._executor.as_round, tasks, replies), strict=True))
        for key, task in zip(part.keys, tasks, strict=True):
            self._rows[row].subjects[key].footprint = self._stepper.footprints.get(
                (row, task.opened)
            )
        self.reasons[row] = BESIDE_A_PARTNER * (row in self._stepper.one_at_a_time)
        return self._stamp_turn(rounds, "turns" if self.reasons[row] else "steps")

    def _may_work_with_other_packages(self, rounds: dict[str, Round]) -> bool:
        failures = {key: [each.failure] for key, each in rounds.items() if each.failure}
        return self._opener.try_other_packages(failures)

    def _slicing_problem(self, part: Part, replies: Sequence[Message] | None) -> str:
        if replies is None:
            return BESIDE_A_PARTNER
        if self._executor.needs_fresh_process(part.turn.row, replies):
            return "imports as it runs"
        looks = self._inspector.looks(part.turn.row, part.keys)
        sliced = (each for each in zip(replies, looks, strict=False) if "shared" in each[0])
        reasons = (unexpected_behaviour(reply, part.sharing, look) for reply, look in sliced)
        return next(filter(None, reasons), "")

    def _in_slices(self, part: Part, lane: int) -> list[Message] | None:
        looks = self._inspector.looks(part.turn.row, part.keys)
        sharing = {
            "core": self._cores[lane] if part.sharing.pinned else None,
            "call_seconds": min(look.call_seconds for look in looks),
            "as_family": part.sharing.as_family,
            "stops_clocks": part.sharing.stops_clocks,
        }
        known = self._rows[part.turn.row].lengths
        lengths = accumulate((known.get(pair, 1) for pair in pairwise(part.keys)), mul, initial=1.0)
        tasks = [
            self._task(part, key, sharing=sharing, length=length)
            for key, length in zip(part.keys, lengths, strict=True)
        ]
        patience = 2 + 10 * max(look.duration for look in looks)
        return self._executor.perform_in_slices(tasks, lane, patience)

    def _task(self, part: Part, key: str, **more: object) -> Task:
        seen = self._rows[part.turn.row].subjects[key]
        is_due = not seen.counted or key in part.turn.recount
        job = {
            "job": "sample",
            "attributes": {"number": seen.number} if seen.number else {},
            "count": key not in part.looks and is_due,
            "traced": key in part.turn.traced,
            "collects": seen.collects,
        }
        return Task(self._opener.opened[key], part.turn.row, job | more)

    def _as_rounds(self, part: Part, replies: Sequence[Message]) -> dict[str, Round]:
        method: Method = "slices" if "shared" in replies[0] else "turns"
        rounds = {}
        for key, reply in zip(part.keys, replies, strict=True):
            round = self._executor.as_round(self._task(part, key), reply)
            seen = self._rows[part.turn.row].subjects[key]
            if round.samples:
                seen.number, seen.counted = round.number or seen.number, True
                seen.collects |= bool(reply.get("collects"))
                seen.footprint = footprint_from(reply) or seen.footprint
                if look := part.looks.get(key):
                    round = replace(
                        round,
                        counters=look.counters | round.counters,
                        counting=look.duration,
                        duration=look.duration + round.duration,
                    )
                    part.looks[key] = replace(look, duration=0)  # Two parts may share a revision.
                seen.counters = round.counters if "calls" in round.counters else seen.counters
            rounds[key] = round
        if method == "slices":
            seconds = {key: _sample_seconds(x) for key, x in zip(part.keys, replies, strict=True)}
            lengths = self._rows[part.turn.row].lengths
            lengths.update(((a, b), seconds[b] / seconds[a]) for a, b in permutations(seconds, 2))
        return self._stamp_turn(rounds, method)

    def _stamp_turn(self, rounds: dict[str, Round], method: Method) -> dict[str, Round]:
        self.rounds += len(rounds)
        turn, load = self._next_turn(), self.load
        return {key: replace(r, turn=turn, method=method, load=load) for key, r in rounds.items()}

    def _next_turn(self) -> str:
        self._turns += 1
        return f"{self._name}.{self._turns}"


def _sample_seconds(reply: Message) -> float:
    """How long one sample kept the core. The stopwatch does not run for the briefest."""
    samples = reply["samples"]
    brief = statistics.median(samples) * (reply["number"] or 1)
    return float(max(reply["shared"]["seconds"] / len(samples) or brief, 1e-9))


def _offers(opened: OpenRevision, row: Row) -> bool:
    benchmark = opened.benchmarks.get(row.benchmark)
    return benchmark is not None and row in benchmark.rows()
