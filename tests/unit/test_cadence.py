"""How many steps it takes to meet each recurring cost of a training loop."""

import numpy as np
import pytest

from stepwatch.stats.cadence import period_of


def steps(count, costs=(), hiccups=()):
    """Of 10 ms. A cost comes after every so many steps, and a hiccup after just one."""
    seconds = 0.01 * np.random.default_rng(0).lognormal(0, 0.1, count)
    for every, extra in costs:
        seconds[every - 1 :: every] += extra
    for step, extra in hiccups:
        seconds[step] += extra
    return seconds.tolist()


@pytest.mark.parametrize(
    ("seconds", "period"),
    [
        (steps(1000), 1),
        (steps(1000, [(10, 0.02)]), 10),
        (steps(1000, [(10, 0.02), (250, 0.5)]), 250),
        (steps(700, [(500, 1)]), 500),
        (steps(1000, [(400, 0.02)]), 1),
        (steps(1000, hiccups=[(0, 3), (1, 1)]), 1),
        (steps(1000, [(10, 0.02)], hiccups=[(200, 0.5)]), 10),
        (steps(700, hiccups=[(600, 0.2)]), 1),
        (steps(1000, [(300, 0.1)]), 300),
        ([], 1),
    ],
    ids=[
        "none",
        "logs",
        "checkpoints",
        "seen once",
        "trifle",
        "warm-up",
        "hiccup",
        "late",
        "small",
        "empty",
    ],
)
def test_the_period_is_that_of_the_rarest_cost_that_matters(seconds, period):
    assert period_of(seconds) == period
