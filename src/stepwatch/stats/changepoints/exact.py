"""Steps in a series that has no noise, such as a count."""

import math

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.changepoints.segments import SHORTEST_END
from stepwatch.stats.changepoints.step import Step
from stepwatch.stats.robust import Values


def is_exact(values: Values) -> bool:
    """Whether most values repeat the one before, with few blips such as a coarse timer gives."""
    moves = np.flatnonzero(_differ(values[1:], values[:-1])) + 1
    if 2 * len(moves) > len(values) - 1:
        return False
    back_again = ~_differ(values[moves[1:]], values[moves[:-1] - 1])
    blips = int((back_again & (np.diff(moves) < SHORTEST_END)).sum())
    counts = bool((values == np.round(values)).all())
    return blips <= (2 + len(values) // 15 if counts else 1 + len(values) // 50)


def _follows(run_level: Values | None, step: Step) -> bool:
    jump = 0 if run_level is None else run_level[step.index] - run_level[step.index - 1]
    return bool(0.8 < jump / step.size < 1.25)


def _differ(one: Values, other: Values) -> NDArray[np.bool_]:
    return np.abs(one - other) > 1e-9 * np.abs(one)


def exact_steps(values: Values, run_level: Values | None) -> list[Step]:
    steps = []
    for index in (np.flatnonzero(_differ(values[1:], values[:-1])) + 1).tolist():
        before, after = float(values[index - 1]), float(values[index])
        ratio = after / before if before else None
        if before > 0 and after > 0:
            size = math.log(after) - math.log(before)
        else:
            size = (after - before) / (abs(before) or abs(after))
        interval = None if ratio is None else (ratio, ratio)
        steps.append(Step(index, ratio, interval, before, after, index, index, size, 0.0))
    return [step for step in steps if not _follows(run_level, step)]
