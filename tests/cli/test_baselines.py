"""What checks against old revisions say of a row whose own history shows nothing."""

import math

import pytest
from support.stores import EPOCH, HOUR, commit_id, write_nights

from stepwatch.model.checks import Check, CheckedRow
from stepwatch.model.culprits import Bisection, Culprit
from stepwatch.model.records import Benchmark, Revision, Row
from stepwatch.store.log import BatchLog, Entry


def revision(index):
    return Revision(commit_id(index), EPOCH + index * 24 * HOUR)


@pytest.fixture
def creeps(toy):
    """The range and size of each gradual change, given checks as (base, tip, ratio, margin)."""

    def found(*checks, cost=lambda commit: 1):
        write_nights(toy.results, 50, lambda _, commit, night: cost(commit), lambda night: 1)
        log = BatchLog(toy.results, "box", "toy", {})
        for order, (base, tip, ratio, margin) in enumerate(checks):
            size, ends = math.log(ratio), (revision(base), revision(tip))
            interval = math.exp(size - margin), math.exp(size + margin)
            verdict = "higher" if size > margin else "same" if margin < 0.05 else "inconclusive"
            row = CheckedRow(Row("time_0", "", ()), verdict, 8, size, margin, ratio, interval)
            log.append(Entry(check=Check("baseline", "e", *ends, ends[1].date + order, (row,))))
        index = {commit_id(each): each for each in range(50)}
        changes = toy.json("detect", "--results", toy.results)["changes"]
        return [
            (index[each["before"]], index[each["after"]], round(each["ratio"], 1))
            for each in changes
            if each["gradual"]
        ]

    return found


@pytest.mark.parametrize(
    ("step", "at", "whole"), [(1.055, 27, 1.6), (1.055, 10, 1.5), (1.2, 30, 1.3)]
)
def test_a_creep_takes_in_a_step_that_is_new_and_grazes_the_threshold(toy, creeps, step, at, whole):
    before, after = revision(at - 1), revision(at)
    found = {
        "size": math.log(step),
        "ratio": step,
        "kind": "regression",
        "margin": 0.03,
        "pairs": 9,
    }
    culprit = Culprit(before, after, **found, candidates=(after.id,))
    asked = "b", "e", Row("time_0", "", ()), Benchmark("time_0"), "value", before, after
    bisection = Bisection(*asked, "found", 1, True, 10, culprits=(culprit,))
    BatchLog(toy.results, "box", "toy", {}).append(Entry(bisection=bisection))
    creeps()
    toy.stepwatch("publish")
    (first,) = toy.json("detect")["incidents"]
    assert creeps((0, 30, 1.6, 0.02)) == [(0, 30, whole)]
    gradual = {each["id"]: each["gradual"] for each in toy.json("detect")["incidents"]}
    assert gradual[first["id"]] == (whole == 1.6)


def test_a_creep_does_not_start_within_a_regression_that_was_fixed_since(toy, creeps):
    checks = (0, 20, 2, 0.02), (0, 45, 1.8, 0.02)
    assert creeps(*checks, cost=lambda commit: 1 + (10 <= commit < 25)) == [(9, 45, 1.8)]
    toy.stepwatch("detect", "--results", toy.results, "--check", status=1)


def test_a_creep_that_two_bases_have_seen_is_counted_once(creeps):
    assert creeps((0, 30, 1.3, 0.02), (20, 45, 1.3, 0.02)) == [(0, 30, 1.3)]


def test_a_creep_begins_at_the_last_check_that_was_level_despite_earlier_steps(creeps):
    checks = (0, 20, 2, 0.02), (0, 30, 2, 0.02), (0, 45, 4, 0.02)
    assert creeps(*checks, cost=lambda commit: 1 + (commit >= 10)) == [(30, 45, 2.0)]


@pytest.mark.parametrize(("margin", "left"), [(0.08, []), (0.4, [(0, 30, 1.2)])])
def test_a_blunt_second_look_withdraws_a_creep_if_it_rules_out_that_size(creeps, margin, left):
    assert creeps((0, 30, 1.2, 0.03), (0, 30, 1.0, margin)) == left
