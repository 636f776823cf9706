"""Which rows of a comparison get the next turns: the likeliest to have changed, then the cheap."""

from collections.abc import Sequence

from stepwatch.measure.row_comparison import RowComparison, Suspicion
from stepwatch.stats.stopping import Need, Renewal, renewal_for, stands_out

_SHARES = {Suspicion.NONE: 1, Suspicion.FILE: 10, Suspicion.FUNCTION: 1000, Suspicion.CALLS: 3000}
"""Each row's share of the time by its suspicion, until it has enough pairs."""
_SHARE_OF_A_CHANGE = 1000
_SHARE_OF_A_DOUBT = 10
_ENOUGH_PAIRS = 8
_ENOUGH_OF_A_LOAD = 4
_PAIRS_BEFORE_SLOW_ROWS = 20
_SECONDS_A_PLAN = 3.0
_LEAST_SECONDS = 0.05
_LONGEST_GUESS = 60.0
_SHARE_OF_A_SLOW_TURN = 0.1
_WORTH_WAITING = 30


def next_rows(
    comparisons: Sequence[RowComparison], load: str, seconds_left: float
) -> list[RowComparison]:
    """Choose the rows for the next few seconds. Each gets time in proportion to its share."""
    waiting = [each for each in comparisons if each.need and each.turn_seconds < seconds_left]
    slow = {each for each in waiting if _may_crowd_out(each, seconds_left)}
    quick = [each for each in waiting if each not in slow]
    # Slow rows wait until the others have settled, or have had their pairs or half of the time.
    is_early = any(each.turns < _PAIRS_BEFORE_SLOW_ROWS for each in quick)
    if is_early and sum(each.seconds for each in quick) < seconds_left:
        waiting = quick
    due = {each: (each.seconds + _expected(each)) / _share(each, load) for each in waiting}
    chosen: list[RowComparison] = []
    seconds = 0.0
    for comparison in sorted(due, key=due.__getitem__):
        is_full = seconds > _SECONDS_A_PLAN or comparison in slow
        if chosen and (is_full or due[comparison] > _WORTH_WAITING * due[chosen[0]]):
            break
        chosen.append(comparison)
        seconds += _expected(comparison)
    return chosen


def renewal_of(comparisons: Sequence[RowComparison], load: str) -> Renewal:
    """The most urgent need for new imports among the rows that had a turn in this load."""
    wishes = (
        # One level less urgent than in `run`, since other rows can use the time.
        Renewal.SOON if wish == Renewal.NOW and not found.changed else Renewal.IF_CHEAP
        for each in comparisons
        if (found := each.difference) and each.need and each.turns_in(load)
        if not each.trusts_one_import and (wish := renewal_for(found, each.threshold))
    )
    return max(wishes, default=Renewal.NO)


def _may_crowd_out(comparison: RowComparison, seconds_left: float) -> bool:
    seconds = comparison.turn_seconds or comparison.guessed_seconds
    return seconds > max(_SECONDS_A_PLAN, _SHARE_OF_A_SLOW_TURN * seconds_left)


def _expected(comparison: RowComparison) -> float:
    guessed = min(comparison.guessed_seconds, _LONGEST_GUESS)
    return max(comparison.turn_seconds or guessed, _LEAST_SECONDS)


def _share(comparison: RowComparison, load: str) -> int:
    difference = comparison.difference
    if difference is None:
        return _SHARES[comparison.suspicion]
    if comparison.turns_in(load) >= (
        _ENOUGH_PAIRS if comparison.trusts_one_import else _ENOUGH_OF_A_LOAD
    ):
        return 1
    is_changing = comparison.doubts_memory or stands_out(difference, comparison.threshold)
    if comparison.need == Need.VERDICT and is_changing:
        return _SHARE_OF_A_CHANGE
    if difference.pairs < _ENOUGH_PAIRS and not difference.changed:
        return _SHARES[comparison.suspicion]
    return _SHARE_OF_A_DOUBT if comparison.need > Need.LEVEL else 1
