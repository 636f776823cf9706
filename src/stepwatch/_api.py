"""The public functions. Each imports what it needs when called, so that start-up is quick."""

import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from stepwatch.stats.robust import Values


@dataclass(frozen=True, kw_only=True)
class Change:
    """A step in one series."""

    index: int
    """The first changed point, counting from 0."""
    ratio: float
    """After / before. Infinite where before is zero."""
    interval: tuple[float, float] | None
    """For the ratio, at 99 %. None where a noisy series has values that are not positive."""
    before: float
    after: float


def find_changes(
    values: Iterable[float | None], run_level: Iterable[float | None] | None = None
) -> list[Change]:
    """The steps in one series, by the detector that `stepwatch detect` uses.

    `run_level` says for each point how slow the runner was, as a factor such as 1.2. What it
    explains is no change. None, NaN and infinity are gaps, in both.
    """
    import numpy as np

    from stepwatch.stats.changepoints.detector import find_steps

    series = _numbers("values", values)
    known = np.flatnonzero(np.isfinite(series))
    runner = None
    if run_level is not None:
        factors = _numbers("run_level", run_level)
        if len(factors) != len(series):
            raise ValueError(f"run_level has {len(factors)} points, and values has {len(series)}")
        if (factors <= 0).any():
            raise ValueError("run_level must be positive: it is a factor, such as 1.2")
        if (given := np.flatnonzero(np.isfinite(factors))).size:
            runner = np.interp(known, given, np.log(factors[given]))
    return [
        Change(
            index=int(known[step.index]),
            ratio=float(np.copysign(np.inf, step.size)) if step.ratio is None else step.ratio,
            interval=step.interval,
            before=step.before,
            after=step.after,
        )
        for step in find_steps(series[known], runner)
    ]


def load_results(path: str | os.PathLike[str]) -> "pd.DataFrame":
    """An asv or stepwatch results folder as a tidy table, one row a value.

    A file that cannot be read gets a warning, and the rest is read.
    """
    from stepwatch.jobs.detect import Results
    from stepwatch.report.export import tidy_table
    from stepwatch.store.store import Store

    table, timeline = Results(Store(Path(path), may_fork=False)).read()
    for file in table.history.skipped_files:
        warnings.warn(f"Could not read all of {file.path}: {file.reason}", stacklevel=2)
    return tidy_table(table, timeline)


def _numbers(name: str, given: Iterable[float | None]) -> "Values":
    import numpy as np

    try:
        listed = given if hasattr(given, "__array__") else list(given)
        numbers: Values = np.ma.filled(np.ma.array(listed, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a sequence of numbers: {error}") from None
    if numbers.ndim != 1:
        raise ValueError(f"{name} must be one series, but has the shape {numbers.shape}")
    return numbers
