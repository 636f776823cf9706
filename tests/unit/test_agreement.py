"""Verdicts agree with the raw values, where the runner's level could make or hide a step."""

import agreement
import numpy as np
import pytest
from support.stores import EPOCH, HOUR, commit_id

from stepwatch.jobs.detect import Results, detect
from stepwatch.report.formats.json_report import detect_report
from stepwatch.stats.changepoints.runner_level import lasting_part
from stepwatch.store.store import Store

MINUTE, DAY = 60_000, 24 * HOUR


def report(store):
    return detect_report(detect(Results(Store(store.folder, may_fork=False))))


def tally(store, found):
    """For either check, how many agree and how many there are."""
    checked = agreement.check(store.folder, found).values()
    return [(sum(each.agrees for each in checks), len(checks)) for checks in checked]


def test_the_check_notices_a_missing_step_and_a_made_up_one(store):
    for index in range(50):
        store.write_suite(index, 1, 2 if index >= 30 else 1)
    found = report(store)
    assert tally(store, found) == [(1, 1), (1, 1)]
    found["changes"][0]["benchmark"] = "time_1"
    assert tally(store, found) == [(0, 1), (0, 1)]


def test_two_suites_measured_in_alternation_do_not_correct_each_other(store):
    for index in range(70):
        new = index >= 50 or index in (20, 30)
        speed = (1 if index >= 50 else 1.8) if new else 1
        values = {f"time_{i}": store.noisy(speed) for i in range(6)}
        store.write(index, values, version="new" if new else "old")
    assert report(store)["changes"] == []


@pytest.mark.parametrize("shift", [0, -0.4])
def test_nights_of_any_speed_leave_a_lasting_level_only_where_their_mean_moves(shift):
    batches = np.repeat(np.arange(1, 301), 5)
    for seed in range(5):
        chance = np.random.default_rng(seed)
        logs = chance.normal(0, 0.1, 301)[batches] + chance.normal(0, 0.001, len(batches))
        level = lasting_part(logs + shift * (batches > 150), batches).level
        assert level[-100:].mean() - level[:100].mean() == pytest.approx(shift, abs=0.06)
        assert np.count_nonzero(np.diff(level)) <= 4


def test_a_step_from_one_long_batch_into_many_is_reported_where_it_is(store):
    for index in range(80):
        nightly = index >= 40
        speed = store.noisy(0.7, 0.1) if nightly else (1 if index >= 20 else 0.5)
        values = {f"time_{i}": store.noisy(speed) for i in range(6)}
        started = EPOCH + index * (DAY if nightly else MINUTE)
        store.write(index, values | {"time_sleep": store.noisy(1)}, started=started)
    found = report(store)
    assert [
        (each["cause"], each["after"], len(each["benchmarks"])) for each in found["incidents"]
    ] == [("code", commit_id(20), 6), ("runner", commit_id(40), 6)]


def test_plain_steps_between_long_batches_are_the_runner(store):
    speeds = [1, 1.3, 1.05, 1.4, 1.1, 1.35, 1, 1.25]
    for index in range(96):
        store.write_suite(
            index, speeds[index // 12], started=EPOCH + index // 12 * DAY + index * MINUTE
        )
    found = report(store)
    assert tally(store, found) == [(56, 56), (0, 0)]
    assert {each["cause"] for each in found["changes"]} == {"runner"}


def test_plain_flicker_is_listed_as_the_runner(store):
    for index in range(168):
        store.write(index, {"time_a": store.noisy(1.3 if index // 12 % 2 else 1)})
    found = report(store)
    assert tally(store, found)[0] == (13, 13)
    assert [each["cause"] for each in found["changes"]][4:-4] == ["runner"] * 5


def test_a_flat_benchmark_is_no_slower_because_the_others_crept_faster(store):
    for index in range(90):
        runner = store.random.choice([1, 1, 1.15])
        gain = 0.99**index * (0.85 if index >= 45 else 1)
        values = {f"time_{i}": store.noisy(runner * gain) for i in range(6)}
        store.write(index, values | {"time_flat": store.noisy(runner)})
    assert [each for each in report(store)["changes"] if each["benchmark"] == "time_flat"] == []


def test_a_commit_that_slows_half_of_the_suite_is_placed_exactly(store):
    for index in range(50):
        factors = [1.12] * 4 + [2] * 4 if index >= 30 else [1] * 8
        store.write(index, {f"time_{i}": store.noisy(each) for i, each in enumerate(factors)})
    assert [each["after"] for each in report(store)["changes"]] == [commit_id(30)] * 8


def test_a_step_of_the_whole_suite_on_unequal_runners_is_not_placed_where_it_does_not_show(store):
    store.random.seed(19)  # A draw in which the level alone puts the step in a wrong place.
    for index in range(90):
        store.write_suite(
            index, store.random.choice([1, 1, 1.2, 1.5]) * (0.85 if index >= 45 else 1)
        )
    agreeing, reported = tally(store, report(store))[1]
    assert agreeing == reported > 0


def test_the_ends_of_creep_are_no_steps_of_their_own(store):
    for index in range(120):
        values = {f"time_{i}": store.noisy(1, 0.004) for i in range(60)}
        for i in range(20):
            values[f"time_{i}"] *= 1.01 ** min(max(index - 20 - 2 * i, 0), 34)
        store.write(index, values)
    large = [each for each in report(store)["changes"] if each["ratio"] > 1.05]
    assert [each["gradual"] for each in large] == [True] * 20
    assert [each["ratio"] for each in large] == pytest.approx([1.01**34] * 20, rel=0.06)
