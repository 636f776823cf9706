"""A series as a word-sized SVG, which needs no script."""

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from stepwatch.report.site.sheets import FAILED
from stepwatch.stats.robust import Values

_WIDTH, _HEIGHT, _MARGIN = 200, 60, 6
_LEAST_SPAN = 0.25  # Of the largest value. A calm series must look calm.


def sparkline(
    values: Values, step: int | None = None, measured: Values | None = None, most_points: int = 40
) -> Markup:
    """Draw a series over what was `measured`, stressing what follows the column `step`.

    Failures are ticks at the bottom.
    """
    columns, failed = np.flatnonzero(np.isfinite(values)), np.flatnonzero(values == FAILED)
    both = [*columns[:1].tolist(), *columns[-1:].tolist(), *failed.tolist()]
    if not both:
        return Markup()
    first, extent = min(both), max(both) - min(both)

    def across(x: NDArray[np.intp]) -> list[int]:
        return ((x - first) * _WIDTH // extent).tolist() if extent else [_WIDTH // 2] * len(x)

    paths = []
    if len(columns):
        cut = len(columns) if step is None else int(columns.searchsorted(step))
        kept = _thinned(len(columns), cut, most_points)
        columns, cut = columns[kept], int(kept.searchsorted(cut))
        y = np.array([values[columns], (values if measured is None else measured)[columns]])
        x, (level, behind) = across(columns), _heights(y)
        if behind != level:
            paths.append(_path(x, behind, "measured"))
        if cut:
            paths.append(_path(x[:cut], level[:cut], "before"))
        if x[cut:]:
            paths.append(_path(x[max(0, cut - 1) :], level[max(0, cut - 1) :], "after"))
    if len(failed):
        ticks = "".join(f"M{x} {_HEIGHT}v-12" for x in sorted({x // 2 * 2 for x in across(failed)}))
        paths.append(f'<path class="failed" d="{ticks}"/>')
    box = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none"'
    return Markup(f'<svg class="spark" {box} aria-hidden="true">{"".join(paths)}</svg>')


def _heights(y: Values) -> list[list[int]]:
    """For a row of values and a row of measurements, whose outliers do not set the scale."""
    values, measured = y.tolist()
    outliers = len(measured) // 10
    shown = [*values, *sorted(measured)[outliers : len(measured) - outliers]]
    low, high = min(shown), max(shown)
    span = max(high - low, _LEAST_SPAN * max(abs(low), abs(high))) or 1
    heights = _HEIGHT / 2 - (y - (low + high) / 2) / span * (_HEIGHT - 2 * _MARGIN)
    return list(heights.clip(0, _HEIGHT).round().astype(int).tolist())


def _thinned(count: int, cut: int, most: int) -> NDArray[np.intp]:
    """Evenly spaced ones among `count` points, with the last and those on both sides of `cut`."""
    spaced = range(0, count, -(-count // most))
    return np.array(sorted({*spaced, max(cut - 1, 0), min(cut, count - 1), count - 1}))


def _path(x: list[int], y: list[int], kind: str) -> str:
    """Points within a flat stretch are left out."""
    last = len(x) - 1
    points = (
        f"{x[i]} {y[i]}"
        for i in range(len(x))
        if i in (0, last) or not y[i - 1] == y[i] == y[i + 1]
    )
    return f'<path class="{kind}" d="M{" ".join(points)}h0"/>'
