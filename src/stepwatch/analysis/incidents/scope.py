"""Which benchmarks must be judged to answer a question about one incident or one culprit."""

from collections.abc import Iterable, Mapping

import numpy as np

from stepwatch.analysis.detect.rules import Rules
from stepwatch.analysis.timeline import Timeline
from stepwatch.model.culprits import Bisection
from stepwatch.store.identities import Identity
from stepwatch.store.series import Table


def of_id(prefix: str, known: Mapping[str, Identity]) -> set[str] | None:
    """The benchmarks that an id stood for. None if only a look at all can tell."""
    named = [each for name, each in known.items() if name.startswith(prefix)]
    if len(named) != 1 or named[0].fate or named[0].artefact:
        return None
    return set(named[0].benchmarks)


def of_culprits(
    bisection: Bisection, known: Iterable[Identity], table: Table, timeline: Timeline, rules: Rules
) -> set[str]:
    """The benchmarks of the known incidents around the culprits, and those that moved there."""
    places = {each.id for c in bisection.culprits for each in (c.after, *c.within)}
    around = (x for x in known if not places.isdisjoint(timeline.between(*x.span)))
    names = {bisection.row.benchmark, *(name for each in around for name in each.benchmarks)}
    for line in timeline.lines:
        ids = [each.id for each in line.revisions]
        # Another machine may have bisected it, so that this line lacks the culprit itself.
        cuts = [x for x in range(1, len(ids)) if places & {*timeline.between(ids[x - 1], ids[x])}]
        for series in table.series[line.setting] if cuts else ():
            points = line.points(series).with_values()
            later = np.searchsorted(points.positions, cuts)
            later = later[(later > 0) & (later < len(points.values))]
            before, after = points.values[later - 1], points.values[later]
            least = rules.threshold(series.row, line) * np.minimum(abs(before), abs(after))
            if (abs(after - before) > least).any():
                names.add(series.row.benchmark)
    return names
