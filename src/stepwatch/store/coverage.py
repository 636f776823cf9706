"""What was measured at one revision, in brief: enough to plan by, with no round read."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stepwatch.model.records import Row
from stepwatch.store.columns import Indices, Place, RoundColumns


class Coverage(NamedTuple):
    rows: frozenset[Row]
    own: frozenset[Row]
    """The rows with a round that was not taken as an anchor."""
    valued: frozenset[Row]
    """The rows with a value."""
    began: int = 0
    latest: tuple[int, str] = (0, "")
    """When stepwatch last took a value there, other than as an anchor, and with which lock."""
    checksum: int = 0
    """Of the rounds, in any order."""

    @property
    def moment(self) -> int:
        """When the revision was measured, for putting the recent ones first."""
        return self.latest[0] or self.began

    def plus(self, other: "Coverage") -> "Coverage":
        return Coverage(
            _union(self.rows, other.rows),
            _union(self.own, other.own),
            _union(self.valued, other.valued),
            self.began or other.began,
            max(self.latest, other.latest),
            (self.checksum + other.checksum) % 2**64,
        )


@lru_cache(maxsize=1024)
def shared(rows: frozenset[Row]) -> frozenset[Row]:
    """One object for equal sets, since most revisions have the same rows."""
    return rows


def _union(one: frozenset[Row], other: frozenset[Row]) -> frozenset[Row]:
    return one if one is other or not other else shared(one | other)


def coverage_in(columns: RoundColumns) -> Iterator[tuple[Place, Coverage]]:
    fields, legend = columns.fields, columns.legend
    own = columns.detail_is("anchor", False)[fields["details"]]
    valued = fields["samples"] > 0
    telling = own & valued & ~columns.detail_is("launch", "asv")[fields["details"]]

    def rows_in(rounds: Indices) -> frozenset[Row]:
        return shared(frozenset(legend.rows[i] for i in set(fields["row"][rounds].tolist())))

    order, ends = fields["place"].argsort(kind="stable"), np.bincount(fields["place"]).cumsum()
    for place, rounds in zip(legend.places, np.split(order, ends)[:-1], strict=True):
        started, latest = fields["started"][rounds], (0, "")
        if len(candidates := rounds[telling[rounds]]):
            last = columns.round(int(candidates[fields["started"][candidates].argmax()]))
            latest = last.started, last.lock or ""
        bits = int(columns.samples_of(rounds).view(np.uint64).sum())
        checksum = ((len(rounds) << 48) + int(started.sum()) + bits) % 2**64
        rows = map(rows_in, (rounds, rounds[own[rounds]], rounds[valued[rounds]]))
        yield place, Coverage._make((*rows, int(started[0]), latest, checksum))
