"""The records that keep the incidents' ids."""

from collections.abc import Iterator

from msgspec.structs import replace

from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents.identity import growth
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.store.identities import FORMAT, Identity

_RESIZED = 0.2


def records_due(findings: Findings, now: int) -> Iterator[Identity]:
    """Those that are new, or no longer describe their incident."""
    known, live = findings.identities, {}
    for host in findings.incidents:
        for incident in (host, *host.absorbed):
            live[incident.id] = _describing(incident, host, known.get(incident.id))
    ended = {
        name: replace(known[name], fate=fate, successors=tuple(x.id for x in heirs), alarmed=False)
        for name, fate, heirs in findings.former
        if name not in live
    }
    for name, record in (live | ended).items():
        old = known.get(name)
        if not (old and old.recorded and record == old):
            # The newest record wins, even if another machine's clock runs ahead of this one.
            recorded = max(now, old.recorded + 1 if old else 0)
            yield replace(record, recorded=recorded, given=record.given or now)


def _describing(incident: Incident, host: Incident, old: Identity | None) -> Identity:
    if incident.is_artefact and old and old.artefact:
        # These come and go with the noise, and an id that followed them would wander.
        return replace(old, fate=None, successors=())
    names, span = incident.benchmarks, incident.span
    if incident.is_artefact:
        # Its range may be wide enough to hold several of them.
        span = span if old else (incident.before, incident.after)
        names = ([name for name in names if old and name in old.benchmarks] or names)[:1]
    about_the_same = old and abs(growth(incident, old.size)) < _RESIZED
    return Identity(
        format=FORMAT,
        id=incident.id,
        kind=incident.kind,
        span=(span[0].id, span[1].id),
        benchmarks=tuple(sorted(names)),
        size=old.size if old and about_the_same else incident.size,
        lead=incident.lead.series.row.label,
        gradual=incident.gradual,
        artefact=incident.is_artefact,
        given=old.given if old else 0,
        recorded=old.recorded if old else 0,
        alarmed=host.alarms and not host.unconfirmed,
        traced=incident.culprit is not None,
        split_from=incident.split_from,
    )
