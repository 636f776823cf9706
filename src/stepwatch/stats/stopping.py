"""Whether another pair is worth its time.

One that looks changed goes on until three imports have given a verdict and its size is precise. One
that looks level goes on if a little more may show it the same, or if noise could hide much.
"""

import math
from enum import IntEnum
from typing import NamedTuple

from stepwatch.stats.pairs import Difference, least_size

FEWEST_EXACT_PAIRS = 3  # Values that take few levels repeat once by chance.
_PRECISE = 0.035
_PRECISE_SHARE = 0.06
_COULD_HIDE = math.log(1.2)
_LOADS_TO_CONFIRM = 3
_PAIRS_A_LOAD = 3


class PairLimits(NamedTuple):
    """The fewest and the most pairs for one comparison."""

    fewest: int = 1
    most: float = math.inf


class Need(IntEnum):
    NONE = 0
    LEVEL = 1
    """It looks level, and more pairs can show that."""
    SIZE = 2
    """It has changed, and by how much is still vague."""
    VERDICT = 3
    """It looks as if it has changed."""


class Renewal(IntEnum):
    """Whether the next pair should come from new imports."""

    NO = 0
    IF_CHEAP = 1
    SOON = 2
    """The difference stands out, but on so few pairs that it may be chance."""
    NOW = 3


def need_of(difference: Difference, threshold: float, most_pairs: float = math.inf) -> Need:
    """What more pairs could settle. A level row needs them if they decide, or it may hide much."""
    if difference.exact:
        sure = difference.changed and difference.pairs >= FEWEST_EXACT_PAIRS
        unsure = not (sure or difference.verdict == "same")
        return Need.VERDICT if unsure else Need.NONE
    size = abs(difference.size)
    if difference.changed:
        if difference.loads < _LOADS_TO_CONFIRM:
            return Need.VERDICT
        vague = difference.margin > max(_PRECISE, _PRECISE_SHARE * size)
        return Need.SIZE if vague else Need.NONE
    if difference.verdict == "same":
        return Need.NONE
    if difference.reaches(threshold):
        return Need.VERDICT
    final_error = difference.error * math.sqrt(difference.pairs / max(most_pairs, 1))
    can_settle = difference.pairs < most_pairs and size + 2 * final_error < least_size(threshold)
    return Need.LEVEL if can_settle or size + difference.margin / 2 > _COULD_HIDE else Need.NONE


def stands_out(difference: Difference, threshold: float) -> bool:
    return difference.reaches(threshold) and abs(difference.size) > 3 * difference.error


def renewal_for(difference: Difference, threshold: float) -> Renewal:
    if difference.exact and difference.verdict == "inconclusive":
        return Renewal.NOW
    held_back = not difference.changed and difference.pairs >= 2 * difference.loads
    if stands_out(difference, threshold) and (held_back or difference.loads < _LOADS_TO_CONFIRM):
        return Renewal.NOW if difference.pairs > 2 else Renewal.SOON
    return Renewal.IF_CHEAP if difference.pairs >= _PAIRS_A_LOAD * difference.loads else Renewal.NO
