"""Give incidents stable ids, and match them to triage decisions."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from stepwatch.analysis.incidents.incident import Incident
from stepwatch.analysis.timeline import Timeline
from stepwatch.model.records import digest
from stepwatch.store.triage import Decision

_ID_LENGTH = 8
_ALIKE = math.log(2)
_SEEN_TOGETHER = 86_400_000


def identify(
    incidents: Sequence[Incident], decisions: Sequence[Decision], timeline: Timeline
) -> None:
    """Set each incident's id and decision. `decisions` holds the latest one for each id."""
    claimed: set[str] = set()
    matches = sorted(_matches(incidents, decisions, timeline), key=lambda match: match[0])
    for _, decision, incident in matches:
        if decision.id not in claimed and not incident.id:
            incident.id = decision.id
            if _growth(incident, decision) > _ALIKE:
                incident.outgrown = decision
            else:
                incident.decision = decision
            claimed.add(decision.id)
    # A range that was decided on as a whole may since have turned out to hold several incidents.
    for (outside, *_), decision, incident in matches:
        whole = set(incident.benchmarks) <= set(decision.benchmarks)
        if whole and not (outside or incident.id) and _growth(incident, decision) <= _ALIKE:
            incident.decision = decision

    taken = {decision.id for decision in decisions}
    for incident, name in _names(incidents):
        if not incident.id:
            ids = (digest((name, attempt))[:_ID_LENGTH] for attempt in itertools.count())
            incident.id = next(each for each in ids if each not in taken)
            taken.add(incident.id)


def _names(incidents: Sequence[Incident]) -> Iterator[tuple[Incident, tuple[str, str, int]]]:
    """Name each incident without a revision, as in "the second regression of time_load"."""
    counts: Counter[tuple[str, str]] = Counter()
    for incident in sorted(incidents, key=lambda i: (min(c.seen for c in i.changes), i.after.date)):
        # Faint changes come and go with new data, and other benchmarks may join later.
        seen = min(change.seen for change in incident.changes)
        first = [c for c in incident.changes if c.seen < seen + _SEEN_TOGETHER]
        largest = max(change.size for change in first)
        names = {c.series.row.benchmark for c in first if c.size >= largest / 2}
        yield incident, (incident.kind, min(names), counts[incident.kind, min(names)])
        counts.update((incident.kind, name) for name in names)


def _matches(
    incidents: Sequence[Incident], decisions: Sequence[Decision], timeline: Timeline
) -> Iterator[tuple[tuple[float, ...], Decision, Incident]]:
    """Yield (mismatch, decision, incident) for every plausible match."""
    for decision in decisions:
        decided = set(timeline.between(*decision.span))
        for incident in incidents:
            if incident.kind != decision.kind:
                continue
            changes = [c for c in incident.changes if c.series.row.benchmark in decision.benchmarks]
            reached = (timeline.between(c.reach[0].id, c.reach[1].id) for c in changes)
            if not changes:
                continue
            now = timeline.between(incident.span[0].id, incident.span[1].id)
            overlaps = not decided.isdisjoint(now)
            mismatch = abs(_growth(incident, decision))
            if rebased := decision.span[1] in timeline.removed:
                # A rebase replaced its commits, so match by author date, which the copies keep.
                then = [
                    timeline.revisions[name] for name in decision.span if name in timeline.revisions
                ]
                dates = [each.authored or each.date for each in (*incident.span, *then)]
                near = dates[0] <= dates[-1] and dates[-2] <= dates[1]
            else:
                near = any(not decided.isdisjoint(each) for each in reached)
            if overlaps or (near and (incident.size or rebased) and mismatch < _ALIKE):
                outside = incident.after.id not in decided
                yield (outside, not overlaps, -len(changes), mismatch), decision, incident


def _growth(incident: Incident, decision: Decision) -> float:
    """The log of how many times larger it is than when the decision was made."""
    if decision.size is None or incident.size is None:
        return 0.0
    return math.log(max(incident.size, 1e-9) / max(decision.size, 1e-9))
