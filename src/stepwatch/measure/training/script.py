"""One revision's training script, which runs only when it is told to take some steps.

The other end is `probe/suites/steps.py`.
"""

import math
import shutil
from contextlib import suppress

import msgspec

from stepwatch.measure.deadline import Budget
from stepwatch.measure.family import Family
from stepwatch.measure.processes import Child, Connection, Message
from stepwatch.model.footprints import Footprint

_NEVER = 1e8


class Report(msgspec.Struct, frozen=True):
    """One rank's turn. All times are in seconds."""

    steps: list[float]
    """The time of each, without compiling."""
    queued: float
    """The time that its thread waited for a core."""
    own_thread: float
    all_threads: float
    data: float
    compiling: float
    has_workers: bool
    memory: int
    gpu_memory: int | None
    compiled: dict[str, float]
    """The counters of `torch.compile` since the script began."""
    footprint: Footprint | None = None

    @property
    def seconds(self) -> float:
        return math.fsum(self.steps)


class Trial(msgspec.Struct, frozen=True):
    """The run that found out that the script trains."""

    steps: list[float]
    steps_go_on: bool = False
    """Whether it was still stepping when it was cut off."""


class Ended(Exception):
    """The script has failed, or has no more steps."""


class LiveScript:
    def __init__(self, worker: Child, task: Message, budget: Budget) -> None:
        self._worker, self._task, self._budget = worker, task, budget
        self._family = Family(worker.pid)
        self._connection = Connection()
        self.failure: Message | None = None
        self.first_step_seconds = 0.0
        self.trial = Trial([])
        # Only this side knows how long the script was paused, so it keeps the timeout.
        with self._connection.far_end as far_end:
            worker.send(task | {"sharing": {}, "timeout": _NEVER}, [far_end.fileno()])

    @property
    def is_alive(self) -> bool:
        return self._worker.alive

    def reach_first_step(self) -> None:
        hello = self._receive("reach its first step")
        self.first_step_seconds = hello["seconds"]
        self.trial = msgspec.convert(hello["trial"], Trial)

    def advance(self, steps: int, core: int | None, instrument: str = "") -> list[Report]:
        """Return each rank's report. Until the next turn, the workers of its loaders stop too."""
        self._family.resume()
        with suppress(OSError):  # If it has died, receiving fails.
            self._connection.send({"steps": steps, "core": core, "instrument": instrument})
        return msgspec.convert(self._receive("take its next steps")["ranks"], list[Report])

    def close(self) -> None:
        self._worker.close()
        self._connection.close()
        shutil.rmtree(self._task["folder"], ignore_errors=True)

    def _receive(self, aim: str) -> Message:
        timeout = self._task["timeout"]
        try:
            message = self._connection.wait(timeout, self._worker.output, self._budget)
        except TimeoutError:
            text = f"did not {aim} within its timeout of {timeout:g} s"
            self.failure = {"cause": "timeout", "message": text}
            raise Ended from None
        except OSError:
            self.failure = self._worker.receive(timeout, self._budget).get("failure")
            raise Ended from None
        self._family.stop()
        return message
