"""A store as one tidy table, a row for each value."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
import pandas as pd

from stepwatch.analysis.growth import families
from stepwatch.analysis.timeline import Timeline
from stepwatch.model.records import VALUE, unit_of
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.store.csv_text import marked
from stepwatch.store.files import drafted, remove_abandoned_drafts
from stepwatch.store.series import Series, Table

_OF_A_SERIES = ["machine", "env", "benchmark", "params", "version", "metric", "unit"]

_Cells = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The revisions' places in the table, the values, and when they were measured."""


def tidy_table(table: Table, timeline: Timeline) -> pd.DataFrame:
    """Each series is in the order of its revisions. Text is categorical, to save memory."""
    ordered = dict.fromkeys(timeline.in_order())
    rank = np.argsort([table.numbers[name] for name in ordered if name in table.numbers])
    labels, parts = [], [(np.zeros(0, np.int32), np.zeros(0), np.zeros(0, np.int64))]
    directions = []
    for series, params, metric, cells in _everything(table):
        kept = np.flatnonzero(np.isfinite(cells[1]))
        kept = kept[np.argsort(rank[cells[0][kept]])]
        parts.append((cells[0][kept], cells[1][kept], cells[2][kept]))
        row, unit = series.row, unit_of(series.benchmark, metric)
        text = msgspec.json.encode(params).decode()
        labels.append((*series.setting, row.benchmark, text, row.version, metric, unit))
        directions.append(metric in (VALUE, GROWTH) and series.benchmark.higher_is_better)
    owners = np.repeat(np.arange(len(labels), dtype=np.int32), [len(p[0]) for p in parts[1:]])
    revisions, values, started = (np.concatenate(column) for column in zip(*parts, strict=True))
    described = [timeline.revisions[name] for name in table.revisions]
    names = pd.DataFrame(labels, columns=_OF_A_SERIES, dtype="str")
    columns = {name: pd.Categorical(names[name]).take(owners) for name in _OF_A_SERIES}
    return pd.DataFrame(
        columns
        | {
            "revision": pd.Categorical([each.name for each in described]).take(revisions),
            "date": _times(np.array([each.date for each in described], np.int64)[revisions]),
            "measured": _times(started),
            "value": values,
            "higher_is_better": np.array(directions, np.bool_)[owners],
            "package": pd.Categorical([each.package or "" for each in described]).take(revisions),
        },
        copy=False,
    )


def write_csv(frame: pd.DataFrame, path: Path | None) -> str | None:
    """Returns the text if there is no path."""
    texts = {name: frame[name].map(marked) for name in (*_OF_A_SERIES, "revision", "package")}
    # Older Pythons leave a carriage return unquoted, and what follows it would begin a cell.
    risky = any("\r" in cell for column in texts.values() for cell in column.unique())
    options = {"index": False, "lineterminator": "\n"}
    options["quoting"] = csv.QUOTE_NONNUMERIC if risky else csv.QUOTE_MINIMAL
    if path is None:
        return str(frame.assign(**texts).to_csv(**options))
    with _opened(path) as file:
        frame.assign(**texts).to_csv(file, encoding="utf-8", **options)
    return None


def write_parquet(frame: pd.DataFrame, path: Path) -> None:
    with _opened(path) as file:
        file.write(frame.to_parquet(index=False))


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """By Python, since pyarrow takes only paths that are valid text."""
    remove_abandoned_drafts(path.parent)
    with drafted(path) as draft, draft.open("wb") as file:
        yield file


def _everything(table: Table) -> Iterator[tuple[Series, dict[str, str], str, _Cells]]:
    for series in table.all_series():
        yield from ((series, series.params, *each) for each in _metrics(series))
    for family in families(table):
        series = family.series
        yield series, family.params, GROWTH, (series.revisions, series.values, series.started)


def _metrics(series: Series) -> Iterator[tuple[str, _Cells]]:
    yield VALUE, (series.revisions, series.values, series.started)
    for counter in series.counters:
        yield counter, (series.revisions, series.counts(counter, series.revisions), series.started)


def _times(milliseconds: np.ndarray) -> pd.DatetimeIndex:
    moments = milliseconds.astype("datetime64[ms]")
    moments[milliseconds == 0] = np.datetime64("NaT")
    return pd.DatetimeIndex(moments, tz="UTC")
