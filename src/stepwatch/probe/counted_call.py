"""Make the untimed call that gives a row its counters and its footprint."""

from __future__ import annotations

import cProfile
import math
import os
import subprocess
import sys
from typing import Callable, ContextManager

from . import counters
from .channel import Message, read_message, write_message
from .footprints.tracing import Recording
from .proof import WrongCodeError
from .suites.asv import Benchmark


def count(
    benchmark: Benchmark,
    task: Message,
    recording: Recording,
    profile: cProfile.Profile,
    around: Callable[[], ContextManager[object]],
) -> Message:
    """`around` encloses the call alone, without its setup."""
    with recording.prepared(benchmark), around():
        counted = counters.count(benchmark.call, profile, once=benchmark.once)
    counted["footprint"] = recording.finish(profile)
    if benchmark.type != "time":  # Its other counters are of the call that gives its value.
        names = ["peak_memory"] if benchmark.type == "track" else []
        counted["counters"] = {k: v for k, v in counted["counters"].items() if k in names}
    if benchmark.works_in_children:
        counted["counters"].update(_count_in_children(benchmark, task, counted["counters"]))
    return counted


def observe_raw(benchmark: Benchmark, task: Message) -> Message:
    """Count or profile a `timeraw_` benchmark, in an interpreter of its own."""
    with benchmark.prepared():
        statement, setup, variables = benchmark.raw_source()
        path = os.path.join(task["folder"], "timeraw.json")
        write_message(path, {**task, "statement": statement, "setup": setup})
        command = [sys.executable, "-m", str(__package__), "timeraw", path]
        subprocess.run(command, env={**os.environ, **variables}, check=True)
    reply = read_message(path)
    if "wrong_code" in reply:
        raise WrongCodeError(reply["wrong_code"])
    return reply


def _count_in_children(benchmark: Benchmark, task: Message, own: Message) -> Message:
    from .profiling import views

    # A child begins with its parent's peak, so one below that cannot be told.
    peak = counters.peak_memory_of_children()
    own.pop("peak_memory", None)
    memory = {"peak_memory": peak} if peak > 1.1 * (counters.peak_memory() or math.inf) else {}
    with benchmark.prepared():
        return {**memory, **views.counters_of_children(benchmark.call, task["folder"])}
