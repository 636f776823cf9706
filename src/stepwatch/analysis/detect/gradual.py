"""The changes that no step accounts for: ramps in the history, and what comparisons leave over."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stepwatch.analysis.detect.changes import Change, Part
from stepwatch.analysis.detect.comparisons import Comparison, is_gradual
from stepwatch.analysis.detect.ramp_changes import largest_parts, ramp_changes
from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.detect.runner_or_code import Cause, Runner
from stepwatch.analysis.detect.track import Track
from stepwatch.model.records import VALUE, Revision
from stepwatch.stats.pairs import Difference
from stepwatch.verdicts.pairing import kind_of

_SLACK = 0.1
"""Of the steps' sizes, which differ a little from one runner to the next."""
_AS_GOOD = 0.7
_ROOM = 0.3
_REFUTED_BELOW = 0.8
_PAUSES_IN_A_CLIMB = 1


class _Rest(NamedTuple):
    """What the known steps leave of a comparison. The size is positive where it is worse."""

    comparison: Comparison
    size: float
    margin: float


def add_gradual_changes(row: RowHistory, runner: Runner) -> None:
    for change in row.changes:
        change.gradual = _was_searched_in_vain(row, change)
    ramps = [each for track in row.tracks for each in ramp_changes(track, row.changes, runner)]
    found, stairs = [ramp for ramp, _ in ramps], {each for _, steps in ramps for each in steps}
    row.changes = [change for change in row.changes if change not in stairs]
    rests = _rests(row)
    found += _unexplained(row, rests)
    found += (change for change in row.changes if change.gradual)
    steps = [c for c in found if not c.gradual]
    gradual = _joined(row, [c for c in found if c.gradual and not _is_refuted(row, c, rests)])
    for change in gradual:
        change.parts = _parts(row, change)
    kept = [*(c for c in row.changes if not c.gradual), *steps, *gradual]
    row.changes = sorted(kept, key=lambda change: row.at(change.after))


def _was_searched_in_vain(row: RowHistory, change: Change) -> bool:
    """Whether a step between distant revisions lies where a bisection found only small ones."""
    if not change.matters or change.is_artefact or not _skips_commits(*change.span):
        return False
    return any(
        each.bisection
        and is_gradual(each.bisection)
        and row.overlap((each.before, each.after), (change.before, change.after))
        == row.width((change.before, change.after))
        for each in row.comparisons
    )


def _skips_commits(before: Revision, after: Revision) -> bool:
    return not after.package and after.depth - before.depth != 1


def _rests(row: RowHistory) -> list[_Rest]:
    comparisons = [
        each
        for each in row.comparisons
        if each.question in ("baseline", "edit", "ends") and each.tells(row.newest.threshold)
    ]
    # An improvement that may be the runner's must not make the rest look like a loss.
    steps = [
        c
        for c in (row.once_each(row.changes) if comparisons else ())
        if c.matters and not c.gradual and c.cause in ("code", "unknown")
        if c.kind == "regression" or c.is_paired or (c.difference and c.difference.exact)
    ]
    sign = -1 if row.newest.series.benchmark.higher_is_better else 1
    begins = min(int(track.points.positions[0]) for track in row.tracks)
    rests = []
    for each in comparisons:
        ends = each.before, each.after
        touched = [c for c in steps if row.overlap(c.span, ends)]
        if row.at(each.before) < begins or any(
            row.overlap(c.span, ends) < row.width(c.span) for c in touched
        ):
            continue
        known = [c.difference for c in touched if c.difference]
        size = each.difference.size - sum(step.size for step in known)
        margin = math.hypot(each.difference.margin, *(step.margin for step in known))
        margin += _SLACK * sum(abs(step.size) for step in known)
        rests.append(_Rest(each, sign * size, margin))
    return rests


def _unexplained(row: RowHistory, rests: Sequence[_Rest]) -> Iterator[Change]:
    from_base: dict[str, dict[str, _Rest]] = defaultdict(dict)
    for rest in rests:
        each = rest.comparison
        if each.question == "edit":
            if each.difference.changed and abs(rest.size) > max(rest.margin, _matters(row)):
                yield _change(row, each.before, rest, rest.size, each.finished)
        elif not (each.bisection and each.bisection.culprits):
            from_base[each.before.id][each.after.id] = rest
    for chain in from_base.values():
        yield from _climbs(row, sorted(chain.values(), key=lambda r: row.at(r.comparison.after)))


def _climbs(row: RowHistory, chain: Sequence[_Rest]) -> Iterator[Change]:
    """Comparisons with one base say when a loss began, and for how long it went on growing."""
    matters = _matters(row)
    start, level = chain[0].comparison.before, 0.0
    climb: Change | None = None
    pauses = 0
    for previous, rest in zip([None, *chain], chain, strict=False):
        each, rise = rest.comparison, rest.size - level
        if climb and previous:
            undone = any(
                c.kind == "improvement" and c.matters and not c.is_artefact
                for c in row.changes
                if row.overlap(c.span, (previous.comparison.after, each.after))
            )
            if not undone and rise > climb.size + max(rest.margin, matters / 3):
                climb, pauses = _change(row, start, rest, rise, climb.seen), 0
            elif undone or (pauses := pauses + 1) > _PAUSES_IN_A_CLIMB:
                yield climb
                start, level, climb = each.after, max(rest.size, 0), None
        elif rise >= matters and _stands_out(rest, rise):
            climb, pauses = _change(row, start, rest, rise, each.finished), 0
        elif rise + rest.margin / 2 < matters / 2:
            start, level = each.after, max(min(level, rest.size), 0)
    if climb:
        yield climb


