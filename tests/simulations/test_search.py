"""The bisection search and compare's verdicts, on a simulated runner."""

import random
import statistics

import pytest
from searching import COMMITS, STEP, Runner, bisect, compare, one_step


def search(cost, noise=0.02, seed=0, calls=None):
    runner = Runner(random.Random(seed), noise)
    return bisect(runner, cost, calls), runner.measurements


def stairs(steps):
    def cost(position):
        value = 1
        for at, ratio in steps.items():
            value *= ratio if position >= at else 1
        return value

    return cost


def test_a_small_step_under_noise_is_found_exactly_and_cheaply():
    exact, wrong, cost = zip(*(one_step(0.05, STEP, seed) for seed in range(100)), strict=True)
    assert (sum(exact) >= 95, sum(wrong) <= 2, statistics.fmean(cost) <= 200) == (True,) * 3


def test_under_heavy_noise_it_may_give_up_but_is_not_wrong():
    assert not any(one_step(0.1, STEP, seed)[1] for seed in range(10))


def test_a_flat_history_has_no_culprit():
    outcomes = [search(lambda position: 1, 0.05, seed)[0].outcome for seed in range(60)]
    assert "found" not in outcomes
    assert outcomes.count("none") >= 55


@pytest.mark.parametrize(
    "steps",
    [
        {40: 1.15, 200: 1.5},
        {1: 1.2, 100: 1.3, COMMITS: 1.4},
        {70: 1.3, 71: 1.2},
        {50: 0.8, 150: 1.6},
        {90: 0.7},
    ],
    ids=str,
)
def test_every_step_is_reported_largest_first(steps):
    expected = sorted(steps, key=lambda at: -max(steps[at], 1 / steps[at]))
    runs = [search(stairs(steps), seed=seed)[0] for seed in range(10)]
    assert sum([after for _, after in run.steps] == expected for run in runs) >= 8
    assert all(after in steps for run in runs for _, after in run.steps)


def test_steps_below_the_threshold_are_no_culprits():
    progress, _ = search(stairs({50: 1.03, 120: 1.03, 200: 1.03}), noise=0.005)
    assert (progress.steps, progress.outcome) in (({}, "none"), ({}, "inconclusive"))


def test_a_broken_stretch_is_crossed_in_few_tries_and_may_hide_the_culprit():
    tried = set()

    def cost(culprit):
        return lambda at: tried.add(at) if 60 <= at < 220 else 2 if at >= culprit else 1

    hidden, _ = search(cost(100))
    assert (hidden.outcome, list(hidden.steps)) == ("range", [(59, 220)])
    assert len(tried) < 35
    assert list(search(cost(240))[0].steps) == [(239, 240)]
    assert list(search(cost(30))[0].steps) == [(29, 30)]


def test_scattered_broken_commits_cost_nothing_in_precision():
    for seed in range(10):
        broken = set(random.Random(seed).sample(range(1, COMMITS), 60)) - {99, 100}
        progress, _ = search(lambda at, b=broken: None if at in b else 1 + (at >= 100), seed=seed)
        assert list(progress.steps) == [(99, 100)]


def test_counters_lead_but_time_decides():
    cost = stairs({100: 1.15})
    blind = sum(search(cost, 0.05, seed)[1] for seed in range(10))
    led = [search(cost, 0.05, seed, stairs({100: 1.3})) for seed in range(10)]
    assert sum(measurements for _, measurements in led) < 0.9 * blind
    misled = [search(cost, 0.05, seed, stairs({30: 2})) for seed in range(10)]
    assert [list(progress.steps) for progress, _ in led + misled] == [[(99, 100)]] * 20


def test_counters_uncover_a_change_that_was_undone_between_level_ends():
    bump = stairs({170: 0.8, 255: 1.25})
    runs = [search(bump, 0.04, seed, bump)[0] for seed in range(10)]
    assert sum(sorted(run.steps) == [(169, 170), (254, 255)] for run in runs) >= 9
    assert search(lambda position: 1, calls=bump)[0].outcome == "none"


def test_compare_holds_across_a_suite_and_finds_a_small_step():
    assert sum("higher" in compare(0.05, [1] * 20, seed)[0] for seed in range(15)) == 0
    found = [compare(0.05, [STEP, 1], seed)[0][0] == "higher" for seed in range(50)]
    assert sum(found) >= 45


@pytest.mark.parametrize("has_calls", [True, False])
def test_a_loss_in_four_steps_at_the_threshold_names_all_four(has_calls):
    places = [30, 100, 101, 220]
    cost = stairs(dict.fromkeys(places, 1.05))
    runs = [search(cost, 0.015, seed, cost if has_calls else None)[0] for seed in range(10)]
    found = [sorted(after for _, after in (*run.steps, *run.small_steps)) for run in runs]
    assert found.count(places) >= 8
    assert all({*each} <= {*places} for each in found)
