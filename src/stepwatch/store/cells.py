"""Rounds grouped into cells, each of one row at one revision, and the value that stands in each."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.model.records import Round, Row
from stepwatch.stats.robust import Values, of_each_group, sorted_medians
from stepwatch.store.rounds import Indices, Mask, Rounds, grouped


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

    def __init__(self, rounds: Rounds, positions: Indices, keys: NDArray[np.int32]) -> None:
        """The rounds at `positions` are in the order of their `keys`, and then of time."""
        self._rounds, self._positions = rounds, positions
        self._bounds = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))
        self.keys = keys[self._bounds[:-1]]

        cell, at = self.cell_of_round(), np.arange(len(keys))

        def last_of(chosen: Mask) -> Indices:
            return np.maximum.reduceat(np.where(chosen, at, -1), self._bounds[:-1])

        started, valued = self.column("started"), rounds.lengths(positions) > 0
        by_asv = rounds.detail_is("launch", "asv", positions)
        anchor = rounds.detail_is("anchor", True, positions)
        good = valued & ~by_asv
        self._current = good & (at >= last_of(good & (self.column("index") == 0) & ~anchor)[cell])
        """As `current_rounds` chooses them."""
        own = self._current & ~anchor
        ours, theirs, any_current = last_of(own), last_of(valued & by_asv), last_of(self._current)
        superseded = (theirs >= 0) & ((ours < 0) | (started[theirs] > started[ours]))
        choices = [superseded, ours >= 0, any_current >= 0]
        last = np.select(choices, [theirs, ours, any_current], self._bounds[1:] - 1)
        self._standing = np.where((ours >= 0)[cell], own, self._current) & ~superseded[cell]
        self._standing[last] = True
        self._last = positions[last]
        """Each cell's last standing round."""

    @classmethod
    def split(
        cls, rounds: Rounds, groups: NDArray[np.int32], keys: NDArray[np.int32]
    ) -> Iterator[tuple[int, "LoggedCells"]]:
        """The cells of each group. `groups` and `keys` have a number for each round."""
        order, spans = grouped(groups, keys, rounds["started"])
        for group, span in enumerate(spans):
            if len(positions := order[span]):
                yield group, cls(rounds, positions, keys[positions])

    def where(self, kept: Mask) -> "LoggedCells | None":
        """The cells that some of the rounds make by themselves."""
        keys = self.keys[self.cell_of_round()[kept]]
        return LoggedCells(self._rounds, self._positions[kept], keys) if len(keys) else None

    def find(self, keys: NDArray[Any]) -> Indices:
        """The cell of each key, or -1."""
        cells = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[cells] == keys, cells, -1)

    def rounds_at(self, key: int, *, standing: bool = False) -> list[Round]:
        cell = bisect_left(self.keys, key)
        if cell == len(self.keys) or self.keys[cell] != key:
            return []
        span = slice(*self._bounds[cell : cell + 2])
        chosen = self._positions[span][self._standing[span]] if standing else self._positions[span]
        return [*map(self._rounds.record, chosen.tolist())]

    def cell_of_round(self) -> Indices:
        return np.arange(len(self.keys)).repeat(np.diff(self._bounds))

    def column(self, name: str) -> NDArray[Any]:
        """For each round."""
        return self._rounds[name].take(self._positions)

    def taken(self) -> TakenRounds:
        rounds = self._rounds
        kept = self._current & ~rounds.detail_is("occasion", None, self._positions)
        at = self._positions[kept]
        turns = (rounds.detail("occasion", at) << 32) + rounds["turn"][at]
        return TakenRounds(
            self.keys[self.cell_of_round()[kept]].astype(np.intp),
            turns * 4 + rounds.detail("launch", at),
            rounds.detail("load", at),
            rounds["started"][at],
            rounds.detail_is("method", "slices", at),
            rounds["value"][at],
            rounds.lengths(at).astype(np.intp),
            rounds.samples(at),
        )

    def counters(self) -> list[str]:
        """The names of those that any round has."""
        details, own = self._rounds.entries("details"), self.column("details")
        firsts = np.unique(self._rounds.detail("counters", self._positions), return_index=True)[1]
        return [*dict.fromkeys(chain(*(details[code].counters for code in own[firsts].tolist())))]

    def last_worked(self) -> int:
        """When the last round with a value started, or zero."""
        return int(self.column("started")[self._rounds.lengths(self._positions) > 0].max(initial=0))

    def rounds_on_shared_gpu(self) -> int:
        return int(np.count_nonzero(self._rounds.detail("others_on_gpu", self._positions)))

    # Each of the following has an entry for each cell.

    def last(self, name: str) -> NDArray[Any]:
        """A column of the last standing round."""
        return np.asarray(self._rounds[name][self._last])

    def last_is(self, detail: str, value: object) -> Mask:
        return self._rounds.detail_is(detail, value, self._last)

    def rows(self) -> list[Row]:
        rows = self._rounds.entries("row")
        return [rows[code] for code in self.last("row").tolist()]

    def failed(self) -> Mask:
        return ~self.last_is("failure", None)

    def started(self) -> NDArray[np.int64]:
        return self.last("started")

    def first_started(self) -> NDArray[np.int64]:
        return self.column("started").take(self._bounds[:-1])

    def total(self, of_each_round: NDArray[Any]) -> NDArray[Any]:
        """Over the standing rounds."""
        return np.add.reduceat(of_each_round * self._standing, self._bounds[:-1])

    def samples(self, chosen: Mask | bool = True) -> tuple[Values, Indices]:
        """Those of the chosen standing rounds, cell after cell, and how many each cell has."""
        samples = self._rounds.samples(self._positions[self._standing & chosen])
        return samples, self.total(self._rounds.lengths(self._positions) * chosen)

    def values(self) -> Values:
        """The median of all samples, as asv takes it. NaN for a failure or a skip."""
        return of_each_group(sorted_medians, *self.samples())

    def counts(self, name: str) -> Values:
        """The low median of a counter."""
        having, counts = self._rounds.counter(name, self._positions)
        return self._summary(lambda x: x[:, (x.shape[1] - 1) // 2], having, counts)

    def middle_half(self) -> Values:
        """The two quartiles of the rounds' medians."""
        lengths = self._rounds.lengths(self._positions).astype(np.intp)
        medians = of_each_group(sorted_medians, self._rounds.samples(self._positions), lengths)
        valued = np.flatnonzero(lengths)
        low = self._summary(lambda x: x[:, x.shape[1] // 4], valued, medians[valued])
        high = self._summary(lambda x: x[:, -1 - x.shape[1] // 4], valued, medians[valued])
        return np.column_stack([low, high])

    def _summary(
        self, statistic: Callable[[Values], Values], rounds: Indices, values: Values
    ) -> Values:
        """Of the values of those of these rounds that stand."""
        stands = self._standing[rounds]
        lengths = np.diff(rounds[stands].searchsorted(self._bounds))
        return of_each_group(statistic, values[stands], lengths)
