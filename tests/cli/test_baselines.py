"""What checks against old revisions say of a row whose own history shows nothing."""

import math

import pytest
from support.stores import EPOCH, HOUR, commit_id, write_nights

from stepwatch.model.checks import Check, CheckedRow
from stepwatch.model.records import Revision, Row
from stepwatch.store.log import BatchLog, Entry


def creep(first, last, ratio):
    """Its ends are known to a few commits."""
    return pytest.approx(first, abs=7), pytest.approx(last, abs=7), pytest.approx(ratio, rel=0.06)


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
            (index[each["before"]], index[each["after"]], each["ratio"])
            for each in changes
            if each["gradual"] and each["ratio"] > 1.1
        ]

    return found


def test_a_step_keeps_its_id_and_its_size_when_a_check_finds_creep_before_it(toy, creeps):
    def cost(commit):
        return 1.3 if commit >= 30 else 1

    creeps(cost=cost)
    toy.stepwatch("publish")
    (step,) = toy.json("detect")["incidents"]
    assert creeps((0, 30, 1.3 * 1.25, 0.02), cost=cost) == [creep(0, 29, 1.25)]
    found = {each["id"]: each for each in toy.json("detect")["incidents"]}[step["id"]]
    assert (found["gradual"], found["ratio"]) == (False, pytest.approx(1.3, rel=0.05))


def test_a_regression_that_was_fixed_meanwhile_does_not_hide_a_creep(toy, creeps):
    checks = (0, 20, 2, 0.02), (0, 45, 1.8, 0.02)
    found = creeps(*checks, cost=lambda commit: 1 + (10 <= commit < 25))
    assert (found[0][0], found[-1][1], math.prod(each[2] for each in found)) == creep(20, 45, 1.8)
    toy.stepwatch("detect", "--results", toy.results, "--check", status=1)


def test_a_creep_that_two_bases_have_seen_is_counted_once(creeps):
    assert creeps((0, 30, 1.3, 0.02), (20, 45, 1.3, 0.02)) == [creep(20, 30, 1.3)]


def test_a_creep_begins_at_the_last_check_that_was_level_despite_earlier_steps(creeps):
    checks = (0, 20, 2, 0.02), (0, 30, 2, 0.02), (0, 45, 4, 0.02)
    assert creeps(*checks, cost=lambda commit: 1 + (commit >= 10)) == [creep(30, 45, 2)]


@pytest.mark.parametrize(("margin", "left"), [(0.08, []), (0.4, [creep(0, 30, 1.2)])])
def test_a_blunt_second_look_withdraws_a_creep_if_it_rules_out_that_size(creeps, margin, left):
    assert creeps((0, 30, 1.2, 0.03), (0, 30, 1.0, margin)) == left
