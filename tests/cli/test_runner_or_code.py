"""A slower runner raises no alarm, and slower code does."""

import random

import generated_nights
import pytest
from support.stores import EPOCH, HOUR, commit_id, write_nights

from stepwatch.jobs.detect import Results, detect
from stepwatch.store.store import Store

MINUTE = 60_000


def summary(incidents):
    return [(each["kind"], each["cause"], each["after"]) for each in incidents]


@pytest.mark.parametrize(
    ("details", "cause"),
    [
        (lambda index: {"started": EPOCH + index * MINUTE}, "code"),
        (lambda index: {"build": 60 + index % 3}, "code"),
        (lambda index: {"cpu": "same"}, "code"),
        (lambda index: {}, "unknown"),
        (lambda index: {"started": EPOCH + index * MINUTE + (index >= 40) * 99 * HOUR}, "unknown"),
    ],
    ids=["one batch", "steady builds", "steady hardware", "no evidence", "two batches"],
)
def test_a_commit_that_slows_the_whole_suite_is_flagged(store, details, cause):
    for index in range(60):
        store.write_suite(index, 1.3 if index >= 40 else 1, **details(index))
    (incident,) = store.detect("--check", status=1)["incidents"]
    assert summary([incident]) == [("regression", cause, commit_id(40))]
    assert (len(incident["benchmarks"]), incident["ratio"]) == (8, pytest.approx(1.3, abs=0.03))


def test_so_it_is_on_runners_that_differ_from_run_to_run(store):
    for index in range(80):
        store.write_suite(index, store.noisy(1.5 if index >= 50 else 1, 0.08))
    assert [each["after"] for each in store.alarms()] == [commit_id(50)]


@pytest.mark.parametrize(
    "details",
    [lambda slow: {"cpu": "old" if slow else "new"}, lambda slow: {"build": 78 if slow else 60}],
    ids=["hardware", "builds"],
)
def test_a_slower_runner_is_named_and_what_stands_out_is_still_flagged(store, details):
    for first in (1, 2):
        for index in range(60):
            slow = index >= 40
            store.write_suite(index, 1.3 if slow else 1, first if slow else 1, **details(slow))
        *alarms, runner = store.detect("--check", status=first - 1)["incidents"]
        assert summary([runner]) == [("regression", "runner", commit_id(40))]
    assert [(a["benchmarks"], a["ratio"]) for a in alarms] == [
        (["time_0"], pytest.approx(2, abs=0.05))
    ]


def test_a_small_step_is_found_beneath_a_pool_of_unequal_runners(store):
    for index in range(80):
        store.write_suite(index, store.random.choice([1, 1.2, 1.5]), 1.08 if index >= 50 else 1)
    (incident,) = store.incidents()
    assert summary([incident]) == [("regression", "code", commit_id(50))]
    assert incident["ratio"] == pytest.approx(1.08, abs=0.015)


@pytest.mark.parametrize("benchmarks", [1, 8])
def test_nights_that_each_have_a_speed_of_their_own(store, benchmarks):
    speeds = [store.noisy(1, 0.12) for _ in range(20)]
    for index in range(160):
        night, place = divmod(index, 8)
        values = {f"time_{i}": store.noisy(speeds[night]) for i in range(benchmarks)}
        values["time_0"] *= 1.25 if index >= 100 else 1
        store.write(index, values, started=EPOCH + night * 24 * HOUR + place * MINUTE)
    assert summary(store.alarms()) == [("regression", "code", commit_id(100))]


def test_a_step_in_one_of_two_benchmarks_does_not_rub_off_on_the_other(store):
    for index in range(60):
        store.write(index, {"time_a": store.noisy(1 + (index >= 30)), "time_b": store.noisy(1)})
    assert [(c["benchmark"], c["cause"]) for c in store.detect()["changes"]] == [("time_a", "code")]


@pytest.mark.parametrize("width", [2, 6])
def test_a_year_of_anchors_adds_up_to_nothing_but_the_real_steps(store, width):
    speeds = random.Random(3)

    def cost(benchmark, commit, night):
        steps = {"time_0": 1.4 if commit >= 100 else 1, "time_5": 1.08 if commit >= 250 else 1}
        return steps.get(benchmark, 1)

    write_nights(store.folder, 365, cost, lambda night: speeds.lognormvariate(0, 0.2), width=width)
    expected = [
        (commit_id(100), "code", pytest.approx(1.4, abs=0.06)),
        # Too small for one night's three pairs: it takes the other benchmarks and the history.
        (commit_id(250), "code", pytest.approx(1.08, abs=0.02)),
    ]
    found = [(each["after"], each["cause"], each["ratio"]) for each in store.alarms()]
    assert found == expected[: 1 if width == 2 else 2]


def test_anchors_clear_the_code_when_the_runner_slows_for_good(store):
    write_nights(store.folder, 40, lambda *_: 1, runner=lambda night: 1.4 if night >= 25 else 1)
    assert summary(store.detect("--check")["incidents"]) == [
        ("regression", "runner", commit_id(25))
    ]


def test_anchors_blame_the_dependencies_when_only_they_differ(store):
    def cost(benchmark, commit, night):
        return 1.5 if night >= 25 and benchmark == "time_0" else 1

    write_nights(store.folder, 40, cost, lambda night: 1, lambda night: "2" if night >= 25 else "1")
    (incident,) = store.alarms()
    assert summary([incident]) == [("regression", "dependencies", commit_id(25))]
    assert incident["dependencies"] == {"numpy": ["1", "2"]}


def test_nights_of_any_speed_accuse_only_the_planted_commits(tmp_path):
    plan = generated_nights.Plan(nights=120, commits=5, rows=12, rounds=2, start=EPOCH)
    generated_nights.write_project(tmp_path, plan)
    changes = detect(Results(Store(tmp_path / "results", may_fork=False))).changes
    accused = {c.series.row.benchmark for c in changes if c.cause == "code" and c.matters}
    assert accused == {generated_nights.name_of(step.row) for step in plan.steps}
    assert not any(c.is_artefact and not c.only_in_raw_values for c in changes)


TWO_ROWS = """
import os, toy

clock = [0.0]

def time_work(row):
    clock[0] += 0.001 * (toy.COST if row == "code" else 10 * float(os.environ["SLOWNESS"]))

time_work.params = ["code", "runner"]
time_work.timer = lambda: clock[0]
time_work.number, time_work.repeat, time_work.warmup_time = 1, 3, 0
"""


def test_a_runners_step_does_not_take_another_rows_culprit(toy):
    toy.suite(TWO_ROWS)
    commits = [toy.commit(10 if index < 7 else 30) for index in range(14)]
    for slowness, batch in (("1", commits[:3]), ("1", commits[3:6]), ("3", commits[8:])):
        toy.variables["SLOWNESS"] = slowness
        toy.stepwatch("run", *batch)
    toy.stepwatch("bisect", f"{commits[5]}..{commits[8]}", "-b", "code", "--machine", "box")
    found = {each["cause"]: each["culprit"] for each in toy.json("detect")["incidents"]}
    assert (found["code"]["revision"], found["runner"]) == (commits[7], None)
    assert toy.logged("check") == [], "It was taken for a suspect, and had to be cleared."
