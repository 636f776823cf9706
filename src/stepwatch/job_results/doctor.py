"""The result of `doctor`."""

from dataclasses import dataclass, field

from stepwatch.measure.health import Check
from stepwatch.measure.self_comparison import SelfComparison, Sensitivity


@dataclass
class Diagnosis:
    checks: list[Check] = field(default_factory=list)
    workload: str | None = None
    """The name of the workload that was compared with itself."""
    rows: dict[SelfComparison, Sensitivity | None] = field(default_factory=dict)

    @property
    def problems(self) -> list[Check]:
        return [check for check in self.checks if check.status == "problem"]
