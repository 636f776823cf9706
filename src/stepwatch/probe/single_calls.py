"""Time calls that each need a `setup` of their own, and leave out what the clock itself costs."""

from __future__ import annotations

import gc
from time import perf_counter
from typing import Callable

_BRIEF_CALL = 1e-4
_SECONDS_OF_BRIEF_CALLS = 0.005


class SingleCalls:
    """Stands in for `timeit.Timer`. Two readings of the clock can cost as much as a brief call."""

    def __init__(
        self,
        call: Callable[[], object],
        set_up: Callable[[], None],
        clock: Callable[[], float],
        may_add_calls: bool,
    ) -> None:
        self._call, self._set_up, self._clock = call, set_up, clock
        self._may_add_calls = may_add_calls
        """Whether the benchmark leaves the number of calls open."""

    def timeit(self, number: int) -> float:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            end = perf_counter() + _SECONDS_OF_BRIEF_CALLS
            calls = [self._one_call() for _ in range(number)]
            if not (self._may_add_calls and calls[0] < _BRIEF_CALL):
                return sum(calls)
            while perf_counter() < end:
                calls.append(self._one_call())
            return sorted(calls)[len(calls) // 2] * number
        finally:
            if was_collecting:
                gc.enable()

    def _one_call(self) -> float:
        call, clock = self._call, self._clock
        self._set_up()
        # The first readings also bring the clock's code back into the caches.
        first, second, third = clock(), clock(), clock()
        start = clock()
        call()
        seconds = clock() - start
        return max(seconds - min(second - first, third - second, start - third), seconds / 10)
