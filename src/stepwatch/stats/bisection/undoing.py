"""Which steps along a line of revisions later ones have undone, and what is left of each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from stepwatch.stats.pairs import Difference

_NEARLY_ALL, _A_PART = 0.75, 0.15
_NO_COINCIDENCE = 0.15
"""Two sizes that agree within this share of themselves belong together, whatever the calls say."""

Removed = Callable[[int, int | None], float | None]
"""The share of a step's change in calls that a later step takes back, or else all the rest of the
line. None if the calls say nothing about that step."""


@dataclass
class Remainder:
    size: float
    """What is left of the step at the end of the line, with the step's sign."""
    lasts: bool = True
    undone_by: list[int] = field(default_factory=list)


def is_nearly_all(repaid: float, size: float) -> bool:
    return abs(repaid) >= _NEARLY_ALL * abs(size)


def remainders(
    steps: Sequence[Difference], removed: Removed, *, may_be_replaced: bool = False
) -> list[Remainder]:
    """Let each step, in the order of the line, repay the earlier ones that went the other way.

    With `may_be_replaced`, a step that is partly repaid and whose calls are gone counts as undone:
    other work has taken its place. That needs a wider culprit to fall back on.
    """
    found = [Remainder(step.size) for step in steps]
    for later, own in enumerate(found):
        for earlier in _repaid_by(later, steps, found, removed):
            other = found[earlier]
            amount = math.copysign(min(abs(own.size), abs(other.size)), own.size)
            own.size, other.size = own.size - amount, other.size + amount
            other.undone_by += [later] * bool(amount)
    for number, (step, each) in enumerate(zip(steps, found, strict=True)):
        each.lasts = not is_nearly_all(abs(step.size) - abs(each.size), step.size)
        is_in_doubt = each.lasts and each.undone_by and may_be_replaced
        if is_in_doubt and (removed(number, None) or 0) >= _NEARLY_ALL:
            found[number] = Remainder(0, False, each.undone_by)
    largest = max(found, key=lambda each: abs(each.size), default=None)
    if largest and not any(each.lasts for each in found):
        # What little is left may still be all that the ends differ by.
        largest.lasts = abs(largest.size) > math.hypot(*(step.margin for step in steps)) + 1e-9
    return found


def _repaid_by(
    later: int, steps: Sequence[Difference], left: Sequence[Remainder], removed: Removed
) -> list[int]:
    """Return the steps that this one may undo, the likeliest first."""
    step, ranks = steps[later], {}
    for earlier in (x for x in range(later) if left[x].size * step.size < 0):
        doubt = math.hypot(step.margin, steps[earlier].margin)
        cancels = abs(left[earlier].size + step.size) <= doubt + 1e-9
        share = removed(earlier, later)
        if (
            share is None
            or share >= _A_PART
            or (cancels and doubt < _NO_COINCIDENCE * abs(step.size))
        ):
            likely = abs(left[earlier].size) * (1 / 2 if share is None else share)
            ranks[earlier] = cancels, likely, earlier
    return sorted(ranks, key=ranks.__getitem__, reverse=True)
