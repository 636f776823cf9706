"""What a round's process does: take the samples, count one more call, and leave the answers.

Answers are files in the task's folder, so that what was measured survives a later crash.
"""

from __future__ import annotations

import contextlib
import functools
import math
import os
import pickle
import sys
import time
from typing import Any, Callable, Optional, Tuple

from . import clocks, counted_call, counters, failures, forking, gpu, heap, looking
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
            result["counters"] = {**benchmark.own_counters(), **peaks, **result.get("counters", {})}
        return result

    with contextlib.ExitStack() as around:
        if stopwatch and task["sharing"]["stops_clocks"]:
            around.enter_context(clocks.following(stopwatch.own_time))
        result = _after_setup(benchmark, measure)
    return result, count if counts and "samples" in result else None


def _look(benchmark: Benchmark, task: Message) -> _Done:
    _select(benchmark, task)
    look = looking.Look(benchmark, task)

    result = look.apart(lambda: _after_setup(benchmark, look.first_call))
    return result, None if "skipped" in result else look.count


def _steps(benchmark: Any, task: Message) -> _Done:
    benchmark.conduct(task)
    return {}, None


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
        return counted_call.observe_raw(benchmark, task)
    profile = counters.call_counter()
    return counted_call.count(benchmark, task, Recording(task), profile, contextlib.nullcontext)


def _profile(benchmark: Benchmark, task: Message) -> _Done:
    from .profiling import views

    _select(benchmark, task)
    if benchmark.timeraw:
        return counted_call.observe_raw(benchmark, task), None
    task = {**task, "cold": task["cold"] or benchmark.once}
    task["timed"] = task["timed"] and not benchmark.collects  # It turns the collector off.
    result = views.take(benchmark.subject(task), task)
    facts = {"first_is_measured": benchmark.measures_first_call}
    return {**result, **facts, "own_clock": benchmark.has_own_clock}, None


_JOBS = {
    "cache": _make_cache,
    "glance": _glance,
    "look": _look,
    "profile": _profile,
    "sample": _sample,
    "steps": _steps,
}
