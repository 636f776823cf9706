"""Take a call's footprint.

cProfile has counted the calling thread already. Its setup, other threads and Python children get a
trace function, which does not disturb a profiler, and needs no signal and no orderly exit.
"""

from __future__ import annotations

import contextlib
import cProfile
import os
import sys
import threading
from collections import Counter
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Iterable, Iterator

from .. import processes
from ..channel import Message
from ..claims import Claims
from ..profiling import family
from ..proof import imported_files
from .mentions import mentions_project
from .naming import ProjectFiles, function_of, places_of

if TYPE_CHECKING:
    from ..suites.asv import Benchmark

_NOTES = ".footprint"
_ROOM_FOR_NOTES = 1 << 22
_CLAIM = "<claim>"
_IDLE_SECONDS = 0.005
_STARTS_A_PROGRAM = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"}


class Tracer(family.Observer):
    """Each process has one. A child's notes are a mapped file, so they add to no byte count."""

    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self.project = ProjectFiles(settings["places"])
        self.calls: dict[int, list[Any]] = {}
        """Each code object and its calls, by its id, since hashing code is slow."""
        self.opened: set[str] = set()
        self.has_children = False
        self.is_on = True
        self._notes: Any = None
        sys.addaudithook(self._on_audit_event)

    def enter_child(self) -> None:
        if not self.is_on:
            return
        import mmap

        with open(self.path(f"{os.getpid()}{_NOTES}"), "a+b") as file:
            file.truncate(_ROOM_FOR_NOTES)
            self._notes = mmap.mmap(file.fileno(), 0)
        # A child that has become another program keeps its id, and its notes so far.
        self._notes.seek(max(self._notes.find(b"\0", 0), 0))
        self.calls, self.opened = {}, set()
        Claims(self.settings["folder"], lambda claim: self._note(claim, _CLAIM, 0))
        threading.settrace(self.on_call)
        sys.settrace(self.on_call)

    def on_call(self, frame: FrameType, *_: object) -> None:
        code = frame.f_code
        entry = self.calls.get(id(code)) or self.calls.setdefault(id(code), [code, 0])
        entry[1] = count = entry[1] + 1
        # A child may be killed at any moment, so it makes a note whenever a count has doubled.
        if self._notes is not None and not count & (count - 1):
            file = self.project.name_of(code.co_filename)
            self._note(file, function_of(code) if file else "", max(count // 2, 1))

    def notes_of_children(self) -> Iterator[tuple[str, str, int]]:
        """Yield a file, a function and some of its calls. A file that was read has no function."""
        for path in self.files(_NOTES):
            with open(path, "rb") as file:
                lines = os.fsdecode(file.read().partition(b"\0")[0]).split("\n")[:-1]
            for name, function, calls in (x.rsplit("\t", 2) for x in lines if x.count("\t") > 1):
                yield name, function, int(calls)

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        self.has_children |= event in _STARTS_A_PROGRAM
        if event == "open" and self.is_on and not isinstance(arguments[0], int):
            with contextlib.suppress(OSError, TypeError, ValueError):
                path = os.path.abspath(os.fsdecode(arguments[0]))
                if path not in self.opened and not arguments[2] & (os.O_WRONLY | os.O_TRUNC):
                    self.opened.add(path)
                    if self._notes is not None:
                        self._note(self.project.name_of(path), "", 0)

    def _note(self, file: str, function: str, calls: int) -> None:
        if file:
            with contextlib.suppress(ValueError):  # There is no room left.
                self._notes.write(os.fsencode(f"{file}\t{function}\t{calls}\n"))


class Recording:
    """Begin it as early as possible, since it cannot see into threads and children that run."""

    def __init__(self, task: Message) -> None:
        self._revision = task["revision"]
        self._tracer = Tracer({"folder": task["folder"], "places": places_of(self._revision)})
        self._in_setups: dict[int, CodeType] = {}
        self._is_self_contained, self._name = False, ""
        self._unseen = _seconds_of_others()
        threading.settrace(self._tracer.on_call)
        family.lead(self._tracer)

    def set_up(self, benchmark: Benchmark) -> None:
        """What a setup runs is not timed, but may well decide how long the call takes."""

        def on_call(frame: FrameType, *_: object) -> None:
            self._in_setups[id(frame.f_code)] = frame.f_code

        self._is_self_contained, earlier = benchmark.is_self_contained, sys.gettrace()
        self._name = benchmark.name
        sys.settrace(on_call)
        try:
            benchmark.set_up()
        finally:
            sys.settrace(earlier)
        by_threads, self._tracer.calls = self._tracer.calls, {}
        self._in_setups.update((key, code) for key, (code, _) in [*by_threads.items()])

    @contextlib.contextmanager
    def prepared(self, benchmark: Benchmark) -> Iterator[None]:
        self.set_up(benchmark)
        try:
            yield
        finally:
            self._tracer.is_on = False
            benchmark.tear_down()

    def finish(self, profile: cProfile.Profile) -> Message:
        """Return the footprint of the call that `profile` has counted."""
        tracer, project = self._tracer, self._tracer.project
        tracer.is_on = False
        threading.settrace(None)
        family.stop_leading()
        counted = [(x.code, x.callcount) for x in profile.getstats() if not isinstance(x.code, str)]
        # From Python 3.12 the profile has all threads.
        counted += [] if sys.version_info >= (3, 12) else map(tuple, [*tracer.calls.values()])
        counted += ((code, 0) for code in self._in_setups.values())
        functions: dict[str, Counter[str]] = {}
        for code, calls in counted:
            if file := project.name_of(code.co_filename):
                functions.setdefault(file, Counter())[function_of(code)] += calls
        read = set(map(project.name_of, tracer.opened))
        for file, function, calls in tracer.notes_of_children():
            if not function:
                read.add(file)
            elif function != _CLAIM:
                functions.setdefault(file, Counter())[function] += calls
        modules = None if self._revision["checkout"] else self._revision["modules"]
        imported = {project.name_of(file) for _, file in imported_files(modules)}
        imported = {*imported, *functions} - {""}
        read -= {"", *functions}
        is_partial = self._has_missed_work()
        is_native = not all(each.endswith(".py") for each in imported)
        may_reach_it = functions or read or is_partial or is_native or tracer.has_children
        is_foreign = self._is_self_contained and not may_reach_it
        return {
            "functions": functions,
            "imported": sorted(imported),
            "read": sorted(read),
            "partial": is_partial,
            "foreign": is_foreign and not self._mention_project(code for code, _ in counted),
        }

    def claims_of_children(self) -> list[str]:
        return [name for name, kind, _ in self._tracer.notes_of_children() if kind == _CLAIM]

    def _mention_project(self, ran: Iterable[CodeType]) -> bool:
        is_the_suites = self._tracer.project.is_the_suites
        files = imported_files(self._revision["suite_packages"])
        return mentions_project(
            [code for code in ran if is_the_suites(code.co_filename)],
            self._name,
            (file for _, file in files if file.endswith(".py")),
            self._revision["modules"],
        )

    def _has_missed_work(self) -> bool:
        now = _seconds_of_others()
        return any(now.get(key, 0) - then > _IDLE_SECONDS for key, then in self._unseen.items())


def _seconds_of_others() -> dict[str, float]:
    """Return the processor time of each child, and of each thread that no profile would see."""
    threads = {x.native_id for x in threading.enumerate() if x is not threading.current_thread()}
    others = {*processes.children(), *(threads if sys.version_info < (3, 12) else ())}
    seconds = {}
    for path in (f"/proc/{each}/schedstat" for each in others):
        with contextlib.suppress(OSError), open(path) as file:
            seconds[path] = int(file.read().split()[0]) / 1e9
    return seconds
