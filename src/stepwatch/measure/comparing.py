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
from stepwatch.measure.row_comparison import Duel, Suspicion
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
"""Times what they take. With less, no pair would follow them."""


def glance_at(sampler: Sampler, sides: Sides, duels: Sequence[Duel], seconds: float) -> None:
    """Find out cheaply which rows are likely to have changed. A few rows are simply timed."""
    imports_are_costly = sampler.load_seconds > _COSTLY_IMPORTS * seconds
    if len(duels) <= _FEW_ROWS and not imports_are_costly:
        return
    end = time.monotonic() + _GLANCING_SHARE * seconds
    for duel in duels:
        duel.suspicion = Suspicion.FILE
    with suppress(OutOfTime):
        for done, duel in enumerate(duels):
            start = time.monotonic()
            if start > end:
                break
            log.info("A first look at %d of %d rows", done + 1, len(duels), extra=TRANSIENT)
            # Most rows take far less than their share, which leaves more for the others.
            limit = 2 * (end - start) / (len(duels) - done)
            limit = min(max(limit, _SHORTEST_GLANCE), _LONGEST_GLANCE)
            before, after = sampler.glance(duel.row, sides, limit)
            duel.guessed_seconds = _TURN_PER_GLANCE * (time.monotonic() - start)
            if "calls" in before and "calls" in after:
                duel.first_calls = before["calls"], after["calls"]
            elif "files" in before:
                duel.guessed_seconds *= _TURN_PER_GLANCE  # It was cut short.
            duel.suspicion = _suspicion(duel, before, after)
    suspects = [duel for duel in duels if duel.suspicion >= Suspicion.FUNCTION]
    for duel in suspects:
        duel.trusts_one_import = imports_are_costly
    # The suite's risk of a false alarm is split evenly between the suspects and the others.
    for duel in duels if 2 * len(suspects) < len(duels) and suspects else ():
        peers = (
            len(suspects) if duel.suspicion >= Suspicion.FUNCTION else len(duels) - len(suspects)
        )
        duel.among = math.ceil(2 * duel.among * peers / len(duels))


def _suspicion(duel: Duel, before: Message, after: Message) -> Suspicion:
    def differs(kind: str) -> bool:
        return any(before[kind].get(name, each) != each for name, each in after[kind].items())

    if ("failure" in before) != ("failure" in after):
        return Suspicion.CALLS
    if not (before.get("files") and after.get("files")):
        return Suspicion.FILE
    moved = duel.moved_calls
    if differs("functions"):
        return Suspicion.CALLS if moved else Suspicion.FUNCTION
    # With the same functions, calls also move when the input is drawn at random.
    return Suspicion(bool(moved) + differs("files"))


def sample_until_decided(
    sampler: Sampler,
    sides: Sides,
    duels: Sequence[Duel],
    *,
    deadline: float = math.inf,
    enough: Callable[[], bool] = lambda: False,
) -> None:
    """It ends with the sampler's budget too, and then in the middle of a turn."""
    by_row = {duel.row: duel for duel in duels}
    side_of = {subject.key: side for side, subject in enumerate(sides)}
    with suppress(OutOfTime):
        while not enough() and (left := min(deadline - time.monotonic(), sampler.budget.left)) > 0:
            if left > _ROOM_FOR_IMPORTS * sampler.load_seconds:
                sampler.renew_imports(renewal_of(duels, sampler.load))
            if not (chosen := next_rows(duels, sampler.load, left)):
                return
            undecided = sum(duel.verdict == "inconclusive" for duel in duels)
            log.info("%d of %d undecided", undecided, len(duels), extra=TRANSIENT)
            turns = [_turn(duel, sides) for duel in chosen]
            only = chosen[0]
            if len(chosen) == 1 and sampler.shares_lanes(only.row):
                room = min(sampler.lanes, only.limits.most - only.turns)
                turns += [Turn(only.row, sides, turns[0].recount) for _ in range(int(room) - 1)]
            for turn, rounds in sampler.take(turns):
                duel = by_row[turn.row]
                duel.add({side_of[key]: round for key, round in rounds.items()})
                duel.whole_turns = sampler.reasons.get(turn.row, "")


def _turn(duel: Duel, sides: Sides) -> Turn:
    # One count cannot show that a counter is steady. A `timeraw_` count costs an interpreter.
    unsure = duel.turns == 1 and not duel.benchmark.timeraw and any(duel.moved_counters())
    recount = unsure or duel.metric != VALUE
    return Turn(duel.row, sides, [side.key for side in sides] if recount else ())
