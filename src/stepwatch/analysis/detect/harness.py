"""Find where stock asv began or ceased to time single calls, from its `stats_number`.

asv repeats a fast call until a sample is long enough. From asv_runner 0.3.0 it takes one call of a
benchmark that has a `setup`, and runs that before each call if the suite asks for more.
"""

from collections.abc import Sequence

from stepwatch.model.records import Row
from stepwatch.store.activity import Run
from stepwatch.store.asv.call_counts import calls_per_sample

_FEWEST_FOR_A_SUITE = 2


class Harness:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        self._affected: dict[tuple[int, int], set[Row]] = {}

    def changed(self, row: Row, before: int, after: int) -> bool:
        """Whether the row was timed in another way at these two positions."""
        if (before, after) not in self._affected:
            self._affected[before, after] = _affected(self._runs[before], self._runs[after])
        return row in self._affected[before, after]


def _affected(before: Run, after: Run) -> set[Row]:
    if not (before.file and after.file):
        return set()
    first, second = calls_per_sample(before.file), calls_per_sample(after.file)
    fell, forced, fixed = set(), set(), set()
    for row in first.keys() & second.keys():
        (fewer, single), (more, repeated) = sorted([first[row], second[row]])
        if fewer == more > 1:
            fixed.add(row)
        elif fewer == 1 < more:
            fell.add(row)
            # One call fewer was too short a sample, so asv would not have chosen this one.
            if single < (more - 1) * repeated / 2:
                forced.add(row)
    benchmarks = {row.benchmark for row in forced}
    if len(benchmarks) >= _FEWEST_FOR_A_SUITE:
        return fell | fixed
    return {row for row in fell if row.benchmark in benchmarks}
