"""The data behind a benchmark's charts, ready for dashboards/charts.js.

Long columns travel as base64 of their bytes, which is smaller and far quicker than JSON.
"""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import numpy as np
from numpy.typing import ArrayLike

from stepwatch.analysis.changes import Change
from stepwatch.analysis.timeline import Line, Points
from stepwatch.model import VALUE, Revision
from stepwatch.report import wording
from stepwatch.store.table import Series

Object = dict[str, object]

_CONTEXT_SHOWN = 10


def revisions_of(line: Line) -> list[Object]:
    """Shared by all the charts of a line."""
    return [_revision(revision) for revision in line.revisions]


def charts_of(
    series: Sequence[Series], changes: Sequence[Change], lines: Sequence[Line]
) -> Iterator[Object]:
    """One chart for each line that has results of the benchmark."""
    marks: dict[tuple[Series, str], list[Change]] = defaultdict(list)
    for change in changes:
        marks[change.series, change.metric].append(change)
    for number, line in enumerate(lines):
        rows = {each: line.points(each) for each in series if each.setting == line.setting}
        rows = {
            each: points.where(points.positions >= line.own_from - _CONTEXT_SHOWN)
            for each, points in rows.items()
            if len(points.positions) and points.positions[-1] >= line.own_from
        }
        if rows:
            metrics = dict.fromkeys([VALUE, *(name for each in rows for name in each.counters)])
            yield {
                "title": _title(line),
                "machine": line.setting.machine,
                "env": line.setting.env,
                "line": number,
                "breaks": _version_breaks(rows),
                "metrics": [_metric(name, rows, line, marks) for name in metrics],
            }


def _title(line: Line) -> str:
    last = line.revisions[-1]
    if line.removed:
        return "Commits that have left the repository"
    if last.package:
        return f"Releases of {last.package}"
    return f"Commits up to {last.label}"


def _revision(revision: Revision) -> Object:
    try:
        day = str(datetime.fromtimestamp(revision.date / 1000, UTC).date()) if revision.date else ""
    except (ValueError, OverflowError, OSError):
        day = ""
    return {"label": revision.label, "date": day, "subject": revision.subject}


def _version_breaks(rows: dict[Series, Points]) -> list[int]:
    """Where each version of the benchmark but the first begins."""
    firsts: dict[str, int] = {}
    for series, points in rows.items():
        first = int(points.positions[0])
        firsts[series.row.version] = min(first, firsts.get(series.row.version, first))
    return sorted(firsts.values())[1:]


def _metric(
    name: str, rows: dict[Series, Points], line: Line, marks: dict[tuple[Series, str], list[Change]]
) -> Object:
    unit = wording.unit_of(next(iter(rows)), name)
    columns = {series: _column(series, points, line, name) for series, points in rows.items()}
    largest = max(np.abs(y[np.isfinite(y)]).max(initial=0) for y in columns.values())
    factor, unit_name = wording.scale_for(float(largest), unit)
    several_versions = len({series.row.version for series in rows}) > 1
    traces = []
    for series, points in rows.items():
        label = ", ".join(f"{key} = {value}" for key, value in series.params.items())
        version = f"version {series.row.version[:6] or 'unknown'}" if several_versions else ""
        trace: Object = {
            "name": label,
            "version": version,
            "x": _encoded(points.positions, "<i4"),
            "y": _encoded(columns[series] / factor, "<f4"),
            "failures": [
                [x, series.failure(line.revisions[x].id).cause]
                for x in points.positions[points.failed].tolist()
            ],
            "marks": list(_marks(marks.get((series, name), ()), line)),
        }
        if series.rounds:
            bands = [_middle_half(series, line.revisions[x], name) for x in points.positions]
            trace["bands"] = _encoded(np.ravel(bands) / factor, "<f4")
        traces.append(trace)
    title = ("time" if unit == "seconds" else "value") if name == VALUE else name.replace("_", " ")
    return {"name": title, "unit": unit_name, "traces": traces}


def _column(series: Series, points: Points, line: Line, metric: str) -> np.ndarray:
    if metric == VALUE:
        return points.values
    return np.array([series.counter(line.revisions[x].id, metric) for x in points.positions], float)


def _middle_half(series: Series, revision: Revision, metric: str) -> tuple[float, float]:
    values = (round.metric(metric) for round in series.standing(revision.id))
    rounds = sorted(value for value in values if value is not None)
    quarter = len(rounds) // 4
    return (rounds[quarter], rounds[-1 - quarter]) if rounds else (np.nan, np.nan)


def _marks(changes: Sequence[Change], line: Line) -> Iterator[Object]:
    for change in changes:
        if change.difference and (x := line.position_of(change.after)) is not None:
            by_runner = change.cause == "runner"
            yield {
                "x": x,
                "kind": "runner" if by_runner else change.kind,
                "up": change.difference.size > 0,
                "text": wording.change_in_words(change) + (", by the runner" if by_runner else ""),
            }


def _encoded(values: ArrayLike, kind: str) -> str:
    with np.errstate(over="ignore"):
        return base64.b64encode(np.asarray(values).astype(kind).tobytes()).decode()
