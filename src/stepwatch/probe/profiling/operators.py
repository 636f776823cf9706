"""torch's operators. Python's profilers see neither `a @ b` nor the backward pass."""

from __future__ import annotations

import contextlib
import re
import sys
from typing import Any, Iterator

_DRIVER_CALL = re.compile(r"(cuda|cu|hip)[A-Z]\w+$")


@contextlib.contextmanager
def profiled_operators() -> Iterator[list[list[Any]]]:
    """Once the block has ended, the list has each operator's name, calls and own seconds."""
    found: list[list[Any]] = []
    with sys.modules["torch"].autograd.profiler.profile() as profiler:
        yield found
    totals: dict[str, tuple[int, float]] = {}
    for event in (each for each in profiler.function_events if "::" in each.name):
        # A blocked launch holds its kernel's time, and torch records it as an event of its own.
        launches = (x.cpu_time_total for x in event.cpu_children if _DRIVER_CALL.match(x.name))
        calls, seconds = totals.get(event.name, (0, 0.0))
        totals[event.name] = calls + 1, seconds + (event.self_cpu_time_total + sum(launches)) / 1e6
    found += ([name, *total] for name, total in totals.items())
