"""`stepwatch triage`: record what people decided about incidents."""

from collections.abc import Sequence

from stepwatch.analysis.incidents.incident import Incident
from stepwatch.errors import UsageError
from stepwatch.jobs.detect import Results, detect
from stepwatch.store.log import now
from stepwatch.store.triage import FORMAT, DecidedState, Decision, write_decision

_SHORTEST_PREFIX = 4
_STATES: dict[str, DecidedState] = {"accept": "accepted", "dismiss": "dismissed", "reopen": "open"}


def triage(results: Results, ids: Sequence[str], action: str, note: str) -> list[Incident]:
    """Nothing is written unless every id is known."""
    incidents = detect(results).incidents
    chosen = list(dict.fromkeys(find_incident(incidents, name) for name in ids))
    for incident in chosen:
        # The newest decision wins, even if another machine's clock runs ahead of this one.
        earlier = incident.decision or incident.outgrown
        decided = max(now(), earlier.decided + 1 if earlier else 0)
        incident.outgrown = None
        incident.decision = Decision(
            format=FORMAT,
            id=incident.id,
            state=_STATES[action],
            decided=decided,
            kind=incident.kind,
            span=(incident.span[0].id, incident.span[1].id),
            benchmarks=tuple(sorted(incident.benchmarks)),
            size=incident.size,
            note=note.encode(errors="replace").decode(),
        )
        write_decision(results.store.folder, incident.decision)
    return chosen


def find_incident(incidents: Sequence[Incident], name: str) -> Incident:
    found = [each for each in incidents if each.id.startswith(name)]
    if len(name) >= _SHORTEST_PREFIX and len(found) == 1:
        return found[0]
    problem = "is too short to name one incident" if found else "is not the id of any incident"
    raise UsageError(f"{name!r} {problem}. `stepwatch detect --all` lists them, in brackets.")
