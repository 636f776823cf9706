"""Give each timed round a heap of its own.

Whether malloc reuses a large block, or asks the kernel for new pages, depends on the holes that
imports left. Every round of a revision would start from the same holes and be wrong by the same
factor, which looks like a change. Other holes in each round turn that into noise, which is seen.
"""

from __future__ import annotations

import ctypes
import gc
import random
import sys

_MOST_BLOCKS = 1000
_BITS_OF_A_SIZE = (4, 16)
_LARGEST_SMALL_OBJECT = 480

_kept: list[bytes] = []


def shuffle() -> None:
    try:
        library = ctypes.CDLL(None)
        allocate, free = library.malloc, library.free
    except (AttributeError, OSError):
        return
    allocate.argtypes, allocate.restype = [ctypes.c_size_t], ctypes.c_void_p
    free.argtypes, free.restype = [ctypes.c_void_p], None
    rng = random.Random()  # The module's own may have been seeded by the suite.
    sizes = (int(2 ** rng.uniform(*_BITS_OF_A_SIZE)) for _ in range(rng.randrange(_MOST_BLOCKS)))
    blocks = [allocate(size) for size in sizes]
    for block in rng.sample(blocks, len(blocks) // 2):
        free(block)


def shift_objects() -> None:
    """Allocate random padding, so that imports forked from one parent differ in layout."""
    rng = random.Random()
    sizes = (rng.randrange(_LARGEST_SMALL_OBJECT) for _ in range(rng.randrange(_MOST_BLOCKS)))
    _kept.extend(map(bytes, sizes))


def hide_all_but(plain_objects: list[object]) -> None:
    """Keep the probe's objects out of every garbage collection, which they would make longer.

    `plain_objects` are those that any Python process has. The list is emptied.
    """
    if sys.implementation.name == "cpython":
        gc.freeze()
        for each in map(ctypes.py_object, filter(gc.is_tracked, plain_objects)):
            # Tracking an object anew is the only way to thaw it alone.
            ctypes.pythonapi.PyObject_GC_UnTrack(each)
            ctypes.pythonapi.PyObject_GC_Track(each)
    plain_objects.clear()
    gc.collect()


def copy_shared_pages() -> None:
    """Copy now the pages that a fork's first collection would copy as it went."""
    gc.get_objects()
