"""How slow the runner was at each point, as a logarithm.

Only its passing ups and downs are taken out, since a lasting step may be a commit that slowed the
whole suite. Anchors are never chained into a correction, so their errors cannot add up.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.changepoints.detector import find_steps
from stepwatch.stats.changepoints.step import Step
from stepwatch.stats.robust import Values, median, row_medians

FEWEST_WITNESSES = 3
"""With fewer other benchmarks, a step in one of them would pass for the runner's."""

BEYOND_ANY_RUNNER = math.log(2.5)

_MEMORY = 9
_FEWEST_BATCHES = 5
_NEARBY_BATCHES = 25
_BEYOND_BATCHES = 4  # In units of the usual jump from one batch to the next.


class Agreed(NamedTuple):
    level: Values
    """NaN where there are too few witnesses."""
    cohorts: NDArray[np.intp]
    """Levels compare only within a cohort: the positions that shared benchmarks link."""


def agreed_level(logs: Values) -> Agreed:
    """The level that benchmarks agree on. `logs` has a row for each, with NaN for gaps."""
    deviations, cohorts = _deviations(logs)
    enough = np.isfinite(deviations).sum(axis=1) > FEWEST_WITNESSES
    return Agreed(np.where(enough, row_medians(deviations), np.nan), cohorts)


def _deviations(logs: Values) -> tuple[Values, NDArray[np.intp]]:
    """Each value less its benchmark's recent runner-corrected median, and each column's cohort."""
    columns = np.ascontiguousarray(logs.T)
    deviations = np.full_like(columns, np.nan)
    recent = np.full((len(logs), _MEMORY), np.nan)
    seen = np.zeros(len(logs), np.intp)
    cohorts, cohort_of = np.zeros(len(columns), np.intp), np.zeros(len(logs), np.intp)
    for position, column in enumerate(columns):
        rows = np.flatnonzero(np.isfinite(column))
        off = deviations[position, rows] = column[rows] - row_medians(recent[rows])
        if (known := np.isfinite(off)).any():
            runner, cohort = median(off[known]), np.bincount(cohort_of[rows[known]]).argmax()
        else:
            deviations[position, rows] = runner = 0.0
            cohort = cohorts.max() + bool(len(rows))
        cohorts[position] = cohort_of[rows] = cohort
        recent[rows, seen[rows] % _MEMORY] = column[rows] - runner
        seen[rows] += 1
    return deviations, cohorts


class Lasting(NamedTuple):
    level: Values
    with_the_batch: NDArray[np.bool_]
    """Where it steps between two batches, by no more than batches differ."""


def lasting_part(logs: Values, batches: NDArray[np.intp]) -> Lasting:
    """A level without its passing ups and downs: the brief stays that came with a batch."""
    steps = find_steps(np.exp(logs))
    starts = [step.index for step in steps]
    strays = np.concatenate([np.abs(x - median(x)) for x in np.split(logs, starts)])
    brief = [len(np.unique(stay)) < _FEWEST_BATCHES for stay in np.split(batches, starts)]

    def comes_with_the_batch(step: Step, beside_a_brief_stay: bool) -> bool:
        nearby = strays[max(0, step.index - _NEARBY_BATCHES) : step.index + _NEARBY_BATCHES]
        # A runner that has strayed as far before can do so a few times running.
        by_chance = (
            batches[step.index - 1] != batches[step.index]
            and beside_a_brief_stay
            and abs(step.size) < 1.5 * nearby.max()
        )
        return by_chance or batches_explain(logs, batches, step)

    jumps, with_the_batch = np.zeros(len(logs)), np.zeros(len(logs), np.bool_)
    passing = np.zeros(len(logs), np.bool_)
    for step, stays in zip(steps, pairwise(brief), strict=True):
        if comes_with_the_batch(step, any(stays)):
            passing[step.index] = True
        else:
            jumps[step.index] = step.size
    for index, size in _steps_of_batches(logs - jumps.cumsum(), batches):
        if passing[index] or jumps[index]:
            jumps[index] += size
            with_the_batch[index] = passing[index]
    lasting = np.cumsum(jumps)
    return Lasting(lasting + median(logs - lasting), with_the_batch)


def _steps_of_batches(logs: Values, batches: NDArray[np.intp]) -> list[tuple[int, float]]:
    """Where the ups and downs go on around another level. A usual batch counts as one point."""
    starts = np.flatnonzero(np.diff(batches, prepend=-1))
    ends = np.append(starts[1:], len(logs))
    usual = round(median((ends - starts).astype(float)))
    pieces = np.concatenate(
        [np.arange(a, max(b - usual, a) + 1, usual) for a, b in zip(starts, ends, strict=True)]
    )
    levels = np.array([median(each) for each in np.split(logs, pieces[1:])])
    lasts = range(_FEWEST_BATCHES, len(levels) - _FEWEST_BATCHES + 1)
    return [(int(pieces[s.index]), s.size) for s in find_steps(np.exp(levels)) if s.index in lasts]


def batches_explain(logs: Values, batches: NDArray[np.intp], step: Step) -> bool:
    """Whether a step is only the next batch, in a series that jumps like that with every batch."""
    starts = np.flatnonzero(np.diff(batches, prepend=-1))
    at = int(np.abs(starts - step.index).argmin())
    if not (at and step.earliest <= starts[at] <= step.latest):
        return False
    first = max(0, at - _NEARBY_BATCHES)
    bounds = np.append(starts, len(logs))[first : at + _NEARBY_BATCHES + 1]
    # Where each point is a batch, the detector has already judged by the batches' scatter.
    if len(bounds) <= _FEWEST_BATCHES or bounds[-1] - bounds[0] < 1.5 * (len(bounds) - 1):
        return False
    levels = np.array([median(each) for each in np.split(logs, bounds)[1:-1]])
    jumps = np.abs(np.delete(np.diff(levels), at - first - 1))
    if abs(step.size) > _BEYOND_BATCHES * float(np.quantile(jumps, 0.68)):
        return False
    lasting = find_steps(np.exp(levels - median(levels)))
    return not any(
        s.index == at - first and math.copysign(1, s.size) * step.size > 0 for s in lasting
    )
