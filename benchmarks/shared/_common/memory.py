"""The memory that a piece of work adds. asv's `peakmem_` includes imports and setup."""

import contextlib
import ctypes
import gc
import os  # unversioned
import sys

_M_MMAP_THRESHOLD = -3


def free_at_once():
    """glibc returns a real model's tensors at once. Of small ones it keeps some, by luck."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 * 1024)


def require_peak_memory():
    """Call it in `setup`."""
    if sys.platform != "linux":
        raise NotImplementedError("peak memory is read from Linux's /proc")
    if not os.path.exists("/proc/self/clear_refs"):  # unversioned
        raise NotImplementedError("this system cannot reset the peak of memory")  # unversioned


def peak_memory_of(work):
    free_at_once()
    gc.collect()
    # Freed memory that malloc keeps would otherwise hide the next allocations.
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")
    resident = _high_water_mark()
    work()
    return _high_water_mark() - resident


def _high_water_mark():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM:"))
