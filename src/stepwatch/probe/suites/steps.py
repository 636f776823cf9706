"""The row `time_step` of a script or a command. The other end is `measure/training/script.py`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, Callable

from ..channel import Channel, Message
from ..failures import Failed
from .asv import Benchmark, timed

if TYPE_CHECKING:
    from ..training.conductor import Conductor

_SECONDS_TO_END = 5


class StepRow(Benchmark):
    """Its script stays alive, and a call is some more of its steps."""

    works_in_children = True

    def __init__(
        self, name: str, code: str, scripts: list[tuple[Callable[[], None], Message]], **more: Any
    ) -> None:
        """For each of its rows, `scripts` has a function that runs the whole, and its trial."""
        self._scripts = scripts
        self._task: Message = {}
        self._conductor: Conductor | None = None
        super().__init__(timed(name, self._take_steps, code, setup=self._start, rounds=4, **more))

    def describe(self) -> Message:
        return {**super().describe(), "is_stepwise": True}

    def host(self, task: Message, work: Callable[[Benchmark, Message], None]) -> None:
        self._task = task
        work(self, task)

    def conduct(self) -> Message:
        """Take the steps that the controlling process asks for, until it or the script ends."""
        channel = Channel(self._task["sharing"]["descriptor"])
        conductor = self._begin()
        if conductor.reach_first_step():
            seconds = time.monotonic() - conductor.started
            channel.send({"seconds": seconds, "trial": self._scripts[self._task["row_index"]][1]})
            for request in iter(channel.receive, None):
                if not (reports := conductor.advance(request)):
                    break
                channel.send({"ranks": [*reports.values()]})
        conductor.outcome(time.monotonic() + _SECONDS_TO_END)
        return {}

    def _begin(self) -> Conductor:
        from ..training.conductor import Conductor

        script = self._scripts[self._task["row_index"]][0]

        def whole() -> Message:
            script()
            return {"ended": True}

        return Conductor(whole)

    def _start(self, *_: object) -> None:
        if self._conductor:
            return
        self._conductor = conductor = self._begin()
        if not (
            conductor.reach_first_step() and conductor.advance({"steps": self._task["warm_up"]})
        ):
            conductor.outcome(time.monotonic() + _SECONDS_TO_END)
            raise Failed({"cause": "exception", "message": "it ended while it was warming up"})

    def _take_steps(self, *_: object) -> None:
        assert self._conductor
        self._conductor.advance({"steps": self._task["steps"]})
