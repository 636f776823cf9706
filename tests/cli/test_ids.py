"""An id that was given out names one incident for good, and one regression has one id."""

import re
import shutil
import time

import pytest
from support.notifying import github, watch  # noqa: F401
from support.reading import call
from support.stores import EPOCH, commit_id
from support.toy import PACKAGE

from stepwatch.jobs.detect import Reading

# ruff: noqa: F811

TWO_BARS = """
import toy

def track_bar(name):
    return toy.COST[name == "rich"]

track_bar.params = ["tqdm", "rich"]
"""


def alarms(report):
    return [each for each in report["incidents"] if each["alarms"]]


def page(toy, name):
    return (toy.folder / f"stepwatch-site/incidents/toy/{name}.html").read_text()


def write(store, steps, indexes=range(60)):
    """`steps` holds, for each benchmark, where it doubles."""
    for index in indexes:
        levels = {name: 2 ** sum(index >= at for at in each) for name, each in steps.items()}
        store.write(index, {name: store.noisy(level) for name, level in levels.items()})


def test_a_published_id_stays_when_an_earlier_incident_appears_and_ends_with_its_own(store, toy):
    write(store, {"time_a": [40]})
    (first,) = store.alarms()
    toy.stepwatch("publish")
    write(store, {"time_a": [15, 40]})
    assert {each["after"]: each["id"] for each in store.alarms()}[commit_id(40)] == first["id"]

    write(store, {"time_a": [15]})
    toy.stepwatch("publish")
    report = store.detect()
    assert [each["id"] != first["id"] for each in report["incidents"]] == [True]
    assert report["former_incidents"] == [
        {"id": first["id"], "fate": "withdrawn", "successors": []}
    ]
    assert "no longer an incident" in page(toy, first["id"])
    assert "no longer an incident" in toy.error("triage", "accept", first["id"], status=2)
    files = [*toy.results.glob("incidents/*")]
    toy.stepwatch("publish")
    assert [*toy.results.glob("incidents/*")] == files


def test_an_id_leads_to_both_parts_of_a_split_and_two_lead_to_their_merger(store, toy):
    steps = {"time_a": [23], "time_b": [27]}
    write(store, steps, [*range(0, 21, 2), *range(30, 60, 2)])
    (whole,) = store.alarms()
    toy.stepwatch("publish")

    write(store, steps, range(20, 30))
    toy.stepwatch("publish")
    (part,) = (each for each in store.alarms() if each["id"] != whole["id"])
    assert (part["split_from"], part["former_ids"]) == (whole["id"], [whole["id"]])
    assert f"{part['id']}.html" in page(toy, whole["id"])

    write(store, {"time_a": [27], "time_b": [27]}, range(20, 30))
    toy.stepwatch("publish")
    (merged,) = store.alarms()
    (gone,) = {whole["id"], part["id"]} - {merged["id"]}
    assert gone in merged["former_ids"]
    assert f"{merged['id']}.html" in page(toy, gone)
    assert toy.json("triage", "accept", gone)["incidents"][0]["id"] == merged["id"]


def test_a_step_that_becomes_a_part_of_creep_keeps_its_id_and_is_not_told_again(store, watch):
    def measure(level, indexes):
        for index in indexes:
            values = {f"time_{i}": store.noisy(1, 0.004) for i in range(6)}
            store.write(index, values | {"time_0": values["time_0"] * level(index)})
        (alarm,) = watch.findings().alarms
        return alarm.id, alarm.gradual, watch.events()

    name, *first = measure(lambda i: 1.08 if i >= 22 else 1, range(30))
    assert first == [False, ["github opened", "webhook opened"]]
    for start, last in ((20, 50), (25, 70)):
        later = measure(lambda i, start=start: 1.01 ** max(i - start, 0), range(last))
        assert later == (name, True, [])


def test_a_folder_of_stock_asv_keeps_its_published_ids_and_is_not_written_to(store, toy):
    write(store, {"time_a": [40]})
    (first,) = store.alarms()
    toy.stepwatch("publish", "--results", store.folder)
    assert [each.name for each in store.folder.iterdir()] == ["box"]
    write(store, {"time_a": [15, 40]})
    assert {each["after"]: each["id"] for each in store.alarms()}[commit_id(40)] == first["id"]


def test_ids_hold_on_this_machine_if_the_store_cannot_take_them(store, toy):
    write(store, {"time_a": [40]})
    (toy.results / "incidents").touch()
    assert "cannot be put in the store" in toy.stepwatch("publish").stderr
    (first,) = store.alarms()
    write(store, {"time_a": [15, 40]})
    assert {each["after"]: each["id"] for each in store.alarms()}[commit_id(40)] == first["id"]


