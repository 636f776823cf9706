"""Watch a benchmark alone and untimed: what it does, and whose code it runs."""

from __future__ import annotations

import contextlib
import re
import signal
import sys
import time
from types import CodeType
from typing import Any, Callable, Iterator

from . import clocks, counted_call, counters, forking, gpu
from .channel import Message
from .claims import Claims
from .footprints.tracing import Recording
from .stopwatch import blocked_count, family_time, queued_seconds
from .suites.asv import Benchmark

_CLOCK = re.compile(
    r"<built-in method (time\.(time|perf_counter|monotonic|clock_gettime)|(utc)?now)"
)
_SPEED_UP = 1000
_STALLS = 4
_HARD_STALL = 5
_STEADY_WORK = 0.03
_BUSY_SHARE, _FEWEST_CALLS = 0.1, 4
_SHORTEST_STALL, _LONGEST_STALL = 0.00025, 0.02


class Look:
    """Observes a counted call, after one that warms up unless the row's counts repeat without."""

    def __init__(self, benchmark: Benchmark, task: Message) -> None:
        self._benchmark = benchmark
        self._task = task
        self._claims = Claims(task["folder"])
        self._inherited = _inherited_memory(task)
        self._first: Message = {}
        # The first call may start the threads and workers that the second uses.
        begins_anew = benchmark.once or benchmark.timeraw or benchmark.works_in_children
        self._recording = None if begins_anew else Recording(task)

    def apart(self, work: Callable[[], Message]) -> Message:
        """Do `work`, in a copy of this process if the benchmark can be called only once."""

        def watched() -> Message:
            answer = work()
            claims = [*self._claims.found(), *answer.get("claims", ())]
            peak = max(counters.peak_memory() or 0, counters.peak_memory_of_children())
            return {**answer, "claims": claims, "peak": peak}

        is_copied = self._benchmark.once and forking.is_safe()
        answer = forking.in_a_copy(watched) if is_copied else watched()
        self._first = self._first or answer
        return answer

    def first_call(self) -> Message:
        """Make the call that warms up, if one is needed. Runs between a setup and a teardown."""
        benchmark, repeats = self._benchmark, self._task["counts_repeat"]
        # A child's calls are counted apart, and a tracked value must come from a plain call.
        may_be_spared = benchmark.type == "time" and not benchmark.works_in_children
        facts: Message = {}
        self._claims.note_open_files()
        if not (benchmark.timeraw or (repeats and may_be_spared)):
            profile = counters.call_counter() if repeats is None and may_be_spared else None
            with _watching(facts.setdefault("first", {})):
                value = profile.runcall(benchmark.call) if profile else benchmark.call()
            facts["first_calls"] = profile and counters.calls_in(profile)
            facts["reported"] = self._reported(value)
        self._claims.note_open_files()
        return {**facts, "own_clock": benchmark.has_own_clock, "gpu": gpu.in_use()}

    def count(self) -> Message:
        facts = self.apart(self._counted_call)
        reads, seconds = facts["clock_reads"], facts["again"]["seconds"]
        # Revisions that read the clock about as often as one that was tried need no trial.
        tried = any(each / 3 <= reads <= each * 3 for each in self._task["harmless_reads"])
        busiest = facts.pop("busiest")
        if reads and (reported := facts.get("reported") or self._first.get("reported")):
            # Phases are scaled to the value, so one revision's trial of their clock will do.
            if not (self._task["harmless_reads"] and all(x.startswith("phase:") for x in reported)):
                facts["sped_up"] = self.apart(self._when_sped_up)["reported"]
        elif reads and not tried and seconds > _STALLS * _SHORTEST_STALL:
            stalled = self.apart(lambda: self._when_stalled(seconds, busiest, 1))
            facts["stalled_calls"] = stalled["calls"]
            if self._benchmark.once and abs(stalled["share_done"] - 1) > _STEADY_WORK:
                facts["share_done"] = self._share_done(seconds, busiest)
        return {
            **facts,
            "claims": sorted({*self._first["claims"], *facts["claims"], *self._claims.found()}),
            "memory": max(self._first["peak"], facts["peak"]) - self._inherited,
        }

    def _reported(self, value: Any) -> dict[str, float]:
        """The numbers that the benchmark works out itself, by their metric."""
        reported = self._benchmark.own_counters()
        if self._benchmark.type == "track" and hasattr(value, "__float__"):
            reported["value"] = float(value)
        return reported

    def _when_sped_up(self) -> Message:
        """Call it with Python's clocks far too fast. The times that it takes by them then grow."""
        with contextlib.suppress(Exception), self._benchmark.prepared():
            with clocks.following(clocks.sped_up(_SPEED_UP)):
                value = self._benchmark.call()
            return {"reported": self._reported(value)}
        return {"reported": {}}

    def _share_done(self, seconds: float, busiest: dict[str, int]) -> float:
        """With long pauses. A script that draws at random may do less without any, too."""

        def share(partners: int) -> float:
            trial = self.apart(lambda: self._when_stalled(seconds, busiest, partners))
            return float(trial["share_done"])

        paused = share(_HARD_STALL)
        return paused / max(min(share(0), 1), paused) if 0 < paused < 1 else paused

    def _counted_call(self) -> Message:
        if self._benchmark.timeraw:
            counted = counted_call.observe_raw(self._benchmark, self._task)
            return {**counted, "clock_reads": 0, "busiest": {}}
        profile = counters.call_counter()
        watched: Message = {}
        facts: Message = {}

        @contextlib.contextmanager
        def around() -> Iterator[None]:
            modules = len(sys.modules)
            with _watching(watched):
                yield
            self._claims.note_open_files()
            facts.update(gpu=gpu.in_use(), imports=len(sys.modules) > modules)
            facts.update(
                {"reported": self._reported(None)} if self._benchmark.type == "time" else {}
            )

        recording = self._recording or Recording(self._task)
        counted = counted_call.count(self._benchmark, self._task, recording, profile, around)
        counted["claims"] = recording.claims_of_children()
        reads = sum(
            entry.callcount
            for entry in profile.getstats()
            if isinstance(entry.code, str) and _CLOCK.match(entry.code)
        )
        busiest = {
            _name_of(entry.code): entry.callcount
            for entry in profile.getstats()
            if entry.callcount >= _FEWEST_CALLS
            and entry.totaltime > _BUSY_SHARE * watched["seconds"]
        }
        return {**counted, **facts, "again": watched, "clock_reads": reads, "busiest": busiest}

    def _when_stalled(self, seconds: float, busiest: dict[str, int], partners: int) -> Message:
        """Count calls while pausing as partners would. Loops that watch the clock then do less.

        `share_done` is the least that is left of the calls of one of the `busiest` functions.
        """
        pause, stalls = min(seconds / _STALLS, _LONGEST_STALL), 0

        def stall(*_: object) -> None:
            nonlocal stalls
            stalls += 1
            time.sleep(pause * partners)
            # One that sets its own length has long ended by then.
            goes_on = partners == 1 or stalls * pause * partners < 2 * seconds + 2
            signal.setitimer(signal.ITIMER_REAL, pause if goes_on else 0)

        profile = counters.call_counter()
        with self._benchmark.prepared(), _alarm(pause, stall):
            profile.runcall(self._benchmark.call)
        made = {_name_of(entry.code): entry.callcount for entry in profile.getstats()}
        shares = (made.get(name, 0) / calls for name, calls in busiest.items())
        return {
            "calls": counters.calls_in(profile) - 3 * stalls,
            "share_done": min(shares, default=1),
        }


