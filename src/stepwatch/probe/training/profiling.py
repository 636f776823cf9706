"""Take a view of some steps of a training script, as if one of its ranks had made the call."""

from __future__ import annotations

import contextlib
import re
import time
from typing import Callable, Iterator

from .. import processes
from ..channel import Message
from ..failures import Failed
from ..profiling import family, views
from .conductor import Conductor

_FRAME_OF_THE_PROBE = re.compile(r"[^;]*\([^;]*/stepwatch_probe/(?!training/stepping)[^;]*;")
_OTHER_THREAD = re.compile(r"_bootstrap \([^;]*threading\.py")
_CALL = f"{views.Subject.observed_call.__name__} ({views.__file__}:1);"
_SECONDS_OF_OWN_WORK = 1.0


class SteppedSubject(views.Subject):
    """Its script starts once, and each call is the next `steps`."""

    def __init__(self, begin: Callable[[], Conductor], task: Message) -> None:
        super().__init__(self._advance, self._started, {**task, "timed": False})
        self._begin, self._task = begin, task
        self._conductor: Conductor | None = None
        self._rank = 0
        self._steps = task["steps"]

    def warm_up(self) -> None:
        """Starting has done that."""

    def calling_process(self) -> int:
        assert self._conductor
        return self._conductor.pids[self._rank]

    def own_stacks(self, folded: str) -> str:
        """Cut the frames above the script, and mark its main thread as the one that calls."""
        stacks = (_FRAME_OF_THE_PROBE.split(line)[-1] for line in folded.splitlines())
        return "\n".join(x if _OTHER_THREAD.match(x) else _CALL + x for x in stacks)

    def watched_call(self) -> tuple[float, float]:
        with self._started():
            report = self._advance()[self._rank]
        own = max(sum(report["steps"]) - report["queued"], report["own_thread"], 1e-9)
        return own, min(report["own_thread"] / own, 1)

    def operators(self) -> Message:
        with self._started():
            return {"operators": self._advance(instrument="operators")[self._rank]["operators"]}

    def ranks(self) -> Message:
        """The seconds of a step that each rank does not wait for the others."""
        with self._started():
            seconds = max(sum(each["steps"]) for each in self._advance().values())
            self._steps *= min(max(round(_SECONDS_OF_OWN_WORK / seconds), 1), self._task["calls"])
            reports = self._advance(instrument="own_work")
        return {"ranks": [[rank, x["own_work"] / self._steps] for rank, x in reports.items()]}

    @contextlib.contextmanager
    def _started(self) -> Iterator[None]:
        if not self._conductor:
            conductor = self._conductor = self._begin()
            warm_up = {"steps": self._task["warm_up"]}
            if not (conductor.reach_first_step() and conductor.advance(warm_up)):
                conductor.outcome(time.monotonic() + 1)
                raise Failed({"cause": "exception", "message": "it ended while it was warming up"})
            self._rank = self._task.get("rank", min(conductor.pids))
            # Launchers and other ranks only wait for this one, however long it takes.
            observer, rank = family.Observer(self._task), self.calling_process()
            for pid in observer.children():
                if rank not in (pid, processes.parent_of(str(pid))):
                    observer.leave(pid)
        yield

    def _advance(self, **more: object) -> dict[int, Message]:
        assert self._conductor
        if reports := self._conductor.advance({"steps": self._steps, **more}):
            return reports
        raise Failed({"cause": "exception", "message": "it has too few steps"})

    def has_calls_left(self, made: int) -> bool:
        return bool(made < self._task["calls"])
