"""The verdicts between all neighbours of a stored series. Most are level, and are never judged."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.model.records import VALUE
from stepwatch.stats.pairs import Difference, least_size, size_bounds
from stepwatch.stats.robust import Values, interquartile_means, of_each_group, sorted_medians
from stepwatch.store.cells import LoggedCells
from stepwatch.store.columns import Indices
from stepwatch.store.series import Numbers, Series
from stepwatch.verdicts.pairing import Turns, assumption_for, compare_paired


class Partners(NamedTuple):
    """The rounds that `pairing.partners` would pair, as positions in the store's columns."""

    later: Indices
    """The index of the later revision, ascending."""
    before: Indices
    after: Indices

    def where(self, kept: NDArray[np.bool_]) -> "Partners":
        return Partners._make(each[kept] for each in self)


def partners_along(series: Series, revisions: Numbers) -> Partners:
    if not (cells := series.logged):
        return Partners(*np.zeros((3, 0), np.intp))
    index_of_cell, found = np.full(len(cells.keys), -2), cells.find(revisions)
    index_of_cell[found[found >= 0]] = np.flatnonzero(found >= 0)
    index = index_of_cell[cells.cell_of_round()]
    kept = np.flatnonzero(cells.current & (index >= 0))
    kept = kept[index[kept].argsort(kind="stable")]
    index, rounds = index[kept], cells.rounds[kept]
    fields = cells.columns.fields[rounds]
    launches = cells.columns.detail("launch")[fields["details"]]
    turns = (
        (fields["occasion"].astype(np.int64) << 34) + (fields["turn"] + np.int64(1)) * 4 + launches
    )
    keys = np.unique(turns, return_inverse=True)[1] * (len(revisions) + 1) + index
    order = keys.argsort(kind="stable")
    earlier = order[keys.searchsorted(keys - 1, "right", order) - 1]
    return Partners(index, rounds[earlier], rounds).where(keys[earlier] == keys - 1)


class SeriesVerdicts:
    """Of one metric, by the index of the later of two neighbours."""

    def __init__(self, series: Series, partners: Partners, metric: str, threshold: float) -> None:
        self._series, self._metric, self._threshold = series, metric, threshold
        self._assumption = assumption_for(series.benchmark, metric, ())
        self._before, self._after = _values(series.logged, partners, metric)
        known = ~np.isnan(self._before + self._after)
        self._partners = partners.where(known)
        self._before, self._after = self._before[known], self._after[known]
        self._starts = np.flatnonzero(np.diff(self._partners.later, prepend=-1))
        self.indices = self._partners.later[self._starts]
        """Those with a verdict: the two neighbours were partners."""
        self._judged: dict[int, Difference] = {}

    def among(self, indices: Iterable[int]) -> dict[int, Difference]:
        """The verdicts at those of `indices` that have one."""
        asked = np.fromiter(indices, np.intp)
        wanted = sorted(asked[np.isin(asked, self.indices, kind="table")].tolist())
        self._judge({*wanted} - self._judged.keys())
        return {index: self._judged[index] for index in wanted}

    def striking(self) -> dict[int, Difference]:
        """Among them are all that are a change, or whose size reaches the threshold."""
        if not len(self.indices):
            return {}
        gaps = np.maximum.reduceat(np.abs(self._after - self._before), self._starts)
        # A count that is within its resolution is level, and unlike a value is never in doubt.
        apart = (gaps > 0) & (gaps >= self._assumption.resolution * (self._metric != VALUE))
        if not (self._assumption.may_be_exact and self._is_steady):
            apart &= self.bounds() >= least_size(self._threshold)
        return self.among(self.indices[apart])

    def bounds(self) -> Values:
        """For each of `indices`, a size that its verdict does not exceed."""
        if not (cells := self._series.logged) or not len(self.indices):
            return np.zeros(0)
        details = cells.columns.fields["details"][self._partners.after]
        loads, methods = (cells.columns.detail(name)[details] for name in ("load", "method"))
        return size_bounds(self._before, self._after, self._starts, loads, methods)

    @cached_property
    def _is_steady(self) -> bool:
        first = self._starts[self.indices.searchsorted(self._partners.later)]
        sides = self._before, self._after
        return all(np.allclose(side, side[first], rtol=1e-9, atol=0) for side in sides)

    def _judge(self, indices: Collection[int]) -> None:
        """Together with the others of their batches, whose noise they pool."""
        if not indices or not (cells := self._series.logged):
            return
        partners, columns = self._partners, cells.columns
        occasions = columns.fields["occasion"][partners.after]
        together = np.isin(occasions, occasions[np.isin(partners.later, [*indices])])
        needed = partners.where(np.isin(partners.later, partners.later[together]))
        paired: dict[int, Turns] = {}
        for index, before, after in zip(*(each.tolist() for each in needed), strict=True):
            paired.setdefault(index, []).append((columns.round(before), columns.round(after)))
        thresholds, benchmark = dict.fromkeys(indices, self._threshold), self._series.benchmark
        self._judged |= compare_paired(paired, thresholds, benchmark, self._metric, self._is_steady)


def _values(cells: LoggedCells | None, partners: Partners, metric: str) -> tuple[Values, Values]:
    """What `pairing.pair_of` gives, for all pairs at once. NaN where the metric is lacking."""
    if not cells:
        return np.zeros(0), np.zeros(0)
    columns, sides = cells.columns, partners[1:]
    if metric != VALUE:
        return columns.counter(metric, partners.before), columns.counter(metric, partners.after)

    def value(rounds: Indices) -> Values:
        fields = columns.fields[rounds]
        samples = columns.samples_of(rounds), fields["samples"]
        medians = of_each_group(sorted_medians, *samples)
        quartiles = of_each_group(lambda each: each[:, (each.shape[1] - 1) // 4], *samples)
        return np.where(columns.detail("method")[fields["details"]], medians, quartiles)

    before, after = map(value, sides)
    sliced = columns.detail_is("method", "slices")[columns.fields["details"][partners.after]]
    for rounds in sides if sliced.any() else ():
        lengths = columns.fields["samples"][rounds]
        sliced &= np.minimum.reduceat(columns.samples_of(rounds), lengths.cumsum() - lengths) > 0
    lengths = np.minimum(*(columns.fields["samples"][rounds[sliced]] for rounds in sides))
    old, new = (np.log(columns.samples_of(rounds[sliced], lengths)) for rounds in sides)
    before[sliced] = after[sliced] / np.exp(of_each_group(interquartile_means, new - old, lengths))
    return before, after
