"""Inside a training script: take as many steps as the conductor asks for, report them, and wait."""

from __future__ import annotations

import contextlib
import mmap
import os
import socket
import sys
import weakref
from time import perf_counter, process_time, thread_time
from typing import Any, Callable, Iterator, NamedTuple

from .. import compiling, gpu
from ..channel import Channel, Message
from ..stopwatch import queued_seconds
from . import waits

_STEPS_TO_TAKE_THE_LEAD = 50


class _Totals(NamedTuple):
    queued: float
    own_thread: float
    all_threads: float
    data: float
    compiling: float


class Stepping:
    """A step ends when the leading optimizer has stepped: the first, until a new one comes."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._leader: Callable[[], object] = lambda: None
        self._known: weakref.WeakSet[object] = weakref.WeakSet()
        self._steps_of_leaders = self._steps_of_others = 0
        self._channel: Channel | None = None
        self._process = 0
        self._is_dismissed = False
        self._data: waits.Total | None = None
        self._instrument = contextlib.ExitStack()
        self._observed: Message = {}
        self._steps = 0
        self._ends: list[float] = []
        """When the turn began, and then each of its steps ended."""

    def hook(self) -> Callable[..., None]:
        """A compiled `optimizer.step` must not trace it. Before torch 2.1 nothing is traced."""
        untraced = getattr(sys.modules["torch"], "_disable_dynamo", lambda function: function)
        hook: Callable[..., None] = untraced(lambda optimizer, *_: self._after_step(optimizer))
        return hook

    def _after_step(self, optimizer: object) -> None:
        if self._is_dismissed or not self._leads(optimizer):
            return
        if self._channel is None:
            self._connect()
        elif len(self._ends) < self._steps:
            self._ends.append(perf_counter())
        elif os.getpid() == self._process:
            self._take_turn(self._report())

    def _leads(self, optimizer: object) -> bool:
        if optimizer is not self._leader():
            # One that comes late begins a new phase, as in cross-validation.
            is_new = optimizer not in self._known and self._steps_of_leaders != 1
            self._known.add(optimizer)
            self._steps_of_others += 1
            if not is_new and self._steps_of_others < _STEPS_TO_TAKE_THE_LEAD:
                return False
            self._leader = weakref.ref(optimizer)
        self._steps_of_leaders, self._steps_of_others = self._steps_of_leaders + 1, 0
        return True

    def _connect(self) -> None:
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(None)
        with address_in(self._folder) as address:
            connection.connect(address)
        self._channel, self._process = Channel(connection.detach()), os.getpid()
        distributed, rank, ranks = sys.modules["torch"].distributed, 0, 1
        if distributed.is_available() and distributed.is_initialized():
            rank = distributed.get_rank()
            ranks = int(os.environ.get("LOCAL_WORLD_SIZE") or distributed.get_world_size())
        gpu.wait()
        self._take_turn({"rank": rank, "ranks": ranks, "pid": self._process})

    def _take_turn(self, news: Message) -> None:
        assert self._channel
        self._channel.send(news)
        if (request := self._channel.receive()) is None:
            os._exit(1)
        self._steps, self._is_dismissed = request["steps"], not request["steps"]
        if request.get("times_data") and not self._data:
            self._data = waits.for_data()
        self._observed = {}
        if instrument := request.get("instrument"):
            from .observing import INSTRUMENTS

            self._instrument.enter_context(INSTRUMENTS[instrument](request, self._observed))
        if request.get("core") is not None:
            _move_to(request["core"])
        self._before = self._totals()
        self._ends = [perf_counter()]

    def _report(self) -> Message:
        ends = [*self._ends, perf_counter()]
        gpu.wait()
        queued_work = (
            perf_counter() - ends[-1]
        ) / self._steps  # Any of the steps may have left it.
        spent = _Totals(*(now - then for now, then in zip(self._totals(), self._before)))
        self._instrument.close()
        steps = [end - start + queued_work for start, end in zip(ends, ends[1:])]
        uncounted = spent.compiling
        for longest in sorted(range(len(steps)), key=lambda i: -steps[i]) if uncounted else ():
            part = min(uncounted, steps[longest] - min(steps))
            steps[longest], uncounted = steps[longest] - part, uncounted - part
        return {
            **spent._asdict(),
            **self._observed,
            "steps": steps,
            "has_workers": bool(_workers()),
            "memory": _private_memory(),
            "gpu_memory": gpu.allocated(),
            "compiled": compiling.totals(),
        }

    def _totals(self) -> _Totals:
        return _Totals(
            queued_seconds(),
            thread_time(),
            process_time(),
            self._data.seconds if self._data else 0,
            compiling.totals().get("compile_seconds", 0),
        )


@contextlib.contextmanager
def address_in(folder: str) -> Iterator[str]:
    """The conductor's socket, by a short way where there is one. An address has 100 characters."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield os.path.join(
            f"/proc/self/fd/{descriptor}" if sys.platform == "linux" else folder, "s"
        )
    finally:
        os.close(descriptor)


def _move_to(core: int) -> None:
    """Begin on the partner's core, which has its speed, and stay free to use all the others."""
    if core in (cores := os.sched_getaffinity(0)):
        os.sched_setaffinity(0, {core})
        os.sched_setaffinity(0, cores)


def _workers() -> Any:
    return getattr(sys.modules.get("multiprocessing.process"), "_children", None)


def _private_memory() -> int:
    """Without mapped files, whose pages come and go as a data set is read."""
    with contextlib.suppress(OSError), open("/proc/self/statm") as file:
        _, resident, shared, *_ = map(int, file.read().split())
        return (resident - shared) * mmap.PAGESIZE
    return 0
