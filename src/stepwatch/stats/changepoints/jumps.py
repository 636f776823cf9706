"""Jumps at the end of a series, which are too new to be called steps."""

import math

import numpy as np

from stepwatch.stats.changepoints import noise as noises
from stepwatch.stats.changepoints.exact import is_exact
from stepwatch.stats.changepoints.segments import SHORTEST_END
from stepwatch.stats.changepoints.step import LEAST_STEP, Step
from stepwatch.stats.robust import MAD_TO_SIGMA, Values, median

_FAR_OUT = 5


def suspect_step(values: Values, run_level: Values | None, since: int) -> Step | None:
    """Find a large recent jump that has too few points to be told from outliers."""
    recent = slice(max(since, len(values) - 30), None)
    if is_exact(values) or values[recent].min() <= 0:
        return None
    logs = np.log(values[recent])
    if len(values) < 2 * SHORTEST_END:
        jumps = np.diff(logs)
        index = int(np.abs(jumps).argmax()) + 1
        others = np.abs(np.delete(jumps, index - 1)).max(initial=LEAST_STEP * 2)
        size = float(jumps[index - 1])
        return _suspect(index, logs[index - 1], size) if abs(size) > _FAR_OUT * others else None
    if len(logs) < 2 * SHORTEST_END:
        return None
    if run_level is not None:
        runner = run_level[recent] - median(run_level[recent])
        logs -= noises.response_to(np.diff(runner), np.diff(logs)) * runner
    for count in range(SHORTEST_END - 1, 0, -1):
        level = median(logs[:-count])
        usual, last = np.abs(logs[:-count] - level), logs[-count:] - level
        limit = max(_FAR_OUT * MAD_TO_SIGMA * median(usual), float(usual.max()), LEAST_STEP)
        if (last > limit).all() or (last < -limit).all():
            return _suspect(len(values) - count, level, median(last))
    return None


def _suspect(index: int, level: float, size: float) -> Step:
    before, after = math.exp(level), math.exp(level + size)
    return Step(index, after / before, None, before, after, index, index, size, math.inf)
