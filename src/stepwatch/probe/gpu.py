"""CUDA through the benchmark's own torch, which is never imported for its sake."""

from __future__ import annotations

import sys
from typing import Any, Callable


def _cuda() -> Any:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    # `is_available()` could initialise CUDA, and so change what is measured.
    return cuda if getattr(cuda, "is_initialized", bool)() else None


def in_use() -> bool:
    return _cuda() is not None


def synchronised(timer: Callable[[], float]) -> Callable[[], float]:
    """A clock that waits for queued kernels, so that the timed call pays for what it started."""

    def read() -> float:
        cuda = _cuda()
        if cuda:
            cuda.synchronize()
        return timer()

    return read


def reset_peaks() -> None:
    cuda = _cuda()
    if cuda:
        cuda.synchronize()
        cuda.empty_cache()  # Or the reserved peak would be that of earlier calls.
        cuda.reset_peak_memory_stats()


def peaks() -> dict[str, float]:
    """They include what setup left on the card, since that is what must fit."""
    cuda = _cuda()
    if not cuda:
        return {}
    cuda.synchronize()
    return {
        "gpu_allocated_memory": cuda.max_memory_allocated(),
        "gpu_reserved_memory": cuda.max_memory_reserved(),
    }
