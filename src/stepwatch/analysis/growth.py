"""The series that differ only in their size, and the series of exponents that they yield."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepwatch.model.culprits import Culprit
from stepwatch.model.records import VALUE, Benchmark
from stepwatch.stats.growth.exponents import GROWTH, Growth, exponents_of, fit_growth
from stepwatch.stats.robust import Values
from stepwatch.store.series import Series, Table
from stepwatch.verdicts.size_families import by_size, family_row, other_params


@dataclass(frozen=True, eq=False)
class Family:
    """One benchmark in one setting, with its other parameters fixed."""

    sizes: Values
    members: Sequence[Series]
    """One for each size, the smallest first."""
    table: Table

    @property
    def largest(self) -> Series:
        """The changes of the family's growth are filed under it."""
        return self.members[-1]

    @property
    def benchmark(self) -> Benchmark:
        return self.largest.benchmark

    @property
    def params(self) -> dict[str, str]:
        """Without the size."""
        return other_params(self.benchmark, self.largest.row)

    @property
    def label(self) -> str:
        return family_row(self.benchmark, self.largest.row).label

    @property
    def culprits(self) -> list[Culprit]:
        """What bisections of its growth have confirmed."""
        rows = {member.row for member in self.members}
        return [
            culprit
            for machine, each in self.table.history.bisections
            if (machine, each.env, each.metric) == (*self.largest.setting, GROWTH)
            and each.row in rows
            for culprit in each.culprits
            if not culprit.failure
        ]

    @cached_property
    def values(self) -> Values:
        """A row for each of `Table.revisions`, and a column for each size. NaN for a gap."""
        values = np.full((len(self.table.revisions), len(self.sizes)), np.nan)
        for column, member in enumerate(self.members):
            values[member.revisions, column] = member.values
        return values

    @cached_property
    def series(self) -> Series:
        """Of the exponents, at the revisions that have one. `Line.points` puts it in order."""
        exponents = exponents_of(self.sizes, self.values)
        started = np.zeros(len(exponents), np.int64)
        for member in self.members:
            started[member.revisions] = np.maximum(started[member.revisions], member.started)
        known = np.flatnonzero(np.isfinite(exponents)).astype(np.int32)
        cells = known, exponents[known], np.zeros(len(known), np.bool_), started[known]
        return Series(self.largest.setting, self.largest.row, self.benchmark, *cells)

    def growth(self, number: int, metric: str = VALUE) -> Growth | None:
        """At the revision that has this place in `Table.revisions`."""
        revision = self.table.revisions[number]
        standing = [member.standing(revision) for member in self.members]
        if metric == VALUE:
            rounds = [[statistics.median(r.samples) for r in s if r.samples] for s in standing]
            return fit_growth(self.sizes, self.values[number], rounds)
        counts = [[r.counters[metric] for r in s if metric in r.counters] for s in standing]
        typical = [statistics.median_low(each) if each else None for each in counts]
        return fit_growth(self.sizes, typical, counts)


def families(table: Table, series: Iterable[Series] | None = None) -> list[Family]:
    """Of the whole table, or among some series of one setting."""
    return [
        Family(np.array(list(family)), list(family.values()), table)
        for each in (table.series.values() if series is None else [series])
        for family in by_size(each, lambda one: (one.benchmark, one.row))
    ]
