"""One series along one line, and the changes that can be made of it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stepwatch.analysis.detect.changes import Change, Locks
from stepwatch.analysis.detect.runner_or_code import Cause
from stepwatch.analysis.timeline import Line, Points
from stepwatch.model.records import Kind, Revision, Round
from stepwatch.store.activity import Times
from stepwatch.store.series import Numbers, Series
from stepwatch.verdicts.pairing import partners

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

    def locks_of_partners(self, index: int, before: int | None = None) -> Locks | None:
        """Those of a point's last turn with an earlier one, by default its neighbour."""
        sides = self.revision(index - 1 if before is None else before), self.revision(index)
        turns = partners(*(self.series.rounds(each.id) for each in sides))
        return (turns[-1][0].lock, turns[-1][1].lock) if turns else None

    def first_seen(self, position: int) -> int:
        """The time at which both sides of the link before this position had been measured."""
        index = min(int(self.points.positions.searchsorted(position)), len(self) - 1)
        started = self._first_measured
        return int(max(started[: max(index, 1)].min(), started[index:].min()))

    def place(self, index: int) -> tuple[int, int]:
        """The positions of a point's neighbour and of itself."""
        return int(self.points.positions[index - 1]), int(self.points.positions[index])

    def change(
        self,
        place: tuple[int, int],
        kind: Kind,
        cause: Cause,
        span: tuple[int, int] | None = None,
        **facts: Any,
    ) -> Change:
        """Between two positions of the line. `facts` are further fields of the change."""
        revisions, (first, last) = self.line.revisions, span or place
        earliest, latest = self.points.positions.searchsorted([first, last]).tolist()
        return Change(
            self.series,
            revisions[place[0]],
            revisions[place[1]],
            kind,
            cause,
            span=(revisions[first], revisions[last]),
            reach=(self.revision(earliest - _REACH), self.revision(latest + _REACH)),
            last=self.revision(len(self)),
            retired=len(revisions) - int(self.points.positions[-1]) > RETIRED_AFTER,
            seen=self.first_seen(place[1]),
            threshold=self.threshold,
            **facts,
        )
