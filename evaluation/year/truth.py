"""What really happened to the project's speed, and so which incidents ought to be open."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

GREY_ZONE = (1.03, 1.08)
"""Between these ratios, around the threshold of 5 %, an alarm and no alarm are both right."""


class Row(NamedTuple):
    benchmark: str
    """Its first name, whatever it is called later."""
    param: str = ""

    def __str__(self) -> str:
        return f"{self.benchmark}({self.param})" if self.param else self.benchmark


@dataclass(eq=False)
class Commit:
    number: int
    """It rises along the history, and a rebased commit keeps it."""
    subject: str
    factors: Mapping[Row, float]
    """What this commit multiplies each row's cost by."""
    parent: "Commit | None" = field(repr=False)
    costs: dict[Row, float] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        before = self.parent.costs if self.parent else {}
        self.costs = before | {row: before.get(row, 1) * x for row, x in self.factors.items()}

    def ancestry(self) -> Iterator["Commit"]:
        """Itself first."""
        commit: Commit | None = self
        while commit:
            yield commit
            commit = commit.parent

    def ratio_to(self, other: "Commit", rows: Iterable[Row]) -> float:
        """How much more the worst of these rows costs here."""
        return max((self.costs[row] / other.costs[row] for row in rows), default=1)


@dataclass(eq=False)
class Regression:
    """A step, which is one commit, or a creep, which is many."""

    plot: str
    rows: tuple[Row, ...]
    commits: list[int]
    size: float
    """The ratio of its worst row."""

    @property
    def gradual(self) -> bool:
        return len(self.commits) > 1

    def __str__(self) -> str:
        rows = ", ".join(map(str, self.rows))
        return f"[{self.plot}: {self.size - 1:+.0%} in {rows} at commit {self.commits[0]}]"


class Standing(Enum):
    OPEN = "open"
    EITHER = "either"
    FIXED = "fixed"
    DROPPED = "dropped"

    @property
    def is_over(self) -> bool:
        return self in (Standing.FIXED, Standing.DROPPED)


class Truth:
    """A regression is open while the newest revision is still worse than the one before it.

    A row that has recovered stays recovered: if it slows again, that is another regression.
    """

    def __init__(self, regressions: Iterable[Regression]) -> None:
        self._regressions = list(regressions)
        self._least: dict[tuple[Regression, Row], float] = {}
        self.standings: dict[Regression, Standing] = {}
        """Of the regressions that have begun."""

    def advance(self, tip: Commit) -> None:
        history = {commit.number: commit for commit in tip.ancestry()}
        for each in self._regressions:
            if (first := history.get(each.commits[0])) and first.parent:
                self.standings[each] = self._standing(each, first.parent, tip)
            elif each in self.standings:
                self.standings[each] = Standing.DROPPED

    def _standing(self, regression: Regression, before: Commit, tip: Commit) -> Standing:
        low, high = GREY_ZONE
        if tip.number < regression.commits[-1]:
            grown = tip.ratio_to(before, regression.rows) > high
            return Standing.OPEN if grown else Standing.EITHER
        for row in regression.rows:
            ratio = tip.ratio_to(before, [row])
            self._least[regression, row] = min(ratio, self._least.get((regression, row), ratio))
        left = max(self._least[regression, row] for row in regression.rows)
        return Standing.OPEN if left > high else Standing.FIXED if left < low else Standing.EITHER
