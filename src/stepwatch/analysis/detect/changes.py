"""Records of a change, or of no change, in one series between two revisions."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from stepwatch.analysis.detect.runner_or_code import ARTEFACTS, Cause
from stepwatch.model.records import VALUE, Failure, Kind, Revision, unit_of
from stepwatch.stats.pairs import Difference, least_size
from stepwatch.store.series import Series

Span = tuple[Revision, Revision]
"""The last revision that is surely before a change, and the first that is surely after it."""
Locks = tuple[str | None, str | None]

_BEYOND_DOUBT = 1.5


class Part(NamedTuple):
    """What one link adds to a gradual change."""

    before: Revision
    after: Revision
    difference: Difference
    metric: str = VALUE


class Standing(NamedTuple):
    """What is left of a regression at the newest revision."""

    series: Series
    """The row's newest version, under its newest name."""
    revision: Revision
    left: Difference
    """From the level before the regression, to today's without the later ones that are open."""
    value: float
    """Today's level."""
    later: float
    """The ratio that those later regressions add."""
    measured: bool
    """Whether a check has measured the newest revision beside the last one before it."""
    checked: bool
    """Whether any check has, since it came or was fixed."""
    in_doubt: bool
    across_edit: bool
    """Whether its benchmark was edited since, and nothing was measured across that."""
    regressed_again: bool
    """Whether another regression has followed its fix."""

    @property
    def was(self) -> float:
        assert self.left.levels
        return self.left.levels[0]

    @property
    def size(self) -> float:
        return self.left.size

    @property
    def margin(self) -> float:
        return self.left.margin

    @property
    def ratio(self) -> float | None:
        return self.left.ratio

    @property
    def interval(self) -> tuple[float, float] | None:
        return self.left.interval


@dataclass(frozen=True, eq=False)
class Change:
    series: Series
    before: Revision
    after: Revision
    kind: Kind
    cause: Cause
    span: Span
    """Wider than `before` and `after` where noise leaves the place in doubt."""
    reach: Span
    """`span` plus a few points on each side: as far as new data might move the change."""
    last: Revision
    """The last revision that is known to compare with it."""
    retired: bool
    """Whether it has left the suite, or was left behind by many or far later revisions."""
    seen: int
    """The time at which both sides had first been measured."""
    threshold: float
    metric: str = VALUE
    locks: Locks = (None, None)
    difference: Difference | None = None
    exponents: tuple[float, float] | None = None
    """Only for a growth change, whose series is the largest size's and ratio of 2**exponent."""
    failure: Failure | None = None
    only_in_raw_values: bool = False
    """Whether it would go unseen if all the runner's ups and downs were taken out."""
    gradual: bool = False
    """Whether it is spread over its range, with no single step to account for it."""
    parts: tuple[Part, ...] = ()
    """The largest contributors to a gradual change, of those that stand out from the noise."""
    other_names: tuple[str, ...] = ()
    """Of its benchmark, before or after a rename."""
    confirmed: bool = False
    """Whether a second measurement, side by side, has shown it too."""
    now: Standing | None = None
    fixed_at: Revision | None = None
    fixed_after: Revision | None = None
    """The last revision that was measured before its fix."""
    eased_at: Revision | None = None
    """The revision at which later changes began to undo part of it."""
    eased_after: Revision | None = None
    lingers_on: str | None = None
    """A branch that still has it, though the main line fixed it."""
    return_of: "Change | None" = None
    """An earlier change like this one, which had been fixed."""

    @property
    def levels(self) -> tuple[float, float] | None:
        """The values before and after it, whose ratio is its size."""
        return self.difference.levels if self.difference and not self.exponents else None

    @property
    def benchmarks(self) -> set[str]:
        return {self.series.row.benchmark, *self.other_names}

    @property
    def fix(self) -> Span | None:
        """The measured revisions on either side of its fix."""
        return (self.fixed_after or self.fixed_at, self.fixed_at) if self.fixed_at else None

    @property
    def easing(self) -> Span | None:
        """Those on either side of a partial fix, while it is open."""
        if not self.eased_at or self.fixed_at:
            return None
        return self.eased_after or self.eased_at, self.eased_at

    @property
    def is_left(self) -> bool:
        """Whether it is open, and the newest revision is known to be worse for it."""
        now, found = self.now, self.difference
        return bool(now and found and not self.fixed_at and now.size * found.size > 0)

    @property
    def is_watched(self) -> bool:
        """False if only a bisection went there, so that its last value is not today's."""
        rounds = self.series.standing(self.last.id)
        return not rounds or not all(each.anchor for each in rounds)

    @property
    def is_counter(self) -> bool:
        """Whether it is only a clue. A confirmed change of peak memory counts for itself."""
        return self.metric != VALUE and not (self.exponents or self.confirmed)

    @property
    def unit(self) -> str:
        return unit_of(self.series.benchmark, VALUE if self.exponents else self.metric)

    @property
    def is_artefact(self) -> bool:
        return self.cause in ARTEFACTS

    @property
    def ratio(self) -> float | None:
        return self.difference.ratio if self.difference else None

    @property
    def size(self) -> float:
        return abs(self.difference.size) if self.difference else math.inf

    @property
    def is_paired(self) -> bool:
        return bool(self.difference and self.difference.pairs)

    @property
    def is_faint(self) -> bool:
        """Whether it comes from unpaired history and barely exceeds the noise."""
        found = self.difference
        return bool(found and not found.pairs and self.size < _BEYOND_DOUBT * found.margin)

    @property
    def matters(self) -> bool:
        # The steepest stretch of a noisy row looks steeper than it is.
        doubt = self.difference.error if self.difference and self.gradual and self.is_paired else 0
        return self.size - doubt >= least_size(self.threshold)


@dataclass(frozen=True)
class NoChange:
    """Neighbours that were compared, with no change found."""

    series: Series
    before: Revision
    after: Revision
    difference: Difference
    suspect: bool
    """Whether they seem to differ by over the threshold, on too little evidence."""
