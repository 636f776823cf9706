"""Whether a step follows the day on which its points were measured, and not their order."""

import numpy as np
from numpy.typing import NDArray

from stepwatch.stats.changepoints.step import Step
from stepwatch.stats.robust import Values

_NEARBY = 30
_FEWEST_WITNESSES = 2
_FEWEST_ON_A_SIDE = 3
_WITNESSES_PER_STRAY = 8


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
    reads_after, lies_after, when = (
        reads_after[known],
        near[known] >= step.index,
        batches[near[known]],
    )
    own_before, own_after = when[~reads_after & ~lies_after], when[reads_after & lies_after]
    if not (len(own_before) and len(own_after)) or own_before[-1] == own_after[0]:
        return False
    # The day lies between the step's two neighbours, whichever of them was measured first.
    sign = np.sign(own_after[0] - own_before[-1])
    when, first, last = when * sign, own_before[-1] * sign, own_after[0] * sign
    since = when >= np.unique(when[(first < when) & (when <= last)])[:, None]
    best = since[(since != reads_after).sum(axis=1).argmin()]
    witnesses = int(((best == reads_after) & (best != lies_after)).sum())
    return bool(
        witnesses >= _FEWEST_WITNESSES
        and min(best.sum(), (~best).sum()) >= _FEWEST_ON_A_SIDE
        and (best != reads_after).sum() <= witnesses // _WITNESSES_PER_STRAY
    )
