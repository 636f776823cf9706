"""Who called whom and how often, in every thread and Python process."""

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
from typing import Any, Callable, Sequence

from .. import compiling
from ..channel import Message, read_message, write_message
from .call_log import CallLog
from .family import Observer
from .generated import generated_names

_ON, _FORGET, _WRITE = "counting", "forget", "write"
_PATIENCE, _PAUSE = 1.0, 0.004
_kill = os.kill
_IMPORTLIB = re.compile(r"^<frozen importlib|/importlib/__init__\.py$")
_ONE_FOR_ALL_THREADS = sys.version_info >= (3, 12)


class Counter(Observer):
    """Other threads and processes count all the time, and forget it when the call begins.

    Unless it is to be `exact`, it takes cProfile, which is quicker and will do for a total.
    """

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self._new_profile: Callable[[], Any] = CallLog if settings["exact"] else cProfile.Profile
        self._own = self._new_profile()
        self._threads: list[Any] = []
        self._is_hooked = self._is_obeying = False
        if settings["exact"] or not _ONE_FOR_ALL_THREADS:
            threading.setprofile(self._enter_thread)

    def count(self, call: Callable[[], object]) -> None:
        """In the first process: count the whole family while it makes the call."""
        self.touch(_ON)
        self._watch_kills()
        self._ask(_FORGET, self.children())
        self._forget()
        self._own.runcall(call)
        self._write("calling", "thread")
        self._ask(_WRITE, self.children())
        self.remove(_ON)

    def tables(self, pstats_file: str, calling: int) -> list[Message]:
        """One for each thread. They are also merged into a file in pstats format.

        `calling` is the process whose main thread counts as the one that made the call.
        """
        import pstats

        pstats.Stats(*self.files(".prof")).dump_stats(pstats_file)
        by_file = {file: read_message(file)["tables"] for file in self.files(".counts")}
        if calling != os.getpid():
            by_file.pop(self.path(f"{os.getpid()}.counts"), None)
            for number, table in enumerate(by_file.get(self.path(f"{calling}.counts"), ())):
                table["lane"] = "thread" if number else "calling"
        return [table for tables in by_file.values() for table in tables]

    def compiled(self) -> list[Message]:
        """What each process has compiled since it started, which is mostly before the call."""
        return [*map(read_message, self.files(".compiled"))]

    def enter_child(self) -> None:
        self._own.disable()
        self._own, self._threads = self._new_profile(), []
        signal.signal(signal.SIGURG, self._obey)
        if not self._is_hooked:
            self._is_hooked, leave = True, os._exit

            def exit_now(status: int) -> None:
                self._finish()
                leave(status)

            vars(os)["_exit"] = exit_now
            atexit.register(self._finish)
            self._watch_kills()
        self._own.enable()

    def _enter_thread(self, *_: object) -> None:
        self._threads.append(profile := self._new_profile())
        profile.enable()

    def _forget(self) -> None:
        for profile in (self._own, *self._threads):
            profile.clear()

    def _watch_kills(self) -> None:
        """Have a child write its counts before it is killed, which is how a pool ends.

        A handler of SIGTERM would not do: one that comes as the child begins to wait never runs.
        """

        def kill(pid: int, number: int) -> None:
            is_fatal = number in (signal.SIGTERM, signal.SIGKILL) and pid != os.getpid()
            with contextlib.suppress(OSError):
                if is_fatal and os.path.exists(self.path(_ON)) and pid in self.children():
                    self._ask(_WRITE, [pid])
                    self.leave(pid)
            _kill(pid, number)

        vars(os)["kill"] = kill

    def _ask(self, what: str, pids: Sequence[int]) -> None:
        for pid in pids:
            self.touch(f"{pid}.{what}")
        deadline = time.monotonic() + _PATIENCE
        while pids and time.monotonic() < deadline:
            for pid in pids:
                with contextlib.suppress(OSError):
                    _kill(pid, signal.SIGURG)
            time.sleep(_PAUSE)
            pids = [x for x in self.children() if os.path.exists(self.path(f"{x}.{what}"))]

    def _obey(self, *_: object) -> None:
        for what in (_FORGET, _WRITE):
            asked = f"{os.getpid()}.{what}"
            if not self._is_obeying and os.path.exists(self.path(asked)):
                self._is_obeying = True
                if what == _FORGET:
                    self._forget()
                else:
                    self._write("process", "process")
                self.remove(asked)
                self._is_obeying = False

    def _finish(self) -> None:
        with contextlib.suppress(OSError):
            if os.path.exists(self.path(_ON)):
                self._write("process", "process")
            self.leave(os.getpid())

    def _write(self, own_lane: str, threads_lane: str) -> None:
        """It must import nothing: a signal may interrupt it, and then runs it again."""
        self._own.disable()
        if totals := compiling.totals():
            compiled = {"totals": totals, "setbacks": compiling.setbacks()}
            write_message(self.path(f"{os.getpid()}.compiled"), compiled)
        lanes = [(own_lane, self._own), *((threads_lane, each) for each in self._threads)]
        if used := [(lane, each) for lane, each in lanes if each.getstats()]:
            tables = [{"lane": lane, **_table(each)} for lane, each in used]
            stem = self.path(str(os.getpid()))
            for number, (_, each) in enumerate(used):
                each.dump_stats(stem)
                os.replace(stem, f"{stem}-{number}.prof")
            write_message(f"{stem}.counts", {"tables": tables})


def _table(profile: Any) -> Message:
    entries = profile.getstats()
    generated = generated_names(each.code for each in entries) if type(profile) is CallLog else {}

    def key(code: Any) -> object:
        return code if isinstance(code, str) else id(code)

    number = {key(entry.code): i for i, entry in enumerate(entries)}
    return {
        "functions": [[*_place(e.code), e.callcount, e.inlinetime, e.totaltime] for e in entries],
        "generated": [[number[code], *names] for code, names in generated.items()],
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
