"""The data behind a benchmark's charts, ready for dashboards/charts.js."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from stepwatch.analysis.changes import Change
from stepwatch.analysis.series import Point, RowHistory
from stepwatch.model import VALUE, Revision
from stepwatch.report import wording
from stepwatch.store.history import Setting

Object = dict[str, object]


def charts_of(series: Sequence[RowHistory], changes: Sequence[Change]) -> Iterator[Object]:
    """One chart for each machine, environment and line of revisions."""
    by_setting: dict[Setting, list[RowHistory]] = defaultdict(list)
    for each in series:
        by_setting[each.setting].append(each)
    marks = {(id(each.series), each.metric, each.after.id): each for each in changes}
    for setting, rows in by_setting.items():
        drawn: set[str] = set()
        for whole_line in rows[0].lines:
            line = [r for r in whole_line if any(r.id in each.points for each in rows)]
            if drawn.issuperset(revision.id for revision in line):
                continue
            drawn.update(revision.id for revision in line)
            metrics = dict.fromkeys([VALUE, *(name for each in rows for name in each.counters)])
            last = line[-1]
            yield {
                "title": f"Releases of {last.package}"
                if last.package
                else f"Commits up to {last.label}",
                "machine": setting.machine,
                "env": setting.env,
                "revisions": [_revision(revision) for revision in line],
                "metrics": [_metric(name, rows, line, marks) for name in metrics],
            }


def _revision(revision: Revision) -> Object:
    day = datetime.fromtimestamp(revision.date / 1000, UTC).date() if revision.date else ""
    return {"label": revision.label, "date": str(day), "subject": revision.subject}


def _metric(
    name: str,
    rows: Sequence[RowHistory],
    line: Sequence[Revision],
    marks: dict[tuple[int, str, str], Change],
) -> Object:
    unit = wording.unit_of(rows[0], name)
    values = [abs(point.metric(name) or 0) for each in rows for point in each.along(line)]
    factor, unit_name = wording.scale_for(max(values), unit)
    versions = {each.row.version for each in rows}
    traces = []
    for each in rows:
        label = ", ".join(f"{key} = {value}" for key, value in each.params.items())
        if len(versions) > 1:
            label = f"{label} (version {each.row.version[:6]})".strip()
        points = [
            {
                "x": x,
                **_point(point, name, unit, factor),
                **_mark(marks.get((id(each), name, r.id))),
            }
            for x, r in enumerate(line)
            if (point := each.points.get(r.id))
        ]
        traces.append({"name": label, "points": points})
    title = ("time" if unit == "seconds" else "value") if name == VALUE else name.replace("_", " ")
    return {"name": title, "unit": unit_name, "traces": traces}


def _point(point: Point, metric: str, unit: str, factor: float) -> Object:
    value = point.metric(metric)
    if value is None:
        if point.failure:
            return {"failed": True, "text": f"failed ({point.failure.cause})"}
        return {"text": "skipped" if point.skipped is not None else "not counted"}
    rounds = sorted(v / factor for r in point.rounds if (v := r.metric(metric)) is not None)
    quarter = len(rounds) // 4
    return {
        "y": value / factor,
        "low": rounds[quarter],
        "high": rounds[-1 - quarter],
        "text": f"{wording.quantity(value, unit)}, {wording.counted(len(rounds), 'round')}",
    }


def _mark(change: Change | None) -> Object:
    if change is None or change.difference is None:
        return {}
    return {
        "kind": change.kind,
        "up": change.difference.size > 0,
        "change": wording.change_in_words(change),
    }
