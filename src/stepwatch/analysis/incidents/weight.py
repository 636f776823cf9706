"""How much a change matters today, in seconds, so that rows of any unit can be put in order.

A row's weight is the time that it loses, times the share of the row that this is. So half of a
training step outweighs both 100× of a millisecond and 5 % of a second. A row in another unit, a
failure and steeper growth count as the same loss in a timed row of the suite's usual length.
So at most does a `timeraw_` row, since a process starts only once, and repeats the rest.
"""

import math

import numpy as np

from stepwatch.analysis.detect.changes import Change
from stepwatch.store.series import Table

_LEAST_THAT_IS_SURE = 0.25
"""Of a size, so that those whose intervals reach zero still have an order."""


def usual_seconds(table: Table) -> float:
    """The median time of the timed rows, or a second if there is none."""
    timed = (x.values[-1:] for x in table.all_series() if x.benchmark.unit == "seconds")
    times = np.concatenate([np.empty(0), *timed])
    return float(np.median(times[times > 0])) if (times > 0).any() else 1.0


def is_cost(change: Change) -> bool:
    """Whether its row is a time or memory, and not a count that may merely come with those."""
    return change.unit in ("seconds", "bytes")


def weight_of(change: Change, usual: float) -> float:
    """Weigh what is surely left of an open regression, and the sure size of any other change."""
    if not change.difference:
        return usual
    size, margin, seconds = change.size, change.difference.margin, max(change.levels or (usual,))
    if (now := change.now) and not change.fixed_at:
        size, margin, seconds = abs(now.size) * change.is_left, now.margin, now.value / now.later
    if change.exponents or change.unit != "seconds":
        seconds = usual
    elif ".timeraw_" in f".{change.series.row.benchmark}":
        seconds = min(seconds, usual)
    share = -math.expm1(-max(size - margin, size * _LEAST_THAT_IS_SURE))
    return abs(seconds) * share**2
