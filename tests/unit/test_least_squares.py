"""The fit of levels, held against a plain least-squares fit of every round."""

import math
import random
import statistics
from itertools import pairwise

import numpy as np
import pytest

from stepwatch.stats.levels.bar import Bar, errors_among
from stepwatch.stats.levels.least_squares import Belief, Fit, Shape, Turns
from stepwatch.stats.levels.search import find_shapes
from stepwatch.stats.levels.sizing import places_of, whole_sizes
from stepwatch.stats.levels.weighing import Pairs, Weighed, keeps_its_speed, rejudged, weigh
from stepwatch.stats.pairs import Assumption, judge

BAR = Bar(4, 4, 0.003, 0.05)


def pairs_of(turns):
    """Each turn is its occasion, and the logarithm that it read at each revision."""
    listed = [
        (a, b, np.exp(read[a]), np.exp(read[b]), read[b] - read[a], i > 0, occasion, number)
        for number, (occasion, read) in enumerate(turns)
        for i, (a, b) in enumerate(pairwise(sorted(read)))
    ]
    unknown = np.zeros(len(listed), bool), np.full(len(listed), np.nan)
    return Pairs(*map(np.array, zip(*listed, strict=True)), *unknown)


def measured(chance, level, revisions, occasion=0, rounds=3, noise=0.01):
    speeds = [chance.gauss(0, 0.3) for _ in range(rounds)]
    return [
        (occasion, {x: level(x) + speed + chance.gauss(0, noise) for x in revisions})
        for speed in speeds
    ]


def nights(chance, level, count, **how):
    return [x for i in range(count) for x in measured(chance, level, (i, i + 1), i, **how)]


