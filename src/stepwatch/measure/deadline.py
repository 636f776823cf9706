"""Stop work when a budget ends, wherever it is: in a build, an import or a round."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


class OutOfTime(BaseException):
    """Like Ctrl-C, it passes every handler of errors, and leaves work that can be resumed."""


@contextmanager
def stopping_at(deadline: float) -> Iterator[None]:
    """`deadline` is on the clock of `time.monotonic`."""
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
    """Ends the wait for a probe with OutOfTime, and leaves the other revisions usable."""

    ends: float = math.inf
    """On the clock of `time.monotonic`."""
    building: float = 0.0
    """The seconds that builds have taken. They come on top."""
    cancelled: bool = False

    @property
    def left(self) -> float:
        return self.ends + self.building - time.monotonic()

    def check(self) -> None:
        if self.cancelled or self.left < 0:
            raise OutOfTime
