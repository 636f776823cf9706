"""The steps in each series, and where benchmarks began or ceased to fail."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from stepwatch.analysis.series import Point, RowHistory
from stepwatch.model import VALUE, Failure, Revision
from stepwatch.stats.changepoints import find_steps
from stepwatch.stats.compare import Difference
from stepwatch.store.pairing import Neighbours, compare_revisions, partners

Kind = Literal["regression", "improvement", "broke", "repaired"]

_LEFT_OF_A_FIXED_STEP = 0.25


@dataclass(frozen=True)
class Change:
    series: RowHistory
    metric: str
    before: Revision
    after: Revision
    kind: Kind
    locks: tuple[str | None, str | None]
    difference: Difference | None = None
    failure: Failure | None = None
    fixed_at: Revision | None = None

    @property
    def ratio(self) -> float | None:
        return self.difference.ratio if self.difference else None

    @property
    def size(self) -> float:
        return abs(self.difference.size) if self.difference else math.inf


@dataclass(frozen=True)
class NoChange:
    """Neighbours that were compared, with no change found."""

    series: RowHistory
    before: Revision
    after: Revision
    difference: Difference
    suspect: bool
    """They look further apart than the threshold, with too much noise to be sure."""


def judge_series(
    series: RowHistory, metric: str, threshold: float
) -> tuple[list[Change], list[NoChange]]:
    lines = [
        [point for point in series.along(line) if point.value is not None] for line in series.lines
    ]
    differences = _differences(series, lines, metric, threshold)
    changes: dict[Neighbours, Change] = {}
    unchanged: dict[Neighbours, NoChange] = {}
    for line in lines:
        steps = [
            (before.revision, after.revision, differences[pair])
            for before, after in pairwise(line)
            if (pair := (before.revision.id, after.revision.id)) in differences
        ]
        for position, (before, after, difference) in enumerate(steps):
            pair = (before.id, after.id)
            if difference.changed and pair not in changes:
                higher_is_better = metric == VALUE and series.benchmark.higher_is_better
                worse = (difference.verdict == "higher") != higher_is_better
                changes[pair] = Change(
                    series,
                    metric,
                    before,
                    after,
                    "regression" if worse else "improvement",
                    _locks(series, pair),
                    difference,
                    fixed_at=_undone_at(steps[position:], threshold) if worse else None,
                )
            elif not difference.changed:
                apart = abs(difference.size) > math.log1p(threshold)
                suspect = apart and difference.verdict == "inconclusive"
                unchanged[pair] = NoChange(series, before, after, difference, suspect)
    return list(changes.values()), list(unchanged.values())


def _differences(
    series: RowHistory, lines: Sequence[Sequence[Point]], metric: str, threshold: float
) -> dict[Neighbours, Difference]:
    """Partners decide where there are any. Elsewhere it takes a run of points on each side."""
    pairs_by_line = [list(pairwise(point.revision.id for point in line)) for line in lines]
    neighbours = list(dict.fromkeys(pair for pairs in pairs_by_line for pair in pairs))
    differences = compare_revisions(series.rounds, neighbours, series.benchmark, metric, threshold)
    for line, pairs in zip(lines, pairs_by_line, strict=True):
        if metric == VALUE and not all(pair in differences for pair in pairs):
            values = [point.value for point in line if point.value is not None]
            for step in find_steps(values, threshold):
                differences.setdefault(pairs[step.index - 1], step.difference)
    return differences


def _undone_at(
    steps: Sequence[tuple[Revision, Revision, Difference]], threshold: float
) -> Revision | None:
    """Where later changes have taken back most of the first of `steps`."""
    size = steps[0][2].size
    enough = min(max(math.log1p(threshold), _LEFT_OF_A_FIXED_STEP * abs(size)), abs(size) / 2)
    left = abs(size)
    for _, revision, later in steps[1:]:
        if later.changed:
            left += later.size * math.copysign(1, size)
            if left < enough:
                return revision
    return None


def _locks(series: RowHistory, pair: Neighbours) -> tuple[str | None, str | None]:
    shared = partners(*(series.rounds[revision] for revision in pair))
    return (shared[-1][0].lock, shared[-1][1].lock) if shared else (None, None)


def breakages(versions: Sequence[RowHistory]) -> list[Change]:
    """`versions` differ only in the benchmark's version: any of them can show it working again."""
    found: dict[Neighbours, Change] = {}
    for line in versions[0].lines:
        works = {}
        for revision in line:
            points = [each.points[revision.id] for each in versions if revision.id in each.points]
            if any(point.skipped is None for point in points):
                works[revision.id] = any(point.value is not None for point in points)
        judged = [revision for revision in line if revision.id in works]
        for position, (before, after) in enumerate(pairwise(judged), start=1):
            if works[before.id] != works[after.id]:
                mended = next((each for each in judged[position:] if works[each.id]), None)
                for change in _breakage(versions, before, after, mended):
                    found.setdefault((before.id, after.id), change)
    return list(found.values())


def _breakage(
    versions: Sequence[RowHistory], before: Revision, after: Revision, mended: Revision | None
) -> Iterator[Change]:
    """Nothing, unless one and the same version of the benchmark ran on both sides."""
    for series in versions:
        if (first := series.points.get(before.id)) and (second := series.points.get(after.id)):
            locks = (first.rounds[-1].lock, second.rounds[-1].lock)
            if first.value is not None and second.failure:
                yield Change(
                    series, VALUE, before, after, "broke", locks, None, second.failure, mended
                )
            elif second.value is not None and first.failure:
                yield Change(series, VALUE, before, after, "repaired", locks, None, first.failure)
