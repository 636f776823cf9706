"""Which rows of a benchmark differ only in their size."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from stepwatch.model.records import Benchmark, Row
from stepwatch.stats.growth.exponents import FEWEST_SIZES

T = TypeVar("T")

_WRAPPED = re.compile(r"(?:[\w.]+\()?['\"]?([^'\"()]+)['\"]?\)?")


def other_params(benchmark: Benchmark, row: Row) -> dict[str, str]:
    return {k: v for k, v in benchmark.named(row).items() if k != benchmark.size_param}


def family_row(benchmark: Benchmark, row: Row) -> Row:
    """With n in place of its size."""
    named = benchmark.named(row).items()
    return row._replace(params=tuple("n" if k == benchmark.size_param else v for k, v in named))


def by_size(
    things: Iterable[T], row_of: Callable[[T], tuple[Benchmark, Row]]
) -> list[dict[float, T]]:
    """A family for each set of the other parameters that has enough sizes, the smallest first."""
    families: dict[object, dict[float, T]] = defaultdict(dict)
    for thing in things:
        benchmark, row = row_of(thing)
        if not benchmark.size_param:
            continue
        size = _number(benchmark.named(row).get(benchmark.size_param, ""))
        if size is not None and size > 0:
            families[row[:2], benchmark.unit, *other_params(benchmark, row).values()][size] = thing
    return [dict(sorted(each.items())) for each in families.values() if len(each) >= FEWEST_SIZES]


def flaw_in_sizes(benchmark: Benchmark) -> str | None:
    """Why a benchmark that names its size has no growth."""
    name = benchmark.size_param
    if not name:
        return None
    opening = f"{benchmark.name} has no growth: its size_param {name!r}"
    offered = dict(zip(benchmark.param_names, benchmark.params, strict=False))
    if name not in offered:
        cure = (
            f"Use one of: {', '.join(offered)}." if offered else "Give it params and param_names."
        )
        return f"{opening} names no parameter. {cure}"
    if len({size for text in offered[name] if (size := _number(text)) and size > 0}) < FEWEST_SIZES:
        return (
            f"{opening} takes {', '.join(offered[name])}. "
            f"Give it at least {FEWEST_SIZES} positive numbers."
        )
    return None


def _number(text: str) -> float | None:
    """From a `repr`, such as 100, '100' or np.int64(100)."""
    match = _WRAPPED.fullmatch(text)
    try:
        number = float(match[1]) if match else math.nan
    except ValueError:
        return None
    return number if math.isfinite(number) else None
