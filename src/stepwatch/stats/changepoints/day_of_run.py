"""Whether a step follows the day on which its points were measured, and not their order."""

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.changepoints.step import Step
from stepwatch.stats.robust import Values

_NEARBY = 30
_FEWEST_WITNESSES = 2


def follows_the_day(values: Values, batches: NDArray[np.intp], step: Step) -> bool:
    """`batches` are numbered in the order of time, with zero where that is not known.

    A witness lies on one side of the step, but was measured at the other's time and reads like it.
    """
    near = np.arange(max(0, step.index - _NEARBY), min(len(values), step.index + _NEARBY))
    levels = np.array([step.before, step.after, *values[near]])
    before, after, *scaled = np.log(levels) if levels.min() > 0 else levels
    share = (np.array(scaled) - before) / (after - before)
    reads_after = np.abs(share - 1) < 1 / 3
    known = (reads_after | (np.abs(share) < 1 / 3)) & (batches[near] > 0)
    near, reads_after = near[known], reads_after[known]
    earlier = near[~reads_after & (near < step.index)]
    later = near[reads_after & (near >= step.index)]
    if not (len(earlier) and len(later)) or batches[earlier[-1]] == batches[later[0]]:
        return False
    # The day lies between the step's two neighbours, whichever of them was measured first.
    time = batches * np.sign(batches[later[0]] - batches[earlier[-1]])
    when, first, last = time[near], time[earlier[-1]], time[later[0]]
    since = when >= np.unique(when[(first < when) & (when <= last)])[:, None]
    out_of_order = np.where(reads_after, near < earlier[-1], near > later[0])
    one_day_fits = (since == reads_after).all(axis=1).any()
    return bool(one_day_fits and out_of_order.sum() >= _FEWEST_WITNESSES)
