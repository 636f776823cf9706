"""Which rows of a comparison get the next turns: the likeliest to have changed, then the cheap."""

from collections.abc import Sequence

from stepwatch.measure.row_comparison import Duel, Suspicion
from stepwatch.stats.stopping import Need, Renewal, renewal_for, stands_out

_SHARES = {Suspicion.NONE: 1, Suspicion.FILE: 10, Suspicion.FUNCTION: 1000, Suspicion.CALLS: 3000}
"""Of the time, for rows that have not been timed enough to speak for themselves."""
_SHARE_OF_A_CHANGE = 1000
_SHARE_OF_A_DOUBT = 10
_ENOUGH_PAIRS = 8
_ENOUGH_OF_A_LOAD = 4
_SECONDS_A_PLAN = 3.0
_LEAST_SECONDS = 0.05
_WORTH_WAITING = 30


def next_rows(duels: Sequence[Duel], load: str, seconds_left: float) -> list[Duel]:
    """A few seconds of turns. Each row gets time in proportion to its share."""
    waiting = (duel for duel in duels if duel.need and duel.turn_seconds < seconds_left)
    due = {duel: (duel.seconds + _expected(duel)) / _share(duel, load) for duel in waiting}
    chosen: list[Duel] = []
    seconds = 0.0
    for duel in sorted(due, key=due.__getitem__):
        if chosen and (seconds > _SECONDS_A_PLAN or due[duel] > _WORTH_WAITING * due[chosen[0]]):
            break
        chosen.append(duel)
        seconds += _expected(duel)
    return chosen


def renewal_of(duels: Sequence[Duel], load: str) -> Renewal:
    """What the rows that have had a turn in this load ask of the next."""
    wishes = (
        # Each wish waits a degree longer than in `run`, since other rows can use the time.
        Renewal.SOON if wish == Renewal.NOW and not found.changed else Renewal.IF_CHEAP
        for duel in duels
        if (found := duel.difference) and duel.need and duel.turns_in(load)
        if not duel.trusts_one_import and (wish := renewal_for(found, duel.threshold))
    )
    return max(wishes, default=Renewal.NO)


def _expected(duel: Duel) -> float:
    return max(duel.turn_seconds or duel.guessed_seconds, _LEAST_SECONDS)


def _share(duel: Duel, load: str) -> int:
    difference = duel.difference
    if difference is None:
        return _SHARES[duel.suspicion]
    if duel.turns_in(load) >= (_ENOUGH_PAIRS if duel.trusts_one_import else _ENOUGH_OF_A_LOAD):
        return 1
    if duel.need == Need.VERDICT and stands_out(difference, duel.threshold):
        return _SHARE_OF_A_CHANGE
    if difference.pairs < _ENOUGH_PAIRS and not difference.changed:
        return _SHARES[duel.suspicion]
    return _SHARE_OF_A_DOUBT if duel.need > Need.LEVEL else 1