@pytest.mark.parametrize("theirs", [15, 40])
def test_of_two_clones_the_first_keeps_an_id_and_no_decision_changes_hands(store, toy, theirs):
    write(store, {"time_a": [40]})
    toy.stepwatch("publish", "--out", "ours")
    (first,) = store.alarms()
    ours = (toy.results / "incidents").rename(toy.root / "ours")
    write(store, {"time_a": [theirs]})
    toy.stepwatch("triage", "dismiss", first["id"])

    shutil.copytree(ours, toy.results / "incidents", dirs_exist_ok=True)
    write(store, {"time_a": [15, 40]})
    for _ in range(2):
        found = {each["after"]: each for each in store.incidents()}
        assert found[commit_id(40)]["id"] == first["id"]
        assert [at for at in (15, 40) if found[commit_id(at)]["state"] == "dismissed"] == [theirs]
        toy.stepwatch("publish")


def test_a_part_keeps_the_decision_that_it_was_split_off_with(store, toy):
    steps = {"time_a": [23], "time_b": [27]}
    write(store, steps, [*range(0, 21, 2), *range(30, 60, 2)])
    (whole,) = store.alarms()
    toy.stepwatch("triage", "accept", whole["id"])
    write(store, steps, range(20, 30))
    toy.stepwatch("triage", "accept", whole["id"], "--note", "Said better")
    assert [each["state"] for each in store.incidents()] == ["accepted"] * 2


def test_the_first_night_after_an_upgrade_tells_no_old_alarm_as_new(store, toy):
    write(store, {"time_a": [20], "time_b": [40]})
    decided, other = store.alarms()
    toy.stepwatch("triage", "accept", decided["id"])
    shutil.rmtree(toy.results / "incidents")
    toy.variables["GIT_COMMITTER_DATE"] = f"{EPOCH // 1000} +0000"
    toy.commit()
    news = toy.json("nightly")["projects"][0]["news"]
    assert (news["new"], news["old"]) == ([], [other["id"]])


def test_a_rebase_is_no_news_before_or_after_its_commits_are_measured(toy, github):
    toy.suite("import toy\ndef track_cost(): return toy.COST")
    toy.configure(stepwatch={"source_dirs": ["src"], "notify": {"webhook": True}})
    toy.stepwatch("run", toy.commit(10), toy.commit(20))
    (incident,) = alarms(toy.json("nightly"))
    toy.variables["GIT_COMMITTER_DATE"] = f"{int(time.time()) + 60} +0000"
    toy.git("commit", "-q", "--amend", "--no-edit")
    toy.stepwatch("run", "--machine", "other", "HEAD~1")
    assert alarms(toy.json("detect")) == []
    toy.stepwatch("notify")
    assert [each["id"] for each in alarms(toy.json("nightly"))] == [incident["id"]]
    assert len(github.messages) == 1


def test_a_damaged_record_costs_only_itself(store, toy):
    write(store, {"time_a": [40]})
    toy.stepwatch("publish")
    (first,), (record,) = store.alarms(), toy.results.glob("incidents/*")
    record.write_bytes(
        b"\xef\xbb\xbf<<<<<<< HEAD\r\n" + record.read_bytes().replace(b"\n", b"\r\n")
    )
    write(store, {"time_a": [15, 40]})
    report = store.detect()
    assert {each["after"]: each["id"] for each in alarms(report)}[commit_id(40)] == first["id"]
    assert [each["path"] for each in report["skipped_files"]] == [str(record)]


@pytest.mark.parametrize("kept_by", ["nothing", "a branch"])
def test_a_culprit_that_is_forced_off_the_branch_ends_its_alarm_for_good(toy, github, kept_by):
    toy.suite("import toy\ndef track_cost(): return toy.COST")
    toy.configure(stepwatch={"source_dirs": ["src"], "notify": {"webhook": True}})
    toy.stepwatch("run", toy.commit(10), toy.commit(20))
    (dropped,) = alarms(toy.json("nightly"))
    if kept_by == "a branch":
        toy.git("branch", "backup")
    toy.git("reset", "-q", "--hard", "HEAD~1")
    if kept_by == "nothing":
        toy.git("update-ref", "-d", "ORIG_HEAD")
        toy.git("reflog", "expire", "--expire=all", "--all")
        toy.git("gc", "-q", "--prune=now")
    toy.stepwatch("nightly", "--check")
    assert "no longer on the branch" in github.messages[-1]
    assert "no longer on the branch" in page(toy, dropped["id"])

    toy.commit(20, message="Something else")
    (other,) = alarms(toy.json("nightly"))
    assert other["id"] != dropped["id"]


