"""`stepwatch triage`: record what people decided about incidents."""

from collections.abc import Sequence

from stepwatch.analysis.findings import Findings
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.errors import UsageError
from stepwatch.jobs.detect import Results, detect, keep_ids
from stepwatch.masking import masked
from stepwatch.report import wording
from stepwatch.store.log import now
from stepwatch.store.triage import FORMAT, DecidedState, Decision, write_decision

_SHORTEST_PREFIX = 4
_STATES: dict[str, DecidedState] = {"accept": "accepted", "dismiss": "dismissed", "reopen": "open"}


def triage(results: Results, ids: Sequence[str], action: str, note: str) -> list[Incident]:
    """Nothing is written unless every id is known."""
    findings = detect(results)
    chosen = list(dict.fromkeys(find_incident(findings, name) for name in ids))
    keep_ids(findings, results.store.folder)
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
            note=masked(note.encode(errors="replace").decode()),
            given=findings.identities[incident.id].given,
        )
        write_decision(results.store.folder, incident.decision)
    return chosen


def find_incident(findings: Findings, name: str) -> Incident:
    """By its id, or by one that leads to it alone."""
    found = [each for each in findings.incidents if each.id.startswith(name)]
    former = [each for each in findings.former if each.id.startswith(name)]
    if len(name) < _SHORTEST_PREFIX or len(found) + len(former) != 1:
        problem = "is too short to name one incident"
        problem = problem if found or former else "is not the id of any incident"
        raise UsageError(f"{name!r} {problem}. `stepwatch detect --all` lists them, in brackets.")
    if former and len(former[0].successors) != 1:
        raise UsageError(f"{former[0].id} is no incident any more. {wording.fate_of(former[0])}")
    return found[0] if found else former[0].successors[0]
