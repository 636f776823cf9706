"""What size of change verdicts would find, given the noise of a revision paired with itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stepwatch.stats.pairs import Assumption, Pair, judge
from stepwatch.stats.robust import median

POWER = 0.9
"""How often a change of the stated size is found."""
FEWEST_PAIRS = 4

_TRIALS = 100
_HALVINGS = 8
_LARGEST = math.log(10)


@dataclass(frozen=True)
class PairNoise:
    pairs: Sequence[tuple[float, float]]
    """Pairs of positive values."""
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

        def is_found(size: float) -> bool:
            misses = 0
            for before, after in zip(levels - gaps / 2, levels + gaps / 2 + size, strict=True):
                pairs = list(map(Pair, np.exp(before).tolist(), np.exp(after).tolist()))
                misses += judge(pairs, self.assumption, threshold).verdict != "higher"
                if misses > round((1 - POWER) * _TRIALS):
                    return False
            return True

        low, high = max(math.log1p(threshold), 1e-3), _LARGEST
        if not is_found(high):
            return None
        for _ in range(_HALVINGS):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if is_found(middle) else (middle, high)
        return math.expm1(high)
