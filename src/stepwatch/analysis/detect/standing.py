"""Share out what a row has lost among its regressions, so that the parts add up to the whole.

A gain repays the latest loss that is still open, and then the one before it. So a regression is
fixed once the level is back where it was before it, whichever commits did that.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from stepwatch.analysis.detect.changes import Change, Standing
from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.detect.track import RETIRED_AFTER
from stepwatch.analysis.levels.levels import ERRORS_IN_AN_INTERVAL, Course, Levels, Move

_PLAINLY_WORSE = math.log(1.3)
"""No error excuses more than this."""


@dataclass(eq=False)
class Loss:
    """A regression's account. Amounts are on the row's scale, and positive where it is worse."""

    own: Sequence[int]
    """The numbers of the course's moves that it consists of."""
    size: float
    least: float
    """The amount that reaches the threshold."""
    left: float = field(init=False)
    moves: list[int] = field(init=False)
    """Its own, and the later ones that have changed what is left."""
    fix: Move | None = None
    relief: Move | None = None
    """The move with which a part of it began to be repaid."""

    def __post_init__(self) -> None:
        self.left, self.moves = self.size, [*self.own]


def settle(course: Course, losses: Sequence[Loss], sign: int) -> None:
    """Follow each loss to the end of the course. `sign` is -1 where higher is better."""
    owned = {move for loss in losses for move in loss.moves}
    events: list[tuple[tuple[int, int], Loss | int]] = [
        ((min(_onset(course.moves[i]) for i in loss.moves), loss.moves[0]), loss) for loss in losses
    ]
    events += (((x.last, i), i) for i, x in enumerate(course.moves) if i not in owned)
    owing: list[Loss] = []
    rest: Loss | None = None
    for _, event in sorted(events, key=lambda each: each[0]):
        if isinstance(event, Loss):
            owing.append(event)
            rest = None
            continue
        move = course.moves[event]
        amount, moves = sign * move.rise, [event]
        if rest and not owing:
            # What a fix has left, and slight rises since, may together be a loss again.
            rest.left += amount
            rest.moves.append(event)
            if rest.left - _margin(rest, course) / 2 >= rest.least:
                rest.fix, owing, rest = None, [rest], None
            continue
        while owing:
            loss = owing[-1]
            loss.left += amount
            loss.moves += moves
            loss.relief = (loss.relief or move) if loss.left < loss.size - loss.least else None
            if sign * move.rise > 0 or not _is_repaid(loss, course):
                break
            loss.fix, amount, moves = move, loss.left, loss.moves
            owing.pop()
            rest = loss if loss.left > loss.least / 4 else None


@dataclass
class Account:
    """One row's settled losses, in the terms of its newest version."""

    row: RowHistory
    levels: Levels
    gaps: Sequence[int]
    """The positions that follow an edit which nothing was measured across."""
    losses: Sequence[Loss]

    def followed(self, change: Change, loss: Loss) -> Change:
        """The change, with what has become of it."""
        positions, revisions = self.row.positions, self.row.newest.line.revisions
        fix, relief, end = loss.fix, loss.relief, self.row.at(change.after)
        gap = next((each for each in self.gaps if each > end), None)
        last = int(positions[-1 if gap is None else positions.searchsorted(gap) - 1])
        return replace(
            change,
            now=self._standing(change, loss, gap is not None and (not fix or gap < fix.last)),
            last=revisions[last],
            retired=len(revisions) - last > RETIRED_AFTER,
            fixed_at=fix and revisions[max(fix.last, end)],
            fixed_after=fix and revisions[fix.first],
            eased_at=relief and revisions[relief.last],
            eased_after=relief and revisions[relief.first],
        )

    def _standing(self, change: Change, loss: Loss, across_edit: bool) -> Standing:
        row, levels, course = self.row, self.levels, self.levels.course
        tip, unfixed = int(row.positions[-1]), [each for each in self.losses if not each.fix]
        later, moves = [each for each in unfixed if each.own[0] > loss.own[0]], loss.moves
        if loss.fix:
            theirs = {number for x in unfixed for number in (x.moves if x in later else x.own)}
            moves = sorted({*moves, *range(max(moves), len(course.moves))} - theirs)
        was, value = levels.before_move(loss.own[0], tip), levels.at(tip).item()
        until = course.moves[later[0].own[0]].first if later else tip
        own = levels.moved(was, course.rise_of(moves), until)
        # Creep or repairs that were too slight to establish may have changed what is left.
        leeway = min(course.leeway_between(row.at(change.after), until), loss.least)
        left = levels.difference(was, own, math.hypot(course.error_of(moves), leeway))
        worse = math.copysign(1, course.rise_of(loss.own))
        seems_left = worse * course.rise_of(moves) >= loss.least
        since = (loss.fix or course.moves[loss.own[0]]).last
        checks = [each for each in row.checks_of(change) if row.at(each.after) >= since]
        return Standing(
            row.newest.series,
            row.newest.line.revisions[tip],
            left,
            value,
            later=value / own if own else 1.0,
            measured=any(map(row.is_up_to_date, checks)),
            checked=bool(checks),
            in_doubt=across_edit or (seems_left if loss.fix else abs(left.size) < left.margin),
            across_edit=across_edit,
            regressed_again=bool(loss.fix and later and worse * (value - was) > 0),
        )


def _onset(move: Move) -> int:
    return move.first + 1 if move.gradual else move.last


def _is_repaid(loss: Loss, course: Course) -> bool:
    """An alarm needs evidence, so what is left must stand out from its error too."""
    if loss.left >= loss.size / 2:
        return False
    return loss.left < loss.least or loss.left < min(_margin(loss, course), _PLAINLY_WORSE)


def _margin(loss: Loss, course: Course) -> float:
    return ERRORS_IN_AN_INTERVAL * course.error_of(loss.moves)
