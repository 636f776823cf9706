"""The pages, the feed and the badge, from the templates in dashboards/."""

import re
import time
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import jinja2
import numpy as np
from markupsafe import Markup

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.model.records import digest
from stepwatch.report import explanation, wording
from stepwatch.report.formats import incident_markdown
from stepwatch.report.links import file_name, incident_path
from stepwatch.report.site import trail
from stepwatch.report.site.folder import write
from stepwatch.report.site.project import SiteProject
from stepwatch.report.site.runners import machine_statuses
from stepwatch.report.site.sheets import shown_params
from stepwatch.report.site.sparkline import sparkline
from stepwatch.report.site.tiles import STATUSES, tiles_of

_POINTS_AROUND = 20
_FEED_LENGTH = 100
_NOT_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

Filed = tuple[SiteProject, Incident]


class Pages:
    def __init__(
        self, projects: Sequence[SiteProject], templates: Path, folder: Path, site_url: str
    ) -> None:
        self._projects, self._folder = projects, folder
        self._filed = [
            (each, incident) for each in projects for incident in each.findings.incidents
        ]
        self._templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(templates),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
            optimized=False,  # Optimising costs more than it saves.
        )
        self._templates.filters.update(day=_day, moment=_moment, file_name=file_name, digest=digest)
        self._templates.globals.update(
            wording=wording,
            why=explanation,
            markdown=incident_markdown,
            trail=trail,
            shown_params=shown_params,
            around=_around,
            first_seen=_first_seen,
            projects=projects,
            site_url=site_url,
            built=int(time.time() * 1000),
        )

    def write_overviews(self) -> None:
        alarms = sorted((x for x in self._filed if x[1].alarms), key=lambda x: -x[1].weight)
        newest_first = sorted(self._filed, key=lambda x: (-_first_seen(x[1]), -x[1].after.date))
        runners = machine_statuses(self._projects)
        grids = [(runner, tiles_of(runner.project, runner.machine)) for runner in runners]
        everything = (s for project in self._projects for s in project.findings.table.all_series())
        comparable = any(series.points > 1 for series in everything)
        summary = {
            "alarms": alarms,
            "tone": "bad" if alarms else "good" if comparable else "idle",
            "last": max((runner.last for runner in runners), default=0),
        }
        self._render(
            "index.html",
            **summary,
            verdict=_verdict(self._projects, alarms, comparable),
            settled=_without_echoes([each for each in newest_first if not each[1].alarms]),
            runners=runners,
            grids=grids,
            statuses=STATUSES,
            counts=Counter(tile.status for _, tiles in grids for tile in tiles),
        )
        self._render("badge.svg", **summary)
        news = [each for each in newest_first if not (each[1].is_artefact or each[1].unconfirmed)]
        self._render("feed.xml", filed=news[:_FEED_LENGTH])
        self._render("runners.html", runners=runners)
        for page in ("benchmark.html", "compare.html", "releases.html"):
            self._render(page)

    def write_incidents(self) -> None:
        for project, incident in self._filed:
            page = project.incident_page(incident)
            self._render("incident.html", page, project=project, incident=incident)
        for project in self._projects:
            for former in project.findings.former:
                page = incident_path(project.name, former.id)
                self._render("former.html", page, project=project, former=former)

    def _render(self, template: str, page: str = "", /, **context: object) -> None:
        page = page or template
        text = self._templates.get_template(template).render(context, root="../" * page.count("/"))
        write(self._folder / page, _NOT_TEXT.sub("", text).encode("utf-8", "replace"))


def _verdict(projects: Sequence[SiteProject], alarms: Sequence[Filed], comparable: bool) -> str:
    if len(projects) == 1 or not comparable:
        return wording.headline(projects[0].findings)
    if not alarms:
        return f"No open regression in {len(projects)} projects."
    troubled = len({project for project, _ in alarms})
    scope = f"{troubled} of " * (troubled < len(projects)) + f"{len(projects)} projects"
    return f"{wording.counted(len(alarms), 'open regression')} in {scope}."


def _without_echoes(filed: Sequence[Filed]) -> list[Filed]:
    """Drop improvements that are only the fix of a listed incident."""
    fixes = {
        (project, incident.fixed_at.id, benchmark)
        for project, incident in filed
        if incident.fixed_at
        for benchmark in incident.benchmarks
    }
    return [
        (project, incident)
        for project, incident in filed
        if incident.is_bad
        or any((project, incident.after.id, name) not in fixes for name in incident.benchmarks)
    ]


def _around(project: SiteProject, change: Change) -> Markup:
    """A sparkline of the series on both sides of a change."""
    sheet = project.sheet_of(change)
    column = sheet.column_of(change.after) or 0
    raw = sheet.cells[sheet.rows[change.series]]
    cells = raw if change.cause == "runner" else project.corrections[sheet].corrected(change.series)
    measured = np.flatnonzero(~np.isnan(cells))
    step = int(np.searchsorted(measured, column))
    first = int(np.searchsorted(measured, sheet.column_of(change.before) or 0, "right"))
    first = first if change.gradual else step
    start = max(0, first - _POINTS_AROUND)
    return sparkline(cells[measured[start : step + _POINTS_AROUND]], first - start)


def _first_seen(incident: Incident) -> int:
    return incident.seen or incident.after.date


def _moment(milliseconds: int) -> str:
    try:
        return datetime.fromtimestamp(milliseconds / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    except (ValueError, OverflowError, OSError):
        return _moment(0)


def _day(milliseconds: int) -> str:
    return _moment(milliseconds)[:10] if milliseconds else "an unknown day"
