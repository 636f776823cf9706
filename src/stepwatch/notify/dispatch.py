"""Send each channel its news, and keep a ledger so that nothing is sent twice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.job_results.notified import Notified
from stepwatch.model.records import JsonObject
from stepwatch.notify.due import News, news_for, notices_by_incident
from stepwatch.notify.github import GitHub, repository_name
from stepwatch.notify.http import DeliveryError
from stepwatch.notify.issues import Issues
from stepwatch.notify.messages import news_for_slack
from stepwatch.notify.webhook import Webhook
from stepwatch.report.origin import Origin
from stepwatch.store.notices import Ledger, Notice

GITHUB = "github"
WEBHOOK = "webhook"


@dataclass
class Dispatch:
    found: Mapping[Origin, Findings]
    ledger: Ledger
    max_new: int
    notified: Notified
    dry_run: bool = False
    """Only list what the ledger says is due."""
    _issues: dict[Incident, Notice] = field(default_factory=dict)
    _unrecorded: dict[Incident, Notice] = field(default_factory=dict)
    """Notices that were found in GitHub issues but are missing from the ledger."""

    def to_github(self) -> None:
        channel = f"{GITHUB}:{repository_name()}"
        notices = self.ledger.latest(channel, "sent")
        if self.dry_run:
            self.notified.sent += (_record(GITHUB, each) for each in self._due(GITHUB, notices))
            return
        issues = Issues(GitHub())
        notices = issues.notices(notices)
        self._reconcile(channel, notices)
        for news in self._due(GITHUB, notices):
            self.ledger.append(channel, "sending", news.notice)
            try:
                notice = issues.deliver(news)
            except DeliveryError as error:
                # If it arrived after all, the next run finds its marker.
                self.notified.failed.append(_record(GITHUB, news) | {"error": str(error)})
                continue
            self.ledger.append(channel, "sent", notice)
            self.notified.sent.append(_record(GITHUB, news._replace(notice=notice)))
            self._issues |= {news.incident: notice} if news.incident else {}

    def to_webhook(self) -> None:
        """Post what is due. A webhook cannot be queried, so a doubtful post counts as sent."""
        notices = self.ledger.latest(WEBHOOK, "sent", "sending")
        due = self._due(WEBHOOK, notices)
        if self.dry_run:
            self.notified.sent += (_record(WEBHOOK, n) for n in due if not self._is_quiet(n))
            return
        webhook = Webhook()
        held = sum(each["channel"] == WEBHOOK for each in self.notified.held)
        last = next((news for news in reversed(due) if not self._is_quiet(news)), None)
        for news in due:
            if not self._is_quiet(news):
                issue = self._issues.get(news.incident) if news.incident else None
                text = news_for_slack(news, issue.url if issue else "", held * (news is last))
                self.ledger.append(WEBHOOK, "sending", news.notice)
                try:
                    webhook.post(text)
                except DeliveryError as error:
                    self._webhook_failed(news, error)
                    continue
                self.notified.sent.append(_record(WEBHOOK, news))
            self.ledger.append(WEBHOOK, "sent", news.notice)

    def _webhook_failed(self, news: News, error: DeliveryError) -> None:
        problem = str(error)
        if error.may_have_arrived:
            problem += " The message may have arrived, so it will not be sent again."
        else:
            self.ledger.append(WEBHOOK, "failed", news.notice)
        self.notified.failed.append(_record(WEBHOOK, news) | {"error": problem})

    def _due(self, channel: str, notices: Sequence[Notice]) -> list[News]:
        due, room = [], self.max_new
        for news in news_for(self.found, notices):
            counts = news.event == "opened" and not self._is_quiet(news)
            if counts and (room := room - 1) < 0:
                self.notified.held.append(_record(channel, news))
            else:
                due.append(news)
        return due

    def _is_quiet(self, news: News) -> bool:
        """Whether to skip a message: a refresh, or news that a run with a lost ledger has sent."""
        issue = self._unrecorded.get(news.incident) if news.incident else None
        if issue and issue.culprit == news.notice.culprit:
            standing = "open" if issue.standing == "silenced" else issue.standing
            if standing == news.notice.standing:
                return True
        return news.event == "refreshed"

    def _reconcile(self, channel: str, notices: Sequence[Notice]) -> None:
        """Add to the ledger the notices that only the issues show."""
        sent = {each.thread: each.step for each in self.ledger.latest(channel, "sent")}
        tried = {each.thread: each.step for each in self.ledger.latest(channel, "sent", "sending")}
        for origin, findings in self.found.items():
            self._issues |= notices_by_incident(origin, findings, notices)
            for notice in (each for each in notices if each.project == origin.project):
                if notice.step > sent.get(notice.thread, 0):
                    self.ledger.append(channel, "sent", notice)
        self._unrecorded = {
            i: n for i, n in self._issues.items() if n.step > tried.get(n.thread, 0)
        }


def _record(channel: str, news: News) -> JsonObject:
    notice = news.notice
    return {
        "channel": channel,
        "project": notice.project,
        "incident": notice.id,
        "event": notice.standing if news.event == "closed" else news.event,
        "title": notice.title,
        "url": notice.url,
    }
