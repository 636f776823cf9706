"""What the pages' scripts draw from. Each file is a script, since a page on disk may not fetch."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np

from stepwatch.analysis.detect.changes import Change, NoChange
from stepwatch.model.package_diff import package_changes
from stepwatch.model.records import VALUE, JsonObject, Lock, Row, counter_unit
from stepwatch.report import wording
from stepwatch.report.incident_view import RowView
from stepwatch.report.links import file_name
from stepwatch.report.site.encoding import encoded, encoded_cells
from stepwatch.report.site.folder import write
from stepwatch.report.site.growth import growth_of
from stepwatch.report.site.margins import margins_of
from stepwatch.report.site.phases import with_whole_phases
from stepwatch.report.site.project import SiteProject
from stepwatch.report.site.sheets import Sheet, is_on_gpu, shown_params
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.stats.pairs import least_size
from stepwatch.store.series import Series

_COLUMNS_IN_A_FILE = 32
_ENCODER = msgspec.json.Encoder(enc_hook=np.generic.item)


def write_data(projects: Sequence[SiteProject], folder: Path) -> None:
    def provide(name: str, content: object) -> None:
        script = b'provide("%s",%s);\n' % (name.encode(), _ENCODER.encode(content))
        write(folder / f"{name}.js", script)

    provide("catalog", [*map(_project, projects)])
    for project in projects:
        for name, content in _Files(project):
            provide(f"{project.key}/{name}", content)


def _project(project: SiteProject) -> JsonObject:
    origin = project.origin
    lines = [
        {
            "id": sheet.address,
            "machine": sheet.line.setting.machine,
            "env": sheet.line.setting.env,
            "envName": project.env_names[sheet.line.setting.env],
            "branch": sheet.title,
            "package": sheet.revisions[-1].package,
            "revisions": len(sheet.revisions),
            "releases": len(sheet.releases),
            "watched": sheet.is_watched,
            "retired": project.findings.timeline.is_left_behind(sheet.revisions[-1]),
            "flags": origin.flags_of_line(sheet.line.setting, sheet.revisions[-1].package),
        }
        for sheet in project.sheets
    ]
    return {
        "key": project.key,
        "name": project.title,
        "commitUrl": origin.commit_url,
        "listed": origin.listed,
        "lines": lines,
    }


class _Files:
    def __init__(self, project: SiteProject) -> None:
        self._project = project
        self._doubts: dict[Series, list[NoChange]] = defaultdict(list)
        for doubt in project.findings.doubts:
            self._doubts[doubt.series].append(doubt)

    def __iter__(self) -> Iterator[tuple[str, object]]:
        benchmarks: dict[str, list[tuple[Sheet, Series, JsonObject]]] = defaultdict(list)
        for sheet in self._project.sheets:
            rows = {series: self._row(sheet, series) for series in sheet.rows}
            for name, each in sheet.by_benchmark.items():
                benchmarks[name] += ((sheet, series, rows[series]) for series in each)
            yield f"lines/{sheet.address}", self._line(sheet)
            # Comparing two revisions should not load all the others.
            for start in range(0, len(sheet.revisions), _COLUMNS_IN_A_FILE):
                part = np.s_[:, start : start + _COLUMNS_IN_A_FILE]
                cells = encoded_cells(sheet.cells[part], sheet.levels[part])
                yield f"columns/{sheet.address}-{start}", cells
            yield f"rows/{sheet.address}", _table(sheet, rows)
        for name, traces in benchmarks.items():
            yield f"benchmarks/{file_name(name)}", self._benchmark(name, traces)

    def _line(self, sheet: Sheet) -> JsonObject:
        return {
            "revisions": [[r.name, r.label, r.date, r.subject] for r in sheet.revisions],
            "releases": sheet.releases,
            "stops": np.flatnonzero(~sheet.watched).tolist(),
            "events": [*self._hardware_events(sheet), *self._lock_events(sheet)],
        }

    def _hardware_events(self, sheet: Sheet) -> Iterator[JsonObject]:
        runs, earlier = self._project.findings.table.runs[sheet.line.setting], ""
        for x, number in enumerate(sheet.line.numbers[sheet.start :].tolist()):
            hardware = runs[number].hardware or earlier
            if earlier and hardware != earlier:
                yield {"x": x, "kind": "hardware", "text": f"Other hardware: {hardware}"}
            earlier = hardware

    def _lock_events(self, sheet: Sheet) -> Iterator[JsonObject]:
        logged, earlier = [series for series in sheet.rows if series.logged], None
        for x, revision in enumerate(sheet.revisions if logged else ()):
            names = (r.lock for series in logged for r in series.standing(revision.id) if r.lock)
            lock = self._project.history.locks.get(next(names, "")) or earlier
            if earlier and lock and lock != earlier:
                yield {"x": x, "kind": "dependencies", "text": _lock_change(earlier, lock)}
            earlier = lock

    def _row(self, sheet: Sheet, series: Series) -> JsonObject:
        doubts = (sheet.column_of(doubt.after) for doubt in self._doubts.get(series, ()))
        return {
            "benchmark": series.row.benchmark,
            "key": file_name(series.row.benchmark),
            "params": shown_params(series),
            "version": series.version_label,
            "unit": series.benchmark.unit,
            "higher": series.benchmark.higher_is_better,
            "changes": self._changes(sheet, series, VALUE),
            "growthChanges": self._changes(sheet, series, GROWTH),
            "doubts": [x for x in doubts if x],
            "exact": sheet.is_exact(series),
            "flags": self._project.origin.flags_of_series(series),
        }

    def _changes(self, sheet: Sheet, series: Series, metric: str) -> list[JsonObject]:
        return [self._change(sheet, each) for each in sheet.changes.get((series, metric), ())]

    def _change(self, sheet: Sheet, change: Change) -> JsonObject:
        incident = self._project.incident_of.get(change)
        return {
            "x": sheet.column_of(change.after),
            "since": sheet.column_of(change.before) or 0,
            "kind": change.kind,
            "runner": change.is_artefact,
            "cause": change.cause,
            "gradual": change.gradual,
            "matters": change.matters,
            "open": self._project.is_alarming(change),
            "size": change.difference and change.difference.size,
            "text": wording.change_in_words(change),
            "course": incident and RowView(change, incident).course,
            "incident": incident and self._project.incident_page(incident),
        }

    def _benchmark(self, name: str, rows: Sequence[tuple[Sheet, Series, JsonObject]]) -> JsonObject:
        benchmark = self._project.history.benchmark_of(Row(name, "newest", ()))
        notes: dict[tuple[str, str], JsonObject] = {}
        traces = [row | self._trace(sheet, series, notes) for sheet, series, row in rows]
        return {
            "name": name,
            "title": str(benchmark.asv.get("pretty_name") or ""),
            "source": str(benchmark.asv.get("pretty_source") or benchmark.asv.get("code") or ""),
            "traces": traces,
            "notes": [*notes.values()],
            "growth": [*growth_of(self._project.findings.table, [row[:2] for row in rows])],
        }

    def _trace(
        self, sheet: Sheet, series: Series, notes: dict[tuple[str, str], JsonObject]
    ) -> JsonObject:
        row, timed = sheet.rows[series], series.benchmark.unit == "seconds"
        trace: JsonObject = {
            "line": sheet.address,
            "gpu": is_on_gpu(series),
            "cells": encoded_cells(sheet.cells[row], sheet.levels[row], 4 if timed else 8),
        }
        if logged := series.logged:
            numbers = sheet.line.numbers[sheet.start :]
            spread = np.vstack([logged.middle_half(), [np.nan, np.nan]])
            trace["spread"] = encoded(spread[logged.find(numbers)])
            trace["notes"] = [*_notes(sheet, series, notes)]
            counts = {name: series.counts(name, numbers) for name in series.counters}
            if timed:
                counts = with_whole_phases(counts, sheet.cells[row], sheet.levels[row])
            trace["counters"] = [
                {
                    "name": name,
                    "unit": counter_unit(name),
                    "cells": encoded(values, 8),
                    "changes": self._changes(sheet, series, name),
                }
                for name, values in counts.items()
            ]
        return trace


def _table(sheet: Sheet, rows: dict[Series, JsonObject]) -> JsonObject:
    """What it takes to compare any two columns. A row that has no levels is not judged."""
    judged = {
        series: {"least": least_size(fit.threshold), "margins": margins_of(fit, sheet.start)}
        for series, fit in sheet.fits.items()
    }
    releases = sheet.releases
    return {
        "rows": [row | judged.get(series, {}) for series, row in rows.items()],
        "width": _COLUMNS_IN_A_FILE,
        "releases": releases,
        "releaseCells": encoded_cells(sheet.cells[:, releases], sheet.levels[:, releases]),
    }


def _notes(
    sheet: Sheet, series: Series, notes: dict[tuple[str, str], JsonObject]
) -> Iterator[tuple[int, object]]:
    """Why cells have no value: each column with the number of a note that is kept only once."""
    for x in np.flatnonzero(np.isinf(sheet.cells[sheet.rows[series]])).tolist():
        if rounds := series.standing(sheet.revisions[x].id):
            failure = rounds[-1].failure
            cause = failure.cause if failure else "skipped"
            message = failure.message if failure else rounds[-1].skipped or ""
            note: JsonObject = {"number": len(notes), "cause": cause, "message": message}
            note |= {"output": failure.output, "expected": failure.expected} if failure else {}
            yield x, notes.setdefault((cause, message), note)["number"]


def _lock_change(old: Lock, new: Lock) -> str:
    changes = package_changes(*({"Python": lock.python} | lock.packages for lock in (old, new)))
    moves = (wording.package_moved(p.name, p.before, p.after) for p in changes)
    return f"Other dependencies: {wording.some_of(moves)}"
