"""How many calls asv put into one sample. It is read only on demand, as few steps need it."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from stepwatch.store.asv.file_cells import FileCells
from stepwatch.store.limits import UNUSABLE


def calls_per_sample(cells: FileCells) -> NDArray[np.float32]:
    """Each cell's `stats_number`, or NaN where the file has none."""
    found: list[object] = []
    # The file may be in format 1, or have changed since its cells were read.
    with suppress(*UNUSABLE):
        document = cells.read_again()
        column = document["result_columns"].index("stats_number")
        for width in filter(None, cells.layout.widths):
            row = document["results"][cells.layout.rows[len(found)].benchmark]
            numbers = row[column] if column < len(row) else None
            found += numbers if type(numbers) is list and len(numbers) == width else [None] * width
    calls = np.full(len(cells.values), np.nan, np.float32)
    calls[: len(found)] = [n if type(n) is int and 0 < n < 2**62 else np.nan for n in found]
    return calls
