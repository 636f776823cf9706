"""A night's news, apart from what was known before."""

from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.analysis.news import News
from stepwatch.report import wording

OPEN_FROM_BEFORE = "Open from before"


def news_in_words(news: News) -> str:
    counts = [
        (len(news.new), "new"),
        (len(news.fixed), "fixed"),
        (len(news.ended), "ended without a fix"),
    ]
    tonight = ", ".join(f"{count} {what}" for count, what in counts if count) or "no news"
    traced = f", {len(news.traced)} of them traced tonight" if news.traced else ""
    return f"Tonight: {tonight}." + (
        f" Open from before: {len(news.old)}{traced}." if news.old else ""
    )


def endings(findings: Findings, news: News) -> list[tuple[str, str]]:
    """Each alarm that has ended without a fix, and why."""
    reasons = {each.id: wording.fate_of(each) for each in findings.former}
    reasons |= {each.id: _why_no_alarm(each) for each in findings.incidents}
    return [(name, reasons[name]) for name in news.ended]


def _why_no_alarm(incident: Incident) -> str:
    if incident.is_artefact:
        return f"It has turned out to be the {incident.cause}'s doing."
    if incident.state == "open":
        return wording.NO_LONGER_MEASURED
    return f"It was {incident.state}."


def sections_of(findings: Findings, news: News | None) -> list[tuple[str, list[Incident]]]:
    """Tonight's news apart from what was known. Without `news`, all alarms under no title."""
    if news is None:
        return [("", findings.alarms)]
    sections = {
        "New tonight": news.new,
        "Fixed tonight": news.fixed,
        "Traced tonight": news.traced,
        OPEN_FROM_BEFORE: [name for name in news.old if name not in news.traced],
    }
    by_id = {incident.id: incident for incident in findings.incidents}
    return [(title, [by_id[x] for x in names]) for title, names in sections.items() if names]
