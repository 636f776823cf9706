"""The result of `compare`."""

import math
from dataclasses import dataclass, field

from stepwatch.measure.coverage import Coverage
from stepwatch.measure.growth_comparison import GrowthComparison
from stepwatch.measure.ordinary_tests.search import FoundTests
from stepwatch.measure.row_comparison import Judgement, RowComparison
from stepwatch.model.culprits import Explanation
from stepwatch.model.records import VALUE, Failure, Revision

WORST_FIRST: tuple[Judgement, ...] = ("slower", "inconclusive", "faster", "same")


@dataclass
class CompareResult:
    before: Revision
    after: Revision
    notes: list[str] = field(default_factory=list)
    rows: list[RowComparison] = field(default_factory=list)
    explanations: dict[RowComparison, Explanation] = field(default_factory=dict)
    unimportable: dict[str, Failure] = field(default_factory=dict)
    """The suite's modules that import at neither revision."""
    unloaded: list[str] = field(default_factory=list)
    """The environments in which time ran out before the suite was imported."""
    measurements: int = 0
    coverage: Coverage | None = None
    tests: FoundTests | None = None
    """What the search among ordinary tests has found, if one was asked for."""

    @property
    def metric(self) -> str:
        return self.rows[0].metric if self.rows else VALUE

    def worst_first(self) -> list[RowComparison]:
        """The rows that were not skipped, the worst verdict and largest change first."""

        def badness(comparison: RowComparison) -> tuple[int, bool, float]:
            size = (
                math.inf
                if any(comparison.failures)
                else comparison.difference.size
                if comparison.difference
                else 0
            )
            return (
                WORST_FIRST.index(comparison.verdict),
                not isinstance(comparison, GrowthComparison),
                -abs(size),
            )

        return sorted((each for each in self.rows if each.skipped is None), key=badness)

    @property
    def skipped(self) -> list[RowComparison]:
        return [each for each in self.rows if each.skipped is not None]

    @property
    def verdict(self) -> Judgement:
        rows = self.worst_first()
        verdicts = {each.verdict for each in [x for x in rows if not x.is_foreign] or rows}
        might_have_tests = self.tests and (self.tests.left_out or self.tests.untried_files)
        if self.unimportable or self.unloaded or (not rows and (might_have_tests or self.rows)):
            verdicts.add("inconclusive")
        return min(verdicts, key=WORST_FIRST.index, default="same")
