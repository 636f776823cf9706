"""All that detection has to say about one store."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from stepwatch.analysis.detect.bisection_feedback import Refutations
from stepwatch.analysis.detect.breakages import Excused
from stepwatch.analysis.detect.changes import Change, NoChange
from stepwatch.analysis.detect.comparisons import Comparisons
from stepwatch.analysis.detect.line_changes import LineFindings, LineJudge, Seam
from stepwatch.analysis.detect.rules import Rules
from stepwatch.analysis.incidents.attribution import Attribution, nested
from stepwatch.analysis.incidents.grouping import group_incidents
from stepwatch.analysis.incidents.holding import hold_back_unconfirmed
from stepwatch.analysis.incidents.identity import Former, identify
from stepwatch.analysis.incidents.incident import Incident, ranked
from stepwatch.analysis.timeline import Timeline
from stepwatch.config.project import Project
from stepwatch.model.records import Revision
from stepwatch.store.identities import Identity
from stepwatch.store.series import Series, Table
from stepwatch.store.triage import Decision
from stepwatch.verdicts.size_families import flaw_in_sizes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Findings:
    table: Table
    timeline: Timeline
    changes: list[Change]
    doubts: list[NoChange]
    incidents: list[Incident]
    breaks: list[tuple[Series, Revision]]
    """Where another version of a benchmark begins."""
    seams: list[Seam]
    """Those that no check has bridged."""
    identities: dict[str, Identity]
    """The ids that were given out."""
    former: list[Former]
    """Those of them that name no incident any more."""
    excused: list[Excused]
    """The failures that were the machine's."""

    @property
    def alarms(self) -> list[Incident]:
        return [incident for incident in self.incidents if incident.alarms]

    def former_ids(self, incident: Incident) -> list[str]:
        """The ids that lead to an incident, as they were merged with it or it was split off."""
        merged = [each.id for each in self.former if incident in each.successors]
        return [*merged, incident.split_from] if incident.split_from else merged

    def split_off(self, name: str) -> list[Incident]:
        return [incident for incident in self.incidents if incident.split_from == name]


@dataclass(frozen=True)
class Remembered:
    """What the store says of its incidents, apart from the results."""

    identities: dict[str, Identity] = field(default_factory=dict)
    decisions: Sequence[Decision] = ()
    announced: Collection[str] = ()
    """The ids that a channel was told of."""


def analyse(
    table: Table, timeline: Timeline, project: Project | None, remembered: Remembered, workers: int
) -> Findings:
    history, identities = table.history, remembered.identities
    benchmarks = (next(reversed(each.values())) for each in history.benchmarks.values())
    for flaw in filter(None, map(flaw_in_sizes, benchmarks)):
        log.warning("%s", flaw)
    comparisons = Comparisons(history, timeline.removed)
    found = _on_all_lines(table, timeline, Rules(project, timeline), comparisons, workers)
    attribution = Attribution(table, timeline, comparisons)
    incidents = group_incidents(found.changes, found.unchanged, timeline, history, attribution)
    former = identify(incidents, [*identities.values()], remembered.decisions, timeline)
    incidents, former = nested(incidents, former)
    for incident in incidents:
        # Published releases go before the tags of a commit within them.
        part = max((incident, *incident.absorbed), key=lambda each: bool(each.after.package))
        incident.releases = timeline.releases_around(part.lead.series.setting, *part.span)
    hold_back_unconfirmed(incidents, history, remembered.announced)
    doubts = [each for each in found.unchanged if each.suspect]
    return Findings(
        table,
        timeline,
        found.changes,
        doubts,
        ranked(incidents),
        found.breaks,
        found.seams,
        identities,
        former,
        found.excused,
    )


def _on_all_lines(
    table: Table, timeline: Timeline, rules: Rules, comparisons: Comparisons, workers: int
) -> LineFindings:
    found, refutations = LineFindings(), Refutations(table.history, timeline)
    # Regressions from before a watched branch forked, which that branch has not fixed.
    lingering: dict[tuple[Series, str, str], tuple[str, Change]] = {}
    for line in (each for each in timeline.lines if not (each.removed or each.merged)):
        own = LineJudge(line, table, rules, comparisons, refutations).judge(workers)
        for change in own.changes:
            if (line.position_of(change.after) or 0) < line.own_from:
                if line.branch and change.kind in ("regression", "broke") and not change.fixed_at:
                    lingering[_key(change)] = line.branch, change
            elif not rules.ignores(change.series.row, line, change.after.id):
                found.changes.append(change)
        found.unchanged += own.unchanged
        found.breaks += own.breaks
        found.seams += own.seams
        found.excused += own.excused
    for change in found.changes:
        change.retired |= timeline.is_left_behind(change.last)
        if change.fixed_at and _key(change) in lingering:
            change.lingers_on, there = lingering[_key(change)]
            change.fixed_at, change.now = None, there.now
    return found


def _key(change: Change) -> tuple[Series, str, str]:
    return change.series, change.metric, change.after.id
