"""Add up the time that a training loop spends in the functions where it waits."""

from __future__ import annotations

import functools
import sys
import threading
from time import perf_counter, thread_time
from typing import Any, Callable

from ..stopwatch import queued_seconds


class Total:
    """How far a clock has moved within some functions, in the thread that steps."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._thread = threading.get_ident()
        self._is_inside = False
        self.seconds = 0.0

    def include(self, owner: object, name: str) -> None:
        function = getattr(owner, name)

        @functools.wraps(function)
        def included(*arguments: Any, **named: Any) -> Any:
            if self._is_inside or threading.get_ident() != self._thread:
                return function(*arguments, **named)
            self._is_inside, start = True, self._clock()
            try:
                return function(*arguments, **named)
            finally:
                self._is_inside = False
                self.seconds += self._clock() - start

        setattr(owner, name, included)


def for_data() -> Total:
    """A new iterator counts too, since it starts the workers of each epoch."""
    loading, total = sys.modules["torch.utils.data.dataloader"], Total(perf_counter)
    total.include(loading.DataLoader, "__iter__")
    total.include(loading._BaseDataLoaderIter, "__next__")
    return total


def blocked_seconds() -> float:
    """A clock that runs only while this thread has nothing to do."""
    return perf_counter() - thread_time() - queued_seconds()
