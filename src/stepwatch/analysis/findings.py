"""All that detection has to say about one store."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from stepwatch.analysis.detect.bisection_feedback import without_refuted
from stepwatch.analysis.detect.breakages import breakages
from stepwatch.analysis.detect.changes import Change, NoChange, Span
from stepwatch.analysis.detect.growth_changes import growth_changes
from stepwatch.analysis.detect.rules import Rules
from stepwatch.analysis.detect.runner_or_code import Runner
from stepwatch.analysis.detect.steps import (
    Detected,
    Verdicts,
    detect_steps,
    find_changes,
    find_unchanged,
)
from stepwatch.analysis.detect.track import Track
from stepwatch.analysis.growth import families
from stepwatch.analysis.incidents.grouping import group_incidents
from stepwatch.analysis.incidents.identity import identify
from stepwatch.analysis.incidents.incident import Incident, ranked
from stepwatch.analysis.timeline import Line, Timeline
from stepwatch.config.project import Project
from stepwatch.model.records import VALUE, Revision
from stepwatch.parallel import map_in_parallel
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.store.series import Series, Table
from stepwatch.store.triage import Decision
from stepwatch.verdicts.size_families import flaw_in_sizes

log = logging.getLogger(__name__)

_SERIES_PER_WORKER = 150  # With fewer, a fork costs more than it saves.


@dataclass(frozen=True)
class Findings:
    table: Table
    timeline: Timeline
    changes: list[Change]
    doubts: list[NoChange]
    incidents: list[Incident]
    breaks: list[tuple[Series, Revision]]
    """Where another version of a benchmark begins."""

    @property
    def alarms(self) -> list[Incident]:
        return [incident for incident in self.incidents if incident.alarms]


def analyse(
    table: Table,
    timeline: Timeline,
    project: Project | None,
    decisions: Sequence[Decision],
    workers: int,
) -> Findings:
    rules = Rules(project, timeline)
    found = _Found()
    benchmarks = (next(reversed(each.values())) for each in table.history.benchmarks.values())
    for flaw in filter(None, map(flaw_in_sizes, benchmarks)):
        log.warning("%s", flaw)
    for line in timeline.lines:
        if not (line.removed or line.merged):
            _judge_line(line, table, rules, found, workers)
    found.changes = without_refuted(found.changes, table.history, timeline)
    for change in found.changes:
        if change.fixed_at and (branch := found.lingering.get(_key(change))):
            change.fixed_at, change.lingers_on = None, branch
    incidents = group_incidents(found.changes, found.unchanged, timeline, table.history.locks)
    identify(incidents, decisions, timeline)
    _attach_culprits(incidents, table, timeline)
    doubts = [each for each in found.unchanged if each.suspect]
    return Findings(table, timeline, found.changes, doubts, ranked(incidents), found.breaks)


def _attach_culprits(incidents: Sequence[Incident], table: Table, timeline: Timeline) -> None:
    """The latest bisection counts, on whichever machine, and of its culprits the largest."""
    for _, bisection in table.history.bisections:
        for incident in (i for i in incidents if bisection.row.benchmark in i.benchmarks):
            span = timeline.between(incident.span[0].id, incident.span[1].id)
            for culprit in reversed(
                bisection.culprits if bisection.metric in (VALUE, GROWTH) else ()
            ):
                inside = any(each.id in span for each in (culprit.after, *culprit.within))
                # Code and packages can each bring an incident at one revision.
                alike = not (bisection.of_packages and incident.cause == "code")
                if inside and alike and culprit.kind == incident.kind:
                    incident.culprit = culprit


@dataclass
class _Found:
    changes: list[Change] = field(default_factory=list)
    unchanged: list[NoChange] = field(default_factory=list)
    breaks: list[tuple[Series, Revision]] = field(default_factory=list)
    lingering: dict[tuple[Series, str, str], str] = field(default_factory=dict)
    """Regressions from before a watched branch forked, which that branch has not fixed."""


def _judge_line(line: Line, table: Table, rules: Rules, found: _Found, workers: int) -> None:
    runner, everything = Runner(line, table), table.series[line.setting]

    def track_of(series: Series) -> Track:
        return Track(series, line, line.points(series), rules.threshold(series.row, line))

    def detect(series: Series) -> Detected | None:
        track = track_of(series).with_values()
        return detect_steps(track, runner) if len(track) > 1 and track.owns(-1) else None

    workers = min(workers, len(everything) // _SERIES_PER_WORKER)
    by_label: dict[str, list[tuple[Series, Detected | None]]] = defaultdict(list)
    for series, detected in zip(
        everything, map_in_parallel(detect, everything, workers), strict=True
    ):
        by_label[series.row.label].append((series, detected))
    judged: list[tuple[Verdicts, Detected, list[Change]]] = []
    earlier = len(found.changes)
    for versions in by_label.values():
        tracks = [track_of(series) for series, _ in versions]
        changes: list[Change] = []
        for track, (_, detected) in zip(tracks, versions, strict=True):
            if detected:
                verdicts = Verdicts(track.with_values(), table.history)
                changes += (steps := find_changes(verdicts, runner, detected, table.history))
                judged.append((verdicts, detected, steps))
        _keep([*changes, *breakages(tracks)], line, rules, found)
        later = sorted(filter(len, tracks), key=lambda track: track.points.positions[0])[1:]
        found.breaks += ((track.series, track.revision(0)) for track in later if track.owns(0))
    for family in families(table, everything):
        _keep(growth_changes(family, line, runner), line, rules, found)
    moved: dict[str, set[Span]] = defaultdict(set)
    for change in (each for each in found.changes[earlier:] if not each.is_counter):
        moved[change.series.row.benchmark].add((change.before, change.after))
    for verdicts, (_, suspect), steps in judged:
        row = verdicts.track.series.row
        level = find_unchanged(verdicts, suspect, steps, moved[row.benchmark])
        found.unchanged += (each for each in level if not rules.ignores(row, line, each.after.id))


def _keep(changes: Sequence[Change], line: Line, rules: Rules, found: _Found) -> None:
    for change in changes:
        if (line.position_of(change.after) or 0) < line.own_from:
            if line.branch and change.kind in ("regression", "broke") and not change.fixed_at:
                found.lingering[_key(change)] = line.branch
        elif not rules.ignores(change.series.row, line, change.after.id):
            found.changes.append(change)


def _key(change: Change) -> tuple[Series, str, str]:
    return change.series, change.metric, change.after.id
