"""What a channel has not been told yet: the incidents of today against its latest notices."""

import itertools
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents.identity import Former, subjects_of
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.model.culprits import Culprit
from stepwatch.model.records import digest
from stepwatch.report.formats.incident_markdown import incident_as_markdown, incident_title
from stepwatch.report.origin import Origin
from stepwatch.store.notices import Notice

Event = Literal["opened", "culprit", "closed", "reopened", "refreshed"]
"""`refreshed` only updates an issue's text, and sends no message."""

_NAMES_KEPT = 3000  # Bytes. A notice must fit in an issue, beside the report.


class News(NamedTuple):
    event: Event
    origin: Origin
    incident: Incident | None
    """None if the incident was withdrawn."""
    notice: Notice
    """The notice to record once the news is delivered."""
    previous: Notice | None = None
    former: Former | None = None
    """What has become of an incident that was withdrawn."""


def should_notify(incident: Incident) -> bool:
    """Whether an incident is an alarm that is sure enough to announce."""
    return incident.alarms and incident.is_settled


def news_for(found: Mapping[Origin, Findings], notices: Sequence[Notice]) -> list[News]:
    """The news that is due: follow-ups first, then new incidents, the worst first."""
    news = [each for origin in found for each in _news(origin, found[origin], notices)]
    return sorted(
        news, key=lambda n: (1, -n.incident.weight) if n.incident and not n.previous else (0, 0)
    )


def notices_by_incident(
    origin: Origin, findings: Findings, notices: Sequence[Notice]
) -> dict[Incident, Notice]:
    """The notice that each incident goes on from."""
    return _subjects(origin, findings, notices)[0]


def _subjects(
    origin: Origin, findings: Findings, notices: Sequence[Notice]
) -> tuple[dict[Incident, Notice], dict[Notice, Former]]:
    threads = {each.thread: each for each in notices if each.project == origin.project}
    return subjects_of(threads.values(), findings.incidents, findings.timeline)


def _news(origin: Origin, findings: Findings, notices: Sequence[Notice]) -> Iterator[News]:
    told, ended = _subjects(origin, findings, notices)
    for notice, former in ended.items():
        if notice.standing == "open" and _is_surely_gone(notice, findings):
            withdrawn = replace(notice, step=notice.step + 1, standing="withdrawn")
            yield News("closed", origin, None, withdrawn, notice, former)
    covered = set(told)
    for first, previous in told.items():
        if previous.standing == "silenced":
            continue
        incident = _latest_return(first, told) or first
        covered.add(incident)
        notice = _describe(origin, incident, previous)
        if event := "reopened" if incident is not first else _event(incident, notice, previous):
            yield News(event, origin, incident, notice, previous)
    for incident in findings.incidents:
        if should_notify(incident) and incident not in covered:
            yield News("opened", origin, incident, _describe(origin, incident, None))


def _event(incident: Incident, notice: Notice, previous: Notice) -> Event | None:
    if previous.standing != "open":
        return "reopened" if should_notify(incident) else None
    if notice.standing != "open":
        return "closed"
    if notice.culprit != previous.culprit:
        return "culprit"
    return "refreshed" if replace(notice, step=previous.step) != previous else None


def _latest_return(incident: Incident, told: Mapping[Incident, Notice]) -> Incident | None:
    while incident.came_back and incident.came_back not in told:
        if should_notify(incident := incident.came_back):
            return incident
    return None


def _is_surely_gone(notice: Notice, findings: Findings) -> bool:
    """Not if the store lacks the results behind it, or those of its commits' rebased copies."""
    if findings.timeline.has_unmeasured_copy(notice.span):
        return False
    measured = {
        findings.table.revisions[number]
        for series in findings.table.all_series()
        if (series.row.benchmark, series.setting.machine) == (notice.benchmarks[0], notice.machine)
        for number in series.revisions.tolist()
    }
    # A range may begin before its benchmark had its present name.
    before, after = notice.seen_between
    return after in measured and before in findings.table.numbers


def _describe(origin: Origin, incident: Incident, previous: Notice | None) -> Notice:
    names, culprit = incident.benchmarks, incident.culprit
    lengths = itertools.accumulate(len(name.encode()) + 3 for name in names[1:])
    # A culprit that drops out of sight is no news, and neither is its coming back.
    known = previous.culprit if previous and previous.standing == "open" else ""
    return Notice(
        project=origin.project,
        thread=previous.thread if previous else uuid.uuid4().hex[:16],
        step=previous.step + 1 if previous else 1,
        standing="retired" if incident.state == "open" and not incident.current else incident.state,
        id=incident.id,
        kind=incident.kind,
        span=(incident.span[0].id, incident.span[1].id),
        benchmarks=tuple(names[: 1 + sum(length <= _NAMES_KEPT for length in lengths)]),
        machine=incident.lead.series.setting.machine,
        seen_between=(incident.lead.before.id, incident.lead.after.id),
        title=incident_title(incident, origin.project),
        report=digest(incident_as_markdown(incident, origin)),
        culprit=_name_of(culprit, known) if culprit else known,
        size=incident.size,
        issue=previous.issue if previous else None,
        url=previous.url if previous else "",
        gradual=incident.gradual,
    )


def _name_of(culprit: Culprit, known: str) -> str:
    """One that a rebase keeps. Earlier notices went by the hash, and that holds for them."""
    by_hash, commit = digest((culprit.candidates, culprit.packages)), culprit.revision
    if by_hash == known or culprit.packages or not (commit and commit.authored):
        return by_hash
    return digest((commit.authored, commit.subject))
