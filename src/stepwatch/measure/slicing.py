"""Let rounds take a core in slices, so that all of them meet the same machine.

Each round is a process group that is stopped while another runs. It sends a byte whenever it is to
wait for the others: after its setup, before each sample and after its last. The other end is
`probe/stopwatch.py`.
"""

import os
import random
import signal
import socket
import statistics
import struct
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from stepwatch.measure.capacity import read_text
from stepwatch.measure.deadline import Budget
from stepwatch.measure.family import Family, state_of
from stepwatch.measure.processes import Child, Message, readable

SLICE_SECONDS = 0.02
"""Longer slices cancel less noise, and shorter ones cost more in emptied caches."""

_PAUSES = struct.Struct("dq")
_SAMPLE, _END = b"s", b"e"
_MOST_UNEVEN = 1.4
_NEVER = 1e8
_LISTENING_SECONDS = 0.05
_STOPPING_SECONDS = 0.05


class _Aborted(Exception):
    pass


class SlicedRound:
    """Controls one round's process while it shares a core with its partners."""

    def __init__(self, worker: Child, task: Message) -> None:
        self._worker = worker
        self._timeout: float = task["timeout"]
        path = Path(task["folder"], "pauses")
        self._pauses = path.open("wb", buffering=0)
        self._pauses.write(_PAUSES.pack(0, 0))
        self._socket, far_end = socket.socketpair()
        self._pid = 0
        self._family = Family(worker.pid) if task["sharing"]["as_family"] else None
        self._stops = 0
        self._paused = self._blocked = self._on_core = self._runnable_before = 0.0
        self._began = self._resumed_at = self._stopped_at = time.monotonic()
        self.length: float = task["length"]
        """The length of its samples, relative to its partners'."""
        self.waits_at = b""
        self.sampled = False
        # Only this side knows how long the round was paused, so it keeps the timeout.
        sharing = task["sharing"] | {"pauses": str(path)}
        with far_end:
            worker.send(task | {"sharing": sharing, "timeout": _NEVER}, [far_end.fileno()])

    @property
    def _own_seconds(self) -> float:
        return time.monotonic() - self._began - self._paused

    def wait_for_start(self, budget: Budget) -> None:
        while not self._poll(_LISTENING_SECONDS, budget):
            pass
        self._pid = int(self.waits_at)
        self._stopped_at = time.monotonic()

    def resume(self, answer: bytes) -> None:
        self._runnable_before = _runnable_seconds(self._pid)
        self._resumed_at = time.monotonic()
        self._paused += self._resumed_at - self._stopped_at
        os.pwrite(self._pauses.fileno(), _PAUSES.pack(self._paused, self._stops), 0)
        if self.waits_at:
            self.waits_at = b""
            self._socket.send(answer)
        if self._family:
            self._family.resume()
        else:
            os.killpg(self._pid, signal.SIGCONT)

    def run(self, seconds: float, patience: float, budget: Budget) -> None:
        """Let it run until it waits for the others or its slice is over, then stop it."""
        start = time.monotonic()
        end = start + seconds
        while not self._poll(min(max(end - time.monotonic(), 1e-3), _LISTENING_SECONDS), budget):
            if (moment := time.monotonic()) < end:
                continue
            # A sleep would go on while it is stopped, so it keeps the core until it wakes.
            if self._family.is_running() if self._family else state_of(self._pid) == b"R":
                break
            self._blocked += moment - end
            end = moment
            if self._blocked > patience:  # Most likely on a lock that a stopped partner holds.
                raise _Aborted
        self._stop()
        self._on_core += self._stopped_at - start

    def reply(self, budget: Budget) -> Message:
        return self._worker.receive(self._timeout, budget) | {"sampling": self._on_core}

    def close(self, *, give_up: bool) -> None:
        self._socket.close()
        self._pauses.close()
        if give_up:
            self._worker.close()

    def _poll(self, seconds: float, budget: Budget) -> bool:
        ready = readable([self._socket, self._worker], seconds)
        budget.check()
        if self._socket in ready:
            self.waits_at = self._socket.recv(32)
            self.sampled |= self.waits_at == _SAMPLE
        if not self.waits_at and (ready or self._own_seconds > self._timeout):
            raise _Aborted
        return bool(self.waits_at)

    def _stop(self) -> None:
        if self._family:
            self._family.stop()
            self._stopped_at = time.monotonic()
            return
        self._stopped_at = time.monotonic()
        os.killpg(self._pid, signal.SIGSTOP)
        if self.waits_at:
            return
        self._stops += 1
        # Until it has stopped it counts as waiting for the core, and must not count as paused too.
        limit = self._stopped_at + _STOPPING_SECONDS
        while (moment := time.monotonic()) < limit and state_of(self._pid) != b"T":
            self._stopped_at = moment
            time.sleep(5e-5)
        # On busy cores the last look can be long before the stop, so ask the scheduler too.
        runnable = _runnable_seconds(self._pid) - self._runnable_before
        self._stopped_at = max(self._stopped_at, min(self._resumed_at + runnable, time.monotonic()))


def run_in_slices(
    rounds: Sequence[SlicedRound], patience: float, budget: Budget
) -> list[Message] | None:
    """Run the rounds in alternating slices. Returns their replies, or None if one failed."""
    start = time.monotonic()
    try:
        for round in rounds:
            round.wait_for_start(budget)
        sampling = list(rounds)
        while sampling:
            ended = any(each.waits_at == _END and each.sampled for each in rounds)
            _run_until_all_wait(sampling, b"l" if ended else b"g", patience, budget)
            # Back and forth, so that drift favours no one.
            sampling = [each for each in reversed(sampling) if each.waits_at != _END]
        for round in rounds:
            round.resume(b"g")
    except (_Aborted, ProcessLookupError, PermissionError, ConnectionError):
        return None
    replies = [round.reply(budget) for round in rounds]
    if not all("samples" in reply for reply in replies):
        return None
    # All start and end at once, and split the cost of that.
    rest = (time.monotonic() - start - sum(each["sampling"] for each in replies)) / len(replies)
    return [each | {"duration": each["sampling"] + rest} for each in replies]


def _run_until_all_wait(
    rounds: Sequence[SlicedRound], answer: bytes, patience: float, budget: Budget
) -> None:
    queue, usual = deque(rounds), statistics.geometric_mean(each.length for each in rounds)
    while queue:
        round = queue.popleft()
        round.resume(answer)
        # Longer samples get longer slices, so that all end together and none goes on alone.
        share = min(max(round.length / usual, 1 / _MOST_UNEVEN), _MOST_UNEVEN)
        # Add jitter, or slices could keep step with a timer or a CPU quota.
        round.run(SLICE_SECONDS * share * random.uniform(0.8, 1.2), patience, budget)
        if not round.waits_at:
            queue.append(round)


def _runnable_seconds(pid: int) -> float:
    """How long a process's main thread has run or queued for a core. Zero if it is gone."""
    return sum(map(int, read_text(Path(f"/proc/{pid}/schedstat")).split()[:2])) / 1e9
