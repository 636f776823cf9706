"""Find a small set of changes that has an effect, in few tries."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

_T = TypeVar("_T")


def closure(start: Iterable[_T], needs: Mapping[_T, Iterable[_T]]) -> frozenset[_T]:
    """Return these together with all that they need, directly or not."""
    found = {*start}
    waiting = [*found]
    while waiting:
        new = {*needs.get(waiting.pop(), ())} - found
        found |= new
        waiting += new
    return frozenset(found)


def necessary_changes(ranked: Sequence[_T], suffices: Callable[[list[_T]], bool]) -> Iterator[_T]:
    """Yield changes until those yielded suffice. All of `ranked` are known to, the likeliest first.

    The shortest start of the ranking that suffices ends in a change that is needed. The search
    for it takes growing strides, since the ranking is usually nearly right.
    """
    kept: list[_T] = []
    while ranked and not (kept and suffices(kept)):
        too_few, enough = 0, len(ranked)
        while enough - too_few > 1:
            count = min(2 * too_few + 1, (too_few + enough) // 2)
            if suffices([*kept, *ranked[:count]]):
                enough = count
            else:
                too_few = count
        *ranked, needed = ranked[:enough]
        kept.append(needed)
        yield needed
