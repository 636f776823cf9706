"""How long measuring took lately, which is the best guess at how long it will take."""

import statistics
from collections.abc import Iterator
from itertools import islice

from stepwatch.model.records import Round, Row, own_rounds
from stepwatch.store.history import History, Setting
from stepwatch.store.store import Store

_RECENT = 5


class RecentRounds:
    """Each row's rounds at the revisions that stepwatch measured last."""

    def __init__(self, store: Store, setting: Setting) -> None:
        self._store, self._setting = store, setting
        coverage = store.logs.coverage.get(setting, {})
        self._coverage = sorted(coverage.items(), key=lambda each: -each[1].moment)

    def of(self, row: Row) -> Iterator[list[Round]]:
        """A list for each revision, the newest first. A skip or a failure takes time too."""
        for revision in (revision for revision, each in self._coverage if row in each.own):
            stored = self._store.rounds_of(self._setting, row, revision)
            yield own_rounds(stored) or [round for round in stored if not round.anchor][-1:]

    def last(self, row: Row) -> Round | None:
        return next((rounds[-1] for rounds in self.of(row)), None)


def row_costs(store: Store, setting: Setting) -> dict[Row, float]:
    """Seconds for one revision. Of a benchmark that was edited only the last version counts."""
    recent, coverage = RecentRounds(store, setting), store.logs.coverage.get(setting, {})
    row_sets = dict.fromkeys(
        each.own for each in sorted(coverage.values(), key=lambda c: -c.moment)
    )
    newest = {row.label: row for rows in reversed(row_sets) for row in sorted(rows)}
    costs = {}
    for row in newest.values():
        taken = (each for each in islice(recent.of(row), _RECENT) if each[-1].duration)
        if seconds := [sum(round.duration for round in rounds) for rounds in taken]:
            costs[row] = statistics.median(seconds)
    return costs


def opening_cost(history: History, setting: Setting) -> float:
    """Seconds to build and import one revision."""
    attempts = (a for each in history.attempts.get(setting, {}).values() for a in each)
    recent = sorted(attempts, key=lambda attempt: attempt.started)[-_RECENT:]
    return statistics.median([attempt.duration for attempt in recent] or [0.0])
