"""Recognise an incident from what was once recorded about it, though it has moved since."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stepwatch.analysis.incidents.incident import Incident
from stepwatch.analysis.timeline import Timeline
from stepwatch.store.identities import Identity

TWICE = math.log(2)


class Match(NamedTuple):
    known: Identity
    incident: Incident
    inside: bool
    """Whether the incident lies within the recorded range."""


def matches(
    incidents: Sequence[Incident], known: Sequence[Identity], timeline: Timeline
) -> list[Match]:
    """Every plausible one, the best first."""
    by_benchmark: dict[tuple[str, str], list[Incident]] = defaultdict(list)
    for incident in incidents:
        for name in {name for change in incident.changes for name in change.benchmarks}:
            by_benchmark[incident.kind, name].append(incident)
    spans = {each: set(timeline.between(each.span[0].id, each.span[1].id)) for each in incidents}
    ranked: list[tuple[tuple[float, ...], Match]] = []
    for each in known:
        alike = (i for name in each.benchmarks for i in by_benchmark.get((each.kind, name), ()))
        ranked += _ranked(each, {incident: spans[incident] for incident in alike}, timeline)
    return [match for _, match in sorted(ranked, key=lambda each: each[0])]


def _ranked(
    known: Identity, spans: dict[Incident, set[str]], timeline: Timeline
) -> Iterator[tuple[tuple[float, ...], Match]]:
    then = set(timeline.between(*known.span)) if spans else set()
    if spans and known.gradual:
        then |= timeline.left_of(known.span)
    for incident, now in spans.items():
        if (known.artefact and incident.gradual) or (known.gradual and incident.is_artefact):
            continue
        mismatch = abs(growth(incident, known.size))
        rows = [c for c in incident.changes if not c.benchmarks.isdisjoint(known.benchmarks)]
        rebased = then.isdisjoint(now) and timeline.was_rebased(known.span, incident.span)
        overlaps = rebased or not then.isdisjoint(now)
        # Only a step that was placed from noisy history moves when more of it comes.
        loose = (c for c in rows if c.difference and c.difference.margin and not c.is_paired)
        reach = (timeline.between(c.reach[0].id, c.reach[1].id) for c in loose)
        if incident.gradual and not known.gradual:
            # A step at a single commit is no gradual change around it, unless that took it in.
            places = {incident.after.id}
            plausible = overlaps and not known.fate and (len(then) > 1 or bool(places & then))
            plausible |= rebased and mismatch < TWICE  # Its copy was not found as a step yet.
        elif known.fate == "withdrawn" or known.gradual != incident.gradual:
            plausible = overlaps and mismatch < TWICE
        else:
            may_move = not (known.fate or known.artefact) and mismatch < TWICE
            plausible = overlaps or (may_move and any(not then.isdisjoint(x) for x in reach))
        if plausible:
            inside = incident.after.id in then
            rank = (
                incident.gradual != known.gradual,
                not overlaps,
                bool(known.fate),
                not inside and not incident.gradual,
                all(c.series.row.label != known.lead for c in rows),
                known.given,
                -len(rows),
                mismatch,
            )
            yield rank, Match(known, incident, inside)


def growth(incident: Incident, size: float | None) -> float:
    """The log of how many times larger it is than it was."""
    if size is None or incident.size is None:
        return 0.0
    return math.log(max(incident.size, 1e-9) / max(size, 1e-9))
