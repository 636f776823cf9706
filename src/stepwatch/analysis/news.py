"""What has become of the alarms since their ids were last recorded."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from stepwatch.analysis.findings import Findings
from stepwatch.store.identities import Identity


@dataclass
class News:
    """Of ids. Today's alarms are `new` and `old`, and the earlier ones are `old` and the rest."""

    new: list[str] = field(default_factory=list)
    old: list[str] = field(default_factory=list)
    traced: list[str] = field(default_factory=list)
    """Those of `old` that have got a culprit."""
    fixed: list[str] = field(default_factory=list)
    ended: list[str] = field(default_factory=list)
    """Without a fix: merged, withdrawn, triaged or no longer measured."""


def news_since(known: Mapping[str, Identity], findings: Findings) -> News:
    news, alarmed = News(), {name: each for name, each in known.items() if each.alarmed}
    ids = {incident: [incident.id] for incident in findings.incidents}
    for name, _, successors in findings.former:
        for incident in successors:
            ids[incident].append(name)
    for incident in findings.incidents:
        if not (incident.alarms or incident.state == "fixed"):
            continue
        was = next((alarmed.pop(name) for name in ids[incident] if name in alarmed), None)
        if incident.alarms:
            (news.old if was else news.new).append(incident.id)
            if was and incident.culprit and not was.traced:
                news.traced.append(incident.id)
        elif was:
            news.fixed.append(incident.id)
    absorbed = {part.id for each in findings.incidents for part in each.absorbed}
    news.ended = [name for name in alarmed if name not in absorbed]
    return news
