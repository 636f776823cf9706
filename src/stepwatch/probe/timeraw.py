"""Counters or a profile for a `timeraw_` benchmark, which runs in an interpreter of its own."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import timeit
from typing import Callable

from .channel import Message, read_message, write_message
from .claims import Claims
from .counters import call_counter, count
from .proof import WrongCodeError, prove

_NEVER_TWICE = {"threading", "_ctypes", "_socket", "atexit"}


def count_statement(path: str, modules_at_start: set[str]) -> None:
    """Replace the request at `path` with the answer."""
    request = read_message(path)
    if request["job"] == "profile":
        from .profiling import views

        _forget_modules(kept=modules_at_start)
        subject = views.Subject(_statement(request), contextlib.nullcontext, request)
        answer = views.take(subject, request)
    else:
        from .footprints.tracing import Recording

        statement, profile, recording = _statement(request), call_counter(), Recording(request)
        claims, start = Claims(request["folder"]), time.perf_counter()
        answer, end = count(statement, profile), time.perf_counter()
        claims.note_open_files()
        # To the round that waits for this process, all of that time is spent blocked.
        seen = {"seconds": end - start, "blocked": end - start, "helpers": 0}
        answer.update(claims=claims.found(), again={**seen, "start": start, "end": end})
        answer["footprint"] = recording.finish(profile)
    try:
        write_message(path, {**answer, "imported": prove(request["revision"])})
    except WrongCodeError as error:
        write_message(path, {"wrong_code": str(error)})
    os._exit(0)


def _statement(request: Message) -> Callable[[], float]:
    namespace: dict[str, object] = {}
    exec(request["setup"], namespace)
    timer = timeit.Timer(request["statement"], globals=namespace)
    return lambda: timer.timeit(1)


def _forget_modules(kept: set[str]) -> None:
    """The profilers keep their copies, and the statement imports its own, as when it is timed."""
    for name in sys.modules.keys() - kept - _NEVER_TWICE:
        if not name.startswith(str(__package__)):
            del sys.modules[name]
