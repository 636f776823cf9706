"""Where nights are at work, nobody is told of a noisy alarm before it was measured again."""

import math
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.model.checks import Watch
from stepwatch.store.history import History

_DAY = 86_400_000
_MOST_DAYS = 3
"""An alarm that so many later nights could not settle is told as it is."""


def hold_back_unconfirmed(
    incidents: Sequence[Incident], history: History, announced: Collection[str]
) -> None:
    untold = (each for each in incidents if each.alarms and each.id not in announced)
    for incident in (each for each in untold if not _is_sure(each)):
        nights = [
            watch.started
            for machine, watch in history.watches
            if watch.started > incident.seen - _DAY
            and any(_covers(machine, watch, change) for change in incident.changes)
        ]
        since = incident.given or math.inf
        days = {(started - since + _DAY // 2) // _DAY for started in nights if started > since}
        incident.unconfirmed = bool(nights) and len(days - {0}) < _MOST_DAYS


def _is_sure(incident: Incident) -> bool:
    exact = incident.lead.difference and incident.lead.difference.exact
    return bool(incident.culprit or exact or any(each.confirmed for each in incident.changes))


def _covers(machine: str, watch: Watch, change: Change) -> bool:
    series = change.series
    if (machine, watch.env, watch.releases) != (*series.setting, bool(change.after.package)):
        return False
    with suppress(re.error):
        return not watch.patterns or any(re.search(x, series.row.label) for x in watch.patterns)
    return False
