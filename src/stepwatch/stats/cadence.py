"""How many steps of a training loop it takes to meet each of its recurring costs."""

from collections.abc import Sequence

import numpy as np

_WARMING_STEPS = 2
_LEAST_SHARE, _LARGE_SHARE = 0.02, 0.08
_LEEWAY = 0.2
_MOST_COSTS = 500


def period_of(steps: Sequence[float]) -> int:
    """The longest distance between costly steps that matter, given each step's seconds. At least 1.

    A costly step takes twice the usual time or more. It matters if it adds 2 % to the steps since
    the last one like it, and comes again after just as many. A machine's hiccups seldom do. One
    that adds 8 % need only come again about as soon, or be too late for that to show.
    """
    if len(steps) <= _WARMING_STEPS:
        return 1
    usual = float(np.median(steps))
    excess = np.asarray(steps) - usual
    excess[:_WARMING_STEPS] = 0
    costly = np.flatnonzero(excess >= usual)
    period = 1
    for step in costly[np.argsort(-excess[costly])[:_MOST_COSTS]].tolist():
        peers = costly[excess[costly] >= excess[step] / 2]
        gap = step - int(peers[peers < step].max(initial=-1))
        lateness = np.abs(peers - step - gap).min() / gap
        may_recur = lateness <= _LEEWAY or step + (1 + _LEEWAY) * gap >= len(steps)
        share = excess[step] / (gap * usual)
        if (share >= _LARGE_SHARE and may_recur) or (share >= _LEAST_SHARE and not lateness):
            period = max(period, gap)
    return period
