"""Anyone may have written a store. These bound what reading it can cost; each raises ValueError."""

import codecs
import math
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from stepwatch.model.records import Benchmark

LARGEST_FILE = 64_000_000
LARGEST_LOG = 256_000_000
DEEPEST = 200
MOST_PARAMETERS = 64
MOST_COMBINATIONS = 100_000
MOST_CELLS = 250_000
MOST_LABEL_TEXT = 50_000_000
MOST_SHARDS = 10_000
LARGEST_VALUE = 1e100
"""Beyond it a value counts as infinite, so that sums and squares never overflow."""

Axes = Sequence[Sequence[str]]

UNDECODABLE = (ValueError, RecursionError)
UNUSABLE = (*UNDECODABLE, OSError, TypeError, LookupError, AttributeError, OverflowError)


def read_bounded(path: Path, largest: int = LARGEST_FILE) -> bytes:
    """As UTF-8 with no BOM, however an editor or a shell saved it."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not an ordinary file")
    check_size(status.st_size, largest)
    with path.open("rb") as file:
        content = file.read(status.st_size)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16").encode()
    return content.removeprefix(codecs.BOM_UTF8)


def check_size(size: int, largest: int = LARGEST_FILE) -> None:
    if size > largest:
        raise ValueError(f"it is larger than {largest // 1_000_000} MB")


def check_nesting(document: object) -> None:
    level = [document]
    for _ in range(DEEPEST + 1):
        level = [each for each in level if isinstance(each, (dict, list, tuple))]
        if not level:
            return
        level = [x for each in level for x in (each.values() if isinstance(each, dict) else each)]  # type: ignore[attr-defined]
    raise ValueError(f"it is nested more than {DEEPEST} deep")


def count_combinations(axes: Axes) -> int:
    if len(axes) > MOST_PARAMETERS:
        raise ValueError(f"it has over {MOST_PARAMETERS} parameters")
    if (count := math.prod(map(len, axes))) > MOST_COMBINATIONS:
        raise ValueError(f"it has over {MOST_COMBINATIONS:,} combinations of parameters")
    return count


class Allowance:
    """Of one file, in which a few bytes of parameters can stand for very many cells."""

    def __init__(self) -> None:
        self._cells = self._text = 0

    def spend(self, benchmark: str, axes: Axes) -> None:
        count = count_combinations(axes)
        cells = self._cells + count
        label = len(benchmark) + sum(max(map(len, axis), default=0) for axis in axes)
        text = self._text + count * label
        if cells > MOST_CELLS:
            raise ValueError(f"it has over {MOST_CELLS:,} combinations of parameters in all")
        if text > MOST_LABEL_TEXT:
            raise ValueError(f"its rows' names take over {MOST_LABEL_TEXT:,} characters in all")
        self._cells, self._text = cells, text


def oversized(suite: Iterable[Benchmark]) -> dict[str, str]:
    """The benchmarks that no result file could hold, by name, with the reason.

    They are neither measured nor enumerated. Where only the sum is too much, they are the largest.
    """
    allowance, reasons = Allowance(), {}
    for benchmark in sorted(suite, key=lambda each: math.prod(map(len, each.params))):
        try:
            check_nesting([[[benchmark.asv]]])  # As deep as it lies in a log.
            allowance.spend(benchmark.name, benchmark.params)
        except ValueError as error:
            reasons[benchmark.name] = str(error)
    return reasons


def without_oversized_grids(suite: Sequence[Benchmark]) -> tuple[Benchmark, ...]:
    """A stored benchmark that is too large loses its parameters' values, and keeps the rest."""
    refused = oversized(suite)
    return tuple(replace(each, params=()) if each.name in refused else each for each in suite)
