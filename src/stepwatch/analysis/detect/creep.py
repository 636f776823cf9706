"""Gather the moves that are too small to matter alone into the gradual changes that they make."""

from collections.abc import Callable, Iterator, Sequence

from stepwatch.analysis.levels.levels import ERRORS_IN_AN_INTERVAL, Course, Move
from stepwatch.model.records import Revision

_LONGEST_REST = 60 * 86_400_000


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
    steps = [moves[number] for number in alone if abs(moves[number].rise) >= least(moves[number])]
    for run in _runs(
        moves, sorted(slight, key=lambda i: moves[i].first), steps, revisions, course.exact
    ):
        for leg in _legs(moves, run, least):
            matters = abs(sum(moves[i].rise for i in leg)) >= least(moves[leg[0]])
            changes += [sorted(leg)] if matters else [[number] for number in leg]
    return sorted(changes, key=lambda each: each[-1])


def _runs(
    moves: Sequence[Move],
    slight: Sequence[int],
    steps: Sequence[Move],
    revisions: Sequence[Revision],
    exact: bool,
) -> Iterator[list[int]]:
    """Cut where nothing moved for months, and where a step undid half of what had gathered.

    An exact row is cut at every step, so that each change leads from one count to another.
    """
    run: list[int] = []
    total, end = 0.0, 0
    for number in slight:
        move = moves[number]
        if run:
            since = sum(x.rise for x in steps if moves[run[0]].first < x.last <= move.first)
            has_rested = revisions[move.first].date - revisions[end].date > _LONGEST_REST
            if has_rested or (exact and since) or since * total < -(total**2) / 2:
                yield run
                run, total = [], 0.0
        run.append(number)
        total, end = total + move.rise, max(end, move.last)
    if run:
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
