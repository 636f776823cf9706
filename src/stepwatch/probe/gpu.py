"""Queued work and CUDA's memory, through the benchmark's own torch or JAX, never imported here."""

from __future__ import annotations

import functools
import re
import sys
from typing import Any, Callable, Iterable

_card: list[int] = []
"""The card's index as an argument list for torch. Empty for the current card."""


def follow(params: Iterable[object]) -> None:
    """Watch the card that a parameter such as 'cuda:1' names."""
    names = (str(each) for each in params if type(each).__name__ in ("str", "device"))
    _card[:] = [int(name[5:]) for name in names if re.fullmatch(r"cuda:\d+", name)][:1]


def _cuda() -> Any:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    # `is_available()` could initialise CUDA, and so change what is measured.
    return cuda if getattr(cuda, "is_initialized", bool)() else None


def in_use() -> bool:
    return _cuda() is not None


def may_queue_work() -> bool:
    return in_use() or "jax" in sys.modules


def wait_for_jax() -> None:
    """A device runs its work in order, so one more step ends after all that is queued."""
    if getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None):
        jax = sys.modules["jax"]
        step, tokens = _last_step(jax)
        jax.block_until_ready([step(each) for each in tokens])


@functools.lru_cache(maxsize=None)
def _last_step(jax: Any) -> tuple[Any, list[Any]]:
    tokens = [jax.device_put(0.0, device) for device in jax.local_devices()]
    return jax.jit(lambda token: token + 1), tokens


def synchronised(timer: Callable[[], float]) -> Callable[[], float]:
    """A clock that waits for queued kernels, so that the timed call pays for what it started."""

    def read() -> float:
        cuda = _cuda()
        if cuda:
            cuda.synchronize(*_card)
        wait_for_jax()
        return timer()

    return read


def reset_peaks() -> None:
    cuda = _cuda()
    if cuda:
        cuda.synchronize(*_card)
        cuda.empty_cache()  # Or the reserved peak would be that of earlier calls.
        cuda.reset_peak_memory_stats(*_card)


def peaks() -> dict[str, float]:
    """Peak GPU memory, including what setup left on the card, since all of it must fit."""
    cuda = _cuda()
    if not cuda:
        return {}
    cuda.synchronize(*_card)
    return {
        "gpu_allocated_memory": cuda.max_memory_allocated(*_card),
        "gpu_reserved_memory": cuda.max_memory_reserved(*_card),
    }
