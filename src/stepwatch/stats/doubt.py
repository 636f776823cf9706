"""Whether another round is worth its time. See docs/method.md."""

import math
from enum import IntEnum

from stepwatch.stats.compare import Difference

BEYOND_ANY_RUNNER = math.log(2.5)
_COULD_HIDE = math.log(1.2)
_TELLING_COUNTER = math.log(1.15)
_EARLY_MARGIN = 1.5
_FEWEST_NOISY_PAIRS = 6
_FEWEST_EXACT_PAIRS = 3


class Doubt(IntEnum):
    NONE = 0
    SLIGHT = 1
    """The noise could hide a change."""
    PRESSING = 2
    """A change is about to be reported, or the counters say that there should be one."""


def doubt_about(difference: Difference, threshold: float, calls: Difference | None) -> Doubt:
    """`calls` is how the number of function calls differs between the same two revisions."""
    work = calls.size if calls and calls.changed and abs(calls.size) > _TELLING_COUNTER else 0.0
    size, margin, matters = abs(difference.size), difference.margin, math.log1p(threshold)
    backed = work * difference.size > 0
    if difference.changed:
        return Doubt.NONE if _settled(difference, backed) else Doubt.PRESSING
    if difference.verdict == "same":
        return Doubt.NONE
    if backed and size >= matters:
        return Doubt.PRESSING
    reach = size + margin / 2
    could_hide = reach > (2 * matters if work else max(_COULD_HIDE, matters))
    return Doubt.SLIGHT if size >= matters or could_hide else Doubt.NONE


def _settled(change: Difference, backed: bool) -> bool:
    """Each look is a new chance to be fooled, so stopping early takes more than a verdict."""
    size = abs(change.size)
    if change.exact:
        return change.pairs >= _FEWEST_EXACT_PAIRS
    if backed or size - change.margin > BEYOND_ANY_RUNNER:
        return change.pairs > 1
    return change.pairs >= _FEWEST_NOISY_PAIRS and size > _EARLY_MARGIN * change.margin
