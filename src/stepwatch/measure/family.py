"""All the processes that a round has started: what they are doing, and how to stop them."""

import os
import re
import signal
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_SLEEPS_BY_THE_CLOCK = re.compile(rb"nanosleep|do_select")
_SHAREABLE = re.compile(r"/(proc|sys)/|/dev/(null|zero|u?random|tty|ptmx|pts/)|.*/__pycache__/")
_STOPPING_SECONDS = 0.5


class Moment(NamedTuple):
    """What a family's threads were doing."""

    runnable: int
    is_waiting: bool
    """Whether none could run, or one waited for a disk or a timer, which a stop does not halt."""


class Family:
    """The descendants of a worker. It adopts their orphans, so no daemon gets away."""

    def __init__(self, worker: int) -> None:
        self._worker = worker
        self._belongs: dict[int, bool] = {}

    def members(self) -> list[int]:
        alive = [int(name) for name in _listing("/proc") if name.isdigit()]
        self._belongs = {pid: self._belongs[pid] for pid in alive if pid in self._belongs}
        return [pid for pid in alive if self._has(pid)]

    def is_running(self) -> bool:
        return any(state_of(thread) == b"R" for thread in self._threads())

    def moment(self) -> Moment:
        states = {thread: state_of(thread) for thread in self._threads()}
        runnable = [*states.values()].count(b"R")
        asleep = (_read(f"/proc/{x}/wchan") for x, state in states.items() if state == b"S")
        held_up = b"D" in states.values() or any(map(_SLEEPS_BY_THE_CLOCK.search, asleep))
        return Moment(runnable, held_up or not runnable)

    def written_by_children(self) -> set[str]:
        """The files and devices that the round's children have open for writing."""
        paths = set()
        for pid in (pid for pid in self.members() if _parent_of(pid) != self._worker):
            for link in (f"/proc/{pid}/fd/{name}" for name in _listing(f"/proc/{pid}/fd")):
                with suppress(OSError):
                    if os.lstat(link).st_mode & stat.S_IWUSR:
                        paths.add(os.readlink(link))
        return {path for path in paths if path.startswith("/") and not _SHAREABLE.match(path)}

    def stop(self) -> None:
        """Return once all have stopped, which a long system call puts off."""
        stopped: set[int] = set()
        while born := set(self.members()) - stopped:
            _send(signal.SIGSTOP, born)
            stopped |= born
        limit = time.monotonic() + _STOPPING_SECONDS
        while self.is_running() and time.monotonic() < limit:
            time.sleep(5e-5)

    def resume(self) -> None:
        _send(signal.SIGCONT, set(self.members()))

    def _has(self, pid: int) -> bool:
        if pid not in self._belongs:
            parent = _parent_of(pid)
            self._belongs[pid] = parent > 1 and (parent == self._worker or self._has(parent))
        return self._belongs[pid]

    def _threads(self) -> Iterator[str]:
        for pid in self.members():
            yield from (f"{pid}/task/{name}" for name in _listing(f"/proc/{pid}/task"))


def state_of(thread: int | str) -> bytes:
    """The scheduler's state of a thread below /proc, such as b"R". Empty if it is gone."""
    return _status(thread)[:1]


def _parent_of(pid: int) -> int:
    fields = _status(pid).split(maxsplit=2)
    return int(fields[1]) if fields else 0


def _status(thread: int | str) -> bytes:
    return _read(f"/proc/{thread}/stat").rpartition(b") ")[2]


def _send(number: int, pids: set[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _read(path: str) -> bytes:
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.read()
    return b""


def _listing(folder: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []
