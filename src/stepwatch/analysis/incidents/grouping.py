"""Gather changes into incidents, by the revisions that could have brought them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from stepwatch.analysis.detect.changes import Change, NoChange
from stepwatch.analysis.incidents.attribution import Attribution, Evidence
from stepwatch.analysis.incidents.incident import Incident, fix_of
from stepwatch.analysis.incidents.weight import is_cost, usual_seconds, weight_of
from stepwatch.analysis.timeline import Timeline
from stepwatch.model.culprits import Culprit
from stepwatch.model.package_diff import package_changes
from stepwatch.model.records import VALUE, Lock
from stepwatch.store.series import Table

_FAINT_BUT_MANY = 3
_VAGUE = 3


@dataclass(eq=False)
class _Group:
    changes: list[Change]
    likely: list[str]
    """The revisions that best fit all its changes, the newest first."""
    possible: list[str]
    evidence: list[Evidence]
    """Each piece once, however many changes share it."""
    is_fixed: bool = False

    @property
    def culprit(self) -> Culprit | None:
        """The one that was followed furthest."""
        known = (each.culprit for each in self.evidence if each.culprit)
        return max(known, key=lambda each: (len(each.within), -len(each.candidates)), default=None)

    def admits(self, culprit: Culprit | None) -> bool:
        return all(each.admits(culprit) for each in self.evidence)


def group_incidents(
    changes: Sequence[Change],
    unchanged: Sequence[NoChange],
    timeline: Timeline,
    table: Table,
    attribution: Attribution,
) -> list[Incident]:
    """Group the changes into incidents. Counter changes are attached, and never open one."""
    counters: dict[tuple[object, ...], list[Change]] = defaultdict(list)
    for change in changes:
        if change.is_counter:
            counters[change.series, change.after.id].append(change)
    siblings: dict[tuple[object, ...], list[NoChange]] = defaultdict(list)
    for each in unchanged:
        siblings[_family(each)].append(each)

    incidents, usual = [], usual_seconds(table)
    evidence = {c: attribution.about(c) for c in changes if c.matters and not c.is_counter}
    steps = {change: each for change, each in evidence.items() if not change.gradual}
    gradual = [change for change in evidence if change.gradual]
    groups = *_groups(steps, timeline), *_gradual_groups(gradual, timeline)
    for group in (part for whole in groups if not _may_be_chance(whole) for part in _parts(whole)):
        members = sorted(group.changes, key=lambda c: _lead_order(c, evidence[c], timeline, usual))
        lead, culprit = members[0], group.culprit
        if not culprit and group.admits(found := attribution.of_siblings(members)):
            culprit = found
        before = timeline.before(group.likely[-1]) if len(members) > 1 else None
        first = timeline.before(group.possible[-1]) if len(members) > 1 else None
        likely, possible = (timeline.revisions[each[0]] for each in (group.likely, group.possible))
        # Another setting may have measured a fork point, so prefer the lead's own neighbour.
        whole = group.likely == timeline.between(lead.before.id, lead.after.id)
        sure = group.possible == timeline.between(lead.span[0].id, lead.span[1].id)
        places = dict.fromkeys((change.series, change.after.id) for change in members)
        incidents.append(
            Incident(
                members,
                before=before if before and not whole else lead.before,
                after=likely,
                span=(first if first and not sure else lead.span[0], possible),
                counters=[each for key in places for each in counters[key]],
                unchanged=[e for f in dict.fromkeys(map(_family, members)) for e in siblings[f]],
                dependencies=_changed_packages(lead, table.history.locks),
                culprit=culprit,
                unchecked=[
                    change
                    for change in members
                    if culprit and not evidence[change].culprit and _could_be_other(change, culprit)
                ],
                current=not all(change.retired for change in _what_is_left(members)),
                usual_seconds=usual,
            )
        )
    _link_returns(incidents)
    return incidents


def _may_be_chance(group: _Group) -> bool:
    """Among thousands of series some will show a faint step by chance, but not in one place."""
    return len(group.changes) < _FAINT_BUT_MANY and all(c.is_faint for c in group.changes)


def _parts(group: _Group) -> Iterator[_Group]:
    """Counts that outlast the loss of time or memory that they came with go on by themselves."""
    counts = {each for each in group.changes if not (each.fixed_at or is_cost(each))}
    rest = [each for each in group.changes if each not in counts]
    if any(map(is_cost, rest)) and fix_of(rest) and not fix_of(group.changes):
        yield replace(group, changes=rest)
        yield replace(group, changes=[each for each in group.changes if each in counts])
    else:
        yield group


def _what_is_left(changes: Sequence[Change]) -> Sequence[Change]:
    return changes if fix_of(changes) else [each for each in changes if not each.fixed_at]


def _could_be_other(change: Change, culprit: Culprit) -> bool:
    """Whether anything but the culprit lies in its range."""
    alone = (change.before.id, change.after.id) == (culprit.before.id, culprit.after.id)
    return bool(change.difference and change.metric == VALUE and (culprit.packages or not alone))


def _groups(evidence: Mapping[Change, Evidence], timeline: Timeline) -> list[_Group]:
    """Group changes by revision range: the narrowest start groups, and wider ones join them."""
    spans = {c: timeline.between(c.span[0].id, c.span[1].id) for c in evidence}
    groups: list[_Group] = []
    by_revision: dict[tuple[object, ...], list[_Group]] = defaultdict(list)
    for change in sorted(spans, key=lambda c: (len(spans[c]), not evidence[c].culprit, -c.size)):
        sort, known = (change.kind, change.is_artefact and change.cause), evidence[change]
        own = timeline.between(change.before.id, change.after.id)
        likely, possible = set(own), set(spans[change])
        near = dict.fromkeys(g for name in spans[change] for g in by_revision.get((sort, name), ()))
        fitting = [
            group
            for group in near
            if not possible.isdisjoint(group.likely)
            and known.admits(group.culprit)
            and group.admits(known.culprit)
            and not _would_reopen(group, change, len(possible))
        ]
        if not fitting:
            groups.append(_Group([change], own, spans[change], [known], bool(change.fixed_at)))
            for name in own:
                by_revision[sort, name].append(groups[-1])
            continue
        group = max(fitting, key=lambda g: _affinity(g, change, known, likely))
        group.changes.append(change)
        group.is_fixed &= bool(change.fixed_at)
        if any(known) and known not in group.evidence:
            group.evidence.append(known)
        group.possible = [name for name in group.possible if name in possible]
        group.likely = [name for name in group.likely if name in possible]
        group.likely = [name for name in group.likely if name in likely] or group.likely
    return groups


def _would_reopen(group: _Group, change: Change, width: int) -> bool:
    """Where pairs could have placed a step, a vague one is no part of an incident that is over."""
    is_vague = change.series.logged and not change.is_paired and width > _VAGUE
    return bool(is_vague and not change.fixed_at and group.is_fixed)


def _affinity(
    group: _Group, change: Change, known: Evidence, likely: set[str]
) -> tuple[bool, bool, int, float]:
    distance = abs(group.changes[0].size - change.size) if change.difference else 0
    same_culprit = bool(known.culprit and group.culprit)
    return same_culprit, not likely.isdisjoint(group.likely), len(group.changes), -distance


def _gradual_groups(changes: Sequence[Change], timeline: Timeline) -> list[_Group]:
    """The surest start groups, and those with much the same range join them."""
    groups: dict[_Group, set[str]] = {}
    homes: dict[tuple[object, ...], _Group] = {}
    for change in sorted(changes, key=lambda each: -_sure_size(each)):
        place = change.kind, change.before, change.after, change.fixed_at
        if place not in homes:
            span = timeline.between(change.before.id, change.after.id)
            own = set(span)
            alike = (g for g, theirs in groups.items() if _go_together(change, own, g, theirs))
            homes[place] = next(alike, None) or _Group([], span, span, [])
            groups.setdefault(homes[place], own)
        homes[place].changes.append(change)
    return list(groups)


def _go_together(change: Change, own: set[str], group: _Group, theirs: set[str]) -> bool:
    first = group.changes[0]
    fixes = [each.fixed_at.id for each in (change, first) if each.fixed_at]
    # Checks share their base, so two that only begin together may have nothing in common.
    return (
        first.kind == change.kind
        and 2 * len(own & theirs) >= max(len(own), len(theirs))
        and not any(name in own or name in theirs for name in fixes)
    )


def _lead_order(
    change: Change, known: Evidence, timeline: Timeline, usual: float
) -> tuple[float, ...]:
    """What is left goes first, and of that the narrow ranges, as wide ones may mix causes."""
    width = 0 if change.gradual else len(timeline.between(change.before.id, change.after.id))
    is_over = bool(change.fixed_at), change.retired
    sort = not change.exponents, not known.culprit, not is_cost(change)
    return *is_over, width.bit_length(), *sort, -weight_of(change, usual)


def _sure_size(change: Change) -> float:
    return change.size - change.difference.margin if change.difference else 0


def _family(step: Change | NoChange) -> tuple[object, ...]:
    return step.series.setting, step.series.row.benchmark, step.before.id, step.after.id


def _changed_packages(
    change: Change, locks: Mapping[str, Lock]
) -> dict[str, tuple[str | None, str | None]]:
    first, second = (locks.get(name or "") for name in change.locks)
    if not (first and second):
        return {}
    before, after = ({"python": lock.python, **lock.packages} for lock in (first, second))
    return {each.name: (each.before, each.after) for each in package_changes(before, after)}


def _link_returns(incidents: Sequence[Incident]) -> None:
    """Mark an incident as a return if most of its changes repeat those of a fixed one."""
    home = {change: incident for incident in incidents for change in incident.changes}
    for incident in incidents:
        earlier = Counter(home.get(c.return_of) for c in incident.changes if c.return_of)
        for first, count in earlier.most_common(1):
            if first and first.fixed_at and 2 * count > len(incident.changes):
                incident.return_of, first.came_back = first, incident
