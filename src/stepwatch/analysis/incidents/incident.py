"""An incident: the changes that share a cause, and the unit of triage."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from stepwatch.analysis.detect.changes import Change, NoChange, Span
from stepwatch.analysis.detect.runner_or_code import ARTEFACTS, Cause
from stepwatch.analysis.incidents.weight import is_cost, weight_of
from stepwatch.model.culprits import Culprit
from stepwatch.model.records import Kind, Revision
from stepwatch.store.series import Series
from stepwatch.store.triage import Decision

State = Literal["open", "fixed", "accepted", "dismissed"]

_STRAGGLERS = 0.2
_IN_DOUBT = 0.5


@dataclass(eq=False)
class Incident:
    changes: Sequence[Change]
    """Changes of value, growth or peak memory, first the one that heads it."""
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
    usual_seconds: float
    """How long its suite's timed rows take, which weighs its rows in other units."""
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
        """The change that says where it stands. It is fixed if and only if the incident is."""
        is_fixed = bool(self.fixed_at)
        known = [each for each in self.watched if each.now and bool(each.fixed_at) == is_fixed]
        known = [each for each in known if each.is_watched and not each.retired] or known
        if self.lead in known:
            return self.lead
        return max(known, key=lambda each: weight_of(each, self.usual_seconds), default=None)

    @cached_property
    def counters_by_series(self) -> dict[Series, list[Change]]:
        found = defaultdict(list)
        for counter in self.counters:
            found[counter.series].append(counter)
        return found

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
    def fix(self) -> Span | None:
        """The revisions on either side of its fix."""
        return fix_of(self.watched)

    @property
    def fixed_at(self) -> Revision | None:
        return fix[1] if (fix := self.fix) else None

    @property
    def easing(self) -> Span | None:
        """For an open incident, the revisions between which its lead was partly undone."""
        return (self.lead.easing or self.lead.fix) if self.state == "open" else None

    @property
    def eased_at(self) -> Revision | None:
        return easing[1] if (easing := self.easing) else None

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
        """Its importance for ranking: the sum of what its rows lose today."""
        left = [each for each in self.watched if not (each.fixed_at or each.retired)]
        changes = left if left and not self.fixed_at else self.changes
        heaviest: dict[str, float] = defaultdict(float)
        for change in [each for each in changes if is_cost(each)] or changes:
            name = change.series.row.label
            heaviest[name] = max(heaviest[name], weight_of(change, self.usual_seconds))
        return sum(heaviest.values()) * (1 if self.is_settled else _IN_DOUBT)

    @property
    def is_settled(self) -> bool:
        """Whether neither the runner nor a second measurement may yet explain it away."""
        return bool(self.culprit) or not (self.cause == "unknown" or self.unconfirmed)


def fix_of(changes: Sequence[Change]) -> Span | None:
    """Where all were fixed, ignoring series that ended earlier and a few slight changes."""
    fixes = [change.fix for change in changes if change.fix]
    if not fixes:
        return None
    last = max(fixes, key=lambda fix: (_moment(fix[1]), _moment(fix[0])))
    left = [c for c in changes if not c.fixed_at and _moment(c.last) >= _moment(last[1])]
    return last if len(left) <= len(fixes) * _STRAGGLERS and all(map(_is_slight, left)) else None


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


def _is_slight(change: Change) -> bool:
    """Whether a change is so close to the noise that its fix may have gone unseen."""
    return change.difference is not None and change.size < 3 * change.difference.margin


def _moment(revision: Revision) -> tuple[int, int]:
    return revision.date, revision.depth
