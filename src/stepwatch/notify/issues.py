"""One GitHub issue for each incident. An issue carries its latest notice in a hidden marker."""

import base64
import re
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from stepwatch.errors import UsageError
from stepwatch.notify.due import News
from stepwatch.notify.github import GitHub, Post
from stepwatch.notify.http import DeliveryError
from stepwatch.notify.messages import news_as_markdown
from stepwatch.report.formats.gfm import code
from stepwatch.report.formats.incident_markdown import incident_as_markdown
from stepwatch.store.notices import FORMAT, Notice

_MARKER = re.compile(r"<!-- stepwatch incident (\d{1,9}) ([A-Za-z0-9+/=]+) -->\s*")


class _Issue(Post, kw_only=True):
    number: int
    title: str
    state: str


class Issues:
    def __init__(self, github: GitHub) -> None:
        self._github = github
        self._issues: dict[int | None, _Issue] = {}

    def notices(self, recorded: Sequence[Notice]) -> list[Notice]:
        """The notices in our issues' markers, plus `recorded` ones whose marker is gone."""
        github, notices = self._github, {}
        query = {"creator": github.login, "state": "all", "sort": "created", "direction": "asc"}
        for issue in filter(github.is_ours, github.listed("issues", _Issue, **query)):
            if notice := _notice_in(issue):
                self._issues[issue.number] = issue
                notices[notice.thread] = notice
        for notice in recorded:
            if notice.thread not in notices:
                notices[notice.thread] = notice
                self._fetch(notice)
        return [self._with_its_standing(notice) for notice in notices.values()]

    def deliver(self, news: News) -> Notice:
        github, notice, previous = self._github, news.notice, news.previous
        if previous is None:
            content = {"title": notice.title, "body": _body(news, "")}
            issue = github.ask("POST", "issues", _Issue, content)
            return replace(notice, issue=issue.number, url=issue.html_url)

        # The comment goes first, and the one edit that moves both marker and state goes last.
        issue = self._issues[notice.issue]
        marker = f"<!-- stepwatch {notice.thread} {notice.step} {news.event} -->"
        if news.event != "refreshed" and not github.find_comment(issue.number, marker):
            github.add_comment(issue.number, f"{marker}\n\n{news_as_markdown(news)}")
        edit = {"body": _body(news, issue.body or "")}
        if issue.title == previous.title:
            edit["title"] = notice.title
        if news.event == "reopened":
            edit["state"] = "open"
        elif news.event == "closed":
            reason = "completed" if notice.standing == "fixed" else "not_planned"
            edit |= {"state": "closed", "state_reason": reason}
        github.ask("PATCH", f"issues/{issue.number}", _Issue, edit)
        return notice

    def _fetch(self, notice: Notice) -> None:
        try:
            issue = self._github.ask("GET", f"issues/{notice.issue}", _Issue)
        except DeliveryError as error:
            if error.code not in (404, 410):
                raise
        else:
            # One that was moved to another repository answers from there.
            if issue.html_url == notice.url:
                self._issues[notice.issue] = issue

    def _with_its_standing(self, notice: Notice) -> Notice:
        """Mark a notice silenced if its issue is gone, or closed by a person (marker unchanged)."""
        issue = self._issues.get(notice.issue)
        if issue is None or (issue.state, notice.standing) == ("closed", "open"):
            return replace(notice, standing="silenced")
        return notice


def _notice_in(issue: _Issue) -> Notice | None:
    if not (found := _MARKER.match(issue.body or "")):
        return None
    if int(found[1]) > FORMAT:
        raise UsageError(f"{issue.html_url} was written by a newer stepwatch. Upgrade stepwatch.")
    try:
        notice = msgspec.json.decode(base64.b64decode(found[2]), type=Notice)
    except ValueError:
        return None
    return replace(notice, issue=issue.number, url=issue.html_url)


def _body(news: News, old: str) -> str:
    notice = base64.b64encode(msgspec.json.encode(news.notice)).decode()
    marker = f"<!-- stepwatch incident {FORMAT} {notice} -->"
    if news.incident is None:
        return f"{marker}\n\n{_MARKER.sub('', old, count=1)}"
    accept, dismiss = (
        code(news.origin.command("triage", action, news.incident.id))
        for action in ("accept", "dismiss")
    )
    return (
        f"{marker}\n\n{incident_as_markdown(news.incident, news.origin)}\n"
        f"stepwatch rewrites this text, and closes the issue once it measures a fix. "
        f"To live with the change, run {accept}. For a false alarm, run {dismiss}.\n"
    )
