"""How many calls asv put into one sample. It is read only on demand, as few steps need it."""

from contextlib import suppress

from stepwatch.model.records import Row
from stepwatch.store.asv.file_cells import FileCells
from stepwatch.store.limits import UNUSABLE


def calls_per_sample(cells: FileCells) -> dict[Row, tuple[int, float]]:
    """Each row's `stats_number` with its value, where the file has both."""
    found: dict[Row, tuple[int, float]] = {}
    # The file may be in format 1, or have changed since its cells were read.
    with suppress(*UNUSABLE):
        document = cells.read_again()
        column = document["result_columns"].index("stats_number")
        rows, values, end = cells.layout.rows, cells.values.tolist(), 0
        for width in filter(None, cells.layout.widths):
            start, end = end, end + width
            numbers = document["results"][rows[start].benchmark][column : column + 1]
            if numbers and isinstance(numbers[0], list):
                each = zip(rows[start:end], numbers[0], values[start:end], strict=False)
                found |= {
                    r: (n, t) for r, n, t in each if type(n) is int and 0 < n < 2**62 and t > 0
                }
    return found
