"""What the known steps leave unexplained of comparisons between distant revisions."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stepwatch.analysis.detect.changes import Change, Span
from stepwatch.analysis.detect.comparisons import Comparison, is_gradual
from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.detect.runner_or_code import Cause
from stepwatch.analysis.detect.standing import settle
from stepwatch.analysis.detect.track import Track
from stepwatch.model.records import VALUE, Revision
from stepwatch.stats.pairs import Difference
from stepwatch.verdicts.pairing import kind_of

_SLACK = 0.1
"""Of the steps' sizes, which differ a little from one runner to the next."""
_LONGEST_REST = 60 * 86_400_000


class Rest(NamedTuple):
    """What the known steps leave of a comparison. The size is positive where it is worse."""

    comparison: Comparison
    size: float
    margin: float
    seen: int
    """When these two revisions first showed it."""


def rests_of(row: RowHistory) -> list[Rest]:
    comparisons = [
        each
        for each in row.comparisons
        if each.question in ("baseline", "edit", "ends") and each.difference.pairs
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
    episodes, rests = _episodes(row, steps), []
    for each in comparisons:
        ends = each.before, each.after
        touched = [c for c in steps if row.overlap(c.span, ends)]
        if row.at(each.before) < begins or any(
            row.overlap(c.span, ends) < row.width(c.span) for c in touched
        ):
            continue
        whole = [each for each in episodes if row.overlap(each, ends) == row.width(each)]
        lasting = (c for c in touched if not any(row.overlap(c.span, each) for each in whole))
        known = [c.difference for c in lasting if c.difference]
        size = each.difference.size - sum(step.size for step in known)
        margin = math.hypot(each.difference.margin, *(step.margin for step in known))
        margin += _SLACK * sum(abs(step.size) for step in known)
        rests.append(Rest(each, sign * size, margin, each.finished))
    return rests


def _episodes(row: RowHistory, steps: Sequence[Change]) -> list[Span]:
    """From a regression to its fix, where nothing else came between. Their errors do not last."""
    if not steps:
        return []
    copies = [dataclasses.replace(each) for each in steps]
    settle(RowHistory(row.tracks, copies, row.comparisons))
    episodes = []
    for change in copies:
        if change.fixed_at and change.fix_checked:
            span = change.before, change.fixed_at
            others = [c for c in copies if c is not change and row.overlap(c.span, span)]
            gains = [each.size for each in others if each.kind != change.kind]
            if len(gains) == len(others) and sum(gains) < 1.5 * change.size:
                episodes.append(span)
    return episodes


def unexplained_changes(row: RowHistory, rests: Sequence[Rest]) -> Iterator[Change]:
    from_base: dict[str, dict[str, Rest]] = defaultdict(dict)
    for rest in (x for x in rests if x.comparison.tells(row.newest.threshold)):
        each = rest.comparison
        if each.question == "edit":
            if each.difference.changed and abs(rest.size) > max(rest.margin, _matters(row)):
                yield _change(row, each.before, rest, rest.size, rest.seen)
        elif not (each.bisection and each.bisection.culprits):
            ends = from_base[each.before.id]
            earlier = ends.get(each.after.id)
            shown = earlier if earlier and earlier.size >= _matters(row) else rest
            ends[each.after.id] = rest._replace(seen=shown.seen)
    for chain in from_base.values():
        yield from _climbs(row, sorted(chain.values(), key=lambda r: row.at(r.comparison.after)))


def _climbs(row: RowHistory, chain: Sequence[Rest]) -> Iterator[Change]:
    """Comparisons with one base say when a loss began, and for how long it went on growing."""
    matters = _matters(row)
    start, level = chain[0].comparison.before, 0.0
    climb: Change | None = None
    since: list[Rest] = []
    for rest in chain:
        each, rise = rest.comparison, rest.size - level
        if climb:
            has_fallen = rise + rest.margin / 2 < climb.size / 2
            if has_fallen or not goes_on(row, climb, each.after):
                yield climb
                start, level, climb, since = each.after, max(rest.size, 0), None, []
            elif rise > climb.size + max(rest.margin / 2, matters / 3):
                climb = _change(row, start, rest, rise, climb.seen)
        elif rise >= matters and _stands_out(rest, rise):
            start = _last_before(since, level + rise / 4) or start
            start = _fair_start(row, start, each, rise)
            climb = _change(row, start, rest, rise, rest.seen)
        elif rise + rest.margin / 2 < matters / 2:
            start, level, since = each.after, max(min(level, rest.size), 0), []
        else:
            since.append(rest)
    if climb:
        yield climb


def _last_before(rests: Sequence[Rest], size: float) -> Revision | None:
    """The last revision that was surely below this. The errors of earlier steps cancel here."""
    below = (x for x in reversed(rests) if x.size + x.comparison.difference.margin / 2 < size)
    return next((each.comparison.after for each in below), None)


def _fair_start(row: RowHistory, start: Revision, check: Comparison, rise: float) -> Revision:
    """One that had a regression which was fixed since would hide the loss, so go back before it."""
    steps = (
        c for c in row.once_each(row.changes) if c.matters and not (c.gradual or c.is_artefact)
    )
    inside = (c for c in steps if row.overlap(c.span, (check.before, check.after)))
    worse_by, earliest = 0.0, start
    for step in sorted(inside, key=lambda each: -row.at(each.after)):
        if row.at(step.after) <= row.at(start):
            if worse_by > -rise / 2:
                break
            earliest = step.span[0]
        worse_by += step.size if step.kind == "regression" else -step.size
    return earliest if worse_by > -rise / 2 else start


def goes_on(row: RowHistory, change: Change, revision: Revision) -> bool:
    """Whether more of the same at a later revision would be a part of this gradual change."""
    steps = (c for c in row.changes if c.matters and not (c.is_artefact or c.gradual))
    since = (c for c in steps if row.overlap(c.span, (change.before, revision)))
    undone = sum(c.size * (-1 if c.kind == change.kind else 1) for c in since) > change.size / 2
    return not undone and revision.date - change.after.date < _LONGEST_REST


def _stands_out(rest: Rest, rise: float) -> bool:
    found = rest.comparison.difference
    alone = abs(found.size) == rise
    return found.changed if alone else rise > 1.3 * rest.margin


def _matters(row: RowHistory) -> float:
    return math.log1p(row.newest.threshold)


def _change(row: RowHistory, before: Revision, rest: Rest, worse_by: float, seen: int) -> Change:
    each = rest.comparison
    track = next((t for t in reversed(row.tracks) if t.series.row == each.row), row.newest)
    benchmark, found = track.series.benchmark, each.difference
    size = -worse_by if benchmark.higher_is_better else worse_by
    cause: Cause = "code" if each.locks[0] == each.locks[1] else "unknown"
    change = track.change_over(before, each.after, kind_of(benchmark, VALUE, size), cause)
    change.seen, change.locks = seen, each.locks
    change.difference = found if size == found.size else resized(found, size, rest.margin)
    change.levels = _levels(change.difference, found.levels, track, row.at(each.after))
    searched = bool(each.bisection and is_gradual(each.bisection))
    change.gradual = row.width(change.span) > 1 or (searched and skips_commits(*change.span))
    return change


def skips_commits(before: Revision, after: Revision) -> bool:
    return not after.package and after.depth - before.depth != 1


def resized(found: Difference, size: float, margin: float) -> Difference:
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
