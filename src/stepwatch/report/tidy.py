"""A store as one tidy table, a row for each value."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from stepwatch.analysis.growth import families
from stepwatch.analysis.timeline import Timeline
from stepwatch.model import VALUE
from stepwatch.report import wording
from stepwatch.stats.growth import GROWTH
from stepwatch.store.files import drafted
from stepwatch.store.table import Series, Table

_OF_A_SERIES = ["machine", "env", "benchmark", "params", "version", "metric", "unit"]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")

_Cells = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The revisions' places in the table, the values, and when they were measured."""


def tidy_table(table: Table, timeline: Timeline) -> pd.DataFrame:
    """Each series is in the order of its revisions. Text is categorical, to save memory."""
    ordered = dict.fromkeys(timeline.in_order())
    number = {name: i for i, name in enumerate(table.revisions)}
    rank = np.argsort([number[name] for name in ordered if name in number])
    labels, parts = [], [(np.zeros(0, np.int32), np.zeros(0), np.zeros(0, np.int64))]
    for series, params, metric, cells in _everything(table):
        kept = np.flatnonzero(np.isfinite(cells[1]))
        kept = kept[np.argsort(rank[cells[0][kept]])]
        parts.append((cells[0][kept], cells[1][kept], cells[2][kept]))
        row, unit = series.row, wording.unit_of(series, metric)
        text = msgspec.json.encode(params).decode()
        labels.append((*series.setting, row.benchmark, text, row.version, metric, unit))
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
        },
        copy=False,
    )


def write_csv(frame: pd.DataFrame, path: Path | None) -> str | None:
    """Returns the text if there is no path."""
    safe = frame.assign(**{n: frame[n].map(_as_text) for n in (*_OF_A_SERIES, "revision")})
    if path is None:
        return str(safe.to_csv(index=False, lineterminator="\n"))
    with drafted(path) as draft:
        safe.to_csv(draft, index=False, lineterminator="\n", compression=None)
    return None


def write_parquet(frame: pd.DataFrame, path: Path) -> None:
    with drafted(path) as draft:
        frame.to_parquet(draft, index=False)


def _everything(table: Table) -> Iterator[tuple[Series, dict[str, str], str, _Cells]]:
    for series in table.all_series():
        yield from ((series, series.params, *each) for each in _metrics(series, table))
    for family in families(table):
        series = family.series
        yield series, family.params, GROWTH, (series.revisions, series.values, series.started)


def _metrics(series: Series, table: Table) -> Iterator[tuple[str, _Cells]]:
    yield VALUE, (series.revisions, series.values, series.started)
    for counter in series.counters:
        counts = [series.counter(table.revisions[i], counter) for i in series.revisions.tolist()]
        yield counter, (series.revisions, np.array(counts, np.float64), series.started)


def _times(milliseconds: np.ndarray) -> pd.DatetimeIndex:
    moments = milliseconds.astype("datetime64[ms]")
    moments[milliseconds == 0] = np.datetime64("NaT")
    return pd.DatetimeIndex(moments, tz="UTC")


def _as_text(cell: str) -> str:
    """A spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
