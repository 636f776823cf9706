"""Whether a forked copy of this process can be trusted to work, and work that is done in one."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import threading
from typing import Callable

from . import failures, processes
from .channel import Message


def is_safe() -> bool:
    return not (uses_cuda() or runs_threads())


def in_a_copy(work: Callable[[], Message]) -> Message:
    """Do `work` and leave this process as it was. Its failure is raised here."""
    return Copy(work).answer()


class Copy:
    """A fork of this process that does some work and leaves an answer."""

    def __init__(self, work: Callable[[], Message]) -> None:
        self._oom_kills = failures.oom_kills()
        self._file = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._status: int | None = None
        self._pid = processes.fork(lambda: self._work(work), 1)

    def has_ended(self, options: int = os.WNOHANG) -> bool:
        if self._status is None:
            ended, status = os.waitpid(self._pid, options)
            self._status = status if ended else None
        return self._status is not None

    def answer(self) -> Message:
        """Wait for it. Its failure is raised here."""
        self.has_ended(0)
        with self._file as file:
            file.seek(0)
            message: Message = json.loads(file.read() or "null") or {
                "failure": failures.from_status(self._status or 0, self._oom_kills)
            }
        if "failure" in message:
            raise failures.Failed(message["failure"])
        return message

    def end(self) -> None:
        if not self.has_ended():
            self._status = processes.end(self._pid)
        self._file.close()

    def _work(self, work: Callable[[], Message]) -> None:
        own_process = os.getpid()
        try:
            message = work()
        except BaseException as error:
            message = {"failure": failures.from_exception(error, "exception")}
        if os.getpid() == own_process:
            json.dump(message, self._file)
            self._file.flush()


def uses_cuda() -> bool:
    """Whether CUDA is initialised (even by `is_available()`), and so unusable in a fork."""
    for descriptor in _listing("/proc/self/fd"):
        try:
            if os.readlink(f"/proc/self/fd/{descriptor}").startswith(("/dev/nvidia", "/dev/dxg")):
                return True
        except OSError:
            continue
    return False


def runs_threads() -> bool:
    """Whether threads run that a fork would lose, and then wait for, as OpenMP does."""
    if threading.active_count() > 1:
        return True
    if len(_listing("/proc/self/task")) <= 1:
        return False
    # Pools that are prepared for a fork, like OpenBLAS's, stop their threads at the first one.
    pid = processes.quiet_fork()
    if pid == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    return any(_is_working_thread(thread) for thread in _listing("/proc/self/task"))


def _is_working_thread(thread: str) -> bool:
    if int(thread) == os.getpid():
        return False
    try:
        with open(f"/proc/self/task/{thread}/comm") as file:
            # pyarrow's allocator keeps one for housekeeping, and restarts it after a fork.
            return not file.read().startswith("jemalloc")
    except OSError:
        return False


def _listing(folder: str) -> list[str]:
    return os.listdir(folder) if sys.platform == "linux" else []
