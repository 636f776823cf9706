"""Anyone may have written a store. These bound what reading it can cost; each raises ValueError."""

import codecs
import math
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec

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
LONGEST_SECONDS = 1e9
EARLIEST, LATEST = -(10**13), 10**14

Moment = Annotated[int, msgspec.Meta(ge=EARLIEST, le=LATEST)]
Axes = Sequence[Sequence[str]]

UNDECODABLE = (ValueError, RecursionError)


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
        self._cells += count
        self._text += count * (len(benchmark) + sum(max(map(len, x), default=0) for x in axes))
        if self._cells > MOST_CELLS:
            raise ValueError(f"it has over {MOST_CELLS:,} combinations of parameters in all")
        if self._text > MOST_LABEL_TEXT:
            raise ValueError(f"its rows' names take over {MOST_LABEL_TEXT:,} characters in all")
