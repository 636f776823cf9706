"""One project as the site shows it: its sheets, its addresses and its commands."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from urllib.parse import quote, urlencode

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.model.records import Revision
from stepwatch.report.formats.gfm import is_web
from stepwatch.report.links import file_name, incident_path
from stepwatch.report.origin import Origin
from stepwatch.report.site.sheets import Sheet
from stepwatch.store.series import Series
from stepwatch.verdicts.size_families import other_params

_LONG_NAME = 32


class SiteProject:
    def __init__(self, origin: Origin, findings: Findings, title: str = "") -> None:
        """A `title` is for a store that names no project. Its addresses do not depend on it."""
        self.findings, self.name, self.is_named = findings, origin.project, not title
        self.title, self.key = title or self.name, file_name(self.name)
        commit_url = origin.commit_url if is_web(origin.commit_url) else ""
        self.origin = replace(origin, project=self.title, commit_url=commit_url)
        self.history = findings.table.history
        lines = findings.timeline.lines
        sheets = (Sheet(number, line, findings) for number, line in enumerate(lines))
        self.sheets = sorted((sheet for sheet in sheets if sheet.rows), key=_prominence)
        self.machines: dict[str, list[Sheet]] = defaultdict(list)
        for sheet in self.sheets:
            self.machines[sheet.line.setting.machine].append(sheet)
        self.incident_of = {
            change: incident
            for incident in findings.incidents
            for part in (incident, *incident.absorbed)
            for change in (*part.changes, *part.counters)
        }

    @cached_property
    def env_names(self) -> dict[str, str]:
        """asv names an environment by all its packages. Long ones are cut to what differs."""
        words = {each.env: each.env.split("-") for each in self.findings.table.series}
        shared = set.intersection(*map(set, words.values())) if words else set()
        short = {
            env: "-".join(x for x in each if x not in shared or re.fullmatch(r"py[\d.]+", x))
            for env, each in words.items()
        }
        is_clear = all(short.values()) and len({*short.values()}) == len(short)
        return (
            short
            if is_clear and max(map(len, words), default=0) > _LONG_NAME
            else {x: x for x in words}
        )

    def is_alarming(self, change: Change) -> bool:
        incident = self.incident_of.get(change)
        return bool(incident and incident.alarms and not change.fixed_at)

    def sheet_of(self, change: Change) -> Sheet:
        """The sheet that a change was found on: the first that has it."""
        key = change.series, change.metric
        having = (sheet for sheet in self.sheets if change in sheet.changes.get(key, ()))
        return min(having, key=lambda sheet: sheet.number)

    def incident_page(self, incident: Incident) -> str:
        return incident_path(self.name, incident.id)

    def benchmark_page(self, name: str, sheet: Sheet | None = None, **view: str) -> str:
        query = {"project": self.key, "name": file_name(name)}
        query |= {"line": sheet.address} if sheet else {}
        return "benchmark.html?" + urlencode(query | view, quote_via=quote)

    def series_page(self, series: Series, sheet: Sheet | None, all_sizes: bool = False) -> str:
        own = other_params(series.benchmark, series.row) if all_sizes else series.params
        params = {f"p.{name}": value for name, value in own.items()}
        if len(self._shapes[series.row.benchmark]) > 1:
            params["shape"] = ", ".join(series.params)
        return self.benchmark_page(series.row.benchmark, sheet, **params)

    @cached_property
    def _shapes(self) -> dict[str, set[tuple[str, ...]]]:
        """The names of each benchmark's parameters, as they have been over time."""
        shapes: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for series in self.findings.table.all_series():
            shapes[series.row.benchmark].add(tuple(series.params))
        return shapes

    def compare_page(self, incident: Incident) -> str:
        before, after = incident.span
        line = self.sheet_of(incident.lead).address
        query = {"project": self.key, "line": line, "a": before.name, "b": after.name}
        return "compare.html?" + urlencode(query)

    def diff_url(self, before: Revision, after: Revision) -> str:
        """The address of the diff, as on GitHub, GitLab and Gitea. Empty if it is unknown."""
        url = self.origin.commit_url
        if before.package or after.package or not url.endswith("/commit/"):
            return ""
        return f"{url.removesuffix('commit/')}compare/{before.id}...{after.id}"

    @property
    def identity(self) -> object:
        """What tells it from other projects, now and as results are added."""
        if self.is_named:
            return self.name
        table = self.findings.table
        firsts = ((series, int(series.started.argmin())) for series in table.all_series())
        cells = (
            (int(x.started[i]), table.revisions[x.revisions[i]], *x.setting) for x, i in firsts
        )
        return min(cells, default=None)


def _prominence(sheet: Sheet) -> tuple[bool, bool, bool, bool, int]:
    """Sort key: lines that are still measured first, and a trunk before its branches."""
    line, is_visited = sheet.line, not sheet.is_watched
    return line.removed, is_visited, line.merged, bool(line.own_from), -sheet.last_started
