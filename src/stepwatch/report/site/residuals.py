"""What is left of a sheet's stored times once the levels are taken out: runner and noise."""

import math
from collections.abc import Iterable
from itertools import compress

import numpy as np

from stepwatch.analysis.detect.runner_speed import is_timed
from stepwatch.report.site.sheets import Sheet, is_on_gpu
from stepwatch.stats.robust import MAD_TO_SIGMA, Values, median, row_medians

_RECENT = 30
_FEWEST_ROWS = 4


class Residuals:
    def __init__(self, sheet: Sheet) -> None:
        timed = [each for each in sheet.fits if is_timed(each)]
        rows = [sheet.rows[each] for each in timed]
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(sheet.cells[rows] / sheet.levels[rows])
        logs[~np.isfinite(logs)] = np.nan
        jumps = [np.abs(np.diff(each[~np.isnan(each)])) for each in logs[:, sheet.watched]]
        is_current = (len(sheet.revisions) - sheet.ends[each] <= _RECENT for each in timed)
        self.noise = _scatter(each[-_RECENT:] for each in compress(jumps, is_current))
        """The relative scatter of one stored time of late, in the median row."""
        self.usual_noise = _scatter(jumps)
        """The same over all of the sheet."""
        telling = logs[[not (is_on_gpu(each) or sheet.is_exact(each)) for each in timed]].T
        enough = np.isfinite(telling).sum(axis=1) >= _FEWEST_ROWS
        self.slowness = np.full(len(sheet.revisions), np.nan)
        """The runner's in each column, with 1 for its usual speed. NaN where too few rows tell."""
        self.slowness[enough] = np.exp(row_medians(telling[enough]))


def _scatter(jumps: Iterable[Values]) -> float | None:
    scatters = [median(each) * MAD_TO_SIGMA / math.sqrt(2) for each in jumps if len(each) > 3]
    return median(np.array(scatters)) if scatters else None
