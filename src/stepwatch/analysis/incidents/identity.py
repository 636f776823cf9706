"""Give incidents their ids and their triage. An id that was given out never names another."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from stepwatch.analysis.incidents.decisions import apply_decisions
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.analysis.incidents.matching import Match, matches
from stepwatch.analysis.timeline import Timeline
from stepwatch.model.records import digest
from stepwatch.store.identities import Fate, Identity
from stepwatch.store.triage import Decision

_ID_LENGTH = 8
_SEEN_TOGETHER = 86_400_000


class Former(NamedTuple):
    """An id that names no incident any more."""

    id: str
    fate: Fate
    successors: list[Incident]


def identify(
    incidents: Sequence[Incident],
    known: Sequence[Identity],
    decisions: Sequence[Decision],
    timeline: Timeline,
) -> list[Former]:
    """`decisions` are the oldest first, and `known` has all their ids."""
    found = matches(incidents, known, timeline)
    named: dict[str, Incident] = {}
    for each, incident, _ in found:
        if each.id not in named and not incident.id:
            incident.id, incident.given, incident.split_from = each.id, each.given, each.split_from
            named[each.id] = incident
    for each, incident, inside in found:
        if inside and not incident.id and not incident.split_from and each.id in named:
            incident.split_from = each.id
    taken = {each.id for each in known}
    for incident, name in _names(incidents):
        if not incident.id:
            ids = (digest((name, attempt))[:_ID_LENGTH] for attempt in itertools.count())
            incident.id = next(each for each in ids if each not in taken)
            taken.add(incident.id)
            named[incident.id] = incident
    apply_decisions(decisions, incidents, timeline)
    return _former(known, found, named, timeline)


def _names(incidents: Sequence[Incident]) -> Iterator[tuple[Incident, tuple[str, str, int]]]:
    """Name each incident without a revision, as in "the second regression of time_load"."""
    counts: Counter[tuple[str, str]] = Counter()
    for incident in sorted(incidents, key=lambda each: (each.seen, each.after.date)):
        # Faint changes come and go with new data, and other benchmarks may join later.
        first = [c for c in incident.changes if c.seen < incident.seen + _SEEN_TOGETHER]
        first = [c for c in first if not c.only_in_raw_values] or first
        largest = max(change.size for change in first)
        names = {c.series.row.benchmark for c in first if c.size >= largest / 2}
        kind = _sort_of(incident)
        yield incident, (kind, min(names), counts[kind, min(names)])
        counts.update((kind, name) for name in names)


def _sort_of(incident: Incident) -> str:
    """Each is counted apart, so that finding a new sort leaves the others' ids as they were."""
    if all(change.only_in_raw_values for change in incident.changes):
        return f"plain {incident.kind}"
    return f"gradual {incident.kind}" if incident.gradual else incident.kind


def _former(
    known: Sequence[Identity],
    found: Sequence[Match],
    named: Mapping[str, Incident],
    timeline: Timeline,
) -> list[Former]:
    gone = {each.id: each for each in known if each.id not in named}
    heirs: dict[str, dict[Incident, None]] = {name: {} for name in gone}
    for each, incident, _ in found:
        if each.id in gone and each.fate != "withdrawn":
            heirs[each.id][incident] = None
    former = []
    for name, each in gone.items():
        successors = [*heirs[name]] or [named[x] for x in each.successors if x in named]
        removed = each.span[1] in timeline.removed
        fate: Fate = "merged" if successors else "removed" if removed else "withdrawn"
        former.append(Former(name, fate, successors))
    return former
