"""One series along one line, and the changes that can be made of it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stepwatch.analysis.detect.changes import Change
from stepwatch.analysis.detect.runner_or_code import Cause
from stepwatch.analysis.timeline import Line, Points
from stepwatch.model.records import VALUE, Kind, Revision, Round
from stepwatch.store.activity import Times
from stepwatch.store.series import Numbers, Series

_REACH = 5
RETIRED_AFTER = 100


@dataclass(frozen=True)
class Track:
    series: Series
    line: Line
    points: Points
    threshold: float

    def __len__(self) -> int:
        return len(self.points.positions)

    def with_values(self) -> "Track":
        return Track(self.series, self.line, self.points.with_values(), self.threshold)

    def revision(self, index: int) -> Revision:
        """The nearest, for an index beyond either end."""
        return self.line.revisions[int(self.points.positions[min(max(index, 0), len(self) - 1)])]

    @property
    def numbers(self) -> Numbers:
        return self.line.numbers[self.points.positions]

    def index_of(self, revision: Revision) -> int | None:
        found = np.flatnonzero(self.points.positions == self.line.position_of(revision))
        return int(found[0]) if len(found) else None

    def indices_of(self, neighbours: Iterable[tuple[Revision, Revision]]) -> list[int]:
        """The index of the later one, where two revisions are neighbours here."""
        found = ((before, self.index_of(after)) for before, after in neighbours)
        return [i for before, i in found if i and self.revision(i - 1).id == before.id]

    def owns(self, index: int) -> bool:
        return bool(self.points.positions[index] >= self.line.own_from)

    def standing(self, index: int) -> list[Round]:
        if index not in self._standing:
            self._standing[index] = self.series.standing(self.revision(index).id)
        return self._standing[index]

    @cached_property
    def _standing(self) -> dict[int, list[Round]]:
        return {}

    def lock_at(self, index: int) -> str | None:
        standing = self.standing(index)
        return standing[-1].lock if standing else None

    @cached_property
    def _first_measured(self) -> Times:
        """Measuring a revision again must not reorder incidents, since their ids depend on it."""
        started = self.points.started.copy()
        if logged := self.series.logged:
            cells = logged.find(self.numbers)
            started[cells >= 0] = logged.first_started()[cells[cells >= 0]]
        return started

    def change_over(self, before: Revision, after: Revision, kind: Kind, cause: Cause) -> Change:
        """Between any two revisions of the line, whether or not this series has them."""
        next_point = int(self.points.positions.searchsorted(self.line.position_of(before) or 0)) + 1
        change = self.change(min(next_point, len(self) - 1), kind, cause)
        span = before, after
        return replace(
            change, before=before, after=after, span=span, reach=span, locks=(None, None)
        )

    def change(
        self,
        index: int,
        kind: Kind,
        cause: Cause,
        metric: str = VALUE,
        plausible: tuple[int, int] | None = None,
    ) -> Change:
        """`index` is the first changed point, and `plausible` the range that it lies in."""
        earliest, latest = plausible or (index, index)
        started = self._first_measured
        return Change(
            self.series,
            metric,
            self.revision(index - 1),
            self.revision(index),
            kind,
            cause,
            span=(self.revision(earliest - 1), self.revision(latest)),
            reach=(self.revision(earliest - 1 - _REACH), self.revision(latest + _REACH)),
            last=self.revision(len(self)),
            retired=len(self.line.revisions) - int(self.points.positions[-1]) > RETIRED_AFTER,
            seen=int(max(started[: max(index, 1)].min(), started[index:].min())),
            threshold=self.threshold,
            locks=(self.lock_at(index - 1), self.lock_at(index)),
        )
