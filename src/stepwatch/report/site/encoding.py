"""Long columns travel as base64 of their bytes, which is smaller and far quicker than JSON."""

import numpy as np
from numpy.typing import ArrayLike

from stepwatch.model.records import JsonObject
from stepwatch.stats.robust import Values


def encoded(values: ArrayLike, width: int = 4) -> tuple[int, bytes]:
    with np.errstate(over="ignore"):
        return width, np.asarray(values, f"<f{width}").tobytes()


def encoded_cells(measured: Values, levels: Values, width: int = 4) -> JsonObject:
    """The levels go at full precision, as runs of equal values."""
    levels = levels.ravel()
    bits = levels.view(np.int64)  # So that NaN equals NaN.
    starts = np.flatnonzero(np.diff(bits, prepend=~bits[:1]))
    runs = {"starts": encoded(starts), "levels": encoded(levels[starts], 8)}
    return {"measured": encoded(measured, width), **runs}
