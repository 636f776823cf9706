"""Slowdowns that no single commit accounts for."""

import pytest
from support.notifying import github  # noqa: F401
from support.stores import commit_id

# ruff: noqa: F811

SUITE = """
import os, pathlib, random, toy

def track_cost():
    speed = float(pathlib.Path(os.environ["TRACE"]).read_text())
    return toy.COST * speed * random.SystemRandom().uniform(0.995, 1.005)
"""


def creep(index, start=20, length=30):
    return 1.01 ** min(max(index - start, 0), length)


def alarms(report):
    return [each for each in report["incidents"] if each["alarms"]]


def test_creep_in_a_stock_store_has_a_range_a_size_and_its_largest_parts(store, toy):
    for index in range(70):
        values = {f"time_{i}": store.noisy(1, 0.004) for i in range(4)}
        values["time_0"] *= creep(index) * (1.03 if index >= 33 else 1)
        store.write(index, values)
    (incident,) = store.incidents()
    assert [incident[key] for key in ("gradual", "cause", "alarms")] == [True, "code", True]
    assert incident["benchmarks"] == ["time_0"]
    assert incident["ratio"] == pytest.approx(1.01**30 * 1.03, rel=0.03)
    assert incident["before"] in map(commit_id, range(17, 24))
    assert incident["after"] in map(commit_id, range(47, 54))
    assert incident["contributors"][0]["after"] == commit_id(33)
    toy.stepwatch("publish")
    site = toy.folder / "stepwatch-site"
    assert "gradually" in (site / "index.html").read_text()
    assert commit_id(33)[:10] in (site / f"incidents/toy/{incident['id']}.html").read_text()

    for index in range(70, 80):
        store.write(index, {f"time_{i}": store.noisy(1, 0.004) for i in range(4)})
    mended = {each["id"]: each for each in store.incidents()}[incident["id"]]
    assert (mended["state"], mended["fixed_at"]) == ("fixed", commit_id(70))


def test_a_step_within_creep_cuts_it_in_two(store):
    for index in range(70):
        store.write_suite(index, first=creep(index) * (1.5 if index >= 35 else 1))
    first, step, second = store.detect()["changes"]
    assert [each["gradual"] for each in (first, step, second)] == [True, False, True]
    assert step["levels"] == [first["levels"][1], second["levels"][0]]
    assert step["ratio"] == pytest.approx(1.5, rel=0.06)
    assert first["ratio"] * second["ratio"] == pytest.approx(1.35, rel=0.06)
    assert len(store.alarms()) == 3


def test_the_code_is_not_accused_of_a_drift_of_the_whole_suite(store):
    for index in range(70):
        store.write_suite(index, everything=creep(index))
    assert {each["cause"] for each in store.incidents()} == {"unknown"}
    for index in range(70):
        store.write_suite(index, everything=creep(index), build=60 * store.noisy(creep(index)))
    assert store.alarms() == []


def test_the_night_that_fills_the_gap_keeps_the_alarm_and_its_id(toy, github):
    toy.suite(SUITE)
    toy.trace.write_text("1")
    toy.configure(stepwatch={"source_dirs": ["src"], "notify": {"webhook": True}})
    commits = [toy.commit(1.03**index) for index in range(9)]
    toy.stepwatch("run", commits[0], commits[-1])
    (step,) = alarms(toy.json("detect"))
    toy.stepwatch("notify")

    night = toy.json("nightly", "--check", status=1)
    (incident,) = alarms(night)
    assert (incident["id"], incident["gradual"]) == (step["id"], True)
    assert incident["ratio"] == pytest.approx(1.03**8, rel=0.04)
    assert [each["gradual"] for each in night["projects"][0]["bisections"]] == [True]
    assert len(github.messages) == 1


def test_small_losses_on_changing_runners_add_up_and_are_held_against_an_old_revision(toy):
    toy.suite(SUITE)
    commits = [toy.commit(100)]
    for speed in (1.0, 0.7, 1.3, 0.8):
        toy.trace.write_text(str(speed))
        toy.stepwatch("run", commits[-1])
        commits += [toy.commit(100 * 1.012 ** (len(commits) + each)) for each in range(3)]
    (early,) = alarms(toy.json("detect"))
    assert early["ratio"] == pytest.approx(1.012**9, rel=0.03)

    night = toy.json("nightly", "--check", status=1)
    (incident,) = alarms(night)
    assert incident["gradual"] and not incident["unconfirmed"]
    assert incident["ratio"] == pytest.approx(1.012**12, rel=0.04)
    checks = [[x["question"], x["before"], x["after"]] for x in night["projects"][0]["checks"]]
    assert ["baseline", *commits[::12]] in checks


@pytest.mark.parametrize(("length", "incidents"), [(34, 1), (80, 2)])
def test_creeps_that_begin_together_are_one_incident_only_if_they_end_together(
    store, length, incidents
):
    for index in range(120):
        values = {f"time_{i}": store.noisy(1, 0.004) for i in range(8)}
        values["time_0"] *= creep(index)
        values["time_1"] *= creep(index, length=length)
        store.write(index, values)
    assert [each["gradual"] for each in store.alarms()] == [True] * incidents
