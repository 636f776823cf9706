"""What was wrong in some stories, and how often their intervals held."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum

from scipy.stats import binom


class Fault(Enum):
    FALSE_ALARM = "alarms where nothing got worse"
    FALSE_GAIN = "improvements where nothing got better"
    NOT_THE_CODE = "incidents of the runner or the suite"
    MISSED = "losses with nothing open"
    CALLED_FIXED = "called fixed, and still slow"
    LEFT_OPEN = "open, and long fixed"
    WRONG_WHOLE = "open parts far from the true loss"
    PARTS = "open parts that do not multiply to the whole"
    RATIO = "ratios that are not of their two values"
    TWO_VALUES = "revisions with two values"
    COUNT = "exact counts that are not exact"
    DISAGREES = "outputs that disagree with the JSON"
    BAD_NIGHT = "nights with a problem"


class Claim(Enum):
    CHANGE = "intervals of changes"
    NOW = "intervals of what is left"
    PLACE = "ranges of steps"


_PROMISED = 0.95
_BAD_LUCK = 0.001


@dataclass
class Scorecard:
    faults: list[tuple[Fault, str]] = field(default_factory=list)
    claims: Counter[Claim] = field(default_factory=Counter)
    misses: list[tuple[Claim, str]] = field(default_factory=list)
    """The claims that did not hold. One in twenty may not."""
    left_whole: int = 0
    """Rows with creep that spans a step. That gives a second value, which is a known limit."""

    def add(self, other: "Scorecard") -> None:
        self.faults += other.faults
        self.claims += other.claims
        self.misses += other.misses
        self.left_whole += other.left_whole

    def of(self, kind: Fault | Claim) -> list[str]:
        return [detail for each, detail in (*self.faults, *self.misses) if each is kind]

    def allowed(self, claim: Claim) -> int:
        """More misses than these are no bad luck."""
        return int(binom.isf(_BAD_LUCK, self.claims[claim], 1 - _PROMISED))

    @property
    def is_met(self) -> bool:
        return not self.faults and all(len(self.of(x)) <= self.allowed(x) for x in Claim)

    def lines(self) -> Iterator[str]:
        yield "| Fault | Count |\n|---|---|"
        yield from (f"| {fault.value} | {len(self.of(fault))} |" for fault in Fault)
        yield f"| rows with creep that was left whole across a step | {self.left_whole} |"
        yield "\n| Claim | Made | Held |\n|---|---|---|"
        for claim, made in self.claims.items():
            yield f"| {claim.value} | {made} | {100 - 100 * len(self.of(claim)) / made:.1f} % |"
