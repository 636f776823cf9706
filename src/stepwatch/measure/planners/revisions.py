"""Which revisions of a line to measure next. A line is given oldest first."""

import heapq
from collections.abc import Collection, Sequence
from itertools import groupby


def new_on(line: Sequence[str], measured: Collection[str]) -> list[str]:
    """The revisions after the last measured one, newest first. Only the tip if none is measured."""
    known = [i for i, revision in enumerate(line) if revision in measured]
    return list(line[known[-1] + 1 :] if known else line[-1:])[::-1]


def gaps_in(
    lines: Sequence[Sequence[str]], measured: Collection[str], starts: Collection[str]
) -> list[list[str]]:
    """The unmeasured stretches of each line, from its first measured revision or a start."""
    gaps, seen = [], set(measured)
    for line in lines:
        first = next((i for i, r in enumerate(line) if r in measured or r in starts), len(line))
        gaps += [list(run) for known, run in groupby(line[first:], seen.__contains__) if not known]
        seen.update(line[first:])  # Branches share their past.
    return gaps


def spread_over(gaps: Sequence[Sequence[str]], revisions: int) -> list[str]:
    """Choose so that the widest gap left is narrow, with at most so many revisions to measure.

    Each gap that is entered costs two more: the anchors at its ends.
    """
    taken = [0] * len(gaps)
    widest = [(-float(len(gap) + 1), -i) for i, gap in enumerate(gaps)]
    heapq.heapify(widest)
    while widest and revisions > 0:
        i = -heapq.heappop(widest)[1]
        if (cost := 1 if taken[i] else 3) > revisions:
            continue
        taken[i] += 1
        revisions -= cost
        if taken[i] < len(gaps[i]):
            heapq.heappush(widest, (-(len(gaps[i]) + 1) / (taken[i] + 1), -i))
    return [
        gap[(len(gap) + 1) * (step + 1) // (count + 1) - 1]
        for gap, count in zip(gaps, taken, strict=True)
        for step in range(count)
    ]
