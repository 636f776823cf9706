"""The stories of the simulated year hold what they promise, and their truth is right."""

import itertools

import pytest
from year.story import ROWS, long_story, short_story
from year.truth import Commit, Regression, Standing, Truth

PLOTS = {
    *("revert", "noisy revert", "lasting", "small", "two culprits", "stacked", "partial fix"),
    *("before a return", "return", "creep", "edit", "rename", "dropped", "rebased"),
}


@pytest.mark.parametrize("story", [short_story(0), long_story(0, 365), long_story(1, 365)])
def test_a_story_holds_every_kind_of_event(story):
    pairs = list(itertools.pairwise(story.nights))
    assert {each.plot for each in story.regressions} == PLOTS
    assert any(after.day > before.day + 1 for before, after in pairs)
    assert any(after.tip is before.tip for before, after in pairs)
    assert any(before.tip not in after.tip.ancestry() for before, after in pairs)
    assert any(night.notifies_again for night in story.nights)
    assert any(night.runner.noise > 0.05 for night in story.nights)
    assert len({night.runner.cpu for night in story.nights}) > 3


@pytest.mark.parametrize("seed", range(5))
def test_a_large_step_stays_open_for_two_nights_and_ends_as_its_plot_says(seed):
    story = short_story(seed)
    truth, standings = Truth(story.regressions), []
    for night in story.nights:
        truth.advance(night.tip)
        standings.append(dict(truth.standings))
    for each in story.regressions:
        if each.size >= 1.1:
            assert sum(night.get(each) is Standing.OPEN for night in standings) >= 2
        if each.plot != "lasting":
            ending = Standing.DROPPED if each.plot == "dropped" else Standing.FIXED
            assert standings[-1][each] is ending


def test_a_seed_gives_one_story():
    def outline(seed):
        return [(n.day, n.tip.costs, n.suite, n.runner) for n in long_story(seed, 60).nights]

    assert outline(3) == outline(3) != outline(4)


def test_a_row_that_recovered_does_not_reopen_its_old_regression():
    step = Regression("revert", ROWS[:1], [1], 1.5)
    truth, tip, standings = Truth([step]), Commit(0, "", {ROWS[0]: 1}, None), []
    for number, factor in enumerate([1.5, 0.8, 0.875, 1 / 1.05, 1.5], start=1):
        truth.advance(tip := Commit(number, "", {ROWS[0]: factor}, tip))
        standings.append(truth.standings[step].value)
    assert standings == ["open", "open", "either", "fixed", "fixed"]
