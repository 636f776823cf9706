"""What was measured at one revision, in brief: enough to plan by, with no round read."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stepwatch.model.records import Row
from stepwatch.store.rounds import Indices, Place, Rounds, grouped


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


def coverage_in(rounds: Rounds) -> Iterator[tuple[Place, Coverage]]:
    own, valued = rounds.detail_is("anchor", False), rounds.lengths() > 0
    telling = own & valued & ~rounds.detail_is("launch", "asv")
    known_rows, codes = rounds.entries("row"), rounds["row"]

    def rows_in(positions: Indices) -> frozenset[Row]:
        return shared(frozenset(known_rows[i] for i in set(codes[positions].tolist())))

    order, spans = grouped(rounds["place"])
    for place, here in zip(rounds.entries("place"), (order[x] for x in spans), strict=True):
        started, latest = rounds["started"][here], (0, "")
        if len(candidates := here[telling[here]]):
            last = rounds.record(int(candidates[rounds["started"][candidates].argmax()]))
            latest = last.started, last.lock or ""
        bits = int(rounds.samples(here).view(np.uint64).sum())
        checksum = ((len(here) << 48) + int(started.sum()) + bits) % 2**64
        rows = map(rows_in, (here, here[own[here]], here[valued[here]]))
        yield place, Coverage._make((*rows, int(started[0]), latest, checksum))
