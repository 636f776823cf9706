"""Private. Share pure work among the cores, by forking: nothing has to be sent or imported."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_WORKERS = 8


def usable_cores() -> int:
    """How many workers to use: 1 wherever a fork is not safe."""
    forks = sys.platform == "linux" and hasattr(os, "fork")
    return min(len(os.sched_getaffinity(0)), _MOST_WORKERS) if forks else 1


def map_in_parallel(
    function: Callable[[_Item], _Result], items: Sequence[_Item], workers: int
) -> list[_Result]:
    """A forking `map`. A failed worker's share is redone here, where errors can be seen."""
    workers = max(1, min(workers, len(items)))
    own, *others = (
        items[len(items) * i // workers : len(items) * (i + 1) // workers] for i in range(workers)
    )
    with ExitStack() as cleanup:
        answers = [_start(function, share, cleanup) for share in others]
        results = [function(item) for item in own]
        for answer, share in zip(answers, others, strict=True):
            with suppress(EOFError, OSError):
                results += answer()
                continue
            results += map(function, share)
        return results


def _start(
    function: Callable[[_Item], _Result], share: Sequence[_Item], cleanup: ExitStack
) -> Callable[[], list[_Result]]:
    """Fork a worker with its own pipe: a pool hangs if a worker is killed in mid-answer."""

    def work() -> None:
        with suppress(BaseException):
            threading.Thread(target=_exit_with_parent, daemon=True).start()
            writer.send([function(item) for item in share])

    reader, writer = multiprocessing.Pipe()
    cleanup.enter_context(reader)
    worker = multiprocessing.get_context("fork").Process(target=work)
    with writer, suppress(OSError):
        worker.start()
        cleanup.callback(worker.join)
        cleanup.callback(worker.kill)
    return reader.recv


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
