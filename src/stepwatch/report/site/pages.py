"""The pages, the feed and the badge, from the templates in dashboards/."""

import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import jinja2
import numpy as np
from markupsafe import Markup

from stepwatch.analysis.detect.changes import Change
from stepwatch.model.records import digest
from stepwatch.report import bisect, explanation, wording
from stepwatch.report.formats import incident_markdown
from stepwatch.report.incident_view import IncidentView, RowView
from stepwatch.report.links import file_name, incident_path
from stepwatch.report.places import has_gap, place
from stepwatch.report.site import trail
from stepwatch.report.site.folder import write
from stepwatch.report.site.overview import Listing, Overview
from stepwatch.report.site.project import SiteProject
from stepwatch.report.site.runners import machine_statuses
from stepwatch.report.site.sheets import shown_params
from stepwatch.report.site.sparkline import sparkline
from stepwatch.report.site.tiles import STATUSES
from stepwatch.verdicts.memory import PEAKS

_POINTS_AROUND = 20
_FEED_LENGTH = 100
_NOT_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Pages:
    def __init__(
        self, projects: Sequence[SiteProject], templates: Path, folder: Path, site_url: str
    ) -> None:
        self._projects, self._folder = projects, folder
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
            searched=bisect,
            shown_params=shown_params,
            around=_around,
            view_of=IncidentView,
            row_of=RowView,
            has_gap=has_gap,
            place=place,
            projects=projects,
            site_url=site_url,
            built=int(time.time() * 1000),
        )

    def write_overviews(self) -> None:
        runners = machine_statuses(self._projects)
        overview = Overview(self._projects, runners)
        self._render("index.html", overview=overview, runners=runners, statuses=STATUSES)
        self._render("badge.svg", alarms=overview.alarms, tone=overview.tone, last=overview.last)
        news = (
            x for x in overview.listings if not (x.incident.is_artefact or x.incident.unconfirmed)
        )
        newest_first = sorted(news, key=lambda each: (-each.seen, -each.incident.after.date))
        self._render("feed.xml", listings=newest_first[:_FEED_LENGTH])
        self._render("runners.html", runners=runners)
        for page in ("benchmark.html", "compare.html", "releases.html"):
            self._render(page)

    def write_incidents(self) -> None:
        for project in self._projects:
            for incident in project.findings.incidents:
                listing = Listing(project, IncidentView(incident))
                self._render("incident.html", project.incident_page(incident), listing=listing)
            for former in project.findings.former:
                page = incident_path(project.name, former.id)
                self._render("former.html", page, project=project, former=former)

    def _render(self, template: str, page: str = "", /, **context: object) -> None:
        page = page or template
        text = self._templates.get_template(template).render(context, root="../" * page.count("/"))
        write(self._folder / page, _NOT_TEXT.sub("", text).encode("utf-8", "replace"))


def _around(project: SiteProject, change: Change) -> Markup:
    """A sparkline of the series on both sides of a change."""
    if change.metric in PEAKS:  # The series holds the time, which would show no step.
        return Markup()
    sheet = project.sheet_of(change)
    column = sheet.column_of(change.after) or 0
    cells = sheet.cells[sheet.rows[change.series]]
    measured = np.flatnonzero(~np.isnan(cells))
    step = int(np.searchsorted(measured, column))
    first = int(np.searchsorted(measured, sheet.column_of(change.before) or 0, "right"))
    first = first if change.gradual else step
    start = max(0, first - _POINTS_AROUND)
    shown = measured[start : step + _POINTS_AROUND]
    return sparkline(sheet.values(change.series)[shown], first - start, cells[shown])


def _moment(milliseconds: int) -> str:
    try:
        return datetime.fromtimestamp(milliseconds / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    except (ValueError, OverflowError, OSError):
        return _moment(0)


def _day(milliseconds: int) -> str:
    return _moment(milliseconds)[:10] if milliseconds else "an unknown day"
