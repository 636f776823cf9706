"""Keep one row's scripts alive, and let them take the same steps in turn."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from stepwatch.measure.executor import Executor, Task
from stepwatch.measure.open_revision import OpenRevision
from stepwatch.measure.processes import Message
from stepwatch.measure.training.pace import Pace, steps_of_the_shortest, warming_steps
from stepwatch.measure.training.record import StepRecord, measurements
from stepwatch.measure.training.script import Ended, LiveScript
from stepwatch.model.footprints import Footprint, joined
from stepwatch.model.records import COMPILE_SECONDS, FIRST_STEP, Row
from stepwatch.store.log import now

MOST_ALIVE = 4

_MOST_WARM_UPS = 5
_MOST_PROFILED_CALLS = 10_000


class StepsToProfile(NamedTuple):
    warm_up: int
    steps: int
    """Those that make one call."""
    calls: int
    """How many the script has room for."""
    ranks: int


@dataclass
class _Company:
    """Scripts that began together, and have all taken the same steps."""

    tasks: Sequence[Task]
    scripts: list[LiveScript] = field(default_factory=list)
    records: list[StepRecord] = field(default_factory=list)
    is_new: bool = True
    is_plain: bool = True
    """Whether they began in new interpreters, and so show the true time to the first step."""
    turns: int = 0
    steps_left: float = 0
    """As far as the trials have shown. What follows the last step may take any time."""

    def serves(self, tasks: Sequence[Task]) -> bool:
        is_same = {(x.opened, x.row) for x in tasks} == {(x.opened, x.row) for x in self.tasks}
        return is_same and all(each.is_alive for each in self.scripts)

    def take_turn(self, steps: int, core: int | None) -> None:
        self.turns, self.steps_left = self.turns + 1, self.steps_left - steps
        # Back and forth, so that drift favours no one.
        order = self.scripts[:: -1 if self.turns % 2 else 1]
        reports = {script: script.advance(steps, core) for script in order}
        for script, record in zip(self.scripts, self.records, strict=True):
            record.turns.append(reports[script])


class Stepper:
    def __init__(self, executor: Executor, lanes: int, core: int | None) -> None:
        self._executor, self._lanes, self._core = executor, lanes, core
        self._company: _Company | None = None
        self._started: set[tuple[object, ...]] = set()
        self._paces: dict[Row, Pace] = {}
        self._warm_ups: dict[Row, int] = {}
        self.footprints: dict[tuple[Row, OpenRevision], Footprint] = {}
        self.steps_watched: dict[Row, int] = {}
        """The longest run in which a rare cost would have shown."""
        self.one_at_a_time: set[Row] = set()
        """The rows whose scripts cannot be alive together, as when each fills a GPU."""
        self.starting_seconds = 0.0
        """The time that new interpreters have taken to warm up, which the caller may reset."""

    def profiling(self, row: Row) -> StepsToProfile:
        """What it takes to profile whole periods of a row that has been measured."""
        pace, warm_up = self._paces.get(row), self._warm_ups.get(row, 1)
        if not pace:
            return StepsToProfile(warm_up, 1, 1, 1)
        steps = min(math.ceil(pace.turn / pace.period) * pace.period, pace.stretch)
        # The first view of a row makes one call more than it watches.
        calls = int(min(pace.most / steps - 1, _MOST_PROFILED_CALLS))
        return StepsToProfile(warm_up, steps, max(calls, 1), pace.ranks)

    def take(self, tasks: Sequence[Task], *, restarts: bool) -> list[Message]:
        """Return a reply for each task, with one sample: the mean step of the next stretch."""
        row = tasks[0].row
        if restarts:
            self.end()
            self._started.clear()
        if row not in self.one_at_a_time:
            replies = self._together(tasks)
            if len(tasks) == 1 or all("samples" in each for each in replies):
                return replies
        replies = [self._alone(task) for task in tasks]
        if all("samples" in each for each in replies):
            self.one_at_a_time.add(row)
        return replies

    def end(self, but: Row | None = None) -> None:
        """Other rows reset the checkouts that the scripts work in, so they must end before."""
        if self._company and self._company.tasks[0].row != but:
            company, self._company = self._company, None
            for script in company.scripts:
                script.close()

    def _alone(self, task: Task) -> Message:
        self.end()
        (reply,) = self._together([task])
        self.end()
        return reply

    def _together(self, tasks: Sequence[Task]) -> list[Message]:
        start, starting = time.monotonic(), self.starting_seconds
        if not (self._company and self._company.serves(tasks)):
            self.end()
        company = self._company = self._company or _Company(tasks)
        try:
            replies = self._next_stretch(company)
        except BaseException:
            self.end()
            raise
        if replies is None:
            return self._together(tasks)
        by_revision = dict(zip((task.opened for task in company.tasks), replies, strict=True))
        facts = {"duration": (time.monotonic() - start) / len(tasks), "launch": "fresh"}
        # Planners leave this out when they work out what the next turn will take.
        facts["counting"] = (self.starting_seconds - starting) / len(tasks)
        return [by_revision[task.opened] | facts for task in tasks]

    def _next_stretch(self, company: _Company) -> list[Message] | None:
        """None if the scripts have come to their end, and must begin again."""
        row, started, taken = company.tasks[0].row, now(), 0
        try:
            if company.is_new:
                self._start(company)
            pace = self._paces[row]
            if company.steps_left < (1 if company.is_new else pace.stretch):
                raise Ended
            stretch = int(min(pace.stretch, company.steps_left))
            # A thread that was moved might land on the core of its own helper.
            core = self._core if all(each.works_alone for each in company.records) else None
            while taken < stretch:
                company.take_turn(steps := min(pace.turn, stretch - taken), core)
                taken += steps
        except Ended:
            self.end()
            failures = [each.failure for each in company.scripts]
            if any(failures) or (company.is_new and not taken):
                unknown = {"skipped": "it ends before it has warmed up"}
                failures += [None] * (len(company.tasks) - len(failures))
                return [({"failure": x} if x else unknown) | {"started": started} for x in failures]
            if not company.is_new:
                return None
        return [reply | {"started": started} for reply in self._replies(company, taken)]

    def _start(self, company: _Company) -> None:
        start, row = time.monotonic(), company.tasks[0].row
        imports = {(task.opened, task.opened.load, row) for task in company.tasks}
        company.is_plain = not imports <= self._started
        self._started |= imports
        for first in range(0, len(company.tasks), self._lanes):
            for task in company.tasks[first : first + self._lanes]:
                company.scripts.append(self._executor.start_script(task, plain=company.is_plain))
            for script in company.scripts[first:]:
                script.reach_first_step()
        trials = [each.trial for each in company.scripts]
        company.steps_left = steps_of_the_shortest(trials)
        self.steps_watched[row] = min(len(each.steps) for each in trials)
        company.records = [StepRecord() for _ in trials]
        steps = self._warm_ups.setdefault(row, warming_steps(trials))
        for _ in range(_MOST_WARM_UPS):
            company.take_turn(steps, None)
            compiles = any(rank.compiling for each in company.records for rank in each.turns[-1])
            if not compiles or company.steps_left < 3 * steps:
                break
        pace = self._paces.get(row) or Pace.of(company.records, company.steps_left)
        self._paces[row] = pace.having_seen(each.steps for each in trials)
        untraced = (
            x.job["traced"] and (row, x.opened) not in self.footprints for x in company.tasks
        )
        if any(untraced) and company.steps_left > 1:
            self._trace(company)
        self.starting_seconds += (time.monotonic() - start) * company.is_plain

    def _trace(self, company: _Company) -> None:
        """One more warm-up, of whole periods, shows which of the project's functions steps run."""
        row = company.tasks[0].row
        profiling = self.profiling(row)
        steps = profiling.steps if profiling.calls > 1 else 1
        company.steps_left -= steps
        for task, script in zip(company.tasks, company.scripts, strict=True):
            reports = script.advance(steps, None, "footprint")
            self.footprints[row, task.opened] = joined(
                [x.footprint for x in reports if x.footprint]
            )

    def _replies(self, company: _Company, taken: int) -> list[Message]:
        row, runs = company.tasks[0].row, [each.steps for each in company.records]
        pace = self._paces[row] = self._paces[row].having_seen(runs).adapted_to(company.records)
        self.steps_watched[row] = max(self.steps_watched[row], len(runs[0]))
        # A cost that is rarer than was thought is spread over the steps since the last one.
        steps = min(max(taken, pace.period), len(runs[0]) - self._warm_ups[row])
        records = [each.last(steps) for each in company.records]
        replies = []
        for script, record, (value, counters) in zip(
            company.scripts, records, measurements(records), strict=True
        ):
            if not company.is_new:  # It would only repeat what the start has shown.
                counters.pop(COMPILE_SECONDS, None)
            elif company.is_plain:
                counters[FIRST_STEP] = script.first_step_seconds
            reply = {"samples": [value], "number": len(record.steps), "counters": counters}
            replies.append(reply | {"sampling": value * taken, "imported": True})
        company.is_new = False
        return replies
