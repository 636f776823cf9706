"""The row `time_step` of a script or a command. The other end is `measure/training/script.py`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, Callable

from ..channel import Channel, Message
from ..footprints.naming import places_of
from .asv import Benchmark, timed

if TYPE_CHECKING:
    from ..profiling.views import Subject
    from ..training.conductor import Conductor

_SECONDS_TO_END = 5


class StepRow(Benchmark):
    """It has no call of its own: its script stays alive, and is told how far to go."""

    works_in_children = True

    def __init__(
        self, name: str, code: str, scripts: list[tuple[Callable[[], None], Message]], **more: Any
    ) -> None:
        """For each of its rows, `scripts` has a function that runs the whole, and its trial."""
        self._scripts = scripts
        super().__init__(timed(name, print, code, rounds=4, **more))

    def describe(self) -> Message:
        return {**super().describe(), "is_stepwise": True}

    def conduct(self, task: Message) -> None:
        """Take the steps that the controlling process asks for, until it or the script ends."""
        channel, conductor = Channel(task["sharing"]["descriptor"]), self._begin(task)
        if conductor.reach_first_step():
            seconds = time.monotonic() - conductor.started
            channel.send({"seconds": seconds, "trial": self._scripts[task["row_index"]][1]})
            usual = {"times_data": True, "places": places_of(task["revision"])}
            for request in iter(channel.receive, None):
                if not (reports := conductor.advance({**usual, **request})):
                    break
                channel.send({"ranks": [*reports.values()]})
        conductor.outcome(time.monotonic() + _SECONDS_TO_END)

    def subject(self, task: Message) -> Subject:
        from ..training.profiling import SteppedSubject

        return SteppedSubject(lambda: self._begin(task), task)

    def _begin(self, task: Message) -> Conductor:
        from ..training.conductor import Conductor

        def whole() -> Message:
            self._scripts[task["row_index"]][0]()
            return {"ended": True}

        return Conductor(whole)
