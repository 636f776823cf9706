"""One project as the site shows it: its sheets, its addresses and its commands."""

from collections import defaultdict
from urllib.parse import quote, urlencode

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.model.records import Revision
from stepwatch.report.formats import incident_markdown
from stepwatch.report.formats.gfm import is_web
from stepwatch.report.links import file_name, incident_path
from stepwatch.report.site.correction import Correction
from stepwatch.report.site.sheets import Sheet
from stepwatch.store.series import Series
from stepwatch.verdicts.size_families import other_params


class SiteProject:
    def __init__(self, name: str, findings: Findings, commit_url: str, listed: bool) -> None:
        """`listed` says that commands reach the project with --project."""
        self.name, self.findings, self.listed = name, findings, listed
        self.key = file_name(name)
        self.commit_url = commit_url if is_web(commit_url) else ""
        table = findings.table
        self.history = table.history
        sheets = (
            Sheet(number, line, table, findings.changes)
            for number, line in enumerate(findings.timeline.lines)
        )
        self.sheets = sorted((sheet for sheet in sheets if sheet.rows), key=_prominence)
        self.corrections = {
            sheet: Correction(sheet, table.activity[sheet.line.setting.machine])
            for sheet in self.sheets
        }
        self.machines: dict[str, list[Sheet]] = defaultdict(list)
        for sheet in self.sheets:
            self.machines[sheet.line.setting.machine].append(sheet)
        self.incident_of = {
            change: incident
            for incident in findings.incidents
            for part in (incident, *incident.absorbed)
            for change in (*part.changes, *part.counters)
        }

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
        return self.benchmark_page(series.row.benchmark, sheet, **params)

    def compare_page(self, incident: Incident) -> str:
        before, after = incident.span
        line = self.sheet_of(incident.lead).address
        query = {"project": self.key, "line": line, "a": before.name, "b": after.name}
        return "compare.html?" + urlencode(query)

    def revision_url(self, revision: Revision) -> str:
        return incident_markdown.revision_url(revision, self.commit_url)

    def diff_url(self, before: Revision, after: Revision) -> str:
        """The address of the diff, as on GitHub, GitLab and Gitea. Empty if it is unknown."""
        if before.package or after.package or not self.commit_url.endswith("/commit/"):
            return ""
        return f"{self.commit_url.removesuffix('commit/')}compare/{before.id}...{after.id}"

    def command(self, *arguments: str) -> str:
        return incident_markdown.Origin(self.name, listed=self.listed).command(*arguments)


def _prominence(sheet: Sheet) -> tuple[bool, bool, bool, int]:
    """Sort key: lines that are still measured first, and a trunk before its branches."""
    line = sheet.line
    return line.removed, line.merged, bool(line.own_from), -sheet.last_started
