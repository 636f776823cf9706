"""A night in GitHub's Markdown: the verdicts first, and the reports after them."""

from collections.abc import Iterator, Mapping, Sequence

from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.analysis.news import News
from stepwatch.job_results.notified import Notified
from stepwatch.report import wording
from stepwatch.report.formats.gfm import block, code, fitted, folded, link, table
from stepwatch.report.formats.incident_markdown import (
    culprit_as_markdown,
    incident_as_markdown,
    quoting_for,
    size_as_markdown,
)
from stepwatch.report.incident_view import IncidentView
from stepwatch.report.news import endings, news_in_words, sections_of
from stepwatch.report.notify import notified_lines
from stepwatch.report.origin import Origin

_TABLE_LIMIT = 50_000


def job_summary(
    findings: Mapping[Origin, Findings],
    news: Mapping[str, News],
    remarks: Sequence[str],
    notified: Notified,
    limit: int,
) -> str:
    """`news` is by project, for those that a night has visited."""

    def parts() -> Iterator[str]:
        yield "## stepwatch"
        yield "\n".join(f"- {code(remark)}" for remark in remarks)
        for origin, found in findings.items():
            yield f"### {code(origin.project)}: {wording.headline(found)}"
            yield from _tables(origin, found, news.get(origin.project))
        if lines := notified_lines(notified):
            yield "### Notifications\n\n" + block(lines)
        for origin, found in findings.items():
            for incident in found.alarms:
                yield folded(f"Incident {incident.id}", incident_as_markdown(incident, origin))

    return fitted(parts(), limit)


def _tables(origin: Origin, found: Findings, news: News | None) -> Iterator[str]:
    heading = ["Incident", "Benchmark", "Today", "At first", "Where", "Cause"]
    if news:
        yield news_in_words(news)
        yield "\n".join(f"- {code(name)} {why}" for name, why in endings(found, news))
    for title, incidents in sections_of(found, news):
        yield f"#### {title}" if title else ""
        yield table(heading, [_row(incident, origin) for incident in incidents], _TABLE_LIMIT)


def _row(incident: Incident, origin: Origin) -> list[str]:
    view, quoting = IncidentView(incident), quoting_for(origin)
    cause: str = "the runner cannot be ruled out" if incident.cause == "unknown" else incident.cause
    if incident.gradual:
        cause += ", gradually"
    return [
        link(code(incident.id), origin.page(incident)),
        code(incident.lead.series.row.label),
        f"fixed {view.fixed(quoting)}" if incident.fix else size_as_markdown(view.lead),
        size_as_markdown(view.rows[0]),
        view.where(quoting),
        culprit_as_markdown(incident.culprit, origin) if incident.culprit else cause,
    ]
