"""Sample two revisions until each row has a verdict, or time is up."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from stepwatch.measure.deadline import OutOfTime
from stepwatch.measure.opening import TRANSIENT, Subject
from stepwatch.measure.planners.compare import next_rows, renewal_of
from stepwatch.measure.processes import Message
from stepwatch.measure.row_comparison import RowComparison, Suspicion
from stepwatch.measure.sampler import Sampler
from stepwatch.measure.turns import Turn
from stepwatch.model.records import VALUE

log = logging.getLogger(__name__)

Sides = tuple[Subject, Subject]

_FEW_ROWS = 8
_COSTLY_IMPORTS = 0.15
_GLANCING_SHARE = 0.33
_SHORTEST_GLANCE, _LONGEST_GLANCE = 0.1, 5.0
_TURN_PER_GLANCE = 6
_ROOM_FOR_IMPORTS = 1.3
"""Import again only with this multiple of the import time left, or no pair would follow."""


def glance_at(
    sampler: Sampler, sides: Sides, comparisons: Sequence[RowComparison], seconds: float
) -> None:
    """Rate each row's suspicion from one cheap call per side. Skipped for a few cheap rows."""
    imports_are_costly = sampler.load_seconds > _COSTLY_IMPORTS * seconds
    if len(comparisons) <= _FEW_ROWS and not imports_are_costly:
        return
    end = time.monotonic() + _GLANCING_SHARE * seconds
    for comparison in comparisons:
        comparison.suspicion = Suspicion.FILE
    with suppress(OutOfTime):
        for done, comparison in enumerate(comparisons):
            start = time.monotonic()
            if start > end:
                break
            log.info("A first look at %d of %d rows", done + 1, len(comparisons), extra=TRANSIENT)
            # Most rows take far less than their share, which leaves more for the others.
            limit = 2 * (end - start) / (len(comparisons) - done)
            limit = min(max(limit, _SHORTEST_GLANCE), _LONGEST_GLANCE)
            before, after = sampler.glance(comparison.row, sides, limit)
            comparison.guessed_seconds = _TURN_PER_GLANCE * (time.monotonic() - start)
            if "calls" in before and "calls" in after:
                comparison.first_calls = before["calls"], after["calls"]
            elif "files" in before:
                comparison.guessed_seconds *= _TURN_PER_GLANCE  # It was cut short.
            comparison.suspicion = _suspicion(comparison, before, after)
    suspects = [each for each in comparisons if each.suspicion >= Suspicion.FUNCTION]
    for comparison in suspects:
        comparison.trusts_one_import = imports_are_costly
    # The suite's risk of a false alarm is split evenly between the suspects and the others.
    for comparison in comparisons if 2 * len(suspects) < len(comparisons) and suspects else ():
        peers = (
            len(suspects)
            if comparison.suspicion >= Suspicion.FUNCTION
            else len(comparisons) - len(suspects)
        )
        comparison.among = math.ceil(2 * comparison.among * peers / len(comparisons))


def _suspicion(comparison: RowComparison, before: Message, after: Message) -> Suspicion:
    def differs(kind: str) -> bool:
        return any(before[kind].get(name, each) != each for name, each in after[kind].items())

    if ("failure" in before) != ("failure" in after):
        return Suspicion.CALLS
    if not (before.get("files") and after.get("files")):
        return Suspicion.FILE
    moved = comparison.moved_calls
    if differs("functions"):
        return Suspicion.CALLS if moved else Suspicion.FUNCTION
    # With the same functions, calls also move when the input is drawn at random.
    return Suspicion(bool(moved) + differs("files"))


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
                comparison.add({side_of[key]: round for key, round in rounds.items()})
                comparison.whole_turns = sampler.reasons.get(turn.row, "")


def _turn(comparison: RowComparison, sides: Sides) -> Turn:
    # One count cannot show that a counter is steady. A `timeraw_` count costs an interpreter.
    unsure = (
        comparison.turns == 1
        and not comparison.benchmark.timeraw
        and any(comparison.moved_counters())
    )
    recount = unsure or comparison.metric != VALUE
    return Turn(comparison.row, sides, [side.key for side in sides] if recount else ())
