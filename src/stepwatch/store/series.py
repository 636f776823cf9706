"""All the values of a store as arrays, one set for each row in each setting."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from stepwatch.model.culprits import Culprit
from stepwatch.model.records import PHASE, Benchmark, Failure, Round, Row
from stepwatch.store.activity import Activity, Run
from stepwatch.store.asv import asv_files
from stepwatch.store.history import History, Setting, standing_rounds


@dataclass(frozen=True, eq=False)
class Series:
    """What stands for one row in one setting: a cell for each revision, in no given order."""

    setting: Setting
    row: Row
    benchmark: Benchmark
    revisions: NDArray[np.int32]
    """Positions in `Table.revisions`."""
    values: NDArray[np.float64]
    """NaN where it failed or was skipped."""
    failed: NDArray[np.bool_]
    started: NDArray[np.int64]
    rounds: Mapping[str, Sequence[Round]]
    """What the logs hold of it, by revision."""
    culprits: Sequence[Culprit]
    """What bisections of its value have confirmed."""

    @property
    def params(self) -> dict[str, str]:
        return self.benchmark.named(self.row)

    @property
    def points(self) -> int:
        return int(np.isfinite(self.values).sum())

    @property
    def counters(self) -> list[str]:
        """Phases first and in their own order, and the rest by name."""
        names = {n: None for each in self.rounds.values() for r in each for n in r.counters}
        return sorted(names, key=lambda name: "" if name.startswith(PHASE) else name)

    def standing(self, revision: str) -> list[Round]:
        return standing_rounds(self.rounds.get(revision, ()))

    def counter(self, revision: str, name: str) -> float | None:
        counts = [r.counters[name] for r in self.standing(revision) if name in r.counters]
        return statistics.median_low(counts) if counts else None

    def failure(self, revision: str) -> Failure:
        """Of a cell that failed."""
        standing = self.standing(revision)
        return (standing[-1].failure if standing else None) or asv_files.UNKNOWN_FAILURE


@dataclass
class Table:
    history: History
    """The logs, and what all files say of revisions, environments and benchmarks."""
    revisions: list[str] = field(default_factory=list)
    series: dict[Setting, list[Series]] = field(default_factory=dict)
    runs: dict[Setting, dict[int, Run]] = field(default_factory=lambda: defaultdict(dict))
    activity: dict[str, Activity] = field(default_factory=lambda: defaultdict(Activity))
    """By machine."""

    def all_series(self) -> Iterator[Series]:
        for each in self.series.values():
            yield from each

    @property
    def points(self) -> int:
        return sum(each.points for each in self.all_series())