def _name_of(code: CodeType | str) -> str:
    if isinstance(code, str):
        return code
    return f"{code.co_filename}:{code.co_firstlineno}:{code.co_name}"


@contextlib.contextmanager
def _watching(seen: Message) -> Iterator[None]:
    """Note a block's own `seconds`, the part spent `blocked`, and the time of its `helpers`."""
    switches, queued = blocked_count(), queued_seconds()
    family, cpu, start = family_time(), time.thread_time(), time.perf_counter()
    yield
    end, cpu, family = time.perf_counter(), time.thread_time() - cpu, family_time() - family
    own = max(
        cpu, end - start - (queued_seconds() - queued) if blocked_count() > switches else 0, 1e-9
    )
    seen.update(seconds=own, blocked=own - cpu, helpers=family - cpu, start=start, end=end)


class _CutShort(BaseException):
    pass


def glance(benchmark: Benchmark, task: Message) -> Message:
    """One cold call, cut short if need be: its count and its footprint."""
    claims, inherited = Claims(task["folder"]), _inherited_memory(task)

    def cut(*_: object) -> None:
        claims.note_open_files()
        if not claims.found():  # Or it might leave half a file for later rounds to find.
            raise _CutShort

    profile, recording, seen = counters.call_counter(), Recording(task), {}
    try:
        with contextlib.suppress(_CutShort), _alarm(task["seconds"], cut):
            recording.set_up(benchmark)
            profile.runcall(benchmark.call)
            seen["calls"] = counters.calls_in(profile)
    finally:
        with contextlib.suppress(Exception):
            benchmark.tear_down()
    used = {"claims": claims.found(), "memory": (counters.peak_memory() or 0) - inherited}
    cut_short = {} if seen else {"partial": True, "foreign": False}
    return {**seen, **used, "footprint": {**recording.finish(profile), **cut_short}}


def _inherited_memory(task: Message) -> int:
    return (counters.peak_memory() or 0) if task["launch"] == "fork" else 0


@contextlib.contextmanager
def _alarm(seconds: float, handler: Callable[..., Any]) -> Iterator[None]:
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
