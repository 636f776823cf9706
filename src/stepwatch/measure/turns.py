"""What planners ask of the sampler."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from stepwatch.measure.opening import Subject
from stepwatch.model.records import VALUE, Row


@dataclass(frozen=True, eq=False)
class Turn:
    """A round of one row at each of some revisions. Each is a partner of the next."""

    row: Row
    subjects: tuple[Subject, ...]
    recount: Collection[str] = ()
    """The keys of subjects to count a call of, even if that was done before."""
    latest: float = math.inf
    """The turn is not begun after this `time.monotonic` value."""
    rough: bool = False
    """Its times will not be used, so a lone revision may run while other cores work."""
    traced: Collection[str] = ()
    """The keys of subjects whose footprint is wanted, even if the row is no timing."""
    metric: str = VALUE
