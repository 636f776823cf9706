"""A piece of news in a few lines, in GitHub's Markdown or in Slack's markup."""

import html
from collections.abc import Callable, Iterator
from typing import NamedTuple

from stepwatch.model.records import Revision
from stepwatch.notify.due import News
from stepwatch.report import wording
from stepwatch.report.explanation import sentence
from stepwatch.report.formats import gfm
from stepwatch.report.incident_view import IncidentView, Quoting
from stepwatch.report.notify import held_in_words
from stepwatch.report.places import has_gap, place

_SLACK_LIMIT = 4000  # Slack splits a longer message, wherever that may fall.
_SLACK_SPAN = 200
_SUSPECTS_SHOWN = 2


class _Markup(NamedTuple):
    code: Callable[[str], str]
    link: Callable[[str, str], str]


def news_as_markdown(news: News) -> str:
    return "\n\n".join(_lines(news, _Markup(gfm.code, gfm.link)))


def news_for_slack(news: News, issue_url: str, held: int) -> str:
    """Format news for Slack. `held` is how many new incidents must wait."""
    lines = [*_lines(news, _Markup(_slack_code, _slack_link))]
    if news.event in ("opened", "reopened"):
        lines[0] = f"{_slack_code(news.origin.project)}: {lines[0]}"
    else:
        lines.insert(0, _slack_code(news.notice.title))
    page = news.origin.page(news.incident) if news.incident else ""
    links = [
        _slack_link(text, url) for text, url in (("Issue", issue_url), ("Charts", page)) if url
    ]
    lines += filter(None, [" · ".join(links), held_in_words(held) if held else ""])
    while len(text := "\n".join(lines)) > _SLACK_LIMIT:
        lines.remove(max(lines, key=len))
    return text


def _lines(news: News, markup: _Markup) -> Iterator[str]:
    incident, code = news.incident, markup.code

    def linked(revision: Revision) -> str:
        return markup.link(code(revision.label), news.origin.revision_url(revision))

    if incident is None:
        assert news.former
        heirs = (markup.link(code(x.id), news.origin.page(x)) for x in news.former.successors)
        yield wording.fate_of(news.former, heirs)
    elif incident.state == "fixed" and incident.fix:
        subject = "" if has_gap(*incident.fix) else incident.fix[1].subject
        yield f"Fixed {place(*incident.fix, linked)} {code(subject)}".rstrip()
    elif news.notice.standing == "retired":
        yield wording.NO_LONGER_MEASURED
    elif incident.state != "open":
        note = code(incident.decision.note) if incident.decision else ""
        yield f"{incident.state.capitalize()} in triage. {note}".rstrip()
    else:
        if news.event != "culprit":
            opening = "It is back" if news.event == "reopened" else wording.kind_in_words(incident)
            view = IncidentView(incident)
            yield f"{opening}, {view.where(Quoting(code, linked))}: {_change(view, markup)}."
            if view.today:
                yield f"{view.today_title}: {code(view.today)}."
        if culprit := incident.culprit:
            if culprit.revision and not culprit.packages:
                blamed = f"{linked(culprit.revision)} {code(culprit.revision.subject)}".rstrip()
            else:
                blamed = code(wording.culprit_in_words(culprit))
            yield f"Bisection found {blamed}"
            for suspect in culprit.explanation.suspects[:_SUSPECTS_SHOWN]:
                yield code(sentence(suspect, "this change"))
        elif parts := wording.parts_in_words(incident.lead):
            yield f"The largest parts: {code(parts)}"
        elif incident.cause == "dependencies":
            yield f"The dependencies did it: {code(wording.dependencies_in_words(incident))}"


def _change(view: IncidentView, markup: _Markup) -> str:
    lead, words, others = view.incident.lead, view.lead.words, len(view.incident.changes) - 1
    text = f"{markup.code(lead.series.row.label)} {markup.code(words) if lead.failure else words}"
    return f"{text}, and {others:,} more series" if others else text


def _slack_code(text: str) -> str:
    """A code span with no backtick (Slack has no escape) or bare @name (other chats ping it)."""
    text = gfm.one_line(text, _SLACK_SPAN).replace("`", "'").replace("@", "@\N{ZERO WIDTH SPACE}")
    return f"`{html.escape(text, quote=False)}`" if text else ""


def _slack_link(text: str, url: str) -> str:
    return f"<{html.escape(gfm.safe_url(url))}|{text.strip('`')}>" if gfm.is_web(url) else text
