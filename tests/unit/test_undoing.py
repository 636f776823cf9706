"""Which steps last to the end of a line, and which few changes suffice for an effect."""

import math
import random

import pytest

from stepwatch.model.culprits import Bisection, Culprit
from stepwatch.model.records import Benchmark, Revision, Row
from stepwatch.report.bisect import undone_steps
from stepwatch.stats.bisection.subsets import necessary_changes
from stepwatch.stats.bisection.undoing import remainders
from stepwatch.stats.pairs import Difference


def lasting(ratios, removed=None, **options):
    """`removed` has the share of a step's calls that a later one takes back."""
    steps = [Difference("higher", x, None, math.log(x), 0.03, 3) for x in ratios]
    found = remainders(steps, lambda *pair: (removed or {}).get(pair), **options)
    return [x for x, each in zip(ratios, found, strict=True) if each.lasts]


@pytest.mark.parametrize(
    ("ratios", "left"),
    [
        ([1.13, 2, 0.5], [1.13]),
        ([2, 1.13, 0.5], [1.13]),
        ([1.2, 0.83, 1.19], [1.19]),
        ([0.8, 1.6], [1.6]),
        ([2, 0.5], []),
        ([2, 0.8], [2]),
        ([2, 0.58], [2]),
    ],
)
def test_sizes_alone(ratios, left):
    assert lasting(ratios) == left


def test_a_gain_that_leaves_a_losss_calls_does_not_undo_it():
    assert lasting([1.12, 0.89], {(0, 1): 0}) == [1.12, 0.89]


def test_a_rewrite_that_renames_all_functions_undoes_only_as_much_as_it_gains():
    assert lasting([2, 1.07, 0.55], {(1, 2): 1}) == [1.07]


def test_a_loss_whose_calls_are_gone_is_undone_only_where_a_merge_can_stand_for_the_rest():
    removed = {(0, 1): 0.6, (0, None): 1}
    assert lasting([2.2, 0.7], removed) == [2.2]
    assert lasting([2.2, 0.7], removed, may_be_replaced=True) == []


@pytest.mark.parametrize(
    ("gain", "lasts", "words"),
    [
        (0.5, False, "undone by c (2.0× faster)."),
        (0.8, True, "partly undone by c (20 % faster)."),
        (0.8, False, "partly undone by c (20 % faster), and other work has replaced the rest."),
    ],
)
def test_a_loss_is_called_undone_only_by_a_gain_of_its_size(gain, lasts, words):
    a, b, c = (Revision(name, 0) for name in "abc")

    def step(before, after, ratio, **more):
        sure = {"kind": "regression", "margin": 0, "pairs": 5, "candidates": (after.id,)}
        return Culprit(before, after, math.log(ratio), ratio, **sure, **more)

    steps = step(a, b, 2, lasts=lasts, undone_by=(c,)), step(b, c, gain, lasts=False)
    asked = Row("time_it", "", ()), Benchmark("time_it", type="time", unit="seconds"), "value"
    bisection = Bisection("id", "env", *asked, a, c, "found", 1, True, 10, culprits=steps)
    assert [*undone_steps(bisection)] == [f"b (2.0× slower) was {words}"]


@pytest.mark.parametrize("seed", range(20))
def test_just_the_needed_changes_are_found_in_few_tries(seed):
    chance, tries = random.Random(seed), []
    needed = {*chance.sample(range(500), chance.randint(1, 3))}

    def suffices(changes):
        tries.append(changes)
        return needed <= {*changes}

    assert {*necessary_changes(range(500), suffices)} == needed
    assert len(tries) <= 18 * len(needed)
