"""What the rows of a comparison say about peak memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stepwatch.measure.row_comparison import Judgement, RowComparison, judgement
from stepwatch.stats.stopping import Need
from stepwatch.verdicts.memory import is_confirmed, needs_a_repeat


@dataclass(eq=False)
class MemoryComparison(RowComparison):
    """A peak that seems to have changed. Its rounds belong to the row that was timed."""

    @property
    def need(self) -> Need:
        return Need.VERDICT if self.difference and needs_a_repeat(self.difference) else Need.NONE

    @property
    def verdict(self) -> Judgement:
        assert self.difference
        confirmed = self.difference if is_confirmed(self.difference) else None
        return judgement(confirmed, self.benchmark, self.metric)


def memory_comparisons(comparisons: Sequence[RowComparison]) -> Iterator[MemoryComparison]:
    for each in (each for each in comparisons if not each.is_foreign):
        # A `peakmem_` row that has changed says the same.
        is_told = each.benchmark.type == "peakmemory" and each.verdict in ("slower", "faster")
        for name, peaks in each.peaks.items():
            if not (is_told and name == "peak_memory"):
                described = each.row, each.benchmark, each.env, each.threshold
                yield MemoryComparison(*described, difference=peaks, metric=name)
