"""How slow the runner was at each point, as a logarithm. See docs/detection.md."""

import math

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.changepoints.detector import find_steps
from stepwatch.stats.changepoints.step import Step
from stepwatch.stats.robust import Values, median, row_medians

FEWEST_WITNESSES = 3
"""With fewer other benchmarks, a step in one of them would pass for the runner's."""

_MEMORY = 9
_FEWEST_BATCHES = 5
_NEARBY_BATCHES = 25
_BEYOND_BATCHES = 4  # In units of the usual jump from one batch to the next.


class Witnesses:
    """The level that benchmarks agree on. `logs` has a row for each, with NaN for gaps."""

    def __init__(self, logs: Values) -> None:
        self._deviations, self.restarts = _deviations(logs)
        """The positions where every benchmark is new, across which levels cannot be compared."""
        self._ordered = np.sort(self._deviations, axis=0)
        self._counts = np.isfinite(self._ordered).sum(axis=0)

    def level(self) -> Values:
        return np.where(self._counts > FEWEST_WITNESSES, row_medians(self._ordered.T), np.nan)

    def level_without(self, row: int) -> Values:
        own, columns = self._deviations[row], np.arange(len(self._counts))
        others = self._counts - np.isfinite(own)
        middles = []
        for rank in ((others - 1) // 2, others // 2):
            rank = np.clip(rank, 0, len(self._ordered) - 1)
            passed = self._ordered[rank, columns] >= own
            middles.append(
                self._ordered[np.minimum(rank + passed, len(self._ordered) - 1), columns]
            )
        return np.where(self._counts > FEWEST_WITNESSES, (middles[0] + middles[1]) / 2, np.nan)


def _deviations(logs: Values) -> tuple[Values, list[int]]:
    """Each value less its benchmark's recent runner-corrected median, and the restarts."""
    columns = np.ascontiguousarray(logs.T)
    deviations = np.full_like(columns, np.nan)
    recent = np.full((len(logs), _MEMORY), np.nan)
    seen = np.zeros(len(logs), np.intp)
    runner, restarts = 0.0, []
    for position, column in enumerate(columns):
        rows = np.flatnonzero(np.isfinite(column))
        off = deviations[position, rows] = column[rows] - row_medians(recent[rows])
        if len(off := off[np.isfinite(off)]):
            runner = median(off)
        elif len(rows):
            deviations[position, rows] = runner
            restarts.append(position)
        recent[rows, seen[rows] % _MEMORY] = column[rows] - runner
        seen[rows] += 1
    return deviations.T, restarts


def lasting_part(level: Values, batches: NDArray[np.intp]) -> Values:
    """The steps in a level that are more than the runner's ups and downs. NaN is a gap."""
    known = np.flatnonzero(np.isfinite(level))
    if not len(known):
        return np.zeros(len(level))
    logs, batches, jumps = level[known], batches[known], np.zeros(len(level))
    steps = find_steps(np.exp(logs))
    bounds = [0, *(step.index for step in steps), len(logs)]
    passing = np.concatenate([np.abs(x - median(x)) for x in np.split(logs, bounds[1:-1])])
    for step, start, end in zip(steps, bounds, bounds[2:], strict=False):
        sides = batches[start : step.index], batches[step.index : end]
        nearby = passing[max(0, step.index - _NEARBY_BATCHES) : step.index + _NEARBY_BATCHES]
        # A runner that has strayed as far before can do so a few times running.
        by_chance = (
            sides[0][-1] != sides[1][0]
            and min(len(np.unique(side)) for side in sides) < _FEWEST_BATCHES
            and abs(step.size) < 1.5 * nearby.max()
        )
        if not (by_chance or batches_explain(logs, batches, step)):
            jumps[known[step.index]] = step.size
    lasting = np.cumsum(jumps)
    return lasting + median(logs - lasting[known])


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
