"""The steps in one series. Partners decide where there are any, and its history elsewhere."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from stepwatch.analysis.detect.bisection_feedback import blamed_packages
from stepwatch.analysis.detect.changes import Change, NoChange
from stepwatch.analysis.detect.runner_or_code import Blame, Cause, Runner
from stepwatch.analysis.detect.track import Track
from stepwatch.model.culprits import Culprit
from stepwatch.model.records import VALUE
from stepwatch.stats.changepoints.detector import find_steps
from stepwatch.stats.changepoints.jumps import suspect_step
from stepwatch.stats.changepoints.step import LEAST_STEP, Step
from stepwatch.stats.pairs import ERRORS_IN_A_MARGIN, Difference, Verdict
from stepwatch.store.history import History
from stepwatch.verdicts.pairing import (
    Neighbours,
    Paired,
    compare_paired,
    kind_of,
    moved_counts,
    pair_up,
    partners,
)

_LEFT_OF_A_FIXED_STEP = 0.25
_ALIKE = 1.6
_LONGEST_DIP = 5
_TELLING_SUPPORT = 2


class Detected(NamedTuple):
    steps: list[Step]
    suspect: Step | None


def detect_steps(track: Track, runner: Runner) -> Detected:
    """What the values alone show. Here and below, `track` holds only points that have one."""
    level = runner.speed.passing_level(track.series, track.points)
    # A finer threshold lowers the floor, but not to where it would mean nothing.
    least = min(LEAST_STEP, max(track.threshold / 2, 1e-4))
    steps = find_steps(track.points.values, level, least)
    since = steps[-1].index if steps else 0
    return Detected(steps, suspect_step(track.points.values, level, since))


def judge(
    track: Track, runner: Runner, detected: Detected, history: History
) -> tuple[list[Change], list[NoChange]]:
    steps, last = detected
    paired = _pair_up(track)
    verdicts = _verdicts(track, paired, history)
    changes = {i: _paired_change(track, VALUE, i, d) for i, d in verdicts.items() if d.changed}
    bounds = [0, *(step.index for step in steps), len(track)]
    blamed = {
        i: _change_by(track, i, culprit) for i, culprit in blamed_packages(track, history.locks)
    }
    for step, start, end in zip(steps, bounds, bounds[2:], strict=False):
        if any(step.earliest <= index <= step.latest for index in blamed):
            continue
        if found := _unpaired_change(track, runner, verdicts, step, start, end):
            changes.setdefault(*found)
    drop_dips(changes)
    ordered = [c for _, c in sorted([*blamed.items(), *changes.items()], key=lambda each: each[0])]
    link_fixes(ordered)

    unchanged = [
        NoChange(track.series, track.revision(i - 1), track.revision(i), d, _in_doubt(track, d))
        for i, d in verdicts.items()
        if i not in changes and track.owns(i)
    ]
    if last and last.index not in verdicts and track.owns(last.index):
        doubt = dataclasses.replace(as_difference(last), verdict="inconclusive")
        neighbours = track.revision(last.index - 1), track.revision(last.index)
        unchanged += [NoChange(track.series, *neighbours, doubt, True)] * _in_doubt(track, doubt)
    return [*ordered, *_counter_changes(track, paired)], unchanged


def _in_doubt(track: Track, difference: Difference) -> bool:
    apart = abs(difference.size) > math.log1p(track.threshold)
    return apart and difference.verdict == "inconclusive"


def _pair_up(track: Track) -> Paired:
    """An entry for each two neighbours, in order."""
    if not track.series.rounds:
        return {}
    names = (track.line.revisions[p].id for p in track.points.positions.tolist())
    return pair_up(track.series.rounds, list(pairwise(names)))


def _by_index(paired: Paired, found: Mapping[Neighbours, Difference]) -> dict[int, Difference]:
    return {index: found[pair] for index, pair in enumerate(paired, start=1) if pair in found}


def _verdicts(track: Track, paired: Paired, history: History) -> dict[int, Difference]:
    """By the index of the later of two neighbours that were partners."""
    series = track.series
    if not paired:
        return {}
    found = compare_paired(paired, dict.fromkeys(paired, track.threshold), series.benchmark, VALUE)
    for pair, seen in found.items():
        # The rounds that an interrupted batch still owes might well have overturned it.
        hasty = seen.changed and seen.pairs == 1
        if hasty and any((series.setting, name) in history.unsettled for name in pair):
            found[pair] = dataclasses.replace(seen, verdict="inconclusive")
    for each in series.culprits:
        if (pair := (each.before.id, each.after.id)) in found and not each.packages:
            found[pair] = found[pair] if found[pair].exact else confirmed_difference(each)
    return _by_index(paired, found)


def confirmed_difference(culprit: Culprit) -> Difference:
    """Its pairs were judged as they came, and stopped when they were enough."""
    verdict: Verdict = "higher" if culprit.size > 0 else "lower"
    numbers = culprit.ratio, culprit.interval, culprit.size, culprit.margin, culprit.pairs
    return Difference(verdict, *numbers, error=culprit.margin / ERRORS_IN_A_MARGIN)


def _change_by(track: Track, index: int, packages: Culprit) -> Change:
    change = track.change(index, packages.kind, "dependencies")
    change.difference, after = confirmed_difference(packages), float(track.points.values[index])
    change.levels = (after / packages.ratio, after) if packages.ratio else None
    return change


def _counter_changes(track: Track, paired: Paired) -> Iterator[Change]:
    for counter in track.series.counters:
        moved = moved_counts(paired, track.series.benchmark, counter, track.threshold)
        for index, difference in _by_index(paired, moved).items():
            yield _paired_change(track, counter, index, difference)


def partners_locks(track: Track, index: int) -> tuple[str | None, str | None]:
    rounds = (track.series.rounds[track.revision(i).id] for i in (index - 1, index))
    before, after = partners(*rounds)[-1]
    return before.lock, after.lock


def _paired_change(track: Track, metric: str, index: int, difference: Difference) -> Change:
    locks = partners_locks(track, index)
    # The code is to blame only when nothing else differed.
    cause: Cause = "code" if locks[0] == locks[1] else "unknown"
    change = track.change(
        index, kind_of(track.series.benchmark, metric, difference.size), cause, metric
    )
    change.locks, change.difference = locks, difference
    before, after = (
        float(track.points.values[i])
        if metric == VALUE
        else track.series.counter(track.revision(i).id, metric)
        for i in (index - 1, index)
    )
    if before is not None and after is not None:
        # The earlier revision's own value may be another night's.
        change.levels = (after / difference.ratio if difference.ratio else before), after
    return change


def _unpaired_change(
    track: Track, runner: Runner, verdicts: dict[int, Difference], step: Step, start: int, end: int
) -> tuple[int, Change] | None:
    """What the history shows, checked against the partners that were measured there."""
    sign = math.copysign(1, step.size)
    nearby = {i: verdicts[i] for i in range(step.earliest - 1, step.latest + 2) if i in verdicts}
    if any(each.changed and each.size * sign > 0 for each in nearby.values()):
        return None
    index, plausible = step.index, (step.earliest, step.latest)
    support = {i: support_for(each, step.size) for i, each in nearby.items()}
    best = max(support, key=support.__getitem__, default=None)
    paired = all(i in verdicts for i in range(step.earliest, step.latest + 1))
    blame = runner.blame(track.series, track.points, step, start, end)
    enough = (blame.cause != "code") * _TELLING_SUPPORT
    refuted = paired and best is not None and support[best] < enough
    if best is not None and support[best] > _TELLING_SUPPORT and blame.cause != "runner":
        index, plausible = best, (min(best, step.earliest), max(best, step.latest))
        blame = Blame("code" if len(set(partners_locks(track, best))) == 1 else "unknown")
    elif _method_differs(track, step) and best is not None:
        return None
    elif refuted:
        blame = _blame_without_code(track, runner, step)
    if blame.runners_part:
        step = _without(step, blame.runners_part)
    change = track.change(
        index, kind_of(track.series.benchmark, VALUE, step.size), blame.cause, VALUE, plausible
    )
    if blame.cause == "dependencies":
        change.locks = track.lock_at(step.earliest - 1), track.lock_at(step.latest)
    change.difference, change.levels = as_difference(step), (step.before, step.after)
    return index, change


def _method_differs(track: Track, step: Step) -> bool:
    """Slices read lower than whole turns on a busy runner, and a little higher on an idle one."""
    sides = (track.series.standing(track.revision(i).id) for i in (step.earliest - 1, step.latest))
    before, after = (any(round.method == "slices" for round in side) for side in sides)
    return before != after


def support_for(pairs: Difference, size: float) -> float:
    """The log of how much likelier the pairs are under a step of this size than under none."""
    error = max(pairs.error, 1e-9)
    return (pairs.size**2 - (pairs.size - size) ** 2) / (2 * error**2)


def _blame_without_code(track: Track, runner: Runner, step: Step) -> Blame:
    """Side by side the revisions are level, so something moved beneath them both."""
    before, after = step.earliest - 1, step.latest
    sides = track.points.positions[[before]], track.points.positions[[after]]
    locks = track.lock_at(before), track.lock_at(after)
    new_packages = all(locks) and locks[0] != locks[1]
    return Blame(
        "dependencies" if new_packages and not runner.hardware_differs(*sides) else "runner"
    )


def _without(step: Step, part: float) -> Step:
    assert step.ratio and step.interval
    factor = math.exp(part)
    return dataclasses.replace(
        step,
        ratio=step.ratio / factor,
        interval=(step.interval[0] / factor, step.interval[1] / factor),
        before=step.before * factor,
        size=step.size - part,
    )


def as_difference(step: Step) -> Difference:
    verdict: Verdict = "higher" if step.size > 0 else "lower"
    return Difference(
        verdict, step.ratio, step.interval, step.size, step.margin, 0, not step.margin
    )


def drop_dips(changes: dict[int, Change]) -> None:
    """A few noisy points that look faster, and then the old level again, make no regression."""
    for first, second in pairwise(sorted(changes)):
        pair = [changes.get(first), changes[second]]
        noisy = all(
            c and c.difference and c.difference.margin and not c.difference.pairs for c in pair
        )
        if noisy and second - first <= _LONGEST_DIP:
            dip, back = changes[first], changes[second]
            alike = 1 / _ALIKE < back.size / max(dip.size, 1e-9) < _ALIKE
            if (dip.kind, back.kind) == ("improvement", "regression") and alike:
                del changes[first], changes[second]


def link_fixes(changes: Sequence[Change]) -> None:
    """A regression is fixed where later changes take most of it back, and may then return."""
    steps = [(c, c.difference.size) for c in changes if c.difference and c.cause != "runner"]
    fixed_before: dict[int, list[Change]] = {}
    awaited: list[Change] = []
    for position, (change, size) in enumerate(steps):
        awaited += fixed_before.pop(position, ())
        if change.kind != "regression" or not change.matters:
            continue
        alike = (
            each for each in reversed(awaited) if 1 / _ALIKE < each.size / change.size < _ALIKE
        )
        if first := next(alike, None):
            change.return_of = first
            awaited.remove(first)
        matters = math.log1p(change.threshold)
        enough = min(max(matters, _LEFT_OF_A_FIXED_STEP * change.size), change.size / 2)
        left = change.size
        for later in range(position + 1, len(steps)):
            left += steps[later][1] * math.copysign(1, size)
            if left < enough:
                change.fixed_at = steps[later][0].after
                fixed_before.setdefault(later + 1, []).append(change)
                break
            eased = left < change.size - matters
            change.eased_at = (change.eased_at or steps[later][0].after) if eased else None
