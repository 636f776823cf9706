"""Sample two revisions until each row has a verdict, or time is up."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from stepwatch.measure.deadline import OutOfTime
from stepwatch.measure.opening import TRANSIENT, Subject
from stepwatch.measure.planners.compare import next_rows, renewal_of
from stepwatch.measure.row_comparison import RowComparison
from stepwatch.measure.sampler import Sampler
from stepwatch.measure.turns import Turn
from stepwatch.model.records import VALUE

log = logging.getLogger(__name__)

Sides = tuple[Subject, Subject]

_ROOM_FOR_IMPORTS = 1.3
"""Import again only with this multiple of the import time left, or no pair would follow."""


def sample_until_decided(
    sampler: Sampler,
    sides: Sides,
    comparisons: Sequence[RowComparison],
    *,
    deadline: float = math.inf,
    enough: Callable[[], bool] = lambda: False,
) -> None:
    """Take turns until all rows are decided. The sampler's budget can end it in mid-turn."""
    by_row = {each.row: each for each in comparisons}
    side_of = {subject.key: side for side, subject in enumerate(sides)}
    with suppress(OutOfTime):
        while not enough() and (left := min(deadline - time.monotonic(), sampler.budget.left)) > 0:
            if left > _ROOM_FOR_IMPORTS * sampler.load_seconds:
                sampler.renew_imports(renewal_of(comparisons, sampler.load))
            if not (chosen := next_rows(comparisons, sampler.load, left)):
                return
            undecided = sum(each.verdict == "inconclusive" for each in comparisons)
            log.info("%d of %d undecided", undecided, len(comparisons), extra=TRANSIENT)
            if len(chosen) == 1:
                chosen *= sampler.lanes_for(chosen[0].row, chosen[0].limits.most - chosen[0].turns)
            for turn, rounds in sampler.take([_turn(each, sides) for each in chosen]):
                comparison = by_row[turn.row]
                before, after = (sampler.footprint(turn.row, side.key) for side in sides)
                glanced = comparison.footprints
                comparison.footprints = before or glanced[0], after or glanced[1]
                comparison.add({side_of[key]: round for key, round in rounds.items()})
                comparison.whole_turns = sampler.reasons.get(turn.row, "")
                if comparison.benchmark.is_stepwise:
                    comparison.steps_watched = sampler.steps_watched(turn.row)


def _turn(comparison: RowComparison, sides: Sides) -> Turn:
    # One count cannot show that a counter is steady. A `timeraw_` count costs an interpreter.
    unsure = (
        comparison.turns == 1
        and not comparison.benchmark.timeraw
        and any(comparison.moved_counters())
    )
    keys = [side.key for side in sides]
    recount = unsure or comparison.doubts_memory or comparison.metric != VALUE
    traced, metric = keys * comparison.is_traced, comparison.metric
    return Turn(comparison.row, sides, keys if recount else (), traced=traced, metric=metric)
