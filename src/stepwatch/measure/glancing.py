"""One cheap call of each row, which shows what it costs and whether it runs edited code."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress

from stepwatch.measure.comparing import Sides
from stepwatch.measure.deadline import OutOfTime
from stepwatch.measure.opening import TRANSIENT
from stepwatch.measure.replies import footprint_from
from stepwatch.measure.row_comparison import RowComparison, Suspicion
from stepwatch.measure.sampler import Sampler
from stepwatch.model.footprints import joined
from stepwatch.sources.edits.revisions import Edits, edits_along, edits_of_releases
from stepwatch.sources.git.repository import Repository

log = logging.getLogger(__name__)

_FEW_ROWS = 8
_COSTLY_IMPORTS = 0.15
_GLANCING_SHARE = 0.33
_SHORTEST_GLANCE, _LONGEST_GLANCE = 0.1, 5.0
_LONGEST_AMONG_FEW = 1.0
_TURN_PER_GLANCE = 6


def glance_at(
    sampler: Sampler,
    sides: Sides,
    comparisons: Sequence[RowComparison],
    seconds: float,
    edits: Edits | None,
) -> None:
    """Guess each row's cost. Where not all can be measured at leisure, rate its suspicion too."""
    imports_are_costly = sampler.load_seconds > _COSTLY_IMPORTS * seconds
    must_choose = len(comparisons) > _FEW_ROWS or imports_are_costly
    if not comparisons or (len(comparisons) == 1 and not must_choose):
        return
    end = time.monotonic() + _GLANCING_SHARE * seconds
    longest, broken = _LONGEST_GLANCE if must_choose else _LONGEST_AMONG_FEW, set()
    with suppress(OutOfTime):
        for done, comparison in enumerate(comparisons):
            if (left := end - time.monotonic()) < 0:
                break
            log.info("A first look at %d of %d rows", done + 1, len(comparisons), extra=TRANSIENT)
            # Most rows take far less than their share, which leaves more for the others.
            limit = min(max(2 * left / (len(comparisons) - done), _SHORTEST_GLANCE), longest)
            if _fails_on_one_side(sampler, sides, comparison, limit):
                broken.add(comparison)
    if must_choose:
        for each in comparisons:
            each.suspicion = Suspicion.CALLS if each in broken else _suspicion(each, edits)
        _favour_suspects(comparisons, imports_are_costly)


def _fails_on_one_side(
    sampler: Sampler, sides: Sides, comparison: RowComparison, limit: float
) -> bool:
    start = time.monotonic()
    before, after = sampler.glance(comparison.row, sides, limit)
    comparison.guessed_seconds = _TURN_PER_GLANCE * (time.monotonic() - start)
    comparison.footprints = footprint_from(before), footprint_from(after)
    if "calls" in before and "calls" in after:
        comparison.first_calls = before["calls"], after["calls"]
    elif not any(each.keys() & {"failure", "skipped"} for each in (before, after)):
        comparison.guessed_seconds = math.inf
    return ("failure" in before) != ("failure" in after)


def _suspicion(comparison: RowComparison, edits: Edits | None) -> Suspicion:
    before, after = comparison.footprints
    if not (before and after) or edits is None:
        return Suspicion.FILE
    moved, both = comparison.moved_calls, joined([before, after])
    touching = [*edits.touching(both)]
    if any(each.function and both.calls_of(each) is not None for each in touching):
        return Suspicion.CALLS if moved else Suspicion.FUNCTION
    # With the same functions, calls also move when the input is drawn at random.
    return Suspicion(bool(moved) + bool(touching or both.partial))


def edits_between(sampler: Sampler, sides: Sides, repository: Repository | None) -> Edits | None:
    """Return None if either side is a release that cannot be unpacked."""
    before, after = sampler.open(*sides)
    if repository and not after.revision.package:
        return edits_along(repository, [before.revision.id, after.revision.id])[0]
    old, new = before.runnable, after.runnable
    return edits_of_releases(old, new) if old and new else None


def _favour_suspects(comparisons: Sequence[RowComparison], imports_are_costly: bool) -> None:
    suspects = [each for each in comparisons if each.suspicion >= Suspicion.FUNCTION]
    for comparison in suspects:
        comparison.trusts_one_import = imports_are_costly
    # The suite's risk of a false alarm is split evenly between the suspects and the others.
    for each in comparisons if 0 < 2 * len(suspects) < len(comparisons) else ():
        is_suspect = each.suspicion >= Suspicion.FUNCTION
        peers = len(suspects) if is_suspect else len(comparisons) - len(suspects)
        each.among = math.ceil(2 * each.among * peers / len(comparisons))
