"""What a bisection is to follow, where detection has chosen it and not the user."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.model.records import VALUE, Lock, Revision, Row


@dataclass(frozen=True)
class Target:
    env: str
    good: Revision
    bad: Revision
    row: Row | None
    """None where any row may be affected."""
    metric: str = VALUE
    locks: tuple[Lock, Lock] | None = None
    """Compare these at `bad`, and leave the code alone."""

    @classmethod
    def of(cls, incident: Incident, change: Change, locks: Mapping[str, Lock]) -> Self:
        """`change` is one of the incident's."""
        old, new = (locks.get(name or "") for name in change.locks)
        # The code of such an incident is known to be level, so only the locks are left.
        blamed = (old, new) if old and new and incident.cause == "dependencies" else None
        series = (change.now or change).series
        span = change.span if change.gradual else incident.span
        return cls(series.setting.env, *span, series.row, change.metric, blamed)
