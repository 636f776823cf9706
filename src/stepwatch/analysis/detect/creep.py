"""Gather the moves that are too small to matter alone into the gradual changes that they make."""

import math
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby

from stepwatch.analysis.levels.levels import ERRORS_IN_AN_INTERVAL, Course, Move
from stepwatch.model.records import Revision

_LONGEST_REST = 60 * 86_400_000
_TOO_MUCH_TO_LOSE = 2
"""Times the threshold. Such creep stays whole if steps would cut it into slight pieces."""


def gathered(
    course: Course, revisions: Sequence[Revision], least: Callable[[Move], float]
) -> list[list[int]]:
    """The numbers of the moves that make each change. `least` gives the rise that matters there."""
    moves = course.moves
    slopes = [each for each in moves if each.gradual]
    alone, slight = [], []
    for number, move in enumerate(moves):
        touched = [x for x in slopes if x.first <= move.span[1] and move.span[0] <= x.last]
        # History alone shows many slight steps that are no more than the runner's drift.
        is_sure = (move.pairs or course.exact or touched) and not move.locks
        # With luck, a part of a slope passes for a step.
        luck = ERRORS_IN_AN_INTERVAL * move.error * any(x.rise * move.rise > 0 for x in touched)
        is_vague = bool(luck) and move.span != move[:2]
        if move.gradual or (is_sure and (is_vague or abs(move.rise) - luck < least(move))):
            slight.append(number)
        else:
            alone.append(number)
    changes = [[number] for number in alone]
    steps = [number for number in alone if abs(moves[number].rise) >= least(moves[number])]

    def reaches(numbers: Sequence[int], times: float = 1) -> bool:
        return abs(course.rise_of(numbers)) >= times * least(moves[numbers[0]])

    for leg in (x for run in _runs(moves, slight, revisions) for x in _legs(moves, run, least)):
        # Cut at the steps within it, so that each change leads from one level to another.
        pieces = [list(each) for _, each in groupby(leg, partial(bisect, steps))]
        within = (moves[i].rise for i in steps[bisect(steps, leg[0]) : bisect(steps, leg[-1])])
        sign = math.copysign(1, course.rise_of(leg))
        is_undone = any(-sign * each >= least(moves[leg[0]]) for each in accumulate(within))
        is_slight = not (course.exact or is_undone or any(map(reaches, pieces)))
        if is_slight and reaches(leg, _TOO_MUCH_TO_LOSE):
            changes.append(leg)
        else:
            changes += (
                x for piece in pieces for x in ([piece] if reaches(piece) else _singly(piece))
            )
    return sorted(changes, key=lambda each: each[-1])


def _singly(numbers: Sequence[int]) -> list[list[int]]:
    return [[number] for number in numbers]


def _runs(
    moves: Sequence[Move], slight: Sequence[int], revisions: Sequence[Revision]
) -> Iterator[list[int]]:
    """Cut where nothing moved for months."""
    run: list[int] = []
    for number in slight:
        first = revisions[moves[number].first]
        if run and first.date - revisions[moves[run[-1]].last].date > _LONGEST_REST:
            yield run
            run = []
        run.append(number)
    yield run


def _legs(
    moves: Sequence[Move], run: Sequence[int], least: Callable[[Move], float]
) -> Iterator[list[int]]:
    """Cut at the highs and the lows. A turn counts if it matters, or goes back to the start."""
    start = 0
    while start < len(run):
        sign = 1 if moves[run[start]].rise > 0 else -1
        height, peak, end = 0.0, 0.0, start
        for index in range(start, len(run)):
            height += sign * moves[run[index]].rise
            if height > peak:
                peak, end = height, index
            elif peak - height >= min(peak, least(moves[run[index]])):
                break
        yield list(run[start : end + 1])
        start = end + 1
