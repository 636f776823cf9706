"""The targets, and how a year measured up to them."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from year.truth import Regression

LARGE_STEP = 1.10
NIGHTS_TO_KNOW = 2
"""The first night that runs after a change, and the next one."""
_SHARE_KNOWN = 0.95
_FALSE_ALARMS_ALLOWED = 1


class Fault(Enum):
    ID_REUSED = "ids reused"
    ID_LOST = "ids of true alarms lost"
    DEAD_ID = "ids that were sent and lead nowhere"
    UNTRUE_STATE = "untrue states"
    WITHDRAWN = "true alarms withdrawn"
    SENT_TWICE = "sent twice"
    FALSE_ALARM = "false alarms"
    LATE_STEP = "steps not known in time"
    LATE_FIX = "fixes not known in time"
    BAD_COMMAND = "commands that failed or contradicted themselves"


class Violation(NamedTuple):
    day: int
    fault: Fault
    detail: str

    def __str__(self) -> str:
        return f"day {self.day}: {self.fault.value}: {self.detail}"


@dataclass
class Scorecard:
    violations: list[Violation] = field(default_factory=list)
    due: dict[Fault, int] = field(default_factory=lambda: {Fault.LATE_STEP: 0, Fault.LATE_FIX: 0})
    """How many steps and fixes should be known by now."""
    creeps: dict[Regression, int | None] = field(default_factory=dict)
    """On which night each had an alarm, where 1 is the first on which it was past the grey zone."""
    culprits: dict[Regression, bool] = field(default_factory=dict)
    """Whether the last culprit that each step's alarm named was right."""

    def count(self, fault: Fault) -> int:
        return sum(each.fault is fault for each in self.violations)

    def allowed(self, fault: Fault) -> int:
        if fault in self.due:
            return int(round(self.due[fault] * (1 - _SHARE_KNOWN), 6))
        return _FALSE_ALARMS_ALLOWED if fault is Fault.FALSE_ALARM else 0

    @property
    def missed(self) -> list[Fault]:
        return [fault for fault in Fault if self.count(fault) > self.allowed(fault)]

    def lines(self) -> Iterator[str]:
        yield "| Target | Count | At most | |\n|---|---|---|---|"
        for fault in Fault:
            count = f"{self.count(fault)}" + (f" of {self.due[fault]}" if fault in self.due else "")
            verdict = "MISSED" if fault in self.missed else "met"
            yield f"| {fault.value} | {count} | {self.allowed(fault)} | {verdict} |"
        nights = sorted(each for each in self.creeps.values() if each is not None)
        when = f", on nights {nights} (median {statistics.median(nights):g})" if nights else ""
        yield f"\nCreeps found: {len(nights)} of {len(self.creeps)}{when}"
        yield f"Culprits right: {sum(self.culprits.values())} of {len(self.culprits)} named"
