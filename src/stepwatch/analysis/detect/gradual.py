"""The changes that no step accounts for: ramps in the history, and what comparisons leave over."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from stepwatch.analysis.detect.changes import Change, Part
from stepwatch.analysis.detect.comparisons import is_gradual
from stepwatch.analysis.detect.ramp_changes import largest_parts, ramp_changes
from stepwatch.analysis.detect.row_history import RowHistory
from stepwatch.analysis.detect.runner_or_code import Runner
from stepwatch.analysis.detect.unexplained import (
    Rest,
    goes_on,
    resized,
    rests_of,
    skips_commits,
    unexplained_changes,
)

_AS_GOOD = 0.7
_ROOM = 0.3
_REFUTED_BELOW = 0.8
_WEEK = 7 * 86_400_000


def add_gradual_changes(row: RowHistory, runner: Runner) -> None:
    for change in row.changes:
        change.gradual = _was_searched_in_vain(row, change)
    ramps = [each for track in row.tracks for each in ramp_changes(track, row.changes, runner)]
    found, stairs = [ramp for ramp, _ in ramps], {each for _, steps in ramps for each in steps}
    row.changes = [change for change in row.changes if change not in stairs]
    rests = rests_of(row)
    found += unexplained_changes(row, rests)
    found += (change for change in row.changes if change.gradual)
    steps = [c for c in found if not c.gradual]
    gradual = _joined(row, [c for c in found if c.gradual and not _is_refuted(row, c, rests)])
    for change in gradual:
        _take_in_slight_steps(row, change)
        change.parts = _parts(row, change)
    kept = [*(c for c in row.changes if not c.gradual), *steps, *gradual]
    row.changes = sorted(kept, key=lambda change: row.at(change.after))


def _was_searched_in_vain(row: RowHistory, change: Change) -> bool:
    """Whether a step between distant revisions lies where a bisection found only small ones."""
    if not change.matters or change.is_artefact or not skips_commits(*change.span):
        return False
    return any(
        each.bisection
        and is_gradual(each.bisection)
        and row.overlap((each.before, each.after), (change.before, change.after))
        == row.width((change.before, change.after))
        for each in row.comparisons
    )


def _is_refuted(row: RowHistory, change: Change, rests: Sequence[Rest]) -> bool:
    """Whether the latest comparison of much the same range found next to nothing."""
    width, sign = row.width(change.span), 1 if change.kind == "regression" else -1
    for each, size, margin, _ in reversed(rests):
        shared = row.overlap((each.before, each.after), change.span)
        beyond = row.at(each.after) - row.at(change.after)
        # A later revision may hold its repair.
        if shared >= (1 - _ROOM) * width and beyond <= (0 if change.is_paired else _ROOM * width):
            expected = change.size * shared / width
            if not each.tells(change.threshold):
                # Too blunt for the threshold, it may still rule out a change of this size.
                if sign * size + margin < expected:
                    return True
                continue
            small = sign * size < _REFUTED_BELOW * min(math.log1p(change.threshold), expected)
            return small and (change.is_paired or sign * size + margin / 2 < expected)
    return False


def _joined(row: RowHistory, changes: Sequence[Change]) -> list[Change]:
    """One change for each stretch, however many kinds of evidence show it or a part of it."""
    joined: list[Change] = []
    for change in sorted(changes, key=lambda c: (c.kind, row.at(c.before), -row.at(c.after))):
        last = joined[-1] if joined and joined[-1].kind == change.kind else None
        gap = (last.after, change.before) if last else change.span
        turned = any(c.kind != change.kind and row.overlap(c.span, gap) for c in changes)
        if last and (row.width(gap) <= 0 or (goes_on(row, last, gap[1]) and not turned)):
            joined[-1] = _both(row, last, change)
        else:
            joined.append(change)
    return joined


def _both(row: RowHistory, first: Change, second: Change) -> Change:
    """`second` begins no earlier than `first`."""
    assert first.difference and second.difference
    if (beyond := row.at(second.after) - row.at(first.after)) <= 0:
        is_narrower = row.width(second.span) < row.width(first.span)
        better = second.size >= _AS_GOOD * first.size if is_narrower else second.is_paired
        kept = second if better else first
    else:
        rest = second.difference.size * min(beyond / row.width(second.span), 1)
        if first.is_paired and second.is_paired and row.overlap(first.span, second.span):
            # Two comparisons do not say where it lies, and it may all be in what they share.
            if second.size < first.size + second.difference.margin:
                return first
            rest = 0
        size = max(first.difference.size + rest, second.difference.size, key=abs)
        margin = math.hypot(first.difference.margin, second.difference.margin)
        found, span = resized(second.difference, size, margin), (first.before, second.after)
        after = second.levels[1] if second.levels else None
        kept = dataclasses.replace(second, before=span[0], span=span, reach=span, difference=found)
        kept.levels = (after / found.ratio, after) if after and found.ratio else None
    kept.seen = min(first.seen, second.seen)
    kept.cause = "code" if "code" in (first.cause, second.cause) else kept.cause
    return kept


def _take_in_slight_steps(row: RowHistory, change: Change) -> None:
    """With luck, one of its parts passes for a step, shortly before the rest is seen."""
    for step in [c for c in row.changes if _may_be_a_part(row, c, change)]:
        assert step.difference and change.difference
        size = change.difference.size + step.difference.size
        change.difference = resized(change.difference, size, change.difference.margin)
        if change.levels and change.ratio:
            change.levels = change.levels[1] / change.ratio, change.levels[1]
        change.before = min(change.before, step.span[0], key=row.at)
        change.span = change.reach = change.before, change.after
        change.taken_in += (step.after.id,)
        row.changes.remove(step)


def _may_be_a_part(row: RowHistory, step: Change, whole: Change) -> bool:
    if step.gradual or step.is_artefact or not step.difference or step.kind != whole.kind:
        return False
    grazes = step.matters and step.size - step.difference.margin < math.log1p(step.threshold)
    near = row.at(step.after) <= row.at(whole.after) and whole.before.date - step.after.date < _WEEK
    if not (grazes and near and step.size < whole.size and whole.seen - step.seen < _WEEK):
        return False
    since = (c for c in row.changes if row.at(step.after) < row.at(c.after) <= row.at(whole.before))
    return not any(c.matters and not c.is_artefact for c in since)


def _parts(row: RowHistory, change: Change) -> tuple[Part, ...]:
    steps = [c.after for c in row.changes if (c.matters and not c.gradual) or c.is_artefact]
    skipped = np.array([row.at(each) for each in steps], np.intp)
    return largest_parts(row.tracks, change, skipped)
