"""asv's loop over samples, for a round that shares its core."""

from __future__ import annotations

import math
from types import SimpleNamespace
from typing import Any, Callable

from .stopwatch import Stopwatch

_WORTH_LINING_UP = 0.005
"""Seconds. Shorter samples do not wait for partners: they would mostly refill caches."""


_WORTH_ACCOUNTING = 0.0002
"""Seconds. Shorter samples are seldom interrupted, and the stopwatch would distort them."""

_WARMING_STEP = 0.01
_STILL_WARMING = 0.9

# It imports no more than asv's own does, or the statement would find modules loaded.
_RAW_PROGRAM = '''
from __future__ import print_function
from timeit import timeit, default_timer
def timer(pauses=open(PAUSES, "rb", 0)):
    while True:
        paused = pauses.seek(0) or pauses.read(8)
        now = default_timer()
        if paused == (pauses.seek(0) or pauses.read(8)):
            return now - memoryview(paused).cast("d")[0]
print(repr(timeit(stmt="""{stmt}""", setup="""{setup}""", number={number}, timer=timer)))
'''


class _PartnerHasFinished(BaseException):
    pass


class SlicedTiming:
    def __init__(
        self,
        stopwatch: Stopwatch,
        asv_loop: Callable[..., Any],
        set_up: Callable[[], None],
        warms_as_needed: Callable[[], bool],
        may_end_after_setup: bool,
    ) -> None:
        self._stopwatch = stopwatch
        self._asv_loop = asv_loop
        self._set_up = set_up
        self._warms_as_needed = warms_as_needed
        """Whether the warm-up may end once calls have stopped getting faster."""
        self._may_end_after_setup = may_end_after_setup
        self._accounts = self._lines_up = self._optional = False

    def set_up_again(self) -> None:
        """Run setup outside the stopwatch. asv calls this just before it reads the clock."""
        self._stopwatch.stop()
        self._set_up()
        self.begin_sample()

    def begin_sample(self) -> None:
        if self._lines_up:
            self._lines_up = False
            if not self._stopwatch.line_up() and self._optional and self._may_end_after_setup:
                raise _PartnerHasFinished
        if self._accounts:
            self._stopwatch.start()

    def raw_timer(self, asv_timer: Any) -> Any:
        """Have a `timeraw_` benchmark's interpreter leave the pauses out of its time."""
        path = ascii(self._stopwatch.pauses_file).replace("{", "{{").replace("}", "}}")
        asv_timer.subprocess_tmpl = _RAW_PROGRAM.replace("PAUSES", path)

        def timeit(number: int) -> float:
            self.begin_sample()
            return float(asv_timer.timeit(number))

        return SimpleNamespace(timeit=timeit)

    def tracked(self, run: Callable[..., Any], *params: Any) -> Any:
        """Take the value of a `track_` benchmark, whose call is its one sample."""
        self._stopwatch.begin()
        self._stopwatch.line_up()
        self._stopwatch.start()
        value = run(*params)
        self._stopwatch.stop()
        return value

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
        """Replace asv's sampling loop, keeping its warm-up, calibration and limits."""
        stopwatch = self._stopwatch
        stopwatch.begin()
        end = stopwatch.now() + warmup_time + max_time
        number, calls, call_seconds = self._warm_up(timer, warmup_time, number)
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
            # If nothing interrupted the sample, the wall clock is the more precise.
            own = stopwatch.lap() if self._accounts else stopwatch.without_pause(seconds)
            samples.append(min(seconds, own))
            calls += number
        return samples, number

    def _warm_up(self, timer: Any, seconds: float, number: int) -> tuple[int, int, float]:
        """Returns the calibrated number, the calls made, and how long the last of them took."""
        stopwatch, calls = self._stopwatch, 0
        call_seconds = stopwatch.call_seconds

        def timeit(number: int) -> float:
            nonlocal calls, call_seconds
            start = stopwatch.now()
            seconds: float = min(timer.timeit(number), stopwatch.now() - start)
            calls, call_seconds = calls + number, seconds / number
            return seconds

        end, before = stopwatch.now() + seconds, math.inf
        as_needed = self._warms_as_needed()
        step = _WARMING_STEP if as_needed else seconds
        while True:
            _, calibrated = self._asv_loop(SimpleNamespace(timeit=timeit), 2, 0, 0, step, number, 0)
            level = not as_needed or call_seconds > _STILL_WARMING * before
            if level or stopwatch.now() >= end:
                return calibrated, calls, call_seconds
            before = call_seconds
