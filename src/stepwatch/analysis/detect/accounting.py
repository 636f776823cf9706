"""Share out what a row has lost among its regressions, so that the parts add up to the whole.

A gain repays the latest loss that is still open, and then the one before it. So a regression is
fixed once the level is back where it was before it, whichever commits did that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from stepwatch.analysis.levels.levels import ERRORS_IN_AN_INTERVAL, Course, Move

_PLAINLY_WORSE = math.log(1.3)
"""No error excuses more than this."""


@dataclass(eq=False)
class Loss:
    """A regression's account. Amounts are on the row's scale, and positive where it is worse."""

    moves: list[int]
    """The course's moves that count towards it: its own, and later ones that changed it."""
    size: float
    least: float
    """The amount that reaches the threshold."""
    left: float = field(init=False)
    fix: Move | None = None
    relief: Move | None = None
    """The move with which a part of it began to be repaid."""

    def __post_init__(self) -> None:
        self.left = self.size


def settle(course: Course, losses: Sequence[Loss], sign: int) -> None:
    """Follow each loss to the end of the course. `sign` is -1 where higher is better."""
    owned = {move for loss in losses for move in loss.moves}
    events: list[tuple[tuple[int, int], Loss | int]] = [
        ((min(_onset(course.moves[i]) for i in loss.moves), loss.moves[0]), loss) for loss in losses
    ]
    events += (((x.last, i), i) for i, x in enumerate(course.moves) if i not in owned)
    owing: list[Loss] = []
    for _, event in sorted(events, key=lambda each: each[0]):
        if isinstance(event, Loss):
            owing.append(event)
            continue
        move = course.moves[event]
        amount, moves = sign * move.rise, [event]
        while owing:
            loss = owing[-1]
            loss.left += amount
            loss.moves += moves
            loss.relief = (loss.relief or move) if loss.left < loss.size - loss.least else None
            if sign * move.rise > 0 or not _is_repaid(loss, course):
                break
            loss.fix, amount, moves = move, loss.left, loss.moves
            owing.pop()


def _onset(move: Move) -> int:
    return move.first + 1 if move.gradual else move.last


def _is_repaid(loss: Loss, course: Course) -> bool:
    """An alarm needs evidence, so what is left must stand out from its error too."""
    if loss.left >= loss.size / 2:
        return False
    if loss.left < loss.least:
        return True
    margin = ERRORS_IN_AN_INTERVAL * course.error_of(loss.moves)
    return loss.left < (margin if course.scale.unit else min(margin, _PLAINLY_WORSE))
