"""All the values of a store as arrays, one set for each row in each setting."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwatch.model.culprits import Culprit
from stepwatch.model.records import PHASE, Benchmark, Failure, Round, Row
from stepwatch.stats.robust import Values
from stepwatch.store.activity import Activity, Run
from stepwatch.store.asv import asv_files
from stepwatch.store.cells import LoggedCells
from stepwatch.store.history import History, Setting
from stepwatch.store.logs.cache import LogCache

Numbers = NDArray[Any]
"""Of revisions: their positions in `Table.revisions`."""


@dataclass(frozen=True, eq=False)
class Series:
    """What stands for one row in one setting: a cell for each revision, in no given order."""

    setting: Setting
    row: Row
    benchmark: Benchmark
    revisions: Numbers
    values: Values
    """NaN where it failed or was skipped."""
    failed: NDArray[np.bool_]
    started: NDArray[np.int64]
    numbers: Mapping[str, int] = field(default_factory=dict)
    """The same as `Table.numbers`."""
    logged: LoggedCells | None = None
    """The cells that the logs hold, by the numbers of their revisions."""
    culprits: Sequence[Culprit] = ()
    """What bisections of its value have confirmed."""
    shares_row: bool = False
    """Whether the row has another series here, in another unit."""

    @property
    def version_label(self) -> str:
        """Tells it from the series on the other side of a break."""
        version = self.row.version[:8]
        return f"{version} in {self.benchmark.unit}" if self.shares_row else version

    @property
    def params(self) -> dict[str, str]:
        return self.benchmark.named(self.row)

    @property
    def points(self) -> int:
        return int(np.isfinite(self.values).sum())

    @cached_property
    def counters(self) -> list[str]:
        """Phases first and in their own order, and the rest by name."""
        names = self.logged.counters() if self.logged else []
        return sorted(names, key=lambda name: "" if name.startswith(PHASE) else name)

    def counts(self, name: str, revisions: Numbers) -> Values:
        """NaN where the counter is not known."""
        if not self.logged:
            return np.full(len(revisions), np.nan)
        return np.append(self.logged.counts(name), np.nan)[self.logged.find(revisions)]

    def rounds(self, revision: str, *, standing: bool = False) -> list[Round]:
        """What the logs hold at this revision, oldest first."""
        number = self.numbers.get(revision, -1)
        return self.logged.rounds_at(number, standing=standing) if self.logged else []

    def standing(self, revision: str) -> list[Round]:
        return self.rounds(revision, standing=True)

    def failure(self, revision: str) -> Failure:
        """Of a cell that failed."""
        standing = self.standing(revision)
        return (standing[-1].failure if standing else None) or asv_files.UNKNOWN_FAILURE


@dataclass
class Table:
    history: History
    revisions: list[str] = field(default_factory=list)
    series: dict[Setting, list[Series]] = field(default_factory=dict)
    runs: dict[Setting, dict[int, Run]] = field(default_factory=lambda: defaultdict(dict))
    activity: dict[str, Activity] = field(default_factory=lambda: defaultdict(Activity))
    """By machine."""
    cache: LogCache | None = None
    stamp: str = ""
    """As in `Contents`. What is derived from the table can be cached under it."""

    def all_series(self) -> Iterator[Series]:
        for each in self.series.values():
            yield from each

    def watched(self, setting: Setting) -> list[str]:
        """Its revisions, without those that have only anchors' rounds, as a bisection leaves."""
        return [self.revisions[i] for i, run in self.runs[setting].items() if not run.as_anchor]

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Of the revisions, by their ids."""
        return {name: number for number, name in enumerate(self.revisions)}

    @property
    def points(self) -> int:
        return sum(each.points for each in self.all_series())