def test_a_release_is_traced_to_each_rows_own_commit_and_stays_one_incident_for_each(toy, index):
    toy.suite(TWO_BARS)
    costs = [(10, 10), (10, 10), (15, 10), (15, 10), (15, 50), (15, 50), (15, 50)]
    commits = [toy.commit(cost) for cost in costs]
    for version, at in (("1.5", 0), ("1.6", -1)):
        toy.git("tag", f"v{version}", commits[at])
        index.publish("toy", version, PACKAGE.format(cost=costs[at]))
    toy.stepwatch("run", "--releases", "1.5", "1.6")
    (release,) = toy.json("detect")["incidents"]

    found = toy.json("bisect", release["id"])
    assert found["culprits"][0]["revision"] == commits[4]
    rich, tqdm = sorted(toy.json("detect")["incidents"], key=lambda each: -each["ratio"])
    assert (rich["id"], rich["after"], rich["unchecked"]) == (release["id"], "1.6", [])
    assert (tqdm["culprit"], tqdm["split_from"]) == (None, release["id"])
    assert f"does not explain suite.track_bar('tqdm'). `stepwatch bisect {tqdm['id']}`" in str(
        found["notes"][-1]
    )

    toy.stepwatch("bisect", tqdm["id"])
    toy.stepwatch("publish")
    incidents = toy.json("detect")["incidents"]
    assert {each["id"]: each["culprit"]["revision"] for each in incidents} == {
        rich["id"]: commits[4],
        tqdm["id"]: commits[2],
    }
    site = toy.folder / "stepwatch-site"
    feed = re.findall(r"<id>urn:stepwatch:toy:(\w+)</id>", (site / "feed.xml").read_text())
    assert sorted(feed) == sorted([rich["id"], tqdm["id"]])
    assert "Fixed and improved" not in (site / "index.html").read_text()


@pytest.mark.parametrize(("rich", "culprits"), [(10, {2: 1, 4: 1}), (50, {2: 2})])
def test_a_night_follows_the_rows_that_the_first_culprit_does_not_explain(toy, rich, culprits):
    toy.suite(TWO_BARS)
    costs = [(10, 10), (10, 10), (90, rich), (90, rich), (90, 50), (90, 50)]
    commits = [toy.commit(cost) for cost in costs]
    toy.stepwatch("run", commits[0], commits[-1])
    report = toy.json("nightly")
    rows = [each["after"] for each in report["changes"] if each["metric"] == "value"]
    found = {each["culprit"]["revision"]: rows.count(each["after"]) for each in alarms(report)}
    assert found == {commits[at]: count for at, count in culprits.items()}
    assert len(report["projects"][0]["bisections"]) == len(culprits)
    assert not any(each["unchecked"] for each in alarms(report))


def test_a_machine_where_a_row_was_never_slower_does_not_clear_it_of_a_culprit(toy):
    toy.suite(TWO_BARS.replace("return", "return 10 if name == os.getenv('SPARED') else"))
    toy.suite("import os\n" + (toy.folder / "benchmarks/suite.py").read_text())
    commits = [toy.commit(cost) for cost in [(10, 10), (10, 10), (20, 90), (20, 90)]]
    toy.stepwatch("run", commits[0], commits[-1])
    toy.variables["SPARED"] = "tqdm"
    toy.stepwatch("run", "--machine", "other", commits[0], commits[-1])
    (whole,) = alarms(toy.json("detect"))
    toy.stepwatch("bisect", whole["id"], "--machine", "other")
    (traced,) = alarms(toy.json("detect"))
    assert traced["culprit"]["revision"] == commits[2]
    assert "tqdm" in str(traced["unchecked"])


def test_a_bisection_of_a_known_id_judges_only_what_moved_there(toy, monkeypatch):
    toy.suite(TWO_BARS + "\ndef track_other():\n    return toy.COST[2]\n")
    costs = [(10, 10, 1), (10, 10, 2), (15, 10, 2), (15, 50, 2), (15, 50, 2)]
    commits = [toy.commit(cost) for cost in costs]
    toy.stepwatch("run", *commits[:2], commits[-1])
    toy.stepwatch("publish")
    ids = {each["benchmarks"][0]: each["id"] for each in alarms(toy.json("detect"))}
    judged, judge = set(), Reading.judge

    def noting(reading, benchmarks=None):
        findings = judge(reading, benchmarks)
        judged.update(change.series.row.benchmark for change in findings.changes)
        return findings

    monkeypatch.setattr(Reading, "judge", noting)
    monkeypatch.chdir(toy.folder)
    for name, value in toy.variables.items():
        monkeypatch.setenv(name, value)
    assert "does not explain" in call("bisect", ids["suite.track_bar"], "--machine", "box")
    assert judged == {"suite.track_bar"}
    report = toy.json("detect")
    assert {each["id"] for each in alarms(report)} > set(ids.values())
    assert report["former_incidents"] == []
