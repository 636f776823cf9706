"""How each benchmark stands on each machine, for the front page's grid."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.detect.track import RETIRED_AFTER
from stepwatch.model.records import VALUE
from stepwatch.report import wording
from stepwatch.report.site.project import SiteProject
from stepwatch.report.site.sheets import FAILED, SKIPPED, Sheet
from stepwatch.report.site.sparkline import sparkline
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.store.series import Series
from stepwatch.verdicts.memory import PEAKS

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
_SIDE_BY_SIDE = 2


class Tile(NamedTuple):
    benchmark: str
    status: str
    page: str = ""
    value: str = ""
    drawn: Series | None = None
    series: int = 0
    params: Sequence[tuple[str, str]] = ()
    """Each name and value that a series of it has."""
    sparkline: Markup = Markup()


class _Standing(NamedTuple):
    status: str
    sheet: Sheet
    series: Series
    change: Change | None
    """The one that its status rests on."""

    @property
    def rank(self) -> tuple[int, float]:
        change = self.change
        size = (abs(change.now.size) if change.now else change.size) if change else 0
        return _RANKS[self.status], -size


def tiles_of(watched: SiteProject, machine: str) -> list[Tile]:
    names = {name for sheet in watched.sheets for name in sheet.by_benchmark}
    tiles = map(_Tiler(watched, machine).tile, names | {*watched.history.benchmarks})
    return sorted(tiles, key=lambda tile: (_PLACES.get(tile.status, 2), tile.benchmark))


class _Tiler:
    def __init__(self, watched: SiteProject, machine: str) -> None:
        self._watched, self._sheets = watched, watched.machines[machine]
        recent = {each for sheet in self._sheets for each in sheet.revisions[-_RECENT:]}
        self._doubted = {each.series for each in watched.findings.doubts if each.after in recent}
        self._offered = {
            sheet: watched.history.offered(sheet.line.setting, sheet.revisions[-1].id)
            for sheet in self._sheets
        }

    def tile(self, name: str) -> Tile:
        """For the most prominent line that has it, unless another raises an alarm."""
        watched = self._watched
        having = [sheet for sheet in self._sheets if name in sheet.by_benchmark]
        if not having:
            return Tile(name, "never")
        having = [sheet for sheet in having if sheet.is_watched] or having
        alarms = [each for sheet in having for each in self._alarms(sheet, name)]
        found = alarms or self._newest(having[0], name)
        status, sheet, series, change = min(found, key=lambda each: each.rank)
        rows = sheet.by_benchmark[name]
        values = sheet.values(series)
        last = float(values[sheet.ends[series]])
        # Where each machine has one line, the page shows them side by side.
        is_plain = len(watched.sheets) == len(watched.machines) <= _SIDE_BY_SIDE
        around = {"around": ", ".join(series.row.params)} if rows[1:] else {}
        return Tile(
            name,
            status,
            watched.benchmark_page(name, None if is_plain else sheet, **around),
            wording.quantity(last, series.benchmark.unit) if np.isfinite(last) else "",
            series,
            len({each.row.params for each in rows if each.params.keys() == series.params.keys()}),
            [*dict.fromkeys(param for each in rows for param in each.params.items())],
            sparkline(
                values,
                sheet.column_of(change.after) if change else None,
                sheet.cells[sheet.rows[series]],
            ),
        )

    def _alarms(self, sheet: Sheet, name: str) -> Iterator[_Standing]:
        for series, metric in product(sheet.by_benchmark[name], (VALUE, GROWTH, *PEAKS)):
            for change in filter(
                self._watched.is_alarming, sheet.changes.get((series, metric), ())
            ):
                yield _Standing(
                    "regressed" if change.difference else "failing", sheet, series, change
                )

    def _newest(self, sheet: Sheet, name: str) -> Iterator[_Standing]:
        """The newest version of each row."""
        rows = sorted(sheet.by_benchmark[name], key=sheet.ends.__getitem__)
        for series in {each.row.params: each for each in rows}.values():
            change = next((each for each in reversed(sheet.steps(series)) if each.matters), None)
            is_retired = self._is_retired(sheet, series)
            status = "retired" if is_retired else _status(sheet, series, change, self._doubted)
            yield _Standing(status, sheet, series, change)

    def _is_retired(self, sheet: Sheet, series: Series) -> bool:
        """By the rules that retire an incident."""
        end, offered = sheet.ends[series], self._offered[sheet]
        return (
            len(sheet.revisions) - end > RETIRED_AFTER
            or self._watched.findings.timeline.is_left_behind(sheet.revisions[end])
            or (offered is not None and series.row.label not in offered)
        )


def _status(sheet: Sheet, series: Series, change: Change | None, doubted: set[Series]) -> str:
    cells, end = sheet.cells[sheet.rows[series]], sheet.ends[series]
    if cells[end] == FAILED:
        return "expected" if series.failure(sheet.revisions[end].id).expected else "failing"
    if cells[end] == SKIPPED:
        return "skipped"
    if np.isfinite(cells).sum() < 2:
        return "single"
    if series in doubted:
        return "unsure"
    if not change:
        return "steady"
    return "improved" if change.kind == "improvement" else "changed"
