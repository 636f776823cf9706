"""The steps in one series. Partners decide where there are any, and its history elsewhere."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stepwatch.analysis.detect.bisection_feedback import Arrival, blamed_packages
from stepwatch.analysis.detect.changes import Change, NoChange, Span
from stepwatch.analysis.detect.runner_or_code import ARTEFACTS, Blame, Cause, Runner
from stepwatch.analysis.detect.suite_changes import inputs_differ, method_differs
from stepwatch.analysis.detect.track import Track
from stepwatch.model.culprits import Culprit
from stepwatch.model.records import VALUE
from stepwatch.stats.changepoints.detector import find_steps
from stepwatch.stats.changepoints.jumps import suspect_step
from stepwatch.stats.changepoints.step import LEAST_STEP, Step
from stepwatch.stats.changepoints.uncorrected import RunLevel, true_to_the_values
from stepwatch.stats.pairs import ERRORS_IN_A_MARGIN, Difference, Verdict
from stepwatch.store.history import History
from stepwatch.verdicts.along_series import Partners, SeriesVerdicts, partners_along
from stepwatch.verdicts.pairing import kind_of, partners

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
    suspect = suspect_step(track.points.values, level, since)
    if level is not None and track.points.values.min() > 0:
        points = track.points
        run = RunLevel(level, runner.batches(points), runner.speed.lasting_level(points))
        steps = true_to_the_values(points.values, run, steps, least)
    return Detected(steps, suspect)


class Verdicts:
    """What partners say of a series' value, with what bisections have added."""

    def __init__(self, track: Track, history: History) -> None:
        self.track, self.history, series = track, history, track.series
        self.partners = partners_along(series, track.numbers)
        self._judged = SeriesVerdicts(series, self.partners, VALUE, track.threshold)
        self._culprits = {
            index: each
            for each in series.culprits
            for index in (() if each.packages else track.indices_of([(each.before, each.after)]))
        }

    def among(self, indices: Iterable[int]) -> dict[int, Difference]:
        return {i: self._amended(i, seen) for i, seen in self._judged.among(indices).items()}

    @cached_property
    def striking(self) -> dict[int, Difference]:
        return self.among([*self._judged.striking(), *self._culprits])

    def _amended(self, index: int, seen: Difference) -> Difference:
        if index in self._culprits and not seen.exact:
            return confirmed_difference(self._culprits[index])
        # The rounds that an interrupted batch still owes might well have overturned it.
        sides = ((self.track.series.setting, self.track.revision(i).id) for i in (index - 1, index))
        if seen.changed and seen.pairs == 1 and any(x in self.history.unsettled for x in sides):
            return dataclasses.replace(seen, verdict="inconclusive")
        return seen


def find_changes(
    verdicts: Verdicts, runner: Runner, detected: Detected, history: History
) -> list[Change]:
    track, steps, striking = verdicts.track, detected.steps, verdicts.striking
    changes = {i: _paired_change(track, VALUE, i, d) for i, d in striking.items() if d.changed}
    bounds = [0, *(step.index for step in steps), len(track)]
    blamed = [(x.first, _change_by(track, x)) for x in blamed_packages(track, history.locks)]
    for step, start, end in zip(steps, bounds, bounds[2:], strict=False):
        if any(step.earliest <= index <= step.latest for index, _ in blamed):
            continue
        if found := _unpaired_change(track, runner, verdicts, step, start, end):
            changes.setdefault(*found)
    ordered = [c for _, c in sorted([*blamed, *changes.items()], key=lambda each: each[0])]
    return [*ordered, *_counter_changes(track, verdicts.partners)]


def find_unchanged(
    verdicts: Verdicts, suspect: Step | None, changes: Sequence[Change], beside: Iterable[Span]
) -> Iterator[NoChange]:
    """The doubts, and the level verdicts `beside` the changes of the benchmark's other rows."""
    track = verdicts.track
    own = [c for c in changes if c.series is track.series and c.metric == VALUE and c.difference]
    changed = track.indices_of((c.before, c.after) for c in own)
    # Pairs do not feel the runner, so its step in the same place does not settle their doubt.
    settled = track.indices_of((c.before, c.after) for c in own if not c.is_artefact)
    doubted = {i for i, each in verdicts.striking.items() if _in_doubt(track, each)}
    level = set(track.indices_of(beside)).difference(changed)
    found = verdicts.among(doubted.difference(settled) | level)
    if suspect and not verdicts.among([suspect.index]):
        doubt = dataclasses.replace(as_difference(suspect), verdict="inconclusive")
        found |= {suspect.index: doubt} if _in_doubt(track, doubt) else {}
    for i, each in found.items():
        if track.owns(i):
            neighbours = track.revision(i - 1), track.revision(i)
            yield NoChange(track.series, *neighbours, each, _in_doubt(track, each))


def _in_doubt(track: Track, difference: Difference) -> bool:
    apart = abs(difference.size) > math.log1p(track.threshold)
    return apart and difference.verdict == "inconclusive"


