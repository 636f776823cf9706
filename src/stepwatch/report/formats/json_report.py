"""The `--json` objects. Programs rely on these keys: add freely, never rename or remove."""

from collections.abc import Sequence

import msgspec

from stepwatch.analysis.detect.changes import Change, NoChange, Span
from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.job_results.rehearsal import Rehearsal
from stepwatch.model.records import JsonObject, Revision
from stepwatch.report.formats.bisect_json import culprit_report
from stepwatch.report.incident_view import IncidentView
from stepwatch.report.places import has_gap
from stepwatch.store.recorder import Failed, Recorder
from stepwatch.store.series import Series
from stepwatch.verdicts.size_families import other_params

FORMAT = 1


def encode(report: JsonObject) -> str:
    return msgspec.json.format(msgspec.json.encode({"format": FORMAT, **report})).decode()


def rehearsal_report(rehearsals: Sequence[Rehearsal]) -> JsonObject:
    return {
        "plan": [
            {"env": x.env, "revisions": [r.name for r in x.revisions], "obstacles": x.obstacles}
            for x in rehearsals
        ]
    }


def run_report(recorder: Recorder) -> JsonObject:
    tally, log = recorder.tally, recorder.log
    return {
        "machine": log.batch.machine,
        "log": str(log.path) if log.path.exists() else None,
        "measured": [each.name for each in tally.measured.values()],
        "already_measured": [each.name for each in tally.already_measured.values()],
        "anchors": [each.name for each in tally.anchors.values()],
        "rounds": tally.rounds,
        "failures": [failure_report(each) for each in tally.failures],
        "skipped": tally.skipped,
        "obstacles": tally.obstacles,
    }


def failure_report(failed: Failed) -> JsonObject:
    where = {"revision": failed.revision.name, "env": failed.env, "benchmark": failed.what or None}
    return where | msgspec.structs.asdict(failed.failure)


def detect_report(findings: Findings) -> JsonObject:
    return {
        "points": findings.table.points,
        "skipped_files": [each._asdict() for each in findings.table.history.skipped_files],
        "changes": [_change(change) for change in findings.changes],
        "incidents": [
            incident_report(incident) | {"former_ids": findings.former_ids(incident)}
            for incident in findings.incidents
        ],
        "former_incidents": [
            {"id": name, "fate": fate, "successors": [each.id for each in successors]}
            for name, fate, successors in findings.former
        ],
        "inconclusive": [_no_change(doubt) for doubt in findings.doubts],
        "removed": sorted(findings.timeline.removed),
        "breaks": _version_breaks(findings),
    }


def _version_breaks(findings: Findings) -> list[JsonObject]:
    return [
        {**_series(series), "version": series.row.version, "at": revision.name}
        for series, revision in findings.breaks
    ]


def _series(series: Series) -> JsonObject:
    return {
        "benchmark": series.row.benchmark,
        "params": series.params,
        "machine": series.setting.machine,
        "env": series.setting.env,
    }


def _change(change: Change) -> JsonObject:
    series = change.series
    return {
        **_series(series),
        **({"params": other_params(series.benchmark, series.row)} if change.exponents else {}),
        "metric": change.metric,
        "before": change.before.name,
        "after": change.after.name,
        "ratio": change.ratio,
        "interval": change.difference.interval if change.difference else None,
        "kind": change.kind,
        "cause": change.cause,
        "range": [revision.name for revision in change.span],
        "levels": change.exponents or change.levels,
        "exponents": change.exponents,
        "failure": msgspec.structs.asdict(change.failure) if change.failure else None,
        **_course(change),
        "now": _now(change),
        "fixed_at": _name(change.fixed_at),
        "eased_at": None if change.fixed_at else _name(change.eased_at),
        **_gaps((change.before, change.after), change.fix, change.easing),
    }


def _name(revision: Revision | None) -> str | None:
    return revision.name if revision else None


def _gaps(change: Span, fix: Span | None, easing: Span | None) -> JsonObject:
    """The two ends of each place that holds unmeasured revisions."""
    places = {"between": change, "fixed_between": fix, "eased_between": easing}
    return {
        key: [each.name for each in ends] if ends and has_gap(*ends) else None
        for key, ends in places.items()
    }


def _course(change: Change) -> JsonObject:
    contributors = [
        {"before": before.name, "after": after.name, "metric": metric}
        | {"ratio": found.ratio, "interval": found.interval}
        for before, after, found, metric in change.parts
    ]
    return {"gradual": change.gradual, "contributors": contributors}


def _now(change: Change | None) -> JsonObject | None:
    if not (change and (now := change.now)):
        return None
    return {
        **_series(now.series),
        "revision": now.revision.name,
        "ratio": now.ratio,
        "interval": now.interval,
        "was": now.was,
        "value": now.value,
        "later": now.later,
        "measured": now.measured,
        "in_doubt": now.in_doubt,
        "regressed_again": now.regressed_again,
    }


def _no_change(level: NoChange) -> JsonObject:
    return {
        **_series(level.series),
        "before": level.before.name,
        "after": level.after.name,
        "ratio": level.difference.ratio,
        "interval": level.difference.interval,
        "too_noisy": level.suspect,
    }


def incident_report(incident: Incident) -> JsonObject:
    lead = incident.lead
    return {
        "id": incident.id,
        "kind": incident.kind,
        "cause": incident.cause,
        "state": incident.state,
        "status": IncidentView(incident).status,
        "before": incident.before.name,
        "after": incident.after.name,
        "range": [revision.name for revision in incident.span],
        "metric": lead.metric,
        "exponents": lead.exponents,
        "ratio": lead.ratio,
        "interval": lead.difference.interval if lead.difference else None,
        "benchmarks": incident.benchmarks,
        "unchanged": [_no_change(each) for each in incident.unchanged],
        "releases": [each and each.label for each in incident.releases],
        "fixed_at": _name(incident.fixed_at),
        "eased_at": _name(incident.eased_at),
        **_gaps((incident.before, incident.after), incident.fix, incident.easing),
        "came_back_at": incident.came_back.after.name if incident.came_back else None,
        "return_of": incident.return_of.id if incident.return_of else None,
        "note": incident.decision.note if incident.decision else "",
        "alarms": incident.alarms,
        "dependencies": incident.dependencies,
        "culprit": culprit_report(incident.culprit) if incident.culprit else None,
        "unchecked": [_series(change.series) for change in incident.unchecked],
        "unconfirmed": incident.unconfirmed,
        "split_from": incident.split_from or None,
        **_course(lead),
        "now": _now(incident.worst_now),
    }
