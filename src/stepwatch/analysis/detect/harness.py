"""Find where stock asv began or ceased to time single calls, from its `stats_number`.

asv repeats a fast call until a sample is long enough. From asv_runner 0.3.0 it takes one call of a
benchmark that has a `setup`, and runs that before each call if the suite asks for more.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from stepwatch.model.records import Row
from stepwatch.store.activity import Run
from stepwatch.store.asv.file_cells import Layout

LONGEST_REPEATED_CALL = 0.1
"""In seconds: ten times asv's `sample_time`. Slower steps are not worth reading the files for."""

_FEWEST_FOR_A_SUITE = 2


class Harness:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        self._affected = cache(self._find_affected)
        self._shared_cells = cache(_shared_cells)

    def changed(self, row: Row, before: int, after: int) -> bool:
        """Whether the row was timed in another way at these two positions."""
        return row in self._affected(before, after)

    def _find_affected(self, before: int, after: int) -> set[Row]:
        first, second = self._runs[before].file, self._runs[after].file
        if not (first and second):
            return set()
        old, new = self._shared_cells(first.layout, second.layout)
        old_calls, new_calls = first.calls_per_sample[old], second.calls_per_sample[new]
        values = first.values[old], second.values[new]
        single, repeated = np.where(old_calls < new_calls, values, values[::-1])
        fewer, more = np.minimum(old_calls, new_calls), np.maximum(old_calls, new_calls)
        repeats = (more > 1) & (single > 0) & (repeated > 0)
        fell, fixed = repeats & (fewer == 1), repeats & (fewer == more)
        # One call fewer was too short a sample, so asv would not have chosen this one.
        forced = fell & (single < (more - 1) * repeated / 2)
        rows = first.layout.rows
        benchmarks = {rows[cell].benchmark for cell in old[forced]}
        if len(benchmarks) >= _FEWEST_FOR_A_SUITE:
            return {rows[cell] for cell in old[fell | fixed]}
        return {rows[cell] for cell in old[fell] if rows[cell].benchmark in benchmarks}


def _shared_cells(first: Layout, second: Layout) -> NDArray[np.intp]:
    """The places in either layout of the rows that both have."""
    places = {row: cell for cell, row in enumerate(second.rows)}
    shared = [(cell, places[row]) for cell, row in enumerate(first.rows) if row in places]
    return np.array(shared, np.intp).reshape(-1, 2).T
