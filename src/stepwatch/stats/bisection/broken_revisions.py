"""Get past revisions that cannot be measured, in as few tries as will do."""

from bisect import bisect_left
from collections.abc import Collection
from itertools import pairwise

_TRIES_WITHIN = 8
"""How many places of a long broken stretch are tried before all of it is taken to be broken."""


class BrokenRevisions:
    """Chooses substitutes for broken positions. Both ends of the line must work."""

    def __init__(self, working: Collection[int], broken: Collection[int]) -> None:
        self._working = sorted(working)
        self._broken = sorted(broken)

    def instead_of(self, position: int) -> int | None:
        """The position to measure in place of this one. None if it is taken to be broken."""
        low, high, broken = self._around(position)
        if not broken:
            return position
        stride = 1 << (len(broken) - 1) // 2
        edges = [(broken[0] - low, broken[0], -1), (high - broken[-1], broken[-1], 1)]
        # Outwards in growing strides, but never past the middle of what is still unknown.
        room, edge, direction = max(edges)
        if room > 1:
            return edge + direction * min(stride, room // 2)
        gap, start = max(((b - a, a) for a, b in pairwise(broken)), default=(0, 0))
        return start + gap // 2 if gap > max(1, (high - low) // _TRIES_WITHIN) else None

    def link_to(self, position: int) -> tuple[int, int]:
        """The nearest revisions around a step at `position` that are not taken to be broken."""
        before, after = position - 1, position
        if self.instead_of(before) is None:
            before = self._around(before)[0]
        if self.instead_of(after) is None:
            after = self._around(after)[1]
        return before, after

    def _around(self, position: int) -> tuple[int, int, list[int]]:
        """The nearest working revisions on either side, and the broken ones between those."""
        index = bisect_left(self._working, position)
        if self._working[index] == position:
            return position, position, []
        low, high = self._working[index - 1], self._working[index]
        return (
            low,
            high,
            self._broken[bisect_left(self._broken, low) : bisect_left(self._broken, high)],
        )
