"""The gradual changes that one series' own history shows, and the links that add most to one."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from stepwatch.analysis.detect.changes import Change, Part
from stepwatch.analysis.detect.runner_or_code import ARTEFACTS, Cause, Runner
from stepwatch.analysis.detect.runner_speed import Positions
from stepwatch.analysis.detect.steps import as_difference
from stepwatch.analysis.detect.track import Track
from stepwatch.model.records import VALUE
from stepwatch.stats.changepoints.step import Step
from stepwatch.stats.pairs import Difference
from stepwatch.stats.ramps import (
    Ramp,
    find_ramps,
    fits_better_than_steps,
    is_sharp,
    may_hold_a_ramp,
)
from stepwatch.stats.robust import MAD_TO_SIGMA, Values, median
from stepwatch.verdicts.along_series import SeriesVerdicts, partners_along
from stepwatch.verdicts.pairing import kind_of

_LEAST_UNPAIRED = 2
"""Times the threshold. Runners drift too, and history alone has nothing to hold against that."""
_MOSTLY = 0.8
_TELLING_SUPPORT = 3
_AROUND = 2
_BESIDE = 4
_PARTS_SHOWN = 3
_ERRORS_IN_A_MARGIN = 3.3


def ramp_changes(
    track: Track, changes: Sequence[Change], runner: Runner
) -> Iterator[tuple[Change, list[Change]]]:
    """Each with the steps that the detector made of it, and that it explains better."""
    own = [c for c in changes if c.series is track.series and c.difference]
    exact = any(c.difference and c.difference.exact for c in own)
    values, matters = track.points.values, math.log1p(track.threshold)
    least = matters if exact or track.series.logged else _LEAST_UNPAIRED * matters
    if values.min() <= 0 or not may_hold_a_ramp(logs := np.log(values), least):
        return
    steps, stairs = _steps_and_stairs(track, logs, own)
    logs = logs - steps.cumsum()
    if not may_hold_a_ramp(logs, least):
        return
    if (level := runner.speed.passing_level(track.series, track.points)) is not None:
        logs = logs - _beside(logs, level)
    for ramp in find_ramps(logs, least):
        within = {i: c for i, c in stairs.items() if ramp.start - 2 < i <= ramp.end + 2}
        if not _stands_apart(ramp, steps[ramp.start + 1 : ramp.end + 1]) or (
            within and not fits_better_than_steps(logs, ramp, sorted(within))
        ):
            continue
        step = _as_step(ramp, values)
        paired = _cause_by_pairs(track, ramp, steps)
        cause = paired or _cause_by_history(track, ramp, runner)
        large = abs(ramp.size) >= _LEAST_UNPAIRED * matters
        if cause not in ARTEFACTS and (paired or exact or (large and _shows(ramp, values))):
            kind = kind_of(track.series.benchmark, VALUE, ramp.size)
            ends = track.revision(ramp.start), track.revision(ramp.end)
            found = track.change_over(*ends, kind, cause)
            found.gradual, found.difference = True, as_difference(step)
            found.levels = step.before, step.after
            yield found, [*within.values()]


def _steps_and_stairs(
    track: Track, logs: Values, changes: Sequence[Change]
) -> tuple[Values, dict[int, Change]]:
    """The jump at each point, and the changes that may be no more than a piece of a slope."""
    steps, stairs = np.zeros(len(track)), {}
    counted = (c for c in changes if (c.matters and not c.gradual) or c.is_artefact)
    placed = sorted(((track.index_of(c.after) or 0, c) for c in counted), key=lambda each: each[0])
    bounds = [0, *(index for index, _ in placed), len(track)]
    for (index, change), first, end in zip(placed, bounds, bounds[2:], strict=False):
        assert change.difference
        if change.is_paired or change.difference.exact:
            # Its own size is from pairs, while the values have the runner's part in it too.
            steps[index] = logs[index] - logs[max(index - 1, 0)]
        elif change.is_artefact or is_sharp(logs, index, first, end):
            steps[index] = _size(change)
        else:
            stairs[index] = change
    return steps, stairs


def _stands_apart(ramp: Ramp, steps: Values) -> bool:
    """From the errors of the steps within it, and whether the values show it with them."""
    shown = (ramp.size + steps.sum()) / ramp.size >= 0.5
    return bool(shown and abs(ramp.size) > np.abs(steps).sum() / 4)


def _shows(ramp: Ramp, values: Values) -> bool:
    """Without the runner taken out: a flat series seems to climb while the others creep down."""
    before, after = (median(values[max(0, end - _BESIDE) : end + _BESIDE + 1]) for end in ramp[:2])
    return math.log(after / before) / ramp.size >= 0.5


def _size(change: Change) -> float:
    levels = change.levels
    return math.log(levels[1] / levels[0]) if levels and min(levels) > 0 else 0.0


def _beside(logs: Values, level: Values) -> Values:
    """The runner's level, if taking it out makes the series far calmer. It may hold a ramp too."""
    calmer = np.abs(np.diff(logs - level)).mean() < 0.75 * np.abs(np.diff(logs)).mean()
    return level if calmer else np.zeros(len(logs))


