"""Which rows of a comparison get the next turns: the likeliest to have changed, then the cheap."""

from collections.abc import Sequence

from stepwatch.measure.duel import Duel, Suspicion
from stepwatch.stats.stopping import Need, stands_out

_SHARES = {Suspicion.NONE: 1, Suspicion.FILE: 10, Suspicion.FUNCTION: 1000, Suspicion.CALLS: 3000}
"""Of the time, for rows that have not been timed enough to speak for themselves."""
_SHARE_OF_A_CHANGE = 1000
_SHARE_OF_A_DOUBT = 10
_ENOUGH_PAIRS = 8
_LEAST_SECONDS = 0.05
_WORTH_WAITING = 30


def next_rows(duels: Sequence[Duel], seconds: float, seconds_left: float) -> list[Duel]:
    """About `seconds` of turns. Each row gets time in proportion to its share."""
    waiting = [duel for duel in duels if duel.need and duel.turn_seconds < seconds_left]
    waiting.sort(key=_due)
    chosen: list[Duel] = []
    for duel in waiting:
        if chosen and (seconds < 0 or _due(duel) > _WORTH_WAITING * _due(chosen[0])):
            break
        chosen.append(duel)
        seconds -= _expected(duel)
    return chosen


def _due(duel: Duel) -> float:
    return (duel.seconds + _expected(duel)) / _share(duel)


def _expected(duel: Duel) -> float:
    return max(duel.turn_seconds or duel.guessed_seconds, _LEAST_SECONDS)


def _share(duel: Duel) -> int:
    difference = duel.difference
    if difference is None:
        return _SHARES[duel.suspicion]
    if difference.pairs >= _ENOUGH_PAIRS:
        return _SHARE_OF_A_DOUBT if duel.need == Need.VERDICT else 1
    if duel.need == Need.SIZE:
        return _SHARE_OF_A_DOUBT
    changing = _SHARE_OF_A_CHANGE if stands_out(difference, duel.threshold) else 1
    return max(_SHARES[duel.suspicion], changing)
