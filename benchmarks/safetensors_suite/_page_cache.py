"""Put files into the page cache or out of it, and verify that with mincore."""

import ctypes
import mmap
import os
import sys

_ATTEMPTS = 3
_CHUNK_BYTES = 1 << 22


def set_cache(files, state):
    """Skips the benchmark unless all of `files` end up "cold" or "warm"."""
    if sys.platform != "linux":
        raise NotImplementedError("the page cache can be verified only on Linux")
    change, wanted = {"cold": (_evict, 0), "warm": (_read, 1)}[state]
    for _ in range(_ATTEMPTS):
        for file in files:
            change(file)
        wrong = [share for share in map(_cached_share, files) if share != wanted]
        if not wrong:
            return
    cause = "it is held in memory, as on tmpfs" if state == "cold" else "it may not fit in memory"
    raise NotImplementedError(f"no {state} cache: {wrong[0]:.0%} of a file is cached, so {cause}")


def _evict(path):
    with open(path, "rb") as file:
        os.fdatasync(file.fileno())  # Pages that wait to be written would stay.
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _read(path):
    with open(path, "rb", buffering=0) as file:
        while file.read(_CHUNK_BYTES):
            pass


def _cached_share(path):
    libc = ctypes.CDLL(None, use_errno=True)
    # ctypes gives the address only of a writable buffer.
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as mapped:
        address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapped)))
        pages = ctypes.create_string_buffer(-(-len(mapped) // mmap.PAGESIZE))
        if libc.mincore(address, ctypes.c_size_t(len(mapped)), pages):
            raise NotImplementedError(f"mincore: {os.strerror(ctypes.get_errno())}")
    return sum(page & 1 for page in pages.raw) / len(pages)
