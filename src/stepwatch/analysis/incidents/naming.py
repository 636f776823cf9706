"""Make up the id of a new incident, so that two machines mostly choose the same one."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from stepwatch.analysis.incidents.incident import Incident
from stepwatch.model.records import digest

_ID_LENGTH = 8
_SEEN_TOGETHER = 86_400_000


def name_new(incidents: Sequence[Incident], given_out: Iterable[str]) -> None:
    """Give each incident that has no id one that was never given out."""
    taken = set(given_out)
    for incident, name in _names(incidents):
        if not incident.id:
            ids = (digest((name, attempt))[:_ID_LENGTH] for attempt in itertools.count())
            incident.id = next(each for each in ids if each not in taken)
            taken.add(incident.id)


def _names(incidents: Sequence[Incident]) -> Iterator[tuple[Incident, tuple[str, str, int]]]:
    """Name each incident without a revision, as in "the second regression of time_load"."""
    counts: Counter[tuple[str, str]] = Counter()
    for incident in sorted(incidents, key=lambda each: (each.seen, each.after.date)):
        # Faint changes come and go with new data, and other benchmarks may join later.
        first = [c for c in incident.changes if c.seen < incident.seen + _SEEN_TOGETHER]
        first = [c for c in first if not c.only_in_raw_values] or first
        largest = max(change.size for change in first)
        names = {c.series.row.benchmark for c in first if c.size >= largest / 2}
        kind, name = _sort_of(incident), min(names)
        yield incident, (kind, name, counts[kind, name])
        counts.update((kind, each) for each in names)


def _sort_of(incident: Incident) -> str:
    """Each is counted apart, so that finding a new sort leaves the others' ids as they were."""
    if all(change.only_in_raw_values for change in incident.changes):
        return f"plain {incident.kind}"
    return f"gradual {incident.kind}" if incident.gradual else incident.kind
