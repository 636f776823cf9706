"""A row's phases at each revision, as parts of the level that its chart shows."""

import numpy as np

from stepwatch.model.records import OTHER_PHASE, PHASE
from stepwatch.stats.robust import Values


def with_whole_phases(
    counts: dict[str, Values], values: Values, levels: Values
) -> dict[str, Values]:
    """Return the counters with their phases scaled. `values` are what was measured with them.

    Rounds that were stored without a remainder get one.
    """
    named = {
        name: x for name, x in counts.items() if name.startswith(PHASE) and name != OTHER_PHASE
    }
    if not named:
        return counts
    stacked = np.array([*named.values()])
    total = np.where(np.isnan(stacked).all(axis=0), np.nan, np.nansum(stacked, axis=0))
    stored = counts.get(OTHER_PHASE, np.full_like(total, np.nan))
    other = np.where(np.isnan(stored), np.maximum(values - total, 0), stored)
    with np.errstate(all="ignore"):
        scale = np.nan_to_num(levels / (total + other), nan=1, posinf=1)
    phases = {name: x * scale for name, x in (*named.items(), (OTHER_PHASE, other))}
    return phases | {name: x for name, x in counts.items() if name not in phases}
