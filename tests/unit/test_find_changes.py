"""The detector, through the public function."""

import math

import numpy as np
import pandas as pd
import pytest

from stepwatch import find_changes
from stepwatch.stats.changepoints.detector import find_steps

COUNT = 200
X = np.arange(COUNT)


def sticky(random):
    states = [0]
    for chance in random.random(COUNT - 1):
        states.append(chance > 0.3 if states[-1] else chance < 0.15)
    return np.array(states, float)


NOISES = {
    "plain": lambda r: r.normal(0, 0.02, COUNT),
    "outliers": lambda r: (
        r.normal(0, 0.01, COUNT) + (r.random(COUNT) < 0.06) * r.uniform(0.3, 1, COUNT)
    ),
    "two levels": lambda r: r.normal(0, 0.01, COUNT) + (r.random(COUNT) < 0.3) * 0.2,
    "two levels that last": lambda r: r.normal(0, 0.01, COUNT) + sticky(r) * 0.2,
    "drift": lambda r: r.normal(0, 0.01, COUNT) + X / COUNT * 0.4,
    "growing noise": lambda r: r.normal(0, 1, COUNT) * np.where(X < 150, 0.01, 0.12),
}


def indexes(*arguments):
    return [change.index for change in find_changes(*arguments)]


@pytest.mark.parametrize("noise", NOISES)
def test_noise_is_seldom_a_change_and_a_step_within_it_is_found(noise):
    histories = [NOISES[noise](np.random.default_rng(seed)) for seed in range(30)]
    assert sum(bool(find_changes(np.exp(logs))) for logs in histories) <= 3
    found = [find_changes(np.exp(logs) * np.where(X < 80, 1, 1.6)) for logs in histories]
    ratios = [change.ratio for each in found for change in each if abs(change.index - 80) <= 2]
    assert len(ratios) >= 28
    # Where each level lasts a while, the step may be measured from the one to the other.
    assert sum(abs(ratio - 1.6) < 0.08 for ratio in ratios) >= (22 if "last" in noise else 27)


def test_intervals_hold_the_true_ratio():
    covered = 0
    for seed in range(200):
        logs = np.random.default_rng(seed).normal(0, 0.03, 60)
        (change, *_) = find_changes(np.exp(logs) * np.where(X[:60] < 35, 1, 1.3))
        covered += change.interval[0] < 1.3 < change.interval[1]
        assert change.interval[1] / change.interval[0] < 1.12
    assert covered >= 190


def test_with_no_least_step_any_plain_step_is_found():
    values = np.random.default_rng(0).normal(1, 0.0005, COUNT) * np.where(X < 80, 1, 1.005)
    assert [step.index for step in find_steps(values, least_step=0)] == [80]
    assert find_steps(np.where(X % 3, 0.010, 0.011), least_step=0) == []


@pytest.mark.parametrize("factor", [1.3, 2, 10])
def test_three_points_make_a_step_and_two_may_be_outliers(factor):
    values = np.random.default_rng(0).normal(1, 0.01, 43)
    values[40:] *= factor
    assert indexes(values[41::-1]) == []
    assert [indexes(values[:count]) for count in (41, 42, 43)] == [[], [], [40]]


def test_an_exact_series_flags_at_once():
    (change,) = find_changes([1000, 1000, 1000, 1001])
    assert (change.index, change.ratio, change.interval) == (3, 1.001, (1.001, 1.001))
    assert indexes([7] * 10 + [9] + [7] * 10) == [10, 11]


def test_a_count_stays_exact_through_two_quick_reverts():
    assert indexes([7] * 8 + [9] + [7] * 8 + [12, 12] + [7] * 8) == [8, 9, 17, 19]


def test_a_coarse_timer_is_not_exact():
    assert indexes(np.where(np.random.default_rng(0).random(COUNT) < 0.15, 0.011, 0.010)) == []


def test_zero_and_negative_values():
    assert [(c.index, c.ratio) for c in find_changes([0] * 5 + [3] * 5 + [0])] == [
        (5, math.inf),
        (10, 0),
    ]
    noise = np.random.default_rng(0).normal(0, 0.1, 60)
    assert indexes(noise) == indexes(noise - 5) == indexes([0] * 20) == []
    assert indexes(noise + np.where(X[:60] < 25, -1, 1)) == [25]
    (change,) = find_changes(noise + np.where(X[:60] < 25, -10, -15))
    assert (change.index, change.ratio) == (25, pytest.approx(1.5, abs=0.02))


def test_run_level_hides_the_runner_and_uncovers_a_small_step():
    random = np.random.default_rng(0)
    runner = random.choice([1, 1.25, 1.6], COUNT) * np.where(X < 50, 1, 1.5)
    values = runner * random.normal(1, 0.01, COUNT) * np.where(X < 120, 1, 1.06)
    (change,) = find_changes(values, runner)
    assert (change.index, change.ratio) == (120, pytest.approx(1.06, abs=0.01))


def test_a_benchmark_that_ignores_the_runner_is_not_corrected_for_it():
    random = np.random.default_rng(0)
    runner = random.choice([1, 1.3], COUNT) * np.where(X < 100, 1, 1.3)
    assert indexes(random.normal(1, 0.01, COUNT), runner) == []


@pytest.mark.parametrize("unit", [1e-200, 1e-9, 1e12, 1e200])
def test_the_unit_does_not_matter(unit):
    values = np.exp(NOISES["outliers"](np.random.default_rng(3))) * np.where(X < 80, 1, 1.1)
    assert indexes(values * unit) == indexes(values) == [80]


def test_gaps_keep_their_places():
    values = [
        None,
        *np.random.default_rng(0).normal(1, 0.01, 20),
        math.nan,
        math.inf,
        2,
        2.01,
        1.99,
    ]
    assert indexes(values) == indexes(iter(values), [None, *[1] * 25]) == [23]
    assert indexes(pd.Series(values, index=range(100, 126))) == [23]
    assert indexes([]) == indexes([1]) == indexes([None] * 9) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2], [1]), "run_level has 1 points"),
        (([1, 2], [1, 0]), "must be positive"),
        ((["fast"],), "sequence of numbers"),
        (([[1, 2]],), "one series"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        find_changes(*arguments)


def test_large_steps_close_together_are_told_apart():
    levels = np.repeat([1, 1.4, 3, 3.6], [30, 4, 4, 30])
    noises = (np.random.default_rng(seed).normal(1, 0.01, 68) for seed in range(20))
    assert sum(indexes(levels * noise) == [30, 34, 38] for noise in noises) >= 19


def test_one_change_of_runner_is_no_change_whether_or_not_the_series_follows():
    runner = np.repeat([1.0, 2.0], 20)
    noise = np.random.default_rng(0).normal(1, 0.01, 40)
    assert (
        indexes(noise, runner) == indexes(noise * runner, runner) == indexes(runner, runner) == []
    )
