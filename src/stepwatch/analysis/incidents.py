"""Gather the changes that one revision brought into what people triage."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from stepwatch.analysis.changes import Change, Kind, NoChange
from stepwatch.model import VALUE, Lock, Revision, digest

Cause = Literal["code", "dependencies", "runner", "unknown"]


@dataclass(frozen=True)
class Incident:
    changes: Sequence[Change]
    """Of benchmarks' own values, the most telling first."""
    counters: Sequence[Change]
    """What else moved in those benchmarks."""
    unchanged: Sequence[NoChange]
    """The other parameters of those benchmarks: what was spared is a clue as well."""
    cause: Cause
    dependencies: dict[str, tuple[str | None, str | None]]
    """The packages whose versions differ between the two sides."""

    @property
    def lead(self) -> Change:
        return self.changes[0]

    @property
    def kind(self) -> Kind:
        return self.lead.kind

    @property
    def id(self) -> str:
        return digest((self.lead.after.id, self.kind))[:8]

    @property
    def is_bad(self) -> bool:
        return self.kind in ("regression", "broke")

    @property
    def fixed_at(self) -> Revision | None:
        fixes = [change.fixed_at for change in self.changes if change.fixed_at]
        return max(fixes, key=lambda r: r.date) if len(fixes) == len(self.changes) else None

    @property
    def state(self) -> Literal["open", "fixed"]:
        return "fixed" if self.fixed_at else "open"

    @property
    def alarms(self) -> bool:
        return self.is_bad and self.state == "open"


def group_incidents(
    changes: Sequence[Change],
    unchanged: Sequence[NoChange],
    locks: Mapping[str, Lock],
    threshold: Callable[[str], float],
) -> list[Incident]:
    """Counters explain incidents and never open one. What needs attention comes first."""
    groups: dict[tuple[str, Kind], list[Change]] = defaultdict(list)
    counters: dict[tuple[object, ...], list[Change]] = defaultdict(list)
    for change in changes:
        if change.metric != VALUE:
            counters[_place(change)].append(change)
        elif change.size >= math.log1p(threshold(change.series.row.label)):
            groups[change.after.id, change.kind].append(change)
    siblings: dict[tuple[object, ...], list[NoChange]] = defaultdict(list)
    for each in unchanged:
        siblings[_family(each)].append(each)
    incidents = []
    for group in groups.values():
        group.sort(key=lambda change: (change.series.benchmark.type != "time", -change.size))
        moved = [counter for change in group for counter in counters[_place(change)]]
        dependencies = _changed_packages(group[0], locks)
        spared = [each for name in dict.fromkeys(map(_family, group)) for each in siblings[name]]
        cause = _cause(group[0], dependencies)
        incidents.append(Incident(group, moved, spared, cause, dependencies))
    return sorted(incidents, key=lambda each: (not each.alarms, not each.is_bad, -each.lead.size))


def _place(change: Change) -> tuple[object, ...]:
    return change.series.setting, change.series.row, change.before.id, change.after.id


def _family(step: Change | NoChange) -> tuple[object, ...]:
    return step.series.setting, step.series.row.benchmark, step.before.id, step.after.id


def _changed_packages(
    change: Change, locks: Mapping[str, Lock]
) -> dict[str, tuple[str | None, str | None]]:
    first, second = (locks.get(name or "") for name in change.locks)
    if not (first and second):
        return {}
    before, after = ({"python": lock.python, **lock.packages} for lock in (first, second))
    names = sorted(before.keys() | after.keys())
    return {n: (before.get(n), after.get(n)) for n in names if before.get(n) != after.get(n)}


def _cause(change: Change, dependencies: Mapping[str, object]) -> Cause:
    """The code is to blame only when nothing else differed."""
    if change.failure and change.failure.cause in ("timeout", "memory"):
        return "unknown"
    return "code" if all(change.locks) and not dependencies else "unknown"
