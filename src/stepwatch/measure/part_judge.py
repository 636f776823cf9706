"""Whether a revision that has a part of a change has most of that change's cost."""

from dataclasses import dataclass
from typing import NamedTuple

from stepwatch.measure.opening import Subject
from stepwatch.measure.pair_meter import PairMeter, is_real
from stepwatch.model.records import Failure
from stepwatch.stats.pairs import Difference

MOST = 0.75
"""The share of the cost that a part must have."""

_ERRORS = 2
_PAIRS_FOR_A_TRY, _PAIRS_FOR_A_PROOF = 8, 12
_PRECISE_SHARE = 0.08
_ALL_CALLS, _NO_CALLS = 0.9, 0.1


class Share(NamedTuple):
    value: float
    error: float

    def is_surely_above(self, share: float) -> bool:
        return self.value - _ERRORS * self.error > share

    def is_surely_below(self, share: float) -> bool:
        return self.value + _ERRORS * self.error < share


@dataclass(frozen=True)
class PartJudge:
    meter: PairMeter
    before: Subject
    after: Subject
    levels: tuple[float, float]
    """The values of the two, as they were measured side by side."""

    def holds(self, part: Subject, share_of_calls: float | None) -> bool | Failure:
        """Decide on few pairs. Calls decide where the time does not contradict them."""

        def verdict(found: Difference) -> bool | None:
            share = self.share(found)
            if share.is_surely_above(MOST) or share.is_surely_below(MOST):
                return share.value > MOST
            if share_of_calls is None or _NO_CALLS < share_of_calls < _ALL_CALLS:
                return None
            if share_of_calls >= _ALL_CALLS:
                return True
            return None if share.is_surely_above(_NO_CALLS) else False

        sides = part, self.after
        found = self.meter.compare(sides, lambda x: verdict(x) is not None, _PAIRS_FOR_A_TRY)
        if isinstance(found, Failure):
            return found
        return self.share(found).value > MOST if (clear := verdict(found)) is None else clear

    def proven_share(self, part: Subject) -> float | None:
        """Hold the part against both ends. None unless it surely has a cost, and most of it."""

        def is_precise(found: Difference) -> bool:
            return found.pairs > 1 and self.share(found).error < _PRECISE_SHARE

        compare = self.meter.compare
        added = compare((self.before, part), is_real, _PAIRS_FOR_A_PROOF, renews=True)
        if isinstance(added, Failure) or not is_real(added):
            return None
        if added.size * (self.levels[1] - self.levels[0]) < 0:
            return None
        rest = compare((part, self.after), is_precise, _PAIRS_FOR_A_PROOF)
        share = 0 if isinstance(rest, Failure) else self.share(rest).value
        return share if share > 1 / 2 else None

    def share(self, against_after: Difference) -> Share:
        """Return the share of the cost that the first side of a comparison with `after` has.

        A part that has all of it is level with `after`, however vague the size of the whole is.
        """
        assert against_after.levels
        own, partner = against_after.levels
        before, after = self.levels
        speed = after / partner if min(after, partner) > 0 else 1
        error = against_after.error * max(abs(own), abs(partner)) * speed
        return Share(1 + (own - partner) * speed / (after - before), error / abs(after - before))
