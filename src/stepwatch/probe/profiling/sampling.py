"""Whole stacks, by one py-spy for each process.

py-spy's own `--subprocesses` looks for children ten times a second, and so misses brief workers.
Here a new process waits until its py-spy has attached.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import os
import signal
import subprocess
import sys
import time
from typing import Any, Callable, Iterator

from ..channel import Message, read_message, write_message
from .family import Observer

_BURST = "burst.json"
_MOST_AT_ONCE = 9
_PATIENCE = 20.0
_PR_SET_PTRACER = 0x59616D61


class CannotSample(Exception):
    pass


class Sampler(Observer):
    """Each py-spy holds a lock on its log, which tells every process whether it still runs."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self._bursts = 0
        self._started: list[subprocess.Popen[bytes]] = []

    @contextlib.contextmanager
    def observing(self) -> Iterator[None]:
        """In the first process: sample the whole family while this lasts."""
        self._allow_tracing()
        self._bursts += 1
        try:
            if complaint := self._attach(os.getpid(), self._bursts):
                raise CannotSample(complaint)
            write_message(self.path(_BURST), {"number": self._bursts})
            for pid in self.children():
                self._attach(pid, self._bursts)
            yield
        finally:
            self.remove(_BURST)
            self._stop_all()

    def enter_child(self) -> None:
        self._allow_tracing()
        if burst := read_message(self.path(_BURST)):
            self._attach(os.getpid(), burst["number"])

    def folded(self, calling: int) -> Message:
        """The stacks of the `calling` process and of the others, in py-spy's raw format."""
        texts = {file: _read(file) for file in self.files(".folded")}
        own = [texts.pop(file) for file in self.files(f"-{calling}.folded")]
        for file in self.files(f"-{os.getpid()}.folded"):
            texts.pop(file, None)
        missed = bool(self.files(".missed"))
        return {"own": "".join(own), "children": "".join(texts.values()), "missed": missed}

    def _allow_tracing(self) -> None:
        # Yama lets only ancestors trace, unless a process names another one and its descendants.
        if sys.platform == "linux":
            first = ctypes.c_ulong(self.settings["first"])
            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, first, 0, 0, 0)

    def _attach(self, pid: int, burst: int) -> str:
        """Returns why it failed, if it did."""
        stem = self.path(f"{burst}-{pid}")
        if len(self._running()) >= _MOST_AT_ONCE:
            self.touch(".missed")
            return "too many processes"
        command = [self.settings["py_spy"], "record", f"--pid={pid}", f"--output={stem}.folded"]
        command += ["--format=raw", "--full-filenames", *self.settings["flags"]]
        # multiprocessing starts its tracker with this blocked, and py-spy would never stop.
        blocked = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        try:
            with open(f"{stem}.log", "xb") as log:
                fcntl.flock(log, fcntl.LOCK_EX)
                spy = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        except OSError as error:
            return str(error)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        self._started.append(spy)
        write_message(f"{stem}.log.json", {"pid": spy.pid})
        _wait_until(lambda: "Sampling process" in _read(f"{stem}.log") or spy.poll() is not None)
        said = _read(f"{stem}.log").strip()
        return "" if "Sampling process" in said else " ".join(said.split())[:200] or "no answer"

    def _running(self) -> list[str]:
        return [log for log in self.files(".log") if _is_locked(log)]

    def _stop_all(self) -> None:
        for number in (signal.SIGINT, signal.SIGKILL):
            for log in self._running():
                with contextlib.suppress(KeyError, ProcessLookupError):
                    os.kill(read_message(f"{log}.json")["pid"], number)
            _wait_until(lambda: not self._running())
        while self._started:
            self._started.pop().wait()


def _is_locked(path: str) -> bool:
    with open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.002)


def _read(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read()
