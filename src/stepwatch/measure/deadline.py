"""Stop work when a budget ends, wherever it is: in a build, an import or a round."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


class OutOfTime(BaseException):
    """Like KeyboardInterrupt, it bypasses error handlers and leaves work that can be resumed."""


@contextmanager
def stopping_at(deadline: float) -> Iterator[None]:
    """Raise OutOfTime in the block at `deadline`, a `time.monotonic` value."""
    if math.isinf(deadline):
        yield
        return

    def stop(*_: object) -> None:
        raise OutOfTime

    previous = signal.signal(signal.SIGALRM, stop)
    try:
        signal.setitimer(signal.ITIMER_REAL, min(max(deadline - time.monotonic(), 1e-3), 1e8))
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@dataclass
class Budget:
    """A deadline that waits for the probe check, so that other revisions stay usable."""

    ends: float = math.inf
    """A `time.monotonic` value."""
    building: float = 0.0
    """The seconds that builds have taken, by which the deadline is extended."""
    cancelled: bool = False

    @property
    def left(self) -> float:
        return self.ends + self.building - time.monotonic()

    def check(self) -> None:
        if self.cancelled or self.left < 0:
            raise OutOfTime