def confirmed_difference(culprit: Culprit) -> Difference:
    """Its pairs were judged as they came, and stopped when they were enough."""
    verdict: Verdict = "higher" if culprit.size > 0 else "lower"
    numbers = culprit.ratio, culprit.interval, culprit.size, culprit.margin, culprit.pairs
    return Difference(verdict, *numbers, error=culprit.margin / ERRORS_IN_A_MARGIN)


def _change_by(track: Track, arrival: Arrival) -> Change:
    packages = arrival.culprit
    change = track.change(arrival.first, packages.kind, "dependencies")
    change.difference, change.locks = confirmed_difference(packages), arrival.locks
    change.levels = (arrival.value / packages.ratio, arrival.value) if packages.ratio else None
    return change


def _counter_changes(track: Track, partners: Partners) -> Iterator[Change]:
    for counter in track.series.counters:
        verdicts = SeriesVerdicts(track.series, partners, counter, track.threshold).striking()
        yield from (_paired_change(track, counter, i, d) for i, d in verdicts.items() if d.changed)


def partners_locks(track: Track, index: int) -> tuple[str | None, str | None]:
    rounds = (track.series.rounds(track.revision(i).id) for i in (index - 1, index))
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
    values, sides = track.points.values, slice(index - 1, index + 1)
    levels = values[sides] if metric == VALUE else track.series.counts(metric, track.numbers[sides])
    before, after = levels.tolist()
    if not math.isnan(before + after):
        # The earlier revision's own value may be another night's.
        change.levels = (after / difference.ratio if difference.ratio else before), after
    return change


def _unpaired_change(
    track: Track, runner: Runner, verdicts: Verdicts, step: Step, start: int, end: int
) -> tuple[int, Change] | None:
    """What the history shows, checked against the partners that were measured there."""
    around, sides = range(step.earliest - 1, step.latest + 2), (step.earliest - 1, step.latest)
    striking = verdicts.striking
    if any(
        striking[i].changed and striking[i].size * step.size > 0 for i in striking.keys() & around
    ):
        return None
    index, plausible = step.index, (step.earliest, step.latest)
    blame = runner.blame(track.series, track.points, step, start, end)
    without_code = _cause_without_code(verdicts, runner, step, start, end)
    # Judging partners takes time, and they cannot change what nothing else could have caused.
    if blame.cause != "runner" or without_code not in (None, "runner"):
        nearby = verdicts.among(around)
        support = {i: support_for(each, step.size) for i, each in nearby.items()}
        best = max(support, key=support.__getitem__, default=None)
        paired = all(i in nearby for i in range(step.earliest, step.latest + 1))
        new_method = method_differs(track, *sides)
        enough = 0 if blame.cause == "code" else _TELLING_SUPPORT
        if blame.cause == "code" and (new_method or inputs_differ(track, verdicts.history, *sides)):
            blame = Blame("unknown")
        refuted = paired and _support_anywhere([*support.values()], step) < enough
        if best is not None and support[best] > _TELLING_SUPPORT and blame.cause not in ARTEFACTS:
            index, plausible = best, (min(best, step.earliest), max(best, step.latest))
            blame = Blame("code" if len(set(partners_locks(track, best))) == 1 else "unknown")
        elif blame.follows_the_day:
            blame = Blame(without_code or blame.cause)
        elif (refuted and not step.is_noise) or (nearby and new_method):
            blame = Blame(without_code or "runner")
    if blame.runners_part:
        step = _without(step, blame.runners_part)
    change = track.change(
        index, kind_of(track.series.benchmark, VALUE, step.size), blame.cause, VALUE, plausible
    )
    if blame.cause == "dependencies":
        change.locks = track.lock_at(step.earliest - 1), track.lock_at(step.latest)
    change.difference, change.levels = as_difference(step), (step.before, step.after)
    with_the_batch = runner.speed.moved_with_the_batch(*track.points.positions[[*sides]])
    change.only_in_raw_values = step.only_in_raw_values or (with_the_batch and change.is_artefact)
    return index, change


def support_for(pairs: Difference, size: float) -> float:
    """The log of how much likelier the pairs are under a step of this size than under none."""
    error = max(pairs.error, 1e-9)
    return (pairs.size**2 - (pairs.size - size) ** 2) / (2 * error**2)


def _support_anywhere(supports: Sequence[float], step: Step) -> float:
    """For a step at one of these links. In a wide range, some link leans its way by chance."""
    return float(np.logaddexp.reduce(supports)) - math.log(step.latest - step.earliest + 1)


def _cause_without_code(
    verdicts: Verdicts, runner: Runner, step: Step, start: int, end: int
) -> Cause | None:
    """What is known to have moved beneath both revisions, in case they are level side by side."""
    track, before, after = verdicts.track, step.earliest - 1, step.latest
    locks = track.lock_at(before), track.lock_at(after)
    if runner.hardware_differs(track.points.positions[[before]], track.points.positions[[after]]):
        return "runner"
    if method_differs(track, before, after):
        return "suite"
    if all(locks) and locks[0] != locks[1]:
        return "dependencies"
    if inputs_differ(track, verdicts.history, before, after):
        alike = runner.moved_the_others(track.series, track.points, step, start, end)
        return "runner" if alike else "suite"
    return None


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
