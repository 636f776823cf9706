"""Which culprit accounts for which change, so that one regression is one incident."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.detect.comparisons import Comparison, Comparisons
from stepwatch.analysis.incidents.identity import Former
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.analysis.timeline import Timeline
from stepwatch.model.culprits import Bisection, Culprit
from stepwatch.model.records import VALUE
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.store.history import Setting
from stepwatch.store.series import Table
from stepwatch.verdicts.memory import PEAKS


class Evidence(NamedTuple):
    """About one change."""

    culprit: Culprit | None = None
    cleared: tuple[Culprit, ...] = ()
    """Other rows' culprits, which were checked and leave most of it unexplained."""

    def admits(self, culprit: Culprit | None) -> bool:
        if culprit is None:
            return True
        if self.culprit:
            return is_same_culprit(culprit, self.culprit)
        return not any(is_same_culprit(culprit, each) for each in self.cleared)


def is_same_culprit(one: Culprit, other: Culprit) -> bool:
    """One may have been followed further than the other, into a release or a narrower range."""

    def holds(outer: Culprit, inner: Culprit) -> bool:
        names = {each.name for each in (inner.after, *inner.within)}
        return not outer.packages and not names.isdisjoint(outer.candidates)

    alike = bool(one.packages) and one.packages == other.packages
    return alike or holds(one, other) or holds(other, one)


class Attribution:
    def __init__(self, table: Table, timeline: Timeline, comparisons: Comparisons) -> None:
        self._table, self._timeline, self._comparisons = table, timeline, comparisons
        self._by_benchmark: dict[str, list[Bisection]] = defaultdict(list)
        self._by_ends: dict[tuple[object, ...], Culprit] = {}
        for _, each in table.history.bisections:
            if each.culprits and each.metric in (VALUE, GROWTH, *PEAKS):
                self._by_benchmark[each.row.benchmark].append(each)
                self._by_ends |= {(c.before.id, c.after.id, c.packages): c for c in each.culprits}

    def about(self, change: Change) -> Evidence:
        if change.gradual or not self._by_ends:
            return Evidence()
        rows = {change.series.row, *([change.now.series.row] if change.now else ())}
        labels = [row.label for row in rows]
        own = [b for name, *_ in rows for b in self._by_benchmark[name] if b.row.label in labels]
        if culprit := self._latest(own, change):
            return Evidence(culprit)
        if change.metric in PEAKS:  # Checks measure no peaks, so only its own range can tell.
            ends = change.before.id, change.after.id
            others = (each for key, each in self._by_ends.items() if key[:2] != ends)
            return Evidence(cleared=tuple(each for each in others if self._fits(each, change)))
        checked: dict[tuple[object, ...], tuple[Culprit, Comparison]] = {}
        for each in self._checks_of(change.series.setting, labels):
            culprit = self._by_ends.get(key := (each.before.id, each.after.id, each.packages))
            if culprit and self._fits(culprit, change):
                checked[key] = culprit, each
        shares = [(_share(each, change), culprit) for culprit, each in checked.values()]
        explaining = [each for each in shares if each[0] is not None and each[0] >= 0.5]
        if explaining:
            return Evidence(max(explaining, key=lambda each: each[0] or 0)[1])
        return Evidence(cleared=tuple(culprit for share, culprit in shares if share is not None))

    def _checks_of(self, own: Setting, labels: Sequence[str]) -> list[Comparison]:
        """Its own setting's, after those of a stand-in such as the laptop that bisected it."""

        def stands_in(setting: Setting) -> bool:
            # One with a history of the row speaks for that, and may never have been slower.
            return all(x.row.label not in labels for x in self._table.series.get(setting, ()))

        found = self._comparisons.at_culprits(labels)
        others = [each for setting, each in found if setting != own and stands_in(setting)]
        return others + [each for setting, each in found if setting == own]

    def of_siblings(self, changes: Sequence[Change]) -> Culprit | None:
        """What a bisection of another row of their benchmarks found in their range."""
        for change in (each for each in changes if not (each.gradual or each.is_artefact)):
            if culprit := self._latest(self._by_benchmark[change.series.row.benchmark], change):
                return culprit
        return None

    def _latest(self, bisections: Sequence[Bisection], change: Change) -> Culprit | None:
        """The latest bisection counts, on whichever machine, and of its culprits the largest."""
        for each in sorted(bisections, key=lambda each: -each.finished):
            # Code and packages can each bring a change at one revision.
            alike = not (each.of_packages and change.cause == "code")
            alike &= (each.metric in PEAKS) == (change.metric in PEAKS)
            if culprit := next((c for c in each.culprits if alike and self._fits(c, change)), None):
                return culprit
        return None

    def _fits(self, culprit: Culprit, change: Change) -> bool:
        span = self._timeline.between(change.span[0].id, change.span[1].id)
        inside = any(each.id in span for each in (culprit.after, *culprit.within))
        return inside and culprit.kind == change.kind


def _share(check: Comparison, change: Change) -> float | None:
    """How much of a change the culprit brings. None if the check cannot tell more from less."""
    found, whole = check.difference, change.difference
    if not (whole and found.pairs and change.metric == VALUE):
        return None
    sharp = found.margin < abs(found.size - whole.size / 2) * 2 or check.tells(change.threshold)
    return found.size / whole.size if sharp else None


def nested(
    incidents: Sequence[Incident], former: Sequence[Former]
) -> tuple[list[Incident], list[Former]]:
    """Make one incident of a release's regression and that of the commit within the release."""
    host_of: dict[Incident, Incident] = {}
    traced = {each: each.culprit for each in incidents if each.culprit and each.culprit.within}
    for outer, inner in permutations(traced, 2):
        found = traced[inner]
        holds = outer.after.id in (each.id for each in found.within)
        if not holds or inner.after.id != found.after.id or inner.kind != outer.kind:
            continue
        # A search of one row may have found several commits, which were not known by themselves.
        is_lesser = inner.seen > outer.seen and _labels(inner) <= _labels(outer)
        if is_same_culprit(found, traced[outer]) or is_lesser:
            # People know it by the id that came first.
            ends = dict.fromkeys(host_of.get(each, each) for each in (outer, inner))
            first, *others = sorted(ends, key=lambda each: each.seen)
            for other in others:
                host_of |= dict.fromkeys([other, *other.absorbed], first)
                first.absorb(other)
    kept = [each for each in incidents if each not in host_of]
    moved = [x._replace(successors=[host_of.get(i, i) for i in x.successors]) for x in former]
    return kept, [*moved, *(Former(part.id, "merged", [host]) for part, host in host_of.items())]


def _labels(incident: Incident) -> set[str]:
    return {change.series.row.label for change in incident.changes}
