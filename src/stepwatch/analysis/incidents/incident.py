"""An incident: the changes that share a cause, and the unit of triage."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from stepwatch.analysis.detect.changes import Change, NoChange, Span
from stepwatch.analysis.detect.runner_or_code import ARTEFACTS, Cause
from stepwatch.model.culprits import Culprit
from stepwatch.model.records import Kind, Revision
from stepwatch.store.triage import Decision

State = Literal["open", "fixed", "accepted", "dismissed"]

_AS_BAD_AS_A_FAILURE = math.log(2)
_STRAGGLERS = 0.2
_LARGEST_THAT_COUNTS = math.log(10)


@dataclass(eq=False)
class Incident:
    changes: Sequence[Change]
    """Changes of value or growth (not counters), the most informative first."""
    before: Revision
    after: Revision
    """`before` to `after` is the likeliest range of the cause."""
    span: Span
    counters: Sequence[Change]
    """The counters that changed in the same series."""
    unchanged: Sequence[NoChange]
    """The other rows of those benchmarks, which did not change."""
    dependencies: dict[str, tuple[str | None, str | None]]
    """The packages whose versions differ between the two sides."""
    current: bool
    """Whether anything that it touches is still being measured."""
    culprit: Culprit | None = None
    unchecked: Sequence[Change] = ()
    """Those that share the culprit's range, and were not measured across the culprit itself."""
    id: str = ""
    given: int = 0
    """When its id was first recorded. Zero if that is still to come."""
    split_from: str = ""
    """The id of the incident that it was a part of."""
    absorbed: list["Incident"] = field(default_factory=list)
    """The same regression on another line: in a release, and in the commit within that."""
    decision: Decision | None = None
    outgrown: Decision | None = None
    """A decision about it that no longer holds, since it has turned out far larger."""
    return_of: "Incident | None" = None
    came_back: "Incident | None" = None
    unconfirmed: bool = False
    """Whether it waits for a night to measure it again, and is not announced until then."""
    releases: tuple[Revision | None, Revision | None] = (None, None)
    """The last measured release or tag without it, and the first with it."""

    @property
    def lead(self) -> Change:
        return self.changes[0]

    @property
    def kind(self) -> Kind:
        return self.lead.kind

    @property
    def gradual(self) -> bool:
        return self.lead.gradual

    @cached_property
    def seen(self) -> int:
        return min(change.seen for change in self.changes)

    @property
    def watched(self) -> list[Change]:
        """Its changes, with those on another line unless only a bisection went there."""
        others = (change for each in self.absorbed for change in each.changes)
        return [*self.changes, *(each for each in others if each.is_watched)]

    @property
    def worst_now(self) -> Change | None:
        """The change that says where it stands: the lead, or else the largest that is left."""
        known = [each for each in self.watched if each.now]
        known = [each for each in known if each.is_watched and not each.retired] or known
        is_fixed = bool(self.fixed_at)
        left = [each for each in known if bool(each.fixed_at) == is_fixed] or known
        return self.lead if self.lead in left else max(left, key=_size_now, default=None)

    def absorb(self, other: "Incident") -> None:
        self.absorbed += [other, *other.absorbed]
        self.current |= other.current and any(each.is_watched for each in other.changes)
        self.decision = self.decision or other.decision

    @cached_property
    def size(self) -> float | None:
        """The size of its largest change. None for a failure."""
        return max(change.size for change in self.changes) if self.lead.difference else None

    @cached_property
    def benchmarks(self) -> list[str]:
        return list(dict.fromkeys(change.series.row.benchmark for change in self.changes))

    @cached_property
    def cause(self) -> Cause:
        """The commonest cause among its changes, counting only paired ones if it has any."""
        paired = [c for c in self.changes if c.difference and c.difference.pairs]
        return Counter(change.cause for change in paired or self.changes).most_common(1)[0][0]

    @property
    def is_artefact(self) -> bool:
        return self.cause in ARTEFACTS

    @property
    def is_bad(self) -> bool:
        return self.kind in ("regression", "broke") and not self.is_artefact

    @property
    def fixed_at(self) -> Revision | None:
        """Where it was fixed, ignoring series that ended earlier and a few slight changes."""
        changes = self.watched
        fixes = [change.fixed_at for change in changes if change.fixed_at]
        last = max(fixes, key=_moment, default=None)
        if last is None:
            return None
        left = [c for c in changes if not c.fixed_at and _moment(c.last) >= _moment(last)]
        return (
            last if len(left) <= len(fixes) * _STRAGGLERS and all(map(_is_slight, left)) else None
        )

    @property
    def eased_at(self) -> Revision | None:
        """For an open incident, where its lead change was partly or wholly undone."""
        return (self.lead.eased_at or self.lead.fixed_at) if self.state == "open" else None

    @property
    def state(self) -> State:
        if self.decision and self.decision.state != "open":
            return self.decision.state
        return "fixed" if self.fixed_at else "open"

    @property
    def alarms(self) -> bool:
        return self.is_bad and self.state == "open" and self.current

    @property
    def weight(self) -> float:
        """Its importance for ranking, from its size today (less noise) and its breadth."""
        alarms = self.alarms
        left = [c for c in self.watched if not c.fixed_at] if alarms else self.changes
        size = max(
            min(
                (min(c.size, _size_now(c)) if alarms else c.size) - c.difference.margin / 2,
                _LARGEST_THAT_COUNTS,
            )
            if c.difference
            else _AS_BAD_AS_A_FAILURE
            for c in left
        )
        breadth = 1 + math.log2(len({change.series.row.benchmark for change in left})) / 2
        return size * breadth


def ranked(incidents: Sequence[Incident]) -> list[Incident]:
    return sorted(
        incidents,
        key=lambda i: (
            not i.alarms,
            i.is_artefact,
            not i.is_bad,
            i.state != "open",
            -i.weight,
        ),
    )


def _size_now(change: Change) -> float:
    return abs(change.now.size) if change.now else change.size


def _is_slight(change: Change) -> bool:
    """Whether a change is so close to the noise that its fix may have gone unseen."""
    return change.difference is not None and change.size < 3 * change.difference.margin


def _moment(revision: Revision) -> tuple[int, int]:
    return revision.date, revision.depth
