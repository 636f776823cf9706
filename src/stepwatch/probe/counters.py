"""What one call costs besides time. Counters that the system does not offer are left out."""

from __future__ import annotations

import contextlib
import cProfile
import ctypes
import gc
import resource
from typing import Callable, Iterator

from . import compiling, gpu
from .channel import Message

_FROM_PROC = ("peak_memory", "bytes_read", "bytes_written")
# gVisor spells the first one "char".
_IO_KEYS = {"rchar": "bytes_read", "char": "bytes_read", "wchar": "bytes_written"}
_NEVER = 2**30
_M_MMAP_THRESHOLD, _LARGE_BLOCK = -3, 128 * 1024


def call_counter() -> cProfile.Profile:
    return cProfile.Profile(subcalls=False)  # Who called whom costs time, and is not counted.


def calls_in(profile: cProfile.Profile) -> int:
    # The profiler counts the call that stops it.
    return sum(entry.callcount for entry in profile.getstats()) - 1


def count(call: Callable[[], object], profile: cProfile.Profile, *, once: bool = False) -> Message:
    """Count one call. Returns `counters`, those `unreported`, and whether it `collects` garbage.

    A call that is made only `once` runs the collector itself, if it should run.
    """
    _return_large_blocks()
    with _collecting_young_garbage(not once):
        gpu.empty_cache()  # Or the reserved peak would be that of earlier calls.
        gpu.reset_peaks()
        resident = reset_peak_memory()
        faults, collections = _major_faults(), _full_collections()
        before, own_read = _transferred()
        profile.runcall(call)
        after, _ = _transferred()
        counters: dict[str, float] = {"major_faults": _major_faults() - faults}
        peak = peak_memory()
    if resident is not None and peak is not None:
        counters["peak_memory"] = max(0, peak - resident)
    counters.update((name, after[name] - before[name]) for name in before if name in after)
    if "bytes_read" in counters:
        counters["bytes_read"] -= own_read
    counters["calls"] = calls_in(profile)
    return {
        "collects": _full_collections() > collections,
        "counters": {**counters, **gpu.peaks(), **compiling.totals()},
        "unreported": [name for name in _FROM_PROC if name not in counters],
    }


def _return_large_blocks() -> None:
    """Have malloc give them back when freed, so that a peak does not depend on the heap's holes.

    This slows allocation and cannot be undone, so no sample may be timed afterwards.
    """
    with contextlib.suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)


@contextlib.contextmanager
def _collecting_young_garbage(wanted: bool) -> Iterator[None]:
    """Cycles that a plain process frees at once must not add up to a peak."""
    was_on, thresholds = gc.isenabled(), gc.get_threshold()
    if wanted:
        gc.collect(1)  # Or the finalisers of earlier garbage would be counted.
        gc.set_threshold(*thresholds[:2], _NEVER)
    else:
        gc.disable()
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        if was_on:
            gc.enable()


def peak_memory() -> int | None:
    """The highest resident size since the last reset. Unlike ru_maxrss, it is not inherited."""
    for line in _read("/proc/self/status").splitlines():
        if line.startswith("VmHWM:"):
            return int(line.split()[1]) * 1024
    return None


def peak_memory_of_children() -> int:
    """That of the largest which has ended. Linux gives it in kilobytes."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024


def reset_peak_memory() -> int | None:
    """Start a new peak from the present resident size, and return that."""
    # Freed memory that malloc keeps would otherwise hide the next allocations.
    with contextlib.suppress(AttributeError, OSError):
        ctypes.CDLL(None).malloc_trim(0)
    try:
        with open("/proc/self/clear_refs", "w") as file:
            file.write("5")
    except OSError:
        return None
    return peak_memory()


def _full_collections() -> int:
    return int(gc.get_stats()[-1]["collections"])


def _major_faults() -> int:
    return sum(
        resource.getrusage(who).ru_majflt
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )


def _transferred() -> tuple[dict[str, int], int]:
    """The kernel's I/O totals by counter, and the bytes that reading them adds."""
    text = _read("/proc/self/io")
    fields = (line.partition(":") for line in text.splitlines())
    return {_IO_KEYS[key]: int(total) for key, _, total in fields if key in _IO_KEYS}, len(text)


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""