def _as_step(ramp: Ramp, values: Values) -> Step:
    """As if the points within it had not been measured."""
    low, ratio, high = (math.exp(ramp.size + each) for each in (-ramp.margin, 0, ramp.margin))
    before, index = median(values[max(0, ramp.start - 2) : ramp.start + 1]), ramp.start + 1
    return Step(index, ratio, (low, high), before, before * ratio, index, index, *ramp[2:])


def _links(track: Track, first: int, last: int, metric: str = VALUE) -> dict[int, Difference]:
    partners = partners_along(track.series, track.numbers)
    verdicts = SeriesVerdicts(track.series, partners, metric, track.threshold)
    return verdicts.among(range(first, last + 1))


def _cause_by_pairs(track: Track, ramp: Ramp, steps: Values) -> Cause | None:
    """Whether the pairs along it add up to it or to nothing. None if they cannot tell."""
    links = _links(track, ramp.start + 1, ramp.end)
    share = len(links) / (ramp.end - ramp.start)
    if share < _MOSTLY:
        return None
    small = [each for index, each in links.items() if not steps[index]]
    total, variance = sum(x.size for x in small), sum(x.error**2 for x in small) + 1e-9
    support = (total**2 - (total - ramp.size * share) ** 2) / (2 * variance)
    # With pairs at hand, the runner's drift is never left to be guessed at.
    return "code" if support > _TELLING_SUPPORT else "runner"


def _cause_by_history(track: Track, ramp: Ramp, runner: Runner) -> Cause:
    indices = np.arange(len(track))
    before, after = (track.points.where(abs(indices - end) <= _AROUND) for end in ramp[:2])
    return runner.blame_for_drift(track.series, before, after, ramp.size)


def largest_parts(tracks: Sequence[Track], change: Change, skipped: Positions) -> tuple[Part, ...]:
    """Those that stand out from the noise: in its value, or else in its calls. Not `skipped`."""
    for metric in (VALUE, "calls"):
        parts = (part for track in tracks for part in _parts(track, change, metric, skipped))
        if found := sorted(parts, key=lambda part: -abs(part.difference.size)):
            return tuple(found[:_PARTS_SHOWN])
    return ()


def _parts(track: Track, change: Change, metric: str, skipped: Positions) -> Iterator[Part]:
    """From pairs where there are any, and from the values elsewhere."""
    ends = [track.line.position_of(each) or 0 for each in change.span]
    first, end = track.points.positions.searchsorted(ends, "right").tolist()
    links = _links(track, max(first, 1), end - 1, metric)
    for index, each in (
        links or (_jumps(track, max(first, 1), end) if metric == VALUE else {})
    ).items():
        link = track.revision(index - 1), track.revision(index)
        alike = kind_of(track.series.benchmark, metric, each.size) == change.kind
        is_step = track.points.positions[index] in skipped or link == change.span
        if alike and abs(each.size) > each.margin and not is_step:
            yield Part(*link, each, metric)


def _jumps(track: Track, first: int, end: int) -> dict[int, Difference]:
    """Each link's jump, from the two points on either side, with the slope's share taken off."""
    if track.points.values.min() <= 0 or end - first < 3:
        return {}
    logs = np.log(track.points.values)
    raw = np.diff(logs[first - 1 : end])
    slope = float(raw.mean())
    margin = _ERRORS_IN_A_MARGIN * MAD_TO_SIGMA * median(np.abs(raw - median(raw))) / 2**0.5
    found = {}
    for index in range(max(first, 2), min(end, len(logs) - 1)):
        size = float(logs[index : index + 2].mean() - logs[index - 2 : index].mean()) - slope
        # Its neighbours share the wider jump, and only the sharpest of them holds it.
        near = np.diff(logs[index - 2 : index + 2]) * slope
        if near.argmax() == 1:
            low, ratio, high = (math.exp(size + each) for each in (-margin, 0, margin))
            found[index] = Difference("inconclusive", ratio, (low, high), size, margin, 0)
    return found
