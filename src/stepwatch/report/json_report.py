"""The `--json` objects. Programs rely on these keys: add freely, never rename or remove."""

import msgspec

from stepwatch.analysis.changes import Change, NoChange
from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents import Incident
from stepwatch.analysis.series import RowHistory
from stepwatch.store.recorder import Recorder

FORMAT = 1

Object = dict[str, object]


def encode(report: Object) -> str:
    return msgspec.json.format(msgspec.json.encode({"format": FORMAT, **report})).decode()


def run_report(recorder: Recorder) -> Object:
    tally, log = recorder.tally, recorder.log
    return {
        "machine": log.batch.machine,
        "log": str(log.path) if log.path.exists() else None,
        "measured": [each.name for each in tally.measured.values()],
        "already_measured": [each.name for each in tally.already_measured.values()],
        "anchors": [each.name for each in tally.anchors.values()],
        "rounds": tally.rounds,
        "failures": [
            {
                "revision": each.revision.name,
                "env": each.env,
                "benchmark": each.what or None,
                **msgspec.structs.asdict(each.failure),
            }
            for each in tally.failures
        ],
        "obstacles": tally.obstacles,
    }


def detect_report(findings: Findings) -> Object:
    return {
        "points": findings.points,
        "skipped_files": [each._asdict() for each in findings.history.skipped_files],
        "changes": [_change(change) for change in findings.changes],
        "incidents": [_incident(incident) for incident in findings.incidents],
        "inconclusive": [_no_change(doubt) for doubt in findings.doubts],
    }


def _series(series: RowHistory) -> Object:
    return {
        "benchmark": series.row.benchmark,
        "params": series.params,
        "machine": series.setting.machine,
        "env": series.setting.env,
    }


def _change(change: Change) -> Object:
    return {
        **_series(change.series),
        "metric": change.metric,
        "before": change.before.name,
        "after": change.after.name,
        "ratio": change.ratio,
        "interval": change.difference.interval if change.difference else None,
        "kind": change.kind,
        "failure": msgspec.structs.asdict(change.failure) if change.failure else None,
    }


def _no_change(level: NoChange) -> Object:
    return {
        **_series(level.series),
        "before": level.before.name,
        "after": level.after.name,
        "ratio": level.difference.ratio,
        "interval": level.difference.interval,
    }


def _incident(incident: Incident) -> Object:
    lead = incident.lead
    return {
        "id": incident.id,
        "kind": incident.kind,
        "cause": incident.cause,
        "state": incident.state,
        "before": lead.before.name,
        "after": lead.after.name,
        "ratio": lead.ratio,
        "interval": lead.difference.interval if lead.difference else None,
        "benchmarks": list(dict.fromkeys(each.series.row.benchmark for each in incident.changes)),
        "unchanged": [_no_change(each) for each in incident.unchanged],
        "fixed_at": incident.fixed_at.name if incident.fixed_at else None,
        "dependencies": incident.dependencies,
        "culprit": None,
    }
