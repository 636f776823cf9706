"""Counters or a profile for a `timeraw_` benchmark, which runs in an interpreter of its own."""

from __future__ import annotations

import contextlib
import os
import timeit

from .channel import read_message, write_message
from .counters import call_counter, count
from .proof import WrongCodeError, prove


def count_statement(path: str) -> None:
    """Replace the request at `path` with the answer."""
    request = read_message(path)
    namespace: dict[str, object] = {}
    exec(request["setup"], namespace)
    timer = timeit.Timer(request["statement"], globals=namespace)
    if request["job"] == "profile":
        from .profiling import views

        subject = views.Subject(lambda: timer.timeit(1), contextlib.nullcontext, request)
        answer = views.take(subject, request)
    else:
        answer = count(lambda: timer.timeit(1), call_counter())
    try:
        write_message(path, {**answer, "imported": prove(request["revision"])})
    except WrongCodeError as error:
        write_message(path, {"wrong_code": str(error)})
    os._exit(0)
