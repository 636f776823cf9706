"""Run a call under the one instrument that a task asks for."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import time
from typing import Any, Callable, ContextManager, Iterator

from .. import gpu
from ..channel import Message
from ..stopwatch import queued_seconds
from . import allocations, family
from .counting import Counter, ImportWatcher
from .operators import profiled_operators
from .sampling import CannotSample, Sampler

_PLAIN_SECONDS = 0.1
_BRIEF_CALL = 0.02
_SETUPS_PER_CALL = 3


class Subject:
    """A call, and what must surround it. With `cold`, only a process's first call counts."""

    def __init__(
        self,
        function: Callable[[], object],
        prepared: Callable[[], ContextManager[None]],
        task: Message,
    ) -> None:
        self.prepared = prepared
        self.cold: bool = task["cold"]
        self._function = function
        self._is_timed: bool = task["timed"]
        self._is_timed_stack: Callable[[str], bool] | None = task.get("is_timed_stack")
        self._clock = gpu.synchronised(time.perf_counter)

    def call(self) -> float:
        """Returns its seconds, with those of the work that it queued."""
        start = self._clock()
        self.observed_call()
        return self._clock() - start

    def observed_call(self) -> None:
        """Stacks are cut at this function's name, so the clock's waiting is in none of them."""
        pauses = self._is_timed and gc.isenabled()  # As timeit does.
        if pauses:
            gc.disable()
        try:
            self._function()
        finally:
            if pauses:
                gc.enable()

    def warm_up(self) -> None:
        if not self.cold:
            with self.prepared():
                self.call()

    def has_calls_left(self, made: int) -> bool:
        return not (self.cold and made)

    def calling_process(self) -> int:
        return os.getpid()

    def own_stacks(self, folded: str) -> str:
        """A row may time only a part of its call."""
        return "\n".join(filter(self._is_timed_stack, folded.splitlines()))

    def watched_call(self) -> tuple[float, float]:
        """Returns its seconds, and the share of them that it spent working."""
        with self.prepared():
            gpu.wait()
            queued, cpu = queued_seconds(), time.thread_time()
            seconds = self.call()
            cpu = time.thread_time() - cpu
            own = max(seconds - (queued_seconds() - queued), min(cpu, seconds), 1e-9)
        return own, min(cpu / own, 1)

    def operators(self) -> Message:
        self.warm_up()
        with self.prepared():
            if "torch" not in sys.modules:
                return {"operators": []}
            with profiled_operators() as found:
                self.call()
        return {"operators": found}


def take(subject: Subject, task: Message) -> Message:
    return {
        **_VIEWS[task["view"]](subject, task),
        "path": sys.path,
        "root": task["revision"]["root"],
        "checkout": task["revision"]["checkout"],
    }


def _plain(subject: Subject, task: Message) -> Message:
    """The seconds of the first call and of a later one, and the share of each spent working."""
    calls = [subject.watched_call()]
    ends = time.monotonic() + _PLAIN_SECONDS
    while subject.has_calls_left(len(calls)) and (len(calls) < 2 or time.monotonic() < ends):
        calls.append(subject.watched_call())
    later = sorted(calls[1:] or calls)
    return {"first": calls[0], "later": later[(len(later) - 1) // 2]}


def _counts(subject: Subject, task: Message) -> Message:
    counter, watcher = Counter({"folder": task["folder"], "exact": True}), ImportWatcher()
    family.lead(counter)
    subject.warm_up()
    with subject.prepared():
        counter.count(lambda: watcher.watch(subject.observed_call))
    return {
        "tables": counter.tables(task["pstats_file"], subject.calling_process()),
        "imports": watcher.imports(),
        "compiled": counter.compiled(),
        "torch": "torch" in sys.modules or subject.calling_process() != os.getpid(),
    }


def counters_of_children(call: Callable[[], object], folder: str) -> dict[str, float]:
    family.lead(counter := Counter({"folder": folder, "exact": False}))
    counter.count(call)
    tables = (each for each in counter.tables(os.devnull, os.getpid()) if each["lane"] == "process")
    counters = {"calls": sum(function[3] for table in tables for function in table["functions"])}
    for process in counter.compiled():
        # Ranks and forks repeat each other's compiling, so a sum would count it several times.
        counters.update({k: max(v, counters.get(k, 0)) for k, v in process["totals"].items()})
    return counters


def _stacks(subject: Subject, task: Message) -> Message:
    settings = {name: task[name] for name in ("folder", "py_spy", "flags")}
    family.lead(sampler := Sampler({**settings, "first": os.getpid()}))
    subject.warm_up()
    calls, seconds, start = 0, 0.0, time.monotonic()

    def is_enough() -> bool:
        overdue = time.monotonic() - start > _SETUPS_PER_CALL * task["seconds"]
        is_spent = not subject.has_calls_left(calls)
        return bool(calls and (is_spent or seconds >= task["seconds"] or overdue))

    try:
        while not is_enough():
            for each in _burst(subject, sampler, is_enough):
                calls, seconds = calls + 1, seconds + each
    except CannotSample as error:
        return {"unseen": str(error)}
    folded = sampler.folded(subject.calling_process())
    return {**folded, "own": subject.own_stacks(folded["own"]), "calls": calls, "seconds": seconds}


def _burst(subject: Subject, sampler: Sampler, is_enough: Callable[[], bool]) -> Iterator[float]:
    """Calls under one attachment. Other threads' work in a setup would pass for the call's."""
    with contextlib.ExitStack() as around:
        start = time.monotonic()
        around.enter_context(subject.prepared())
        setup = time.monotonic() - start
        with sampler.observing():
            yield (seconds := subject.call())
            while (seconds < _BRIEF_CALL or setup < seconds / 20) and not is_enough():
                around.close()
                around.enter_context(subject.prepared())
                yield subject.call()


def _memory(subject: Subject, task: Message) -> Message:
    if task["on_cuda"]:
        tracking = allocations.on_cuda()
    else:
        tracking = allocations.on_the_host(task["tools"], task["folder"])
    subject.warm_up()
    if task["with_setup"]:
        with tracking as found, subject.prepared():
            subject.call()
    else:
        with subject.prepared(), tracking as found:
            subject.call()
    return {"allocations": found}


_VIEWS: dict[str, Callable[[Any, Message], Message]] = {
    "counts": _counts,
    "memory": _memory,
    "operators": lambda subject, _: subject.operators(),
    "ranks": lambda subject, _: subject.ranks(),
    "plain": _plain,
    "stacks": _stacks,
}
