"""Every state and size comes from one level for each revision."""

import itertools
import math

import pytest
from support.stores import commit_id, write_nights

NOISY = """
import random, toy

def track_cost():
    return toy.COST * random.SystemRandom().uniform(0.996, 1.004)
"""


def alarms(report):
    return [each for each in report["incidents"] if each["alarms"]]


def test_small_steps_in_a_row_are_a_regression_and_its_fix_and_never_the_runner(toy):
    toy.suite(NOISY)
    commits = [toy.commit(cost) for cost in (100, 100, 100, 104, 108.16, 112.49, 112.49)]
    toy.stepwatch("run", *commits)
    (incident,) = toy.json("detect", "--check", status=1)["incidents"]
    assert (incident["gradual"], incident["cause"]) == (True, "code")
    assert (incident["before"], incident["after"]) == (commits[2], commits[5])
    assert incident["now"]["ratio"] == pytest.approx(1.125, abs=0.015)

    for cost in (108.5, 104, 100):
        toy.stepwatch("run", toy.commit(cost))
    found = {each["id"]: each for each in toy.json("detect", "--check")["incidents"]}
    assert found[incident["id"]]["state"] == "fixed"
    assert found[incident["id"]]["now"]["value"] == pytest.approx(100, rel=0.01)


def test_with_a_threshold_of_zero_any_real_change_counts(store, toy):
    write_nights(store.folder, 12, lambda name, commit, _: 1 + (commit >= 6) / 4, lambda _: 1)
    for index in range(30):
        store.write(index + 100, {"time_stock": store.noisy(1 + (index >= 15) / 4)}, env="stock")
    toy.configure(repo=None, regressions_thresholds={".*": 0})
    report = toy.json("detect", "--check", status=1)
    assert {each["after"] for each in alarms(report)} == {commit_id(6), commit_id(115)}


def test_the_parts_of_a_loss_multiply_to_the_whole_on_any_runner(store):
    def cost(name, commit, night):
        factors = {5: 2, 10: 5.8, 15: 1 / 1.5, 20: 1.3, 22: 1 / 1.3}
        return math.prod(factor for at, factor in factors.items() if commit >= at)

    speeds = itertools.cycle([1, 1.4, 0.8, 1, 1.7, 1])
    write_nights(store.folder, 26, cost, lambda night: next(speeds), width=1)
    report = store.detect()
    assert {each["cause"] for each in report["changes"]} == {"code"}
    for change in report["changes"]:
        assert change["levels"][1] / change["levels"][0] == pytest.approx(change["ratio"])
    left = {each["after"]: each["now"] for each in alarms(report)}
    first, second = left.pop(commit_id(5)), left.pop(commit_id(10))
    assert left == {}
    assert (first["ratio"], second["ratio"]) == pytest.approx((2, 5.8 / 1.5), rel=0.08)
    assert first["ratio"] * second["ratio"] == pytest.approx(first["value"] / first["was"])


def test_creep_that_only_the_nights_together_show_is_the_codes_if_the_pairs_lean_its_way(store):
    def cost(name, commit, night):
        drifting = commit if name == "time_0" else night if name == "time_1" else 0
        return 1.007 ** min(max(drifting - 20, 0), 100)

    write_nights(store.folder, 140, cost, lambda night: 1, width=6)
    (incident,) = store.alarms()
    assert (incident["benchmarks"], incident["gradual"]) == (["time_0"], True)
    assert incident["ratio"] == pytest.approx(1.007**100, rel=0.08)


def test_a_count_is_its_own_level_although_a_round_strays(toy):
    toy.suite("""
        import os, toy
        def track_count():
            with open(os.environ["TRACE"] + os.environ["ASV_COMMIT"], "a") as tally:
                return toy.COST + (toy.COST == 21 and tally.write(".") and tally.tell() == 2)
    """)
    toy.stepwatch("run", *(toy.commit(cost) for cost in (5, 5, 47, 263, 21)), "-a", "rounds=3")
    changes = toy.json("detect")["changes"]
    assert [each["levels"] for each in changes] == [[5, 47], [47, 263], [263, 21]]
    assert all(each["interval"] == [each["ratio"]] * 2 for each in changes)
    assert (changes[0]["now"]["value"], changes[0]["now"]["ratio"]) == (21, 4.2)


@pytest.mark.parametrize("name", ["track_cost", "track_renamed"])
def test_an_anchor_shows_a_step_that_comes_with_an_edit_or_a_rename(toy, name):
    toy.suite("import toy\ndef track_cost():\n    return toy.COST")
    toy.stepwatch("run", toy.commit(10), first := toy.commit(20))
    toy.suite(f"import toy\ndef {name}():\n    return toy.COST" + " * 3" * (name == "track_cost"))
    toy.stepwatch("run", second := toy.commit(30))
    left = {each["after"]: each["now"] for each in alarms(toy.json("detect"))}
    assert (left[first]["ratio"], left[second]["ratio"]) == pytest.approx((2, 1.5))
    assert not left[first]["in_doubt"]


def test_a_benchmark_that_was_edited_to_follow_the_code_does_not_fail_for_its_anchor(toy):
    toy.suite("import toy\ndef track_cost():\n    return toy.COST")
    toy.stepwatch("run", toy.commit(10))
    toy.suite("import toy\ndef track_cost():\n    return toy.COST[0]")
    assert toy.json("run", toy.commit([20]))["failures"] == []
    assert toy.json("detect")["incidents"] == []


def test_a_check_keeps_its_turns(toy):
    toy.suite(NOISY)
    toy.stepwatch("run", *(toy.commit(cost) for cost in (10, 20, 20)))
    toy.stepwatch("nightly")
    ((row,),) = (each["rows"] for each in toy.logged("check"))
    assert [turn[:2] for turn in row["turns"]] == [pytest.approx([10, 20], rel=0.01)] * row["pairs"]


def test_what_a_fix_has_left_and_a_slight_rise_are_a_loss_again(store):
    for index in range(40):
        store.write(index, {"track_a": (100, 200, 104, 109)[index // 10]})
    (incident,) = store.alarms()
    assert (incident["after"], incident["now"]["ratio"]) == (commit_id(10), pytest.approx(1.09))


def test_slight_rises_between_large_gains_are_no_creep(store):
    levels = 100, 104, 50, 52, 26, 27.1, 13, 13.55

    def cost(name, commit, night):
        return levels[commit // 3] / 1000

    write_nights(store.folder, 24, cost, lambda night: 1, width=1, noise=0.002)
    assert {each["kind"] for each in store.incidents()} == {"improvement"}


def test_a_noisy_row_that_begins_at_zero_keeps_its_proportions(store):
    def cost(name, commit, night):
        return (0, 0.1, 10, 0.1)[commit // 3]

    write_nights(store.folder, 12, cost, lambda night: 1, width=1)
    report = store.detect()
    assert [each["levels"] for each in report["changes"]] == [
        pytest.approx(each, rel=0.1) for each in ([0, 0.1], [0.1, 10], [10, 0.1])
    ]
    assert [each["after"] for each in alarms(report)] == [commit_id(3)]