def _stands_out(rest: _Rest, rise: float) -> bool:
    found = rest.comparison.difference
    alone = abs(found.size) == rise
    return found.changed if alone else rise > 1.3 * rest.margin


def _matters(row: RowHistory) -> float:
    return math.log1p(row.newest.threshold)


def _change(row: RowHistory, before: Revision, rest: _Rest, worse_by: float, seen: int) -> Change:
    each = rest.comparison
    track = next((t for t in reversed(row.tracks) if t.series.row == each.row), row.newest)
    benchmark, found = track.series.benchmark, each.difference
    size = -worse_by if benchmark.higher_is_better else worse_by
    cause: Cause = "code" if each.locks[0] == each.locks[1] else "unknown"
    change = track.change_over(before, each.after, kind_of(benchmark, VALUE, size), cause)
    change.seen, change.locks = seen, each.locks
    change.difference = found if size == found.size else _resized(found, size, rest.margin)
    change.levels = _levels(change.difference, found.levels, track, row.at(each.after))
    searched = bool(each.bisection and is_gradual(each.bisection))
    change.gradual = row.width(change.span) > 1 or (searched and _skips_commits(*change.span))
    return change


def _resized(found: Difference, size: float, margin: float) -> Difference:
    low, ratio, high = (math.exp(min(size + each, 700)) for each in (-margin, 0, margin))
    return dataclasses.replace(
        found,
        verdict="higher" if size > 0 else "lower",
        size=size,
        margin=margin,
        ratio=ratio if found.interval else None,
        interval=found.interval and (low, high),
        exact=not margin,
    )


def _levels(
    found: Difference, levels: tuple[float, float] | None, track: Track, position: int
) -> tuple[float, float] | None:
    index = min(int(track.points.positions.searchsorted(position)), len(track) - 1)
    after = levels[1] if levels else float(track.points.values[index])
    return (after / found.ratio, after) if found.ratio else levels


def _is_refuted(row: RowHistory, change: Change, rests: Sequence[_Rest]) -> bool:
    """Whether the latest comparison of much the same range found next to nothing."""
    width, sign = row.width(change.span), 1 if change.kind == "regression" else -1
    for each, size, margin in reversed(rests):
        shared = row.overlap((each.before, each.after), change.span)
        beyond = row.at(each.after) - row.at(change.after)
        # A later revision may hold its repair.
        if shared >= (1 - _ROOM) * width and beyond <= (0 if change.is_paired else _ROOM * width):
            expected = change.size * shared / width
            small = sign * size < _REFUTED_BELOW * min(_matters(row), expected)
            return small and (change.is_paired or sign * size + margin / 2 < expected)
    return False


def _joined(row: RowHistory, changes: Sequence[Change]) -> list[Change]:
    """One change for each stretch, however many kinds of evidence show it or a part of it."""
    joined: list[Change] = []
    for change in sorted(changes, key=lambda c: (c.kind, row.at(c.before), -row.at(c.after))):
        last = joined[-1] if joined and joined[-1].kind == change.kind else None
        if last and row.at(change.before) <= row.at(last.after):
            joined[-1] = _both(row, last, change)
        else:
            joined.append(change)
    return joined


def _both(row: RowHistory, first: Change, second: Change) -> Change:
    """`second` begins within `first`, or where that ends."""
    assert first.difference and second.difference
    if (beyond := row.at(second.after) - row.at(first.after)) <= 0:
        is_narrower = row.width(second.span) < row.width(first.span)
        better = second.size >= _AS_GOOD * first.size if is_narrower else second.is_paired
        kept = second if better else first
    else:
        rest = second.difference.size * beyond / row.width(second.span)
        size = max(first.difference.size + rest, second.difference.size, key=abs)
        margin = math.hypot(first.difference.margin, second.difference.margin)
        found, span = _resized(second.difference, size, margin), (first.before, second.after)
        after = second.levels[1] if second.levels else None
        kept = dataclasses.replace(second, before=span[0], span=span, reach=span, difference=found)
        kept.levels = (after / found.ratio, after) if after and found.ratio else None
    kept.seen = min(first.seen, second.seen)
    kept.cause = "code" if "code" in (first.cause, second.cause) else kept.cause
    return kept


def _parts(row: RowHistory, change: Change) -> tuple[Part, ...]:
    steps = [c.after for c in row.changes if (c.matters and not c.gradual) or c.is_artefact]
    skipped = np.array([row.at(each) for each in steps], np.intp)
    return largest_parts(row.tracks, change, skipped)
