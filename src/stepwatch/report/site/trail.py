"""How a bisection went: the revisions that each of its searches visited, in order."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from stepwatch.analysis.incidents.incident import Incident
from stepwatch.model.culprits import Bisection, Trial
from stepwatch.model.records import Revision, Round
from stepwatch.store.history import History


class Stop(NamedTuple):
    revision: Revision
    position: int
    rounds: int
    value: float | None
    calls: float | None
    failure: str
    packages: str
    """In a search among packages: those that differ from the search's start."""


class SearchTrail(NamedTuple):
    visits: list[Stop]
    length: int
    largest: float


def bisection_of(incident: Incident, history: History) -> Bisection | None:
    """The bisection that found an incident's culprit, or else the latest of its rows and range."""
    series = (x.series for change in incident.changes for x in (change, change.now) if x)
    labels, ends = {each.row.label for each in series}, tuple(end.id for end in incident.span)
    for _, each in reversed(history.bisections):
        tried = each.row.label in labels and (each.good.id, each.bad.id) == ends
        if incident.culprit in each.culprits if incident.culprit else tried:
            return each
    return None


def searches_of(bisection: Bisection, history: History) -> list[SearchTrail]:
    """A bisection's searches: the first, then those within a release, a merge or a lock."""
    by_name: dict[str, list[Trial]] = {}
    for trial in history.trails.get((bisection.id, bisection.finished), ()):
        by_name.setdefault(trial.search, []).append(trial)
    steps = (step for each in bisection.culprits for step in (each, *each.upstream))
    ends = (end for step in steps for end in (step.before, step.after, *step.within))
    known = history.revisions | {each.id: each for each in (bisection.good, bisection.bad, *ends)}
    return [_search(trials, bisection.metric, known, history) for trials in by_name.values()]


def _search(
    trials: Sequence[Trial], metric: str, known: dict[str, Revision], history: History
) -> SearchTrail:
    visited: dict[int, list[Round]] = {}
    for trial in trials:
        for position, round in sorted(trial.rounds.items()):
            visited.setdefault(position, []).append(round)
    among_packages = len({rounds[0].revision for rounds in visited.values()}) == 1
    start = history.locks.get(visited[min(visited)][0].lock or "")
    visits = []
    for position, rounds in visited.items():
        first = rounds[0]
        lock = history.locks.get(first.lock or "") if among_packages else None
        moved = sorted(lock.packages.items() - start.packages.items()) if lock and start else []
        visits.append(
            Stop(
                known.get(first.revision) or Revision(first.revision, 0),
                position,
                len(rounds),
                _median(rounds, metric),
                _median(rounds, "calls"),
                next((r.failure.cause for r in rounds if r.failure), ""),
                ", ".join(" ".join(package) for package in moved),
            )
        )
    return SearchTrail(visits, max(*visited, 1), max(abs(visit.value or 0) for visit in visits))


def _median(rounds: Sequence[Round], metric: str) -> float | None:
    values = [value for round in rounds if (value := round.metric(metric)) is not None]
    return statistics.median(values) if values else None
