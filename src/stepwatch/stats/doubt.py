"""Whether another round is worth its time."""

import math

from stepwatch.stats.compare import Difference

_BEYOND_DOUBT = math.log(1.25)
_COULD_HIDE = math.log(1.3)
_CONFIRMING_PAIRS = 2


def in_doubt(difference: Difference, planned: int, threshold: float, hinted: bool = False) -> bool:
    """`planned` is the rounds taken in any case. `hinted` says that a counter moved."""
    size, margin = abs(difference.size), difference.margin
    if difference.changed:
        # Among many comparisons some look changed by chance. Fresh rounds do not share that luck.
        obvious = difference.pairs > 1 and not difference.exact and size - margin > _BEYOND_DOUBT
        return not obvious and difference.pairs < planned + _CONFIRMING_PAIRS
    if difference.verdict == "same":
        return False
    suspect = size >= math.log1p(threshold)
    return (
        suspect
        or (hinted and size + margin > 2 * math.log1p(threshold))
        or size + margin > _COULD_HIDE
    )
