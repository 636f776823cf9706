"""When and on what hardware results were measured, which tells the runner from the code."""

import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.model.records import Batch
from stepwatch.store.asv.file_cells import FileCells

LONGEST_PAUSE = 10 * 60_000  # Within one asv command, in milliseconds, preparations aside.
_HARDWARE_KEYS = ("arch", "cpu", "num_cpu", "gpu")  # `os` and `ram` vary on the same hardware.

Times = NDArray[np.int64]


class Run(NamedTuple):
    """How one revision was measured in one setting."""

    hardware: str
    """Empty if it is not known."""
    build_seconds: float | None
    file: FileCells | None = None
    """Where stock asv measured it."""
    as_anchor: bool = False
    """Whether it was only ever a partner, or a stop of a bisection."""


def hardware_in(details: Mapping[str, Any]) -> str:
    return ", ".join(str(details[key]) for key in _HARDWARE_KEYS if details.get(key))


@dataclass
class Activity:
    """When one machine was measuring. asv records no batches, so pauses stand in for them."""

    _starts: list[Times] = field(default_factory=list)
    _ends: list[Times] = field(default_factory=list)
    _logged: list[Batch] = field(default_factory=list)

    def add(self, started: Times, seconds: NDArray[np.float64], preparing: float) -> None:
        known, seconds = started > 0, np.where((seconds > 0) & (seconds < 1e7), seconds, 0)
        self._starts.append(started[known] - int(preparing * 1000))
        self._ends.append((started + (seconds * 1000).astype(np.int64))[known])

    def add_batch(self, batch: Batch) -> None:
        self._logged.append(batch)

    def batch_at(self, started: Times) -> NDArray[np.intp]:
        """A number for the batch of each moment. Zero where the moment is not known."""
        return np.searchsorted(self._beginnings, started, side="right")

    def logged_batch(self, started: int) -> Batch | None:
        later = bisect.bisect_right(self._logged, started, key=lambda batch: batch.started)
        return self._logged[later - 1] if later else None

    def logged_hardware(self, started: int) -> str:
        return hardware_in(batch.fingerprint) if (batch := self.logged_batch(started)) else ""

    def imported_hardware(self, started: int) -> str:
        """An imported run is a batch that begins at the very moment of its values."""
        at = bisect.bisect_left(self._logged, started, key=lambda batch: batch.started)
        batches = (batch for batch in self._logged[at : at + 1] if batch.started == started)
        return next((hardware_in(batch.fingerprint) for batch in batches), "")

    @cached_property
    def _beginnings(self) -> Times:
        beginnings = [batch.started for batch in self._logged]
        starts = np.concatenate([np.zeros(0, np.int64), *self._starts])
        if len(starts):
            order = np.argsort(starts, kind="stable")
            starts, ends = starts[order], np.maximum.accumulate(np.concatenate(self._ends)[order])
            after_pause = starts[1:] > ends[:-1] + LONGEST_PAUSE
            beginnings += [starts[0], *starts[1:][after_pause]]
        return np.unique(np.maximum(np.array(beginnings, dtype=np.int64), 1))
