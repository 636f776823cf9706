"""Which incident an id, a decision or a notice is about. An id never comes to name another.

Each of them describes its incident as it was then. It fits an incident of today that is of the
same kind, shares a benchmark, and lies in the same place: their ranges share a commit or its
rebased copy, or noise leaves room for the one to have moved to the other. A step may so turn
into a gradual change, and back. The closest fit keeps the id.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from stepwatch.analysis.incidents.incident import Incident
from stepwatch.analysis.incidents.naming import name_new
from stepwatch.analysis.timeline import Timeline
from stepwatch.store.identities import FORMAT, Fate, Identity
from stepwatch.store.notices import Notice
from stepwatch.store.triage import Decision

_TWICE = math.log(2)


class Former(NamedTuple):
    """An id that names no incident any more."""

    id: str
    fate: Fate
    successors: list[Incident]


class _Fit(NamedTuple):
    distance: tuple[float, ...]
    known: Identity
    incident: Incident
    inside: bool
    """Whether the incident lies within the range that was described."""


def known_ids(
    recorded: Sequence[Identity], decisions: Sequence[Decision], notices: Sequence[Notice]
) -> dict[str, Identity]:
    """Every id that was given out. Early stores have them only in their notices and decisions."""
    return {each.id: each for each in (*map(_told, notices), *map(_decided, decisions), *recorded)}


def identify(
    incidents: Sequence[Incident],
    known: Sequence[Identity],
    decisions: Sequence[Decision],
    timeline: Timeline,
) -> list[Former]:
    """Give the incidents their ids and decisions, and return the ids that are left over.

    `decisions` are the oldest first, and `known` has all their ids.
    """
    matcher = _Matcher(incidents, timeline)
    fits = sorted((fit for each in known for fit in matcher.fits(each)), key=lambda x: x.distance)
    named: dict[str, Incident] = {}
    for _, each, incident, _ in fits:
        if each.id not in named and not incident.id:
            incident.id, incident.given, incident.split_from = each.id, each.given, each.split_from
            named[each.id] = incident
    heirs: dict[str, list[Incident]] = defaultdict(list)
    for _, each, incident, inside in fits:
        if each.id not in named and each.fate != "withdrawn":
            heirs[each.id].append(incident)
        elif each.id in named and inside and not incident.id:
            incident.split_from = incident.split_from or each.id
    name_new(incidents, (each.id for each in known))
    _apply(decisions, incidents, matcher)
    return [
        _former(each, heirs[each.id] or [named[x] for x in each.successors if x in named], timeline)
        for each in known
        if each.id not in named
    ]


def subjects_of(
    notices: Iterable[Notice], incidents: Sequence[Incident], timeline: Timeline
) -> tuple[dict[Incident, Notice], dict[Notice, Former]]:
    """Return the notice that goes on for each regression, and what has become of the others.

    A notice's id alone is not enough: the store that gave it out may have been lost.
    """
    hosts = {part: host for host in incidents if host.is_bad for part in (host, *host.absorbed)}
    matcher, named = _Matcher([*hosts], timeline), {part.id: part for part in hosts}
    heirs: dict[Notice, list[Incident]] = {}
    claims: list[tuple[tuple[float, ...], Notice, Incident]] = []
    for notice in notices:
        is_over, namesake = notice.standing == "withdrawn", named.get(notice.id)
        fits = sorted(matcher.fits(_told(notice)), key=lambda fit: fit.distance)
        heirs[notice] = [hosts[fit.incident] for fit in fits[:1]]
        # Of two that were merged, the one with the surviving id goes on.
        claims += (((is_over, x is not namesake, *far), notice, hosts[x]) for far, _, x, _ in fits)
        if namesake and not set(notice.benchmarks).isdisjoint(namesake.benchmarks):
            claims.append(((is_over, math.inf), notice, hosts[namesake]))
    told: dict[Incident, Notice] = {}
    for _, notice, incident in sorted(claims, key=lambda claim: claim[0]):
        if incident not in told and notice in heirs:
            told[incident] = notice
            del heirs[notice]
    return told, {notice: _former(_told(notice), heirs[notice], timeline) for notice in heirs}


def growth(incident: Incident, size: float | None) -> float:
    """The log of how many times larger an incident is than it was."""
    if size is None or incident.size is None:
        return 0.0
    return math.log(max(incident.size, 1e-9) / max(size, 1e-9))


class _Matcher:
    def __init__(self, incidents: Sequence[Incident], timeline: Timeline) -> None:
        self._timeline = timeline
        self._between = cache(lambda before, after: frozenset(timeline.between(before, after)))
        self._surroundings = cache(self._room_of)
        self._labels = {x: {c.series.row.label for c in x.changes} for x in incidents}
        self._by_benchmark: dict[tuple[str, str], list[Incident]] = defaultdict(list)
        for incident in incidents:
            for name in {name for change in incident.changes for name in change.benchmarks}:
                self._by_benchmark[incident.kind, name].append(incident)

    def fits(self, known: Identity) -> Iterator[_Fit]:
        shared: dict[Incident, int] = defaultdict(int)
        for name in known.benchmarks:
            for incident in self._by_benchmark.get((known.kind, name), ()):
                shared[incident] += 1
        then = self._between(*known.span)
        if known.gradual and shared:
            then |= self._timeline.left_of(known.span)
        for incident, benchmarks in shared.items():
            reshaped = incident.gradual != known.gradual
            if reshaped and (known.artefact or incident.is_artefact):
                continue  # A step of the runner's is no part of the code's creep.
            now = self._between(*(each.id for each in incident.span))
            stayed = bool(then & now) or self._timeline.was_rebased(known.span, incident.span)
            resized = abs(growth(incident, known.size))
            # An id that has ended comes back only for what it was.
            if known.fate and (reshaped or known.fate == "withdrawn") and resized >= _TWICE:
                continue
            may_move = not (known.fate or known.artefact) and (incident.gradual or resized < _TWICE)
            if stayed or (may_move and then & self._surroundings(incident)):
                inside = incident.after.id in then
                place = reshaped, not stayed, bool(known.fate), not (inside or incident.gradual)
                rows = known.lead not in self._labels[incident], known.given, -benchmarks
                yield _Fit((*place, *rows, resized), known, incident, inside)

    def _room_of(self, incident: Incident) -> set[str]:
        """The revisions at which it may have been placed when there was less evidence."""
        if not incident.gradual:
            noisy = (c for c in incident.changes if c.difference and c.difference.margin)
            reaches = {(c.reach[0].id, c.reach[1].id) for c in noisy if not c.is_paired}
            return {name for each in reaches for name in self._between(*each)}
        # Creep has no sharp ends, and a first part of it may have passed for a step.
        first = incident.span[0]
        for _ in range(len(self._between(first.id, incident.span[1].id)) // 2):
            first = self._timeline.before(first.id) or first
        return set(self._between(first.id, incident.lead.reach[1].id))


def _apply(decisions: Sequence[Decision], incidents: Sequence[Incident], matcher: _Matcher) -> None:
    """A decision holds for the incident with its id, and for the parts that it has split into."""
    named = {incident.id: incident for incident in incidents}
    own: dict[Incident, Decision] = {}
    inherited: dict[Incident, Decision] = {}
    for decision in decisions:
        parts = [
            incident
            for _, _, incident, inside in matcher.fits(_decided(decision))
            if inside
            and growth(incident, decision.size) <= _TWICE
            and set(incident.benchmarks) <= set(decision.benchmarks)
        ]
        namesake = named.get(decision.id)
        if namesake and decision.given not in (0, namesake.given):
            # Another clone gave out its id too, and perhaps for something else.
            own |= dict.fromkeys(parts, decision)
        elif namesake:
            own[namesake] = decision
        # Once a part has an id of its own, what is decided on the whole no longer reaches it.
        inherited |= {x: decision for x in parts if decision.decided < (x.given or math.inf)}
    for incident, decision in (inherited | own).items():
        if growth(incident, decision.size) > _TWICE:
            incident.outgrown = decision
        else:
            incident.decision = decision


def _former(known: Identity, successors: list[Incident], timeline: Timeline) -> Former:
    if successors:
        return Former(known.id, "merged", successors)
    return Former(known.id, "removed" if known.span[1] in timeline.removed else "withdrawn", [])


def _decided(decision: Decision) -> Identity:
    what = decision.id, decision.kind, decision.span, decision.benchmarks, decision.size
    return Identity(FORMAT, *what)


def _told(notice: Notice) -> Identity:
    return Identity(
        FORMAT,
        *(notice.id, notice.kind, notice.span, notice.benchmarks, notice.size),
        gradual=notice.gradual,
        alarmed=notice.standing == "open",
        traced=bool(notice.culprit),
        fate="withdrawn" if notice.standing == "withdrawn" else None,
    )
