"""A series as a word-sized SVG, which needs no script."""

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from stepwatch.report.site.sheets import FAILED
from stepwatch.stats.robust import row_medians

_WIDTH, _HEIGHT, _MARGIN = 200, 60, 6
_MOST_POINTS = 40
_LEAST_SPAN = 0.25  # Of the largest value. A calm series must look calm.


def sparkline(cells: NDArray[np.floating], step: int | None = None) -> Markup:
    """Draw a series, stressing what follows the column `step`. Failures are ticks at the bottom."""
    columns, failed = np.flatnonzero(np.isfinite(cells)), np.flatnonzero(cells == FAILED)
    if not len(columns) + len(failed):
        return Markup()
    both = np.concatenate([columns, failed])
    first, extent = int(both.min()), int(np.ptp(both))

    def across(x: NDArray[np.floating] | NDArray[np.intp]) -> list[int]:
        shares = (x - first) / extent if extent else np.full(len(x), 0.5)
        return [round(each) for each in (shares * _WIDTH).tolist()]

    paths = []
    if len(columns):
        cut = len(columns) if step is None else int(np.searchsorted(columns, step))
        run = -(-len(columns) // _MOST_POINTS)
        sides = [_thinned(part, cells[part], run) for part in (columns[:cut], columns[cut:])]
        x, y = np.concatenate(sides, axis=1)
        low, high = y.min(), y.max()
        span = max(high - low, _LEAST_SPAN * max(abs(low), abs(high))) or 1
        heights = _HEIGHT / 2 - (y - (low + high) / 2) / span * (_HEIGHT - 2 * _MARGIN)
        points = [f"{a} {b:.0f}" for a, b in zip(across(x), heights.tolist(), strict=True)]
        cut = sides[0].shape[1]
        if points[:cut]:
            paths.append(f'<path d="M{" ".join(points[:cut])}h0"/>')
        if points[cut:]:
            paths.append(f'<path class="after" d="M{" ".join(points[max(0, cut - 1) :])}h0"/>')
    if len(failed):
        ticks = "".join(f"M{x} {_HEIGHT}v-12" for x in sorted({x // 2 * 2 for x in across(failed)}))
        paths.append(f'<path class="failed" d="{ticks}"/>')
    box = f'viewBox="0 0 {_WIDTH} {_HEIGHT}" preserveAspectRatio="none"'
    return Markup(f'<svg class="spark" {box} aria-hidden="true">{"".join(paths)}</svg>')


def _thinned(x: NDArray[np.intp], y: NDArray[np.floating], run: int) -> NDArray[np.float64]:
    """The medians of each `run` points, as a row of x and a row of y."""
    padded = np.full((2, -(-len(x) // run) * run), np.nan)
    padded[:, : len(x)] = x, y
    return row_medians(padded.reshape(-1, run)).reshape(2, -1)
