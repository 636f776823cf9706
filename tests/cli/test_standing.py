"""An incident is open while the newest revision is worse than before it."""

import itertools
import time

import pytest
from support.notifying import github  # noqa: F401
from support.stores import commit_id, write_nights

# ruff: noqa: F811

HASH = "5e" * 32
SUITE = """
import os, random, toy

def track_cost():
    # On an odd night one revision reads wrong, however often it is measured.
    odd = float(os.environ.get("ODD_" + os.environ["ASV_COMMIT"], 1))
    return toy.COST * odd * random.SystemRandom().uniform(0.995, 1.005)
"""


def night(toy, status=0):
    return toy.json("nightly", "--check", status=status)


def regressions(report):
    return [each for each in report["incidents"] if each["kind"] == "regression"]


def test_every_view_says_what_is_left_of_a_large_step(store, toy):
    for index in range(40):
        store.write(index, {"time_a": store.noisy(1 if index < 10 else 67 if index < 25 else 2.5)})
    (incident,) = store.alarms()
    assert incident["now"]["revision"] == commit_id(39)
    assert incident["now"]["ratio"] == pytest.approx(2.5, rel=0.03)
    assert incident["now"]["value"] == pytest.approx(2.5, rel=0.03)
    toy.variables["GITHUB_STEP_SUMMARY"] = str(summary := toy.root / "summary.md")
    toy.stepwatch("publish")
    toy.stepwatch("notify")
    site = toy.folder / "stepwatch-site"
    files = [summary, site / "index.html", site / "feed.xml"]
    files.append(site / f"incidents/toy/{incident['id']}.html")
    for text in (toy.stepwatch("detect").stdout, *(each.read_text() for each in files)):
        assert "still 2.5× slower (at first 6" in text


@pytest.mark.parametrize("bisected", [False, True])
def test_steps_under_the_threshold_add_up_to_a_fix(toy, bisected):
    toy.suite(SUITE)
    # No later step reaches the threshold, and together they undo the first.
    commits = [toy.commit(cost) for cost in (1000, 1000, 1110, 1080, 1050, 1020)]
    toy.stepwatch("run", commits[0], *commits[2:], "-a", "rounds=6")
    if bisected:
        toy.stepwatch("bisect", f"{commits[0]}..{commits[2]}", "--machine", "box")
    (incident,) = regressions(toy.json("detect"))
    assert incident["now"]["ratio"] == pytest.approx(1.02, abs=0.011)
    assert incident["now"]["value"] == pytest.approx(1020, rel=0.006)
    assert (incident["state"], incident["now"]["in_doubt"]) == ("fixed", False)


def test_wide_intervals_do_not_make_a_fix_of_what_is_plainly_still_slow(store):
    scatter = itertools.cycle([1, 0.7, 1, 1, 1, 1.4])

    def cost(name, commit, night):
        level = 1 if commit < 4 else 6 if commit < 8 else 1.8
        return level * (next(scatter) if night in (4, 8) else 1)

    write_nights(store.folder, 12, cost, runner=lambda night: 1, width=1)
    (incident,) = regressions(store.detect())
    assert incident["interval"][1] / incident["ratio"] > 1.4
    assert (incident["state"], incident["eased_at"]) == ("open", commit_id(8))


@pytest.mark.parametrize(
    ("name", "version", "fixed"),
    [
        ("a.time_load", "v2", True),
        ("b.time_load", "v2", True),
        ("b.time_other", HASH, True),
        ("b.time_other", "v2", False),
    ],
)
def test_a_fix_counts_after_an_edit_or_a_move_of_the_benchmark(store, name, version, fixed):
    for index in range(40):
        value = store.noisy(1.5 if 10 <= index < 30 else 1)
        values, edition = ({"a.time_load": value}, HASH) if index < 20 else ({name: value}, version)
        store.write(index, values, version=edition)
    (incident,) = regressions(store.detect())
    assert incident["fixed_at"] == (commit_id(30) if fixed else None)


def test_a_version_that_was_set_by_hand_does_not_make_a_rename(store):
    for index in range(40):
        old, new = 1.5 if index >= 10 else 1, 90 if index < 30 else 40
        values = {"a.time_load": old} if index < 20 else {"b.time_other": new}
        store.write(index, {name: store.noisy(x) for name, x in values.items()}, version="1")
    assert [each["fixed_at"] for each in regressions(store.detect())] == [None]


def test_todays_value_is_in_doubt_across_an_edit_that_nothing_bridges(store, toy):
    for index in range(40):
        value = store.noisy(1.5 if 10 <= index < 20 else 1)
        store.write(index, {"time_a": value}, version="v1" if index < 20 else "v2")
    text = toy.stepwatch("detect").stdout
    assert "now perhaps" in text and "nothing measured across the benchmark's edit" in text


