"""What the rows of `compare` and `bisect` say about growth."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stepwatch.measure.row_comparison import RowComparison
from stepwatch.stats.growth.growth_change import THRESHOLD, Sides, compare_growth, is_new_shape
from stepwatch.stats.pairs import Difference
from stepwatch.verdicts.size_families import by_size, family_row


@dataclass(eq=False)
class GrowthComparison(RowComparison):
    """A family whose growth has changed. It has no rounds of its own."""

    exponents: tuple[float, float] = (0, 0)

    @property
    def levels(self) -> tuple[float, float]:
        return self.exponents


def comparisons_by_size(comparisons: Sequence[RowComparison]) -> list[dict[float, RowComparison]]:
    return by_size(comparisons, lambda each: (each.benchmark, each.row))


def growth_between(family: Mapping[float, RowComparison]) -> tuple[Difference, Sides] | None:
    after = np.array([each.levels[1] for each in family.values()], np.float64)
    return compare_growth(
        np.array(list(family)), after, [each.difference for each in family.values()]
    )


def growth_comparisons(comparisons: Sequence[RowComparison]) -> Iterator[GrowthComparison]:
    """Yield the families whose growth changed. `comparisons` are of one environment."""
    for family in comparisons_by_size(comparisons):
        largest, found = family[max(family)], growth_between(family)
        if found is None or not found[0].changed:
            continue
        (difference, sides), benchmark = found, largest.benchmark
        if is_new_shape(sides, difference.margin, benchmark.higher_is_better):
            row = family_row(benchmark, largest.row)
            yield GrowthComparison(
                row,
                benchmark,
                largest.env,
                THRESHOLD,
                difference=difference,
                exponents=sides.exponents,
            )
