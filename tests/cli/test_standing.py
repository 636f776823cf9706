"""An incident is open while the newest revision is worse than before it."""

import pytest
from support.stores import commit_id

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
        assert "× slower, now 2.5× slower" in text


@pytest.mark.parametrize(
    ("name", "version", "fixed"),
    [("a.time_load", "v2", True), ("b.time_load", "v1", True), ("b.time_other", "v2", False)],
)
def test_a_fix_counts_after_an_edit_or_a_move_of_the_benchmark(store, name, version, fixed):
    for index in range(40):
        value = store.noisy(1.5 if 10 <= index < 30 else 1)
        values, edition = ({"a.time_load": value}, "v1") if index < 20 else ({name: value}, version)
        store.write(index, values, version=edition)
    (incident,) = regressions(store.detect())
    assert incident["fixed_at"] == (commit_id(30) if fixed else None)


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


def test_a_benchmark_that_was_deleted_raises_no_alarm(toy):
    toy.stepwatch("run", toy.commit(10), toy.commit(20))
    toy.suite("def track_unrelated():\n    return 7")
    toy.stepwatch("run", toy.commit(20))
    assert "no longer measured" in toy.stepwatch("detect", "--check").stdout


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
