"""How long measuring took lately, which is the best guess at how long it will take."""

import statistics
from collections.abc import Mapping, Sequence

from stepwatch.model.records import Round, Row
from stepwatch.store.history import History, Setting, own_rounds

_RECENT = 5


def row_costs(history: History, setting: Setting) -> dict[Row, float]:
    """Seconds for one revision. Of a benchmark that was edited only the last version counts."""
    latest = {}
    for row, by_revision in history.rounds.get(setting, {}).items():
        if taken := _recent(by_revision):
            cost = statistics.median(sum(r.duration for r in rounds) for rounds in taken)
            latest[row] = taken[-1][-1].started, cost
    by_label = {row.label: row for row in sorted(latest, key=latest.__getitem__)}
    return {row: latest[row][1] for row in by_label.values()}


def opening_cost(history: History, setting: Setting) -> float:
    """Seconds to build and import one revision."""
    attempts = (a for each in history.attempts.get(setting, {}).values() for a in each)
    recent = sorted(attempts, key=lambda attempt: attempt.started)[-_RECENT:]
    return statistics.median([attempt.duration for attempt in recent] or [0.0])


def _recent(by_revision: Mapping[str, Sequence[Round]]) -> list[Sequence[Round]]:
    # A skip or a failure takes time too.
    taken = (own_rounds(rounds) or rounds[-1:] for rounds in by_revision.values())
    ours = (rounds for rounds in taken if rounds and rounds[-1].duration and not rounds[-1].anchor)
    return sorted(ours, key=lambda rounds: rounds[-1].started)[-_RECENT:]
