"""The sizes of change that `doctor` states, held against planted changes."""

import math

import numpy as np
import pytest

from stepwatch.stats.pairs import Assumption, Pair, judge
from stepwatch.stats.sensitivity import POWER, PairNoise

NOISES = {
    "quiet": lambda random, shape: random.normal(0, 0.01, shape),
    "noisy": lambda random, shape: random.normal(0, 0.08, shape),
    "bursts": lambda random, shape: (
        random.normal(0, 0.02, shape) + 0.4 * (random.random(shape) < 0.15)
    ),
}


def share_found(noise, rounds, part=1.0, runners=12, seen=20):
    """Of planted changes, each `part` of the size that was stated from other pairs."""
    random, assumption, verdicts = np.random.default_rng(1), Assumption(0.03, two_speeds=True), []
    for _ in range(runners):
        pairs = np.exp(noise(random, (seen, 2))).tolist()
        stated = PairNoise(pairs, assumption).detectable(rounds, 0.05)
        fresh = np.exp(noise(random, (50, rounds, 2)) + np.array([0, part * math.log1p(stated)]))
        verdicts += [judge([Pair(*x) for x in p], assumption, 0.05).verdict for p in fresh.tolist()]
    return verdicts.count("higher") / len(verdicts)


@pytest.mark.parametrize(("kind", "rounds"), [("quiet", 2), ("noisy", 20), ("bursts", 20)])
def test_planted_changes_of_the_stated_size_are_found_and_much_smaller_ones_are_not(kind, rounds):
    assert share_found(NOISES[kind], rounds) > POWER - 0.07
    assert share_found(NOISES[kind], rounds, part=0.5, runners=4) < 0.5
