"""Rounds grouped into cells, each of one row at one revision, and the value that stands in each."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.model.records import Round, Row
from stepwatch.stats.robust import Values, of_each_group, sorted_medians
from stepwatch.store.columns import Indices, RoundColumns

Mask = NDArray[np.bool_]


class TakenRounds(NamedTuple):
    """The current rounds of one row that have a turn, with one entry for each in every array."""

    revisions: Indices
    """Positions in `Table.revisions`."""
    turns: NDArray[np.int64]
    """A code that is equal for rounds that were partners."""
    loads: Indices
    """A code that is equal for rounds from the same imports. Zero where that was not logged."""
    started: NDArray[np.int64]
    sliced: Mask
    values: Values
    """As `Round.value` gives them."""
    lengths: Indices
    samples: Values
    """All their samples, round after round. Each round has as many as `lengths` says."""


class LoggedCells:
    """The cells of one row, with revisions as `keys`, or those of one revision, with rows.

    The rounds that stand are a cell's own current ones, or else those that it has as an anchor.
    A newer value of stock asv goes before both. Where there is no value, the last round stands.
    """

    def __init__(self, columns: RoundColumns, rounds: Indices, keys: NDArray[np.int32]) -> None:
        """`rounds` are positions in `columns`, in the order of their `keys` and then of time."""
        self.columns, self.rounds = columns, rounds
        self._starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
        self._ends = np.append(self._starts[1:], len(rounds))
        self.keys = keys[self._starts]

        fields, cell, at = columns.fields[rounds], self.cell_of_round(), np.arange(len(rounds))

        def last_of(chosen: Mask) -> Indices:
            return np.maximum.reduceat(np.where(chosen, at, -1), self._starts)

        started, valued = fields["started"], fields["samples"] > 0
        by_asv = columns.detail_is("launch", "asv")[fields["details"]]
        anchor = columns.detail_is("anchor", True)[fields["details"]]
        good = valued & ~by_asv
        self.current = good & (at >= last_of(good & (fields["index"] == 0) & ~anchor)[cell])
        """As `current_rounds` chooses them."""
        own = self.current & ~anchor
        ours, theirs, any_current = last_of(own), last_of(valued & by_asv), last_of(self.current)
        superseded = (theirs >= 0) & ((ours < 0) | (started[theirs] > started[ours]))
        choices = [superseded, ours >= 0, any_current >= 0]
        last = np.select(choices, [theirs, ours, any_current], self._ends - 1)
        self.standing = np.where((ours >= 0)[cell], own, self.current) & ~superseded[cell]
        self.standing[last] = True
        self.last = rounds[last]
        """Each cell's last standing round, as a position in `columns`."""

    @classmethod
    def split(
        cls, columns: RoundColumns, groups: NDArray[np.int32], keys: NDArray[np.int32]
    ) -> Iterator[tuple[int, "LoggedCells"]]:
        """The cells of each group. `groups` and `keys` have a number for each round."""
        order = np.lexsort((columns.fields["started"], keys, groups))
        ends = np.cumsum(np.bincount(groups)).tolist()
        for group, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
            if start < end:
                yield group, cls(columns, order[start:end], keys[order[start:end]])

    def where(self, kept: Mask) -> "LoggedCells | None":
        """The cells that some of the rounds make by themselves."""
        keys = self.keys[self.cell_of_round()]
        return LoggedCells(self.columns, self.rounds[kept], keys[kept]) if kept.any() else None

    def rows(self) -> list[Row]:
        """That of each cell."""
        return [self.columns.legend.rows[i] for i in self.columns.fields["row"][self.last].tolist()]

    def cell_of_round(self) -> Indices:
        return np.arange(len(self.keys)).repeat(self._ends - self._starts)

    def find(self, keys: NDArray[Any]) -> Indices:
        """The cell of each key, or -1."""
        cells = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[cells] == keys, cells, -1)

    def rounds_in(self, cell: int, *, standing: bool = False) -> list[Round]:
        span = slice(self._starts[cell], self._ends[cell])
        rounds = self.rounds[span][self.standing[span]] if standing else self.rounds[span]
        return [*map(self.columns.round, rounds.tolist())]

    def taken(self) -> TakenRounds:
        columns, fields = self.columns, self.columns.fields[self.rounds]
        has_turn = np.array([each is not None for each in columns.legend.occasions])
        kept = self.current & has_turn[fields["occasion"]]
        fields = fields[kept]
        details, lengths = fields["details"], fields["samples"].astype(np.intp)
        turns = (fields["occasion"].astype(np.int64) << 34) + (fields["turn"] + np.int64(1)) * 4
        samples = columns.samples_of(self.rounds[kept])
        values = of_each_group(sorted_medians, samples, lengths)
        if not (has_method := columns.detail("method")[details] > 0).all():
            quartiles = of_each_group(lambda x: x[:, (x.shape[1] - 1) // 4], samples, lengths)
            values = np.where(has_method, values, quartiles)
        return TakenRounds(
            self.keys[self.cell_of_round()[kept]].astype(np.intp),
            turns + columns.detail("launch")[details],
            columns.detail("load")[details].astype(np.intp),
            fields["started"],
            columns.detail_is("method", "slices")[details],
            values,
            lengths,
            samples,
        )

    def total(self, of_each_round: NDArray[Any]) -> NDArray[Any]:
        """For each cell, over its standing rounds."""
        return np.add.reduceat(of_each_round * self.standing, self._starts)

    def field(self, name: str) -> NDArray[Any]:
        """For each round."""
        return self.columns.fields[name][self.rounds]

    def samples(self, chosen: Mask | bool = True) -> tuple[Values, Indices]:
        """Those of the chosen standing rounds, cell after cell, and how many each cell has."""
        samples = self.columns.samples_of(self.rounds[self.standing & chosen])
        return samples, self.total(self.field("samples") * chosen)

    def values(self) -> Values:
        """The median of all samples, as asv takes it. NaN for a failure or a skip."""
        return of_each_group(sorted_medians, *self.samples())

    def failed(self) -> Mask:
        details: Indices = self.columns.fields["details"][self.last]
        return self.columns.detail("failure")[details] > 0

    def started(self) -> NDArray[np.int64]:
        return np.asarray(self.columns.fields["started"][self.last])

    def first_started(self) -> NDArray[np.int64]:
        return np.asarray(self.columns.fields["started"][self.rounds[self._starts]])

    def counts(self, name: str) -> Values:
        """The low median of a counter."""
        counts = self.columns.counter(name, self.rounds)
        return self._summary(lambda ordered: ordered[:, (ordered.shape[1] - 1) // 2], counts)

    def middle_half(self) -> Values:
        """For each cell, the two quartiles of its rounds' medians."""
        samples = self.columns.samples_of(self.rounds)
        medians = of_each_group(sorted_medians, samples, self.field("samples"))
        low = self._summary(lambda ordered: ordered[:, ordered.shape[1] // 4], medians)
        high = self._summary(lambda ordered: ordered[:, -1 - ordered.shape[1] // 4], medians)
        return np.column_stack([low, high])

    def _summary(self, statistic: Callable[[Values], Values], of_each_round: Values) -> Values:
        known = ~np.isnan(of_each_round)
        values = of_each_round[known & self.standing]
        return of_each_group(statistic, values, self.total(known.astype(np.intp)))
