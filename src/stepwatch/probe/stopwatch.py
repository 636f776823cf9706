"""Time samples in a round that shares its core. The other end is `measure/slicing.py`.

The round is stopped while its partners run, so the clock on the wall says nothing. A sample's
own time is what its thread spent running or blocked. Where that thread leaves the work to others,
the round is timed as a family: its own time is then all that passed outside the pauses.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import resource
import struct
import threading
from time import perf_counter, process_time, thread_time
from typing import NamedTuple

from .channel import Message

_PAUSES = struct.Struct("dq")
_SELDOM_INTERRUPTED = 0.0002


class _Reading(NamedTuple):
    wall: float
    cpu: float
    all_threads: float
    queued: float
    switches: int
    paused: float
    stops: int


class _Span(NamedTuple):
    own: float
    blocked: float
    helpers: float


class Stopwatch:
    def __init__(self, sharing: Message) -> None:
        self._socket: int = sharing["descriptor"]
        os.set_inheritable(self._socket, False)
        self._core: int | None = sharing["core"]
        self._as_family: bool = sharing["as_family"]
        self.call_seconds: float = sharing["call_seconds"]
        """How long one call took alone."""
        self.pauses_file: str = sharing["pauses"]
        # Mapped, since a system call would slow the next microseconds severalfold.
        with open(self.pauses_file, "rb") as file:
            self._pauses = mmap.mmap(file.fileno(), _PAUSES.size, access=mmap.ACCESS_READ)
        self._schedule = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        self._pid, self._thread = os.getpid(), threading.get_ident()
        self._cores = os.sched_getaffinity(0)
        self._paused_by_now = 0.0
        self._start: _Reading | None = None
        self._elapsed = self._total = self._blocked = self._helpers = 0.0
        self._wait(b"%d\n" % self._pid)
        self._mark = self._reading()
        self._own_at_mark = self._own_latest = 0.0

    def begin(self) -> None:
        """Wait until all have set up. Pools of threads have by now seen all the cores."""
        if self._core is not None and os.sched_getaffinity(0) == self._cores:
            os.sched_setaffinity(0, {self._core})
        self._wait(b"b")

    def line_up(self) -> bool:
        """Wait until all are about to take a sample. False if a partner has taken its last."""
        return self._wait(b"s") == b"g"

    def finish(self) -> Message:
        """Returns the samples' `seconds`, the part spent `blocked`, and those of other threads."""
        self._wait(b"e")
        return {"seconds": self._total, "blocked": self._blocked, "helpers": self._helpers}

    def now(self) -> float:
        """A clock that stands still while the round is paused."""
        while True:
            pauses = self._read_pauses()
            seconds = perf_counter() - pauses[0]
            if pauses == self._read_pauses():
                self._paused_by_now = pauses[0]
                return seconds

    def own_time(self) -> float:
        """A clock that counts just what a sample would, for benchmarks that time themselves."""
        since = perf_counter() - self._mark.wall
        if threading.get_ident() != self._thread:
            return self._own_at_mark + since - (self._read_pauses()[0] - self._mark.paused)
        if since > _SELDOM_INTERRUPTED:
            own = self._own_at_mark + self._span_since(self._mark).own
            self._own_at_mark, since = max(own, self._own_latest), 0
            self._mark = self._reading()
        self._own_latest = self._own_at_mark + since
        return self._own_latest

    def start(self) -> None:
        self._start = self._reading()

    def stop(self) -> None:
        if self._start is None:
            return
        span, self._start = self._span_since(self._start), None
        self._elapsed += span.own
        self._total += span.own
        self._blocked += span.blocked
        self._helpers += span.helpers

    def lap(self) -> float:
        """The own time between each `start` and `stop` since the last lap."""
        self.stop()
        elapsed, self._elapsed = self._elapsed, 0.0
        return elapsed

    def without_pause(self, seconds: float) -> float:
        """Subtract from a brief sample that has just ended any pause that fits within it."""
        pause = self._read_pauses()[0] - self._paused_by_now
        self._paused_by_now += pause
        return seconds - pause if pause < seconds else seconds

    def _reading(self) -> _Reading:
        # Read in this order, so that a stop among these readings is never taken for a wait.
        paused, stops = self._read_pauses()
        queued, switches = self._queued(), blocked_count()
        all_threads, cpu = family_time(), thread_time()
        wall = perf_counter()
        if self._as_family and self._read_pauses() != (paused, stops):
            return self._reading()
        return _Reading(wall, cpu, all_threads, queued, switches, paused, stops)

    def _span_since(self, start: _Reading) -> _Span:
        if self._as_family:
            end = self._reading()
            own = end.wall - start.wall - (end.paused - start.paused)
            return _Span(own, 0, end.all_threads - start.all_threads - (end.cpu - start.cpu))
        wall, cpu, all_threads = perf_counter(), thread_time(), family_time()
        switches, queued = blocked_count(), self._queued()
        paused, stops = self._read_pauses()
        own = cpu = cpu - start.cpu
        # A thread that never blocked lost the rest to other processes and virtual machines.
        if switches - start.switches > stops - start.stops:
            own = max(cpu, wall - start.wall - (paused - start.paused) - (queued - start.queued))
        return _Span(own, own - cpu, all_threads - start.all_threads - cpu)

    def _wait(self, state: bytes) -> bytes:
        if os.getpid() != self._pid:
            os._exit(0)  # A benchmark forked, and its child came back here.
        os.write(self._socket, state)
        answer = os.read(self._socket, 1)
        if not answer:
            os._exit(1)
        return answer

    def _read_pauses(self) -> tuple[float, int]:
        paused, stops = _PAUSES.unpack(self._pauses)
        return paused, stops

    def _queued(self) -> float:
        return int(os.pread(self._schedule, 128, 0).split()[1]) / 1e9


def family_time() -> float:
    """The processor time of all this process's threads, and of its children that have ended."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return process_time() + children.ru_utime + children.ru_stime


def queued_seconds() -> float:
    """How long this thread has waited for a core. Zero where the system does not tell."""
    with contextlib.suppress(OSError, IndexError), open("/proc/thread-self/schedstat") as file:
        return int(file.read().split()[1]) / 1e9
    return 0


def blocked_count() -> int:
    """How often this thread has given up its core, to wait or because it was stopped."""
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
