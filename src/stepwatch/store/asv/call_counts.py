"""How many calls asv put into one sample. It is read only on demand, as few steps need it."""

from contextlib import suppress

import msgspec
import numpy as np
from numpy.typing import NDArray

from stepwatch.store.asv.file_cells import FileCells
from stepwatch.store.limits import UNUSABLE, read_bounded


class _File(msgspec.Struct, gc=False):
    result_columns: list[str]
    results: dict[str, list[msgspec.Raw]]
    """Undecoded, since one column is wanted of files that hold many thousands of numbers."""


def calls_per_sample(cells: FileCells) -> NDArray[np.float32]:
    """Each cell's `stats_number`, or NaN where the file has none."""
    found: list[object] = []
    # The file may be in format 1, or have changed since its cells were read.
    with suppress(*UNUSABLE):
        content = read_bounded(cells.path) if cells.path else b""
        file = msgspec.json.decode(_finite(content), type=_File)
        column = file.result_columns.index("stats_number")
        for width in filter(None, cells.layout.widths):
            name = cells.layout.rows[len(found)].benchmark
            row = file.results[_finite(name.encode()).decode()]
            numbers = msgspec.json.decode(row[column]) if column < len(row) else None
            found += numbers if type(numbers) is list and len(numbers) == width else [None] * width
    calls = np.full(len(cells.values), np.nan, np.float32)
    calls[: len(found)] = [n if type(n) is int and 0 < n < 2**62 else np.nan for n in found]
    return calls


def _finite(text: bytes) -> bytes:
    """With zeros for asv's bare NaN and Infinity, which are no JSON."""
    return text.replace(b"NaN", b"0").replace(b"Infinity", b"0")
