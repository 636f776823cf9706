"""The slopes in what the known moves leave of one series' stored values."""

import math
from collections.abc import Sequence

import numpy as np

from stepwatch.analysis.detect.runner_or_code import ARTEFACTS
from stepwatch.analysis.levels.history_steps import TELLING_SUPPORT, HistorySteps, Outside
from stepwatch.analysis.levels.levels import ERRORS_IN_AN_INTERVAL, Move
from stepwatch.stats.changepoints.step import LEAST_STEP
from stepwatch.stats.ramps import (
    Ramp,
    find_ramps,
    fits_better_than_steps,
    is_sharp,
    may_hold_a_ramp,
)
from stepwatch.stats.robust import Values, median

_LEAST_UNPAIRED = 2
"""Times the threshold. Runners drift too, and history alone has nothing to hold against that."""
_MOSTLY = 0.8
_AROUND = 2
_BESIDE = 4


def with_creep(
    found: HistorySteps, steps: list[Move], outside: list[Outside]
) -> tuple[list[Move], list[Outside]]:
    """The steps and the slopes. A slope replaces the stairs that the detector has cut it into."""
    track, values = found.track, found.track.points.values
    least = _LEAST_UNPAIRED * math.log1p(max(track.threshold, LEAST_STEP / 2))
    if found.known.exact or found.known.scale.unit:
        return steps, outside
    if not may_hold_a_ramp(logs := np.log(values), least):
        return steps, outside
    jumps, stairs = _jumps_and_stairs(found, logs, [*steps, *(each.move for each in outside)])
    logs = logs - jumps.cumsum()
    if found.runner_level is not None and may_hold_a_ramp(logs, least):
        logs = logs - _beside(logs, found.runner_level)
    for ramp in find_ramps(logs, least):
        links = slice(ramp.start + 1, ramp.end + 1)
        within = {i: each for i, each in stairs.items() if ramp.start - 2 < i <= ramp.end + 2}
        if not _shows(ramp, values) or (
            within and not fits_better_than_steps(logs, ramp, sorted(within))
        ):
            continue
        indices = np.arange(len(track))
        before, after = (track.points.where(abs(indices - end) <= _AROUND) for end in ramp[:2])
        cause = found.runner.blame_for_drift(track.series, before, after, ramp.size)
        first, last = track.points.positions[[ramp.start, ramp.end]].tolist()
        if found.paired and found.unpaired[links].mean() <= 1 - _MOSTLY:
            # With pairs at hand, the runner's drift is never left to be guessed at.
            support = found.paired.support_for_slope(first, last, ramp.size)
            cause = "code" if support > TELLING_SUPPORT * (cause != "code") else "runner"
        steps = [each for each in steps if each not in within.values()]
        if cause not in ARTEFACTS:
            place = first, last, ramp.size, ramp.margin / ERRORS_IN_AN_INTERVAL, (first, last)
            steps.append(Move(*place, gradual=True, cause=cause, track=found.number))
    return steps, outside


def _jumps_and_stairs(
    found: HistorySteps, logs: Values, steps: Sequence[Move]
) -> tuple[Values, dict[int, Move]]:
    """The jump at each point, and the steps that may be no more than a piece of a slope."""
    jumps, stairs = np.zeros(len(logs)), {}
    steps = sorted(steps, key=lambda each: each.last)
    indices = found.track.points.positions.searchsorted([x.last for x in steps], "right") - 1
    bounds = [0, *indices.tolist(), len(logs)]
    for step, first, index, end in zip(steps, bounds, bounds[1:], bounds[2:], strict=False):
        if (
            step.cause in ARTEFACTS
            or not step.error
            or is_sharp(logs, index, step.rise, first, end)
        ):
            jumps[index] += step.rise
        else:
            stairs[index] = step
    return jumps, stairs


def _shows(ramp: Ramp, values: Values) -> bool:
    """Whether the raw values show it. A flat series seems to climb while the others creep down."""
    before, after = (median(values[max(0, end - _BESIDE) : end + _BESIDE + 1]) for end in ramp[:2])
    return math.log(after / before) / ramp.size >= 0.5


def _beside(logs: Values, level: Values) -> Values:
    """The runner's level, if taking it out makes the series far calmer. It may hold a ramp too."""
    calmer = np.abs(np.diff(logs - level)).mean() < 0.75 * np.abs(np.diff(logs)).mean()
    return level if calmer else np.zeros(len(logs))
