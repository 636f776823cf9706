"""What is left of a regression at the newest revision, in plain words."""

import math

from stepwatch.analysis.detect.changes import Change, Standing
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.model.records import VALUE, unit_of
from stepwatch.report import wording
from stepwatch.stats.pairs import least_size

_NOTICEABLE = 0.005
"""A smaller ratio would be printed as 0 %."""


def size_today(change: Change) -> str:
    """As in "6.5× slower (6.1 to 6.9)": what is left of it, or else its size when it came."""
    if change.now and change.is_left:
        return _in_words(change, change.now)
    return wording.change_in_words(change)


def levels_today(change: Change) -> str:
    """The two values whose ratio is `size_today`. Empty if no revision has this loss alone."""
    now = change.now
    if now and change.is_left and not later_in_words(now):
        return wording.from_to(now.was, now.value, _unit(change))
    is_as_it_came = _left(change) == wording.bare(wording.change_in_words(change))
    return wording.levels(change) if is_as_it_came else ""


def now_in_words(change: Change) -> str:
    """As in "now 6.5× slower". Empty if it is fixed, or nothing is known."""
    if not change.now or change.fixed_at:
        return ""
    return f"now {_perhaps(change)}{_left(change)}" if change.is_left else "now too close to tell"


def later_in_words(now: Standing) -> str:
    """How much later regressions add, as in "5.8×" or "31 %". Empty if there are none."""
    if not 0 < now.later < math.inf or abs(now.later - 1) < _NOTICEABLE:
        return ""
    return wording.amount(now.later)


def value_now(change: Change) -> str:
    if not (now := change.now):
        return ""
    return f"{wording.quantity(now.value, _unit(change))} at {now.revision.label}"


def standing_in_words(incident: Incident, *, names_row: bool = False) -> str:
    """As in "still 2.0× slower. A later regression adds 5.8×: 142 ms at 4.4, 1.65 s at 5.27"."""
    change = incident.worst_now
    # What came back is another incident, and so is today's value.
    if not (change and (now := change.now)) or incident.came_back or incident.is_artefact:
        return ""
    label = wording.row_label(change)
    is_named = names_row or label != wording.row_label(incident.lead)
    text = f"{label}{' is' if change.metric == VALUE else ':'} " if is_named else ""
    text += _course(change, now)
    if later := later_in_words(now):
        text += f". A later regression {'adds' if now.later > 1 else 'takes away'} {later}"
    was = wording.quantity(now.was, _unit(change))
    text += f": {was} at {change.before.label}, {value_now(change)}"
    if now.series.row.benchmark != change.series.row.benchmark:
        text += f", as {now.series.row.benchmark}"
    if now.across_edit:
        text += ", with nothing measured across the benchmark's edit"
    return text


def _course(change: Change, now: Standing) -> str:
    if change.fixed_at:
        if abs(now.size) < least_size(change.threshold):
            return "fixed"
        if now.in_doubt:
            return "fixed, as far as the noise shows"
        return f"more than fixed ({wording.bare(_in_words(change, now))} than before)"
    if not change.is_left:
        return "not yet shown to be fixed"
    at_first = wording.bare(wording.change_in_words(change))
    has_shrunk = change.eased_at and at_first != _left(change)
    return f"{_perhaps(change)}still {_left(change)}" + f" (at first {at_first})" * bool(has_shrunk)


def _in_words(change: Change, now: Standing) -> str:
    return wording.size_of_metric(now.left, now.series.benchmark, change.metric)


def _unit(change: Change) -> str:
    return unit_of((change.now or change).series.benchmark, change.metric)


def _left(change: Change) -> str:
    return wording.bare(size_today(change))


def _perhaps(change: Change) -> str:
    is_exact = change.difference and change.difference.exact
    return "perhaps " if change.now and change.now.in_doubt and not is_exact else ""
