"""Which triage decision holds for which incident."""

import math
from collections.abc import Sequence

from stepwatch.analysis.incidents.incident import Incident
from stepwatch.analysis.incidents.matching import TWICE, growth
from stepwatch.analysis.timeline import Timeline
from stepwatch.store.triage import Decision


def apply_decisions(
    decisions: Sequence[Decision], incidents: Sequence[Incident], timeline: Timeline
) -> None:
    """`decisions` are the oldest first, and the incidents have their ids."""
    ranges = {each: set(timeline.between(*each.span)) for each in decisions}
    given = {each.id: each.given for each in incidents}
    # Another clone gave out their id too, and perhaps for something else.
    strays = {x for x in decisions if x.given and given.get(x.id, x.given) != x.given}
    for incident in incidents:
        covering = {x for x in decisions if _covers(x, ranges[x], incident)}
        own = [x for x in decisions if (x in covering if x in strays else x.id == incident.id)]
        if own and growth(incident, own[-1].size) > TWICE:
            incident.outgrown = own[-1]
        elif own:
            incident.decision = own[-1]
        elif covering:
            # A range that was decided on as a whole has turned out to hold several incidents.
            then = {x.id: x for x in decisions if x.decided < (incident.given or math.inf)}
            inherited = covering.intersection(then.values())
            incident.decision = max(inherited, key=lambda each: each.decided, default=None)


def _covers(decision: Decision, revisions: set[str], incident: Incident) -> bool:
    return (
        incident.after.id in revisions
        and incident.kind == decision.kind
        and growth(incident, decision.size) <= TWICE
        and set(incident.benchmarks) <= set(decision.benchmarks)
    )