def shapes_in(turns, revisions):
    fit = find_shapes(weigh(pairs_of(turns), (0.03, 0.015), True), revisions, {}, BAR)
    return fit, dict(zip(fit.shapes, fit.sizes.tolist(), strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_sizes_and_errors_are_those_of_a_fit_with_an_offset_for_each_turn(seed):
    chance = random.Random(seed)
    groups = [range(6), range(5, 12), (2, 9), (0, 11), (7, 8), (1, 3, 10)]
    turns = [x for each in groups for x in measured(chance, lambda x: x**2 / 100, each)]
    shapes = [Shape(3, 4), Shape(5, 10), Shape(7, 8)]
    pairs = pairs_of(turns)
    weighed = Weighed(pairs, np.full(len(pairs.sizes), 0.5), pairs.comparisons(), 0)
    fit = Fit(Turns(weighed, 12), dict.fromkeys(shapes, Belief()))

    rounds = [(i, x, value) for i, (_, read) in enumerate(turns) for x, value in read.items()]
    design = np.array(
        [
            [*(np.interp(x, shape, (0, 1)) for shape in shapes), *np.eye(len(turns))[turn]]
            for turn, x, _ in rounds
        ]
    )
    sizes = np.linalg.lstsq(design, [value for *_, value in rounds])[0]
    assert fit.sizes == pytest.approx(sizes[:3], rel=1e-4)
    assert fit.covariance == pytest.approx(np.linalg.inv(design.T @ design)[:3, :3], rel=1e-4)

    fewer = Fit(fit.turns, dict.fromkeys(shapes[:2], Belief()))
    expected = pytest.approx((sizes[2], 1 / fit.covariance[2, 2]), rel=1e-4)
    assert fewer.further(shapes[2]) == expected
    assert tuple(each[8] for each in fewer.steps()) == expected
    assert tuple(each[8] for each in fit.steps(without=shapes[2])) == expected


def test_the_errors_of_a_years_pairs_add_up_to_no_drift():
    assert shapes_in(nights(random.Random(1), lambda x: 0, 365), 366)[1] == {}


def test_one_wide_comparison_shows_creep_that_the_neighbours_cannot():
    def level(x):
        return x * 0.002

    turns = nights(chance := random.Random(2), level, 60, noise=0.02)
    assert shapes_in(turns, 61)[1] == {}
    turns += measured(chance, level, (0, 60), 99, rounds=12, noise=0.02)
    ((slope, size),) = shapes_in(turns, 61)[1].items()
    assert slope.width > 5 and size == pytest.approx(0.12, abs=0.025)


def test_a_noisy_night_does_not_undo_creep_that_a_wide_comparison_has_established():
    def compared(before, after, rise, rounds):
        return [(after, {before: 0, after: rise})] * rounds

    # The row scatters by 5 %, and its last three commits each happen to read 3 % faster.
    turns = compared(0, 18, 0.09, 20) + [
        x for i in (18, 19, 20) for x in compared(i, i + 1, -0.03, 1)
    ]
    pairs = pairs_of(turns)
    weighed = Weighed(pairs, np.full(len(pairs.sizes), 0.05**-2), pairs.comparisons(), 0)
    _, (size,), ((variance,),) = whole_sizes(Fit(Turns(weighed, 22), {Shape(0, 21): Belief()}))
    assert size == pytest.approx(0.09, abs=0.02) and size > 2 * variance**0.5


def test_equal_steps_in_a_row_are_no_slope():
    turns = measured(random.Random(3), lambda x: 0.7 * min(max(x - 2, 0), 3), range(8))
    steps = [Shape(x, x + 1) for x in (2, 3, 4)]
    assert shapes_in(turns, 8)[1] == dict.fromkeys(steps, pytest.approx(0.7, abs=0.03))


def test_a_step_that_only_a_wide_comparison_saw_lies_anywhere_within_it():
    fit, found = shapes_in(measured(random.Random(4), lambda x: x / 10, (1, 6)), 8)
    assert [places_of(fit, each) for each in found] == [(Shape(1, 6), Shape(1, 6))]


def test_a_later_measurement_overrules_an_earlier_one_that_it_contradicts():
    chance = random.Random(5)
    turns = measured(chance, lambda x: 0.4 * x, (0, 1), rounds=4)
    assert len(shapes_in(turns, 2)[1]) == 1
    assert shapes_in(turns + measured(chance, lambda x: 0, (0, 1), 1, rounds=4), 2)[1] == {}


def test_a_runner_that_changes_speed_within_a_turn_is_told_from_one_that_does_not():
    chance = random.Random(6)

    def rows(wandering):
        for _ in range(12):
            walks = np.cumsum([[chance.gauss(0, wandering) for _ in range(9)] for _ in "abc"], 1)
            reads = [{x: w + chance.gauss(0, 0.02) for x, w in enumerate(walk)} for walk in walks]
            yield pairs_of([(0, read) for read in reads])

    assert (keeps_its_speed(rows(0)), keeps_its_speed(rows(0.05))) == (True, False)


def judged(pairs, sliced, pooled):
    return judge(pairs, Assumption(0.03, two_speeds=True), 0.05, pooled=pooled)


def rows_with_a_shape_under_a_busy_scheduler(rows, rounds, factor_at):
    """A sample may wait for one or two time slices of 4 ms, and a round is the median of three."""
    chance, bar = random.Random(7), Bar(errors_among(1900), errors_among(20), 0.003, 0.05)

    def read(work):
        waits = (4 * sum(chance.random() < work / 10 for _ in range(2)) for _ in range(3))
        return math.log(statistics.median(work * chance.lognormvariate(0, 0.1) + x for x in waits))

    for row in range(rows):
        work = 0.7 * (1 + row % 4)
        turns = [(0, {x: read(work * factor_at(x)) for x in range(20)}) for _ in range(rounds)]
        weighed = rejudged(weigh(pairs_of(turns), (0.03, 0.015), True), 0.05, bar.errors, judged)
        if shapes := find_shapes(weighed, 20, {}, bar).shapes:
            yield shapes


@pytest.mark.parametrize("rounds", [2, 3, 4])
def test_rounds_that_waited_for_the_same_time_slice_are_seldom_a_step(rounds):
    """Normal errors make one of 3 % of the rows. A row with no other outlier still may have one."""
    assert len([*rows_with_a_shape_under_a_busy_scheduler(500, rounds, lambda x: 1)]) <= 2


def test_two_pairs_that_disagree_are_no_step_however_quiet_the_others_are():
    turns = measured(random.Random(8), lambda x: 0, range(20), rounds=2, noise=0.07)
    for (_, read), delay in zip(turns, (0.35, 0.85), strict=True):
        read[19] += delay
    weighed = weigh(pairs_of(turns), (0.03, 0.015), True)
    assert find_shapes(weighed, 20, {}, BAR).shapes == [Shape(18, 19)]
    assert find_shapes(rejudged(weighed, 0.05, BAR.errors, judged), 20, {}, BAR).shapes == []


def test_enough_rounds_show_a_step_as_large_as_a_time_slice():
    found = [*rows_with_a_shape_under_a_busy_scheduler(20, 20, lambda x: 3 if x > 9 else 1)]
    assert found.count([Shape(9, 10)]) >= 18


def test_the_bar_rises_with_the_number_of_comparisons():
    assert [round(errors_among(x), 1) for x in (1, 2000, 400_000)] == [3.3, 4.6, 5.6]


def test_a_slope_does_not_spread_over_links_that_no_pair_has_measured():
    def level(x):
        return 0.02 * min(max(x - 10, 0), 9)

    fit, _ = shapes_in([x for x in nights(random.Random(7), level, 21) if x[0] >= 10], 22)
    shapes, sizes, covariance = whole_sizes(fit)
    assert min(shapes).first == 10
    assert sizes.sum() == pytest.approx(0.18, abs=0.05) and covariance.sum() ** 0.5 < 0.05