@pytest.mark.parametrize(
    ("levels", "fixed"),
    [((0, 8, 0), 20), ((0, 8, 2), None), ((-10, -2, -5), None), ((-4, 4, -4), 20),
     ((0, 8, 3, 0), 30), ((2, 10, -1), 20), ((0, 2, 50, 10), None)],
)  # fmt: skip
def test_values_of_zero_or_less_are_fixed_when_they_are_back(store, levels, fixed):
    for index in range(10 * len(levels)):
        store.write(index, {"track_a": levels[index // 10]})
    (first,) = (each for each in regressions(store.detect()) if each["after"] == commit_id(10))
    assert (first["fixed_at"], first["now"]["value"]) == (fixed and commit_id(fixed), levels[-1])


def test_a_fixed_incident_does_not_take_a_later_regression_for_its_own(store):
    for index in range(40):
        store.write(index, {"time_a": (1, 1.5, 1, 9)[index // 10]})
    later, fixed = (each["now"] for each in regressions(store.detect()))
    assert (later["ratio"], later["regressed_again"]) == (9, False)
    assert (fixed["ratio"], fixed["regressed_again"]) == (pytest.approx(1), True)


@pytest.mark.parametrize("edit", ["edit", "rename"])
def test_a_night_sees_a_step_and_a_fix_that_come_with_an_edit(toy, edit):
    def edited(times):
        name = f"track_cost{times}" if edit == "rename" else "track_cost"
        work = "toy.COST" + " * 3" * times * (edit != "rename")
        toy.suite(f"import toy\ndef {name}():\n    return {work}")

    edited(0)
    toy.stepwatch("run", toy.commit(10))
    edited(1)
    culprit = toy.commit(20)
    (incident,) = regressions(night(toy, status=1))
    assert (incident["ratio"], incident["culprit"]["revision"]) == (2, culprit)
    edited(2)
    fix = toy.commit(10)
    (mended,) = regressions(report := night(toy))
    assert (mended["id"], mended["fixed_at"]) == (incident["id"], fix)
    assert report["projects"][0]["news"]["fixed"] == [incident["id"]]


def test_a_benchmark_that_was_deleted_ends_its_alarm_and_closes_its_issue(toy, github):
    toy.suite("import toy\ndef track_cost(): return toy.COST")
    toy.configure(stepwatch={"source_dirs": ["src"], "notify": {"github_issues": True}})
    toy.stepwatch("run", toy.commit(10), toy.commit(20))
    (incident,) = regressions(night(toy, status=1))
    toy.suite("def track_unrelated():\n    return 7")
    toy.commit(20)
    text = toy.stepwatch("nightly", "--check").stdout
    assert f"[{incident['id']}] These series are no longer measured" in text
    assert [each["state"] for each in github.issues] == ["closed"]
    assert night(toy)["notifications"]["sent"] == []


@pytest.mark.parametrize(("cost", "reads", "state"), [(10, 2, "fixed"), (20, 0.5, "open")])
def test_a_check_overrules_what_a_bad_night_saw_of_a_fix(toy, cost, reads, state):
    toy.suite(SUITE)
    commits = [toy.commit(10), toy.commit(20), toy.commit(cost)]
    toy.variables[f"ODD_{commits[2]}"] = str(reads)
    toy.stepwatch("run", *commits)
    assert regressions(toy.json("detect"))[0]["state"] != state
    del toy.variables[f"ODD_{commits[2]}"]
    (incident,) = regressions(night(toy, status=int(state == "open")))
    assert (incident["state"], incident["now"]["measured"]) == (state, True)
    assert incident["now"]["ratio"] == pytest.approx(cost / 10, rel=0.02)


@pytest.mark.parametrize(("cost", "state"), [(10, "fixed"), (20, "open")])
def test_a_fix_that_only_a_check_saw_outlives_a_force_push_if_it_is_kept(toy, cost, state):
    toy.suite(SUITE)
    commits = [toy.commit(10), toy.commit(20), toy.commit(10)]
    toy.variables[f"ODD_{commits[2]}"] = "2"
    toy.stepwatch("run", *commits)
    del toy.variables[f"ODD_{commits[2]}"]
    (first,) = regressions(night(toy))

    toy.git("reset", "-q", "--hard", commits[1])
    toy.variables["GIT_COMMITTER_DATE"] = f"{int(time.time()) + 60} +0000"
    copy = toy.commit(cost, message="Rewritten")
    # A step down to the copy goes unseen again.
    toy.variables[f"ODD_{copy}"] = str(20 / cost)
    toy.stepwatch("run", copy)
    del toy.variables[f"ODD_{copy}"]
    (found,) = regressions(night(toy, status=int(state == "open")))
    assert (found["id"], found["state"]) == (first["id"], state)


def test_the_summary_keeps_tonights_news_from_old_incidents(toy):
    toy.suite("import toy\ndef track_a(): return toy.COST[0]\ndef track_b(): return toy.COST[1]")
    toy.stepwatch("run", toy.commit((1, 1)), toy.commit((2, 1)))
    (old,) = regressions(night(toy, status=1))
    toy.commit((2, 3))
    text = toy.stepwatch("nightly").stdout
    assert "Looked into 1 suspect: 1 traced." in text
    assert "Tonight: 1 new. Open from before: 1." in text
    tonight, before = text.partition("New tonight:")[2].split("Open from before:")
    assert "track_b" in tonight and old["id"] not in tonight
    assert "still 2.0× higher" in before and old["id"] in before
