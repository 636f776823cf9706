"""Who called whom and how often, by cProfile, in every thread and Python process."""

from __future__ import annotations

import atexit
import contextlib
import cProfile
import os
import re
import signal
import sys
import threading
import time
from types import FrameType
from typing import Any, Callable

from ..channel import Message, read_message, write_message
from .family import Observer

_ON = "counting"
_PATIENCE = 1.0
_IMPORTLIB = re.compile(r"^<frozen importlib|/importlib/__init__\.py$")
_ONE_FOR_ALL_THREADS = sys.version_info >= (3, 12)


class Counter(Observer):
    """Other threads and processes count all the time, and forget it when the call begins."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self._own = cProfile.Profile()
        self._threads: list[cProfile.Profile] = []
        self._is_hooked = False
        if not _ONE_FOR_ALL_THREADS:
            threading.setprofile(self._enter_thread)

    def count(self, call: Callable[[], object]) -> None:
        """In the first process: count the whole family while it makes the call."""
        self.touch(_ON)
        self._tell_children()
        self._forget()
        self._own.runcall(call)
        self._write("calling", "thread")
        self.remove(_ON)
        self._tell_children()

    def tables(self, pstats_file: str) -> list[Message]:
        """One for each thread. They are also merged into a file in pstats format."""
        import pstats

        pstats.Stats(*self.files(".prof")).dump_stats(pstats_file)
        return [table for file in self.files(".counts") for table in read_message(file)["tables"]]

    def enter_child(self) -> None:
        self._own.disable()
        self._own, self._threads = cProfile.Profile(), []
        signal.signal(signal.SIGURG, self._obey)
        if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._terminate)  # That is how a pool ends.
        if not self._is_hooked:
            self._is_hooked, leave = True, os._exit

            def exit_now(status: int) -> None:
                self._finish()
                leave(status)

            vars(os)["_exit"] = exit_now
            atexit.register(self._finish)
        self._own.enable()

    def _enter_thread(self, *_: object) -> None:
        self._threads.append(profile := cProfile.Profile())
        profile.enable()

    def _forget(self) -> None:
        for profile in (self._own, *self._threads):
            profile.clear()

    def _tell_children(self) -> None:
        for pid in self.children():
            self.touch(f"{pid}.asked")
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGURG)
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline and any(
            os.path.exists(self.path(f"{pid}.asked")) for pid in self.children()
        ):
            time.sleep(0.002)

    def _obey(self, *_: object) -> None:
        if os.path.exists(self.path(_ON)):
            self._forget()
        else:
            self._write("process", "process")
        self.remove(f"{os.getpid()}.asked")

    def _terminate(self, number: int, _: object) -> None:
        self._finish()
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)

    def _finish(self) -> None:
        with contextlib.suppress(OSError):
            if any(os.path.exists(self.path(x)) for x in (_ON, f"{os.getpid()}.asked")):
                self._write("process", "process")
            self.leave()

    def _write(self, own_lane: str, threads_lane: str) -> None:
        """It must import nothing: a pool's SIGTERM may interrupt it, and then runs it again."""
        self._own.disable()
        lanes = [(own_lane, self._own), *((threads_lane, each) for each in self._threads)]
        if used := [(lane, each) for lane, each in lanes if each.getstats()]:
            tables = [{"lane": lane, **_table(each)} for lane, each in used]
            stem = self.path(str(os.getpid()))
            for number, (_, each) in enumerate(used):
                each.dump_stats(stem)
                os.replace(stem, f"{stem}-{number}.prof")
            write_message(f"{stem}.counts", {"tables": tables})


def _table(profile: cProfile.Profile) -> Message:
    entries = profile.getstats()

    def key(code: Any) -> object:
        return code if isinstance(code, str) else id(code)

    number = {key(entry.code): i for i, entry in enumerate(entries)}
    return {
        "functions": [[*_place(e.code), e.callcount, e.inlinetime, e.totaltime] for e in entries],
        "calls": [
            [i, number[key(callee.code)], callee.callcount, callee.totaltime]
            for i, entry in enumerate(entries)
            for callee in entry.calls or ()
            if key(callee.code) in number
        ],
    }


def _place(code: Any) -> tuple[str, int, str]:
    if isinstance(code, str):
        return "", 0, re.sub(r" at 0x[0-9a-f]+", "", code)
    return code.co_filename, code.co_firstlineno, getattr(code, "co_qualname", code.co_name)


class ImportWatcher:
    """A finder that finds nothing, and notes the line that asks for each module."""

    def __init__(self) -> None:
        self._asked: dict[str, tuple[str, int, str]] = {}

    def watch(self, call: Callable[[], object]) -> None:
        sys.meta_path.insert(0, self)
        call()
        sys.meta_path[:] = [each for each in sys.meta_path if each is not self]

    def find_spec(self, name: str, *rest: Any, **options: Any) -> None:
        frame: FrameType | None = sys._getframe(1)
        while frame and _IMPORTLIB.search(frame.f_code.co_filename) and frame.f_back:
            frame = frame.f_back
        if frame:
            file, _, function = _place(frame.f_code)
            self._asked[name] = file, frame.f_lineno, function

    def imports(self) -> list[list[Any]]:
        """Each module's name and file, and the file, line and function that imported it."""
        found = []
        for name, site in self._asked.items():
            with contextlib.suppress(KeyError, AttributeError):
                # Plain attribute access would wake lazy modules.
                file = object.__getattribute__(sys.modules[name], "__dict__").get("__file__")
                found.append([name, file if isinstance(file, str) else "", *site])
        return found
