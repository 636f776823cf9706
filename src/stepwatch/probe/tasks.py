"""What a round's process does: take the samples, count one more call, and leave the answers.

Answers are files in the task's folder, so that what was measured survives a later crash.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
import pickle
import subprocess
import sys
import time
from typing import Any, Callable, Optional, Tuple

from . import counters, failures, forking, gpu, heap, looking
from .channel import Message, read_message, write_message
from .footprints.tracing import Recording
from .preloading import preloaded
from .proof import WrongCodeError, activate, prove
from .seeding import Seeding
from .stopwatch import Stopwatch
from .suites import Suite
from .suites.asv import Benchmark, Skip

RESULT = "result.json"
COUNTERS = "counters.json"
_CACHE = "cache.pickle"
_RESERVED = ("", "value", "growth")

_Done = Tuple[Message, Optional[Callable[[], Message]]]
"""A job's result, and how to count a call once that result is safe."""


def perform_fresh(path: str) -> None:
    task = read_message(path)
    os.chdir(task["cwd"])
    activate(task["revision"])
    _before_cuda_starts(task)
    seeding = Seeding(task["revision"]["seed"])
    with seeding:
        suite = Suite(task["revision"], task["benchmark"])
    seeding.resume()
    perform(task, suite)
    sys.stdout.flush()
    os._exit(0)  # As a forked round ends: a thread that was left running must not hold it up.


def perform(task: Message, suite: Suite) -> None:
    os.chdir(task["cwd"])
    _before_cuda_starts(task)
    own_process = os.getpid()

    def answer(name: str, message: Message) -> None:
        if os.getpid() != own_process:
            os._exit(0)  # A benchmark forked, and its child came back here.
        write_message(os.path.join(task["folder"], name), message)

    def work(benchmark: Benchmark, task: Message) -> None:
        start = time.perf_counter()
        result, count = _JOBS[task["job"]](benchmark, task)
        result["sampling"] = time.perf_counter() - start
        result["imported"] = prove(task["revision"]) or benchmark.works_in_children
        answer(RESULT, {**result, "counts": bool(count)})
        if count:
            answer(COUNTERS, _counted(count))

    try:
        if task["job"] == "search":
            from .suites import pytest_search

            pytest_search.search(task)
            answer(RESULT, {"imported": prove(task["revision"])})
        else:
            suite.benchmark(task["benchmark"]).host(task, work)
    except Skip as skip:
        answer(RESULT, {"skipped": str(skip)})
    except BaseException as error:
        answer(RESULT, {"failure": failures.from_exception(error, "exception")})


def _before_cuda_starts(task: Message) -> None:
    if task["job"] == "profile" and task["view"] != "plain":
        gpu.block_launches()


def _counted(count: Callable[[], Message]) -> Message:
    try:
        start = time.perf_counter()
        return {**count(), "counting": time.perf_counter() - start}
    except WrongCodeError:
        raise
    except BaseException as error:
        return {"uncounted": failures.from_exception(error, "exception")["message"]}


def _make_cache(benchmark: Benchmark, task: Message) -> _Done:
    folder = os.getcwd()
    cache = benchmark.make_cache()
    with open(os.path.join(folder, _CACHE), "wb") as file:
        pickle.dump(cache, file)
    return {}, None


def _select(benchmark: Benchmark, task: Message) -> None:
    cache = None
    if task["cached"]:
        with open(_CACHE, "rb") as file:
            cache = pickle.load(file)
    benchmark.select(task["row_index"], task["attributes"], cache)


def _sample(benchmark: Benchmark, task: Message) -> _Done:
    _select(benchmark, task)
    count: Callable[[], Message] = functools.partial(_count, benchmark, task)
    is_timed = benchmark.type == "time"
    counts = task["count"] and (is_timed or task["traced"])
    if counts and benchmark.counts_apart and forking.is_safe():
        counted = forking.in_a_copy(functools.partial(_counted, count))
        count = functools.partial(dict, counted)
    stopwatch = Stopwatch(task["sharing"]) if "sharing" in task else None
    if is_timed:  # Other kinds may measure the memory that this takes.
        heap.shuffle()
    if task["collects"] and task["launch"] == "fork":
        heap.copy_shared_pages()
    if stopwatch:
        benchmark.time_in_slices(stopwatch)

    def measure() -> Message:
        benchmark.wait_for_gpu()  # The call itself may be the first to use one.
        if not is_timed:
            gpu.reset_peaks()
        if benchmark.type == "peakmemory":
            result = _sample_peak_memory(benchmark)
        else:
            result = _as_samples(benchmark.measure())
        if stopwatch:
            result["shared"] = stopwatch.finish()
        if "samples" in result:
            # Timed samples have setups between them, so their peaks come from the counted call.
            peaks = {} if is_timed else gpu.peaks()
            result["counters"] = {**_own_counters(benchmark), **peaks, **result.get("counters", {})}
        return result

    result = _after_setup(benchmark, measure)
    counts = counts and "samples" in result
    return {**result, "timed_singly": benchmark.is_timed_singly}, count if counts else None


def _look(benchmark: Benchmark, task: Message) -> _Done:
    _select(benchmark, task)
    look = looking.Look(benchmark, task)

    def first_call() -> Message:
        return {**look.first_call(), "own_counters": list(_own_counters(benchmark))}

    result = look.apart(lambda: _after_setup(benchmark, first_call))
    return result, None if "skipped" in result else look.count


