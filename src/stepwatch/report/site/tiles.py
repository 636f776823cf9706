"""How each benchmark stands on each machine, for the front page's grid."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from stepwatch.analysis.detect.track import RETIRED_AFTER
from stepwatch.model.records import VALUE
from stepwatch.report import wording
from stepwatch.report.site.project import SiteProject
from stepwatch.report.site.sheets import FAILED, SKIPPED, Sheet
from stepwatch.report.site.sparkline import sparkline
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.store.series import Series

STATUSES = {
    "regressed": "Regressed",
    "failing": "Failing",
    "unsure": "Can't tell",
    "changed": "Changed",
    "improved": "Improved",
    "steady": "Steady",
    "expected": "Fails as expected",
    "single": "One value",
    "retired": "No longer measured",
    "skipped": "Skipped",
    "never": "Never measured",
}
"""Statuses and their labels, the worst first. A benchmark has the worst of its series'."""

_RANKS = {status: rank for rank, status in enumerate(STATUSES)}
_PLACES = {"regressed": 0, "failing": 1, "retired": 3, "skipped": 4, "never": 5}
_RECENT = 3
_SIDE_BY_SIDE = 2  # With more machines, a page opens on the tile's own.


class Tile(NamedTuple):
    benchmark: str
    status: str
    page: str = ""
    value: str = ""
    series: int = 0
    sparkline: Markup = Markup()


def tiles_of(watched: SiteProject, machine: str) -> list[Tile]:
    sheets = watched.machines[machine]
    names = {name for sheet in watched.sheets for name in sheet.by_benchmark}
    doubted = {
        each.series
        for each in watched.findings.doubts
        if any(each.after in sheet.revisions[-_RECENT:] for sheet in sheets)
    }
    tiles = [
        _tile(watched, name, sheets, doubted) for name in names | {*watched.history.benchmarks}
    ]
    return sorted(tiles, key=lambda tile: (_PLACES.get(tile.status, 2), tile.benchmark))


def _tile(watched: SiteProject, name: str, sheets: Sequence[Sheet], doubted: set[Series]) -> Tile:
    """A benchmark's tile, for the most prominent line unless another raises an alarm."""
    having = [sheet for sheet in sheets if name in sheet.by_benchmark]
    found = [
        (status, sheet, series)
        for sheet in having
        for series, status, alarming in _standing(watched, sheet, name, doubted)
        if alarming or sheet is having[0]
    ]
    if not found:
        return Tile(name, "never")
    status, sheet, series = min(found, key=lambda each: _RANKS[each[0]])
    cells = watched.corrections[sheet].corrected(series)
    last = float(sheet.cells[sheet.rows[series], sheet.ends[series]])
    steps = [change for change in sheet.steps(series) if change.matters]
    stressed = ([change for change in steps if watched.is_alarming(change)] or steps)[-1:]
    return Tile(
        name,
        status,
        watched.benchmark_page(name, sheet if len(watched.machines) > _SIDE_BY_SIDE else None),
        wording.quantity(last, series.benchmark.unit) if np.isfinite(last) else "",
        len({each.row.params for each in sheet.by_benchmark[name]}),
        sparkline(cells, sheet.column_of(stressed[0].after) if stressed else None),
    )


def _standing(
    watched: SiteProject, sheet: Sheet, name: str, doubted: set[Series]
) -> Iterator[tuple[Series, str, bool]]:
    """The newest version of each row with its status, and any other that raises an alarm."""
    rows = sheet.by_benchmark[name]
    newest = {series.row.params: series for series in sorted(rows, key=sheet.ends.__getitem__)}
    for series in rows:
        changes = (c for metric in (VALUE, GROWTH) for c in sheet.changes.get((series, metric), ()))
        alarms = [change for change in changes if watched.is_alarming(change)]
        if alarms:
            yield series, "regressed" if any(c.difference for c in alarms) else "failing", True
        elif newest[series.row.params] is series:
            yield series, _status(sheet, series, series in doubted), False


def _status(sheet: Sheet, series: Series, doubted: bool) -> str:
    cells, end = sheet.cells[sheet.rows[series]], sheet.ends[series]
    if len(cells) - end > RETIRED_AFTER:
        return "retired"
    if cells[end] == FAILED:
        return "expected" if series.failure(sheet.revisions[end].id).expected else "failing"
    if cells[end] == SKIPPED:
        return "skipped"
    if np.isfinite(cells).sum() < 2:
        return "single"
    if doubted:
        return "unsure"
    steps = [change for change in sheet.steps(series) if change.matters]
    if not steps:
        return "steady"
    return "improved" if steps[-1].kind == "improvement" else "changed"
