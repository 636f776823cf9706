"""All that detection has to say about one store."""

import logging
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass, field, replace

from stepwatch.analysis.detect.breakages import Excused
from stepwatch.analysis.detect.changes import Change, NoChange
from stepwatch.analysis.detect.comparisons import Comparisons
from stepwatch.analysis.detect.line_changes import LineFindings, LineJudge
from stepwatch.analysis.detect.returns import with_returns
from stepwatch.analysis.detect.row_changes import Seam
from stepwatch.analysis.detect.rules import Rules
from stepwatch.analysis.incidents.attribution import Attribution, nested
from stepwatch.analysis.incidents.grouping import group_incidents
from stepwatch.analysis.incidents.holding import hold_back_unconfirmed
from stepwatch.analysis.incidents.identity import Former, identify
from stepwatch.analysis.incidents.incident import Incident, ranked
from stepwatch.analysis.levels.levels import Levels
from stepwatch.analysis.timeline import Line, Timeline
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
    levels: dict[Line, dict[Series, Levels]]
    """Lines that are not judged have none."""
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
    table: Table,
    timeline: Timeline,
    project: Project | None,
    remembered: Remembered,
    workers: int,
    only: Set[str] | None = None,
) -> Findings:
    """With `only`, just the benchmarks of those names get their levels and changes."""
    history, identities = table.history, remembered.identities
    benchmarks = (next(reversed(each.values())) for each in history.benchmarks.values())
    for flaw in filter(None, map(flaw_in_sizes, benchmarks)):
        log.warning("%s", flaw)
    comparisons = Comparisons(history)
    rules = Rules(project, timeline)
    found, levels = _on_all_lines(table, timeline, rules, comparisons, workers, only)
    attribution = Attribution(table, timeline, comparisons)
    incidents = group_incidents(found.changes, found.unchanged, timeline, table, attribution)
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
        levels,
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
    table: Table,
    timeline: Timeline,
    rules: Rules,
    comparisons: Comparisons,
    workers: int,
    only: Set[str] | None,
) -> tuple[LineFindings, dict[Line, dict[Series, Levels]]]:
    lines = (each for each in timeline.lines if not (each.removed or each.merged))
    judged = {x: LineJudge(x, table, rules, comparisons).judge(workers, only) for x in lines}
    # Regressions from before a watched branch forked, which that branch has not fixed.
    lingering = {
        _key(change): (line.branch, change)
        for line, own in judged.items()
        for change in (own.changes if line.branch and line.own_from else ())
        if (line.position_of(change.after) or 0) < line.own_from
        and change.kind in ("regression", "broke")
        and not change.fixed_at
    }

    def as_of_today(change: Change) -> Change:
        if change.fixed_at and _key(change) in lingering:
            branch, there = lingering[_key(change)]
            change = replace(change, lingers_on=branch, fixed_at=None, now=there.now)
        return replace(change, retired=True) if timeline.is_left_behind(change.last) else change

    found = LineFindings()
    for line, own in judged.items():
        found.changes += (
            change
            for change in with_returns([*map(as_of_today, own.changes)], line)
            if (line.position_of(change.after) or 0) >= line.own_from
            and not rules.ignores(change.series.row, line, change.after.id)
        )
        found.unchanged += own.unchanged
        found.breaks += own.breaks
        found.seams += own.seams
        found.excused += own.excused
    return found, {line: own.levels for line, own in judged.items()}


def _key(change: Change) -> tuple[Series, str, str]:
    return change.series, change.metric, change.after.id
