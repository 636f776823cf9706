"""asv's loop over samples, for a round that shares its core."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Callable

from .stopwatch import Stopwatch

_WORTH_LINING_UP = 0.005
"""Seconds. A shorter sample would be mostly the refilling of caches that a partner has used."""


_WORTH_ACCOUNTING = 0.0002
"""A shorter one is seldom interrupted, and would feel the system calls that keep its account."""


class _PartnerHasFinished(BaseException):
    pass


class SlicedTiming:
    def __init__(
        self, stopwatch: Stopwatch, asv_loop: Callable[..., Any], set_up: Callable[[], None]
    ) -> None:
        self._stopwatch = stopwatch
        self._asv_loop = asv_loop
        self._set_up = set_up
        self._accounts = self._lines_up = self._optional = False

    def set_up_again(self) -> None:
        """asv calls it just before it reads the clock."""
        if not self._accounts:
            self._set_up()
            return
        self._stopwatch.stop()
        self._set_up()
        if self._lines_up:
            self._lines_up = False
            if not self._stopwatch.line_up() and self._optional:
                raise _PartnerHasFinished
        self._stopwatch.start()

    def take_samples(
        self,
        timer: Any,
        min_repeat: int,
        max_repeat: int,
        max_time: float,
        warmup_time: float,
        number: int,
        min_run_count: int,
    ) -> tuple[list[float], int]:
        """asv warms up and calibrates. The limits on the samples that follow are its own."""
        stopwatch, calls = self._stopwatch, 0
        call_seconds = stopwatch.call_seconds

        def warm_up(number: int) -> float:
            nonlocal calls, call_seconds
            start = stopwatch.now()
            seconds: float = min(timer.timeit(number), stopwatch.now() - start)
            calls, call_seconds = calls + number, seconds / number
            return seconds

        stopwatch.begin()
        end = stopwatch.now() + warmup_time + max_time
        unsampled = SimpleNamespace(timeit=warm_up)
        _, number = self._asv_loop(unsampled, 2, 0, max_time, warmup_time, number, min_run_count)
        self._accounts = call_seconds * number >= _WORTH_ACCOUNTING
        samples: list[float] = []
        while len(samples) < max_repeat:
            self._optional = len(samples) >= max(1, min_repeat) and calls >= min_run_count
            if self._optional and stopwatch.now() > end:
                break
            self._lines_up = call_seconds * number >= _WORTH_LINING_UP
            try:
                seconds = timer.timeit(number)
            except _PartnerHasFinished:
                break
            # Where nothing came between, the wall's clock is the finer one.
            own = stopwatch.lap() if self._accounts else stopwatch.without_pause(seconds)
            samples.append(min(seconds, own))
            calls += number
        return samples, number
