"""Who called whom in one call, how often and for how long."""

from __future__ import annotations

import cProfile
import gc
import re
import sys
from typing import Any, Callable

from .channel import Message


def profile(call: Callable[[], object], pstats_file: str) -> Message:
    profiler = cProfile.Profile()
    gc.disable()  # As in a timed call. The process ends soon.
    profiler.runcall(call)
    entries = profiler.getstats()
    profiler.dump_stats(pstats_file)
    number = {id(entry.code): i for i, entry in enumerate(entries)}
    by_name = {entry.code: i for i, entry in enumerate(entries) if isinstance(entry.code, str)}

    def number_of(code: Any) -> int:
        return by_name[code] if isinstance(code, str) else number[id(code)]

    return {
        "functions": [[*_place(e.code), e.callcount, e.inlinetime, e.totaltime] for e in entries],
        "calls": [
            [i, number_of(callee.code), callee.callcount, callee.totaltime]
            for i, entry in enumerate(entries)
            for callee in entry.calls or ()
        ],
        "path": sys.path,
    }


def torch_operators(call: Callable[[], object]) -> list[list[Any]]:
    """Profile torch's operators: Python's profiler sees neither `a @ b` nor the backward pass."""
    with sys.modules["torch"].autograd.profiler.profile() as profiler:
        call()
    return [
        [event.key, event.count, event.self_cpu_time_total / 1e6]
        for event in profiler.key_averages()
        if "::" in event.key
    ]


def _place(code: Any) -> tuple[str, int, str]:
    if isinstance(code, str):
        return "", 0, re.sub(r" at 0x[0-9a-f]+", "", code)
    return code.co_filename, code.co_firstlineno, getattr(code, "co_qualname", code.co_name)
