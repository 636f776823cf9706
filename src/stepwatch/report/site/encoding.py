"""Long columns travel as base64 of their bytes, which is smaller and far quicker than JSON."""

import numpy as np
from numpy.typing import ArrayLike

from stepwatch.model.records import JsonObject
from stepwatch.stats.robust import Values


def encoded(values: ArrayLike, width: int = 4) -> tuple[int, bytes] | tuple[int, bytes, bytes]:
    """Return the width of a float in bytes, and the floats.

    Where most repeat, as levels and counts do, each run goes once, and the runs' ends follow.
    """
    with np.errstate(over="ignore"):
        flat = np.asarray(values, f"<f{width}").ravel()
    bits = flat.view(f"<i{width}")  # So that NaN equals NaN.
    is_last = np.append(bits[1:] != bits[:-1], True)
    if 2 * np.count_nonzero(is_last) >= len(flat):
        return width, flat.tobytes()
    return width, flat[is_last].tobytes(), (np.flatnonzero(is_last) + 1).astype("<u4").tobytes()


def encoded_cells(measured: Values, levels: Values, width: int = 4) -> JsonObject:
    """The levels go at full precision, so that they print as they do everywhere else."""
    return {"measured": encoded(measured, width), "levels": encoded(levels, 8)}
