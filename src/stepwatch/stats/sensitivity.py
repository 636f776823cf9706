"""What size of change verdicts would find, given the noise of a revision paired with itself."""

import math
from dataclasses import dataclass

import numpy as np

from stepwatch.stats.compare import Assumption, Pairs, compare_neighbours
from stepwatch.stats.robust import median

POWER = 0.9
"""How often a change of the stated size is found."""
FEWEST_PAIRS = 4

_TRIALS = 300
_LARGEST = math.log(10)


@dataclass(frozen=True)
class Noise:
    pairs: Pairs
    """Of positive values."""
    assumption: Assumption

    @property
    def scatter(self) -> float:
        """By how much the two rounds of a pair typically differ."""
        return math.expm1(median(np.abs(np.diff(np.log(self.pairs)).ravel())))

    def detectable(self, rounds: int, threshold: float) -> float | None:
        """The smallest relative increase that this many rounds call a change, at `POWER`.

        None if not even a tenfold one would do, as with two rounds on a noisy runner.
        """
        random = np.random.default_rng(0)
        logs = np.log(self.pairs)
        drawn = random.integers(len(logs), size=(_TRIALS, rounds))
        levels, gaps = logs.mean(axis=1)[drawn], np.diff(logs).ravel()[drawn]
        # Either round could have come first, and a few pairs can look quiet by luck.
        gaps *= random.choice([-1, 1], size=gaps.shape)
        gaps *= np.sqrt(len(logs) / random.chisquare(len(logs), size=(_TRIALS, 1)))
        trials = np.exp(np.stack([levels - gaps / 2, levels + gaps / 2], axis=-1)).tolist()
        visible = self.assumption.resolution / math.exp(logs.mean())
        least = math.log1p(max(threshold, visible))
        # A real change would add to the size that a trial finds, and leave its margin as it is.
        found = (compare_neighbours([trial], self.assumption, threshold)[0] for trial in trials)
        lacking = [max(least, each.margin) - each.size for each in found]
        size = float(np.quantile(lacking, POWER))
        return math.expm1(size) if size < _LARGEST else None
