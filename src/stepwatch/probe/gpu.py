"""Queued work and CUDA's memory, through the benchmark's own torch or JAX, never imported here."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from typing import Any, Callable


def _cuda() -> Any:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    # `is_available()` could initialise CUDA, and so change what is measured.
    return cuda if getattr(cuda, "is_initialized", bool)() else None


def in_use() -> bool:
    return _cuda() is not None


def _cards() -> list[int]:
    """Those that this process has used. Touching another would take some of its memory."""
    cuda = _cuda()
    if not cuda:
        return []
    private = getattr(sys.modules["torch"], "_C", None)
    is_started = getattr(private, "_cuda_hasPrimaryContext", lambda _: True)
    return [*filter(is_started, range(cuda.device_count()))]


def wait() -> None:
    """Return when all the work that was queued is done."""
    if "torch" in sys.modules:
        for card in _cards():
            _cuda().synchronize(card)
    if "jax" in sys.modules:
        _wait_for_jax()


def _wait_for_jax() -> None:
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
        wait()
        return timer()

    return read


def block_launches() -> None:
    """Make each launch wait for its kernel, whose time a profiler then sees on the right line.

    CUDA reads this when it starts.
    """
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"


def empty_cache() -> None:
    """Never before a measured call, which would then pay for asking the driver again."""
    if in_use():
        _cuda().empty_cache()


def reset_peaks() -> None:
    with contextlib.suppress(RuntimeError):  # A pluggable allocator keeps no statistics.
        for card in _cards():
            _cuda().reset_peak_memory_stats(card)


def allocated() -> int | None:
    """The bytes that tensors hold on all cards. None if no card is in use."""
    with contextlib.suppress(RuntimeError):
        return sum(map(_cuda().memory_allocated, _cards())) if in_use() else None
    return 0


def peaks() -> dict[str, float]:
    """The sum of the cards' peaks, including what setup left there, since all of it must fit."""
    cuda, cards = _cuda(), _cards()
    with contextlib.suppress(RuntimeError):
        if cards:
            return {
                "gpu_allocated_memory": sum(map(cuda.max_memory_allocated, cards)),
                "gpu_reserved_memory": sum(map(cuda.max_memory_reserved, cards)),
            }
    return {}
