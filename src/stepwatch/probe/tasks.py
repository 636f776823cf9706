"""What a round's process does: take the samples, count one more call, and leave the answers.

Answers are files in the task's folder, so that what was measured survives a later crash.
"""

from __future__ import annotations

import contextlib
import math
import os
import pickle
import subprocess
import sys
import time
from typing import Any, Iterator

from . import counters, failures, gpu, heap, profiles
from .channel import Message, read_message, write_message
from .proof import WrongCodeError, activate, prove
from .suite import Benchmark, Skip, Suite

RESULT = "result.json"
COUNTERS = "counters.json"
_CACHE = "cache.pickle"
_RESERVED = ("", "value", "growth")


def perform_fresh(path: str) -> None:
    task = read_message(path)
    os.chdir(task["cwd"])
    activate(task["revision"])
    perform(task, Suite(task["revision"]["suite"], task["benchmark"]))
    sys.stdout.flush()
    os._exit(0)  # As a forked round ends: a thread that was left running must not hold it up.


def perform(task: Message, suite: Suite) -> None:
    os.chdir(task["cwd"])
    own_process = os.getpid()

    def answer(name: str, message: Message) -> None:
        if os.getpid() != own_process:
            os._exit(0)  # A benchmark forked, and its child came back here.
        write_message(os.path.join(task["folder"], name), message)

    try:
        benchmark = suite.benchmarks[task["benchmark"]]
        start = time.perf_counter()
        result = {"cache": _make_cache, "sample": _sample, "profile": _profile}[task["job"]](
            benchmark, task
        )
        result["sampling"] = time.perf_counter() - start
        result["imported"] = prove(task["revision"])
    except BaseException as error:
        result = {"failure": failures.from_exception(error, "exception")}
    counts = bool(task.get("count")) and "samples" in result and benchmark.type == "time"
    answer(RESULT, {**result, "counts": counts})
    if counts:
        try:
            start = time.perf_counter()
            answer(COUNTERS, {**_count(benchmark, task), "counting": time.perf_counter() - start})
        except WrongCodeError as error:
            answer(RESULT, {"failure": failures.from_exception(error, "import")})
        except BaseException as error:
            answer(COUNTERS, {"uncounted": failures.from_exception(error, "exception")["message"]})


def _make_cache(benchmark: Benchmark, task: Message) -> Message:
    folder = os.getcwd()
    cache = benchmark.make_cache()
    with open(os.path.join(folder, _CACHE), "wb") as file:
        pickle.dump(cache, file)
    return {}


def _select(benchmark: Benchmark, task: Message) -> None:
    cache = None
    if task["cached"]:
        with open(_CACHE, "rb") as file:
            cache = pickle.load(file)
    benchmark.select(task["row_index"], task["attributes"], cache)
    gpu.follow(benchmark.params)


def _sample(benchmark: Benchmark, task: Message) -> Message:
    _select(benchmark, task)
    if benchmark.type == "time":  # Other kinds may measure the memory that this takes.
        heap.shuffle()
    try:
        benchmark.set_up()
        if task["cuda"] or gpu.in_use():
            benchmark.wait_for_gpu()
        gpu.reset_peaks()
        if benchmark.type == "peakmemory":
            result = _sample_peak_memory(benchmark)
        else:
            result = _as_samples(benchmark.measure())
        if "samples" in result:
            # Timed samples have setups between them, so their peaks come from the counted call.
            peaks = {} if benchmark.type == "time" else gpu.peaks()
            result["counters"] = {**_own_counters(benchmark), **peaks, **result.get("counters", {})}
    except Exception as error:
        # A teardown that trips over missing work must not hide the skip or the first error.
        with contextlib.suppress(Exception):
            benchmark.tear_down()
        if isinstance(error, Skip):
            return {"skipped": str(error)}
        raise
    benchmark.tear_down()
    return result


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
    with _set_up(benchmark):
        if benchmark.timeraw:
            return _observe_raw(benchmark, task)
        return {"counters": counters.count(benchmark.call)}


def _profile(benchmark: Benchmark, task: Message) -> Message:
    _select(benchmark, task)
    with _set_up(benchmark):
        if benchmark.timeraw:
            return _observe_raw(benchmark, task)
        benchmark.call()  # What only a first call pays is not what was timed.
    with _set_up(benchmark):
        result = profiles.profile(benchmark.call, task["pstats_file"])
    if "torch" in sys.modules:
        # A benchmark that runs torch's profiler itself must not lose its explanation for it.
        with contextlib.suppress(Exception), _set_up(benchmark):
            result["operators"] = profiles.torch_operators(benchmark.call)
    return result


@contextlib.contextmanager
def _set_up(benchmark: Benchmark) -> Iterator[None]:
    benchmark.set_up()
    try:
        yield
    finally:
        benchmark.tear_down()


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
