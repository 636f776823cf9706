"""Private. Share pure work among the cores, by forking: nothing has to be sent or imported."""

import os
import pickle
import signal
import sys
from collections.abc import Callable, Sequence
from typing import BinaryIO, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_WORKERS = 8


def usable_cores() -> int:
    """One wherever a fork is not safe."""
    forks = sys.platform == "linux" and hasattr(os, "fork")
    return min(len(os.sched_getaffinity(0)), _MOST_WORKERS) if forks else 1


def map_in_parallel(
    function: Callable[[_Item], _Result], items: Sequence[_Item], workers: int
) -> list[_Result]:
    """As `map`. The share of a worker that fails is done again here, where errors can be seen."""
    workers = max(1, min(workers, len(items)))
    shares = [
        items[len(items) * i // workers : len(items) * (i + 1) // workers] for i in range(workers)
    ]
    children: list[tuple[int, BinaryIO] | None] = []
    try:
        children += (_start(function, share) for share in shares[1:])
        results = [function(item) for item in shares[0]]
        for child, share in zip(children, shares[1:], strict=True):
            answer: list[_Result] | None = _answer(child[1]) if child else None
            results += map(function, share) if answer is None else answer
        return results
    finally:
        for pid, pipe in filter(None, children):
            pipe.close()
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _start(
    function: Callable[[_Item], object], share: Sequence[_Item]
) -> tuple[int, BinaryIO] | None:
    reader, writer = os.pipe()
    try:
        pid = os.fork()
    except OSError:
        pid = -1
    if pid == 0:
        try:
            os.close(reader)
            with open(writer, "wb") as pipe:
                pickle.dump([function(item) for item in share], pipe, pickle.HIGHEST_PROTOCOL)
        finally:
            os._exit(0)
    os.close(writer)
    if pid < 0:
        os.close(reader)
        return None
    return pid, open(reader, "rb")


def _answer(pipe: BinaryIO) -> list[_Result] | None:
    try:
        answer: list[_Result] = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):
        return None
    return answer
