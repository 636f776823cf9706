"""What the rows of `compare` and `bisect` say about growth."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stepwatch.measure.row_comparison import Duel
from stepwatch.stats.growth.growth_change import THRESHOLD, Sides, compare_growth, is_new_shape
from stepwatch.stats.pairs import Difference
from stepwatch.verdicts.size_families import by_size, family_row


@dataclass(eq=False)
class GrowthDuel(Duel):
    """A family whose growth has changed. It has no rounds of its own."""

    exponents: tuple[float, float] = (0, 0)

    @property
    def levels(self) -> tuple[float, float]:
        return self.exponents


def duels_by_size(duels: Sequence[Duel]) -> list[dict[float, Duel]]:
    return by_size(duels, lambda duel: (duel.benchmark, duel.row))


def growth_between(family: Mapping[float, Duel]) -> tuple[Difference, Sides] | None:
    after = np.array([duel.levels[1] for duel in family.values()], np.float64)
    return compare_growth(np.array(list(family)), after, [d.difference for d in family.values()])


def growth_duels(duels: Sequence[Duel]) -> Iterator[GrowthDuel]:
    """`duels` are of one environment."""
    for family in duels_by_size(duels):
        largest, found = family[max(family)], growth_between(family)
        if found is None or not found[0].changed:
            continue
        (difference, sides), benchmark = found, largest.benchmark
        if is_new_shape(sides, difference.margin, benchmark.higher_is_better):
            row = family_row(benchmark, largest.row)
            yield GrowthDuel(
                row,
                benchmark,
                largest.env,
                THRESHOLD,
                difference=difference,
                exponents=sides.exponents,
            )