def _glance(benchmark: Benchmark, task: Message) -> _Done:
    _select(benchmark, task)
    try:
        return looking.glance(benchmark, task), None
    except Skip as skip:
        return {"skipped": str(skip)}, None


def _after_setup(benchmark: Benchmark, work: Callable[[], Message]) -> Message:
    try:
        benchmark.set_up()
        hidden = len(preloaded.hidden)
        result = work()
    except Exception as error:
        # A teardown that trips over missing work must not hide the skip or the first error.
        with contextlib.suppress(Exception):
            benchmark.tear_down()
        if isinstance(error, Skip):
            return {"skipped": str(error)}
        raise
    import_was_free = len(preloaded.hidden) < hidden and benchmark.measures_first_call
    holds_too_much = bool(preloaded.hidden) and benchmark.type == "peakmemory"
    benchmark.tear_down()
    return {**result, "preload_shows": import_was_free or holds_too_much}


def _own_counters(benchmark: Benchmark) -> dict[str, float]:
    counted = benchmark.own_counters()
    try:
        numbers = {name: float(value) for name, value in counted.items()}
        if all(name.isprintable() and math.isfinite(n) for name, n in numbers.items()):
            return {name: number for name, number in numbers.items() if name not in _RESERVED}
    except (AttributeError, TypeError, ValueError):
        pass
    raise TypeError(f"own_counters must return finite numbers by name, but gave {counted!r:.200}")


def _sample_peak_memory(benchmark: Benchmark) -> Message:
    """asv's value, the whole process's peak, and as a counter the call's own share of it."""
    with_setup = counters.peak_memory()
    resident = counters.reset_peak_memory()
    by_asv = benchmark.measure()
    peak = counters.peak_memory()
    if with_setup is None or resident is None or peak is None:
        return _as_samples(by_asv)
    return {"samples": [max(with_setup, peak)], "counters": {"peak_memory": peak - resident}}


def _as_samples(result: Any) -> Message:
    if isinstance(result, dict) and result.keys() >= {"samples", "number"}:
        samples, number = [_as_number(s) for s in result["samples"]], int(result["number"])
    else:
        samples, number = [_as_number(result)], None
    if all(map(math.isnan, samples)):
        return {"skipped": "the benchmark returned NaN"}
    if not all(map(math.isfinite, samples)):
        raise ValueError(f"the benchmark returned {result!r}, which is not finite")
    return {"samples": samples, "number": number}


def _as_number(result: Any) -> float:
    if not hasattr(result, "__float__"):
        raise TypeError(f"the benchmark must return a number, but returned {result!r:.200}")
    return float(result)


def _count(benchmark: Benchmark, task: Message) -> Message:
    if benchmark.timeraw:
        with benchmark.prepared():
            return _observe_raw(benchmark, task)
    profile, recording = counters.call_counter(), Recording(task)
    with recording.prepared(benchmark):
        counted = counters.count(benchmark.call, profile, once=benchmark.once)
    counted["footprint"] = recording.finish(profile)
    if benchmark.type != "time":  # Its other counters are of the call that gives its value.
        names = ["peak_memory"] if benchmark.type == "track" else []
        counted["counters"] = {k: v for k, v in counted["counters"].items() if k in names}
    if benchmark.works_in_children:
        counted["counters"].update(_count_in_children(benchmark, task, counted["counters"]))
    return counted


def _count_in_children(benchmark: Benchmark, task: Message, own: Message) -> Message:
    from .profiling import views

    # A child begins with its parent's peak, so one below that cannot be told.
    peak = counters.peak_memory_of_children()
    own.pop("peak_memory", None)
    memory = {"peak_memory": peak} if peak > 1.1 * (counters.peak_memory() or math.inf) else {}
    with benchmark.prepared():
        return {**memory, "calls": views.calls_in_children(benchmark.call, task["folder"])}


def _profile(benchmark: Benchmark, task: Message) -> _Done:
    from .profiling import views

    _select(benchmark, task)
    if benchmark.timeraw:
        with benchmark.prepared():
            return _observe_raw(benchmark, task), None
    task = {**task, "cold": task["cold"] or benchmark.once}
    task["timed"] = task["timed"] and not benchmark.collects  # It turns the collector off.
    result = views.take(views.Subject(benchmark.call, benchmark.prepared, task), task)
    facts = {"first_is_measured": benchmark.measures_first_call}
    return {**result, **facts, "own_clock": benchmark.has_own_clock}, None


def _observe_raw(benchmark: Benchmark, task: Message) -> Message:
    statement, setup, variables = benchmark.raw_source()
    path = os.path.join(task["folder"], "timeraw.json")
    write_message(path, {**task, "statement": statement, "setup": setup})
    command = [sys.executable, "-m", str(__package__), "timeraw", path]
    subprocess.run(command, env={**os.environ, **variables}, check=True)
    reply = read_message(path)
    if "wrong_code" in reply:
        raise WrongCodeError(reply["wrong_code"])
    return reply


_JOBS = {
    "cache": _make_cache,
    "glance": _glance,
    "look": _look,
    "profile": _profile,
    "sample": _sample,
}
