"""Nights on a simulated clock, where a file stands for how fast the runner is tonight."""

import json
import shutil

import pytest
from support.notifying import github  # noqa: F401
from support.toy import write_files

# ruff: noqa: F811

SUITE = """
import os, pathlib, random, time, toy

def speed():
    return float(pathlib.Path(os.environ["TRACE"]).read_text()) * random.uniform(0.99, 1.01)

class Suite:
    number, repeat, warmup_time = 1, 1, 0

    def setup(self):
        self.speed = speed()

    def timer(self):
        return toy.elapsed * self.speed

    def time_work(self):
        toy.work()
"""


@pytest.fixture
def watched(toy):
    toy.suite(SUITE)
    toy.trace.write_text("1")
    return toy


def night(toy, *arguments, speed=1, status=0):
    toy.trace.write_text(str(speed))
    return toy.json("nightly", "--check", *arguments, status=status)


def alarms(report):
    return [incident for incident in report["incidents"] if incident["alarms"]]


def touching(toy, count, cost=10):
    """Commits that edit a data file, which any row may use."""
    return [toy.commit(cost, {"src/toy/data.txt": str(toy.commits)}) for _ in range(count)]


def test_a_week_of_nights(watched):
    toy = watched
    toy.commit(20)
    first = toy.commit(20)
    assert night(toy)["projects"][0]["measured"] == [first]

    quiet = night(toy)
    assert (quiet["projects"][0]["rounds"], quiet["problems"]) == (0, [])
    assert len({batch["id"] for batch in toy.logged("batch")}) >= 3

    missed = touching(toy, 4, cost=20)
    slow = night(toy, speed=1.4)
    assert set(slow["projects"][0]["measured"]) == set(missed)
    assert slow["projects"][0]["anchors"] == [first]
    assert alarms(slow) == []

    commits = [toy.commit(cost) for cost in (20, 23, 23)]
    fast = night(toy, speed=0.7, status=1)
    (incident,) = alarms(fast)
    assert (incident["project"], incident["cause"]) == ("toy", "code")
    assert incident["ratio"] == pytest.approx(1.15, abs=0.03)
    assert incident["culprit"]["revision"] == commits[1]
    assert "step" in [each["function"] for each in incident["culprit"]["explanation"]]
    assert "1 open regression" in (toy.folder / "stepwatch-site/index.html").read_text()

    toy.commit(20)
    mended = night(toy)
    assert [i["state"] for i in mended["incidents"] if i["id"] == incident["id"]] == ["fixed"]
    assert mended["projects"][0]["bisections"] == []


def test_an_incident_is_followed_in_its_own_row_and_not_in_one_whose_name_ends_alike(toy):
    toy.suite("import toy\ndef track_load():\n    return toy.COST", module="loading")
    toy.suite("def track_load():\n    return 1", module="lazy_loading")
    commits = [toy.commit(cost) for cost in (10, 10, 20, 20)]
    toy.stepwatch("run", commits[0], commits[-1], "--bench", "load")
    (incident,) = alarms(night(toy, "--bench", "load", status=1))
    assert incident["culprit"]["revision"] == commits[2]
    assert {each["row"][0] for each in toy.logged("bisection")} == {"loading.track_load"}


def test_a_dry_run_gives_the_plan_and_measures_nothing(watched):
    toy = watched
    commits = touching(toy, 6)
    toy.stepwatch("run", commits[0], commits[3])
    before = sorted(toy.results.rglob("*"))
    (plan,) = (report := toy.json("nightly", "--dry-run"))["plan"]
    assert (plan["chosen"], plan["gaps"]) == ([commits[5], commits[4]], 2)
    assert plan["seconds"] == pytest.approx(3 * plan["cost"])
    assert report["expected_seconds"] == pytest.approx(5 * plan["cost"])
    assert "Measure 2 of 2 new commits" in toy.stepwatch("nightly", "--dry-run").stdout
    assert sorted(toy.results.rglob("*")) == before

    assert set(night(toy)["projects"][0]["measured"]) == set(commits) - {commits[0], commits[3]}


def test_a_night_that_runs_out_of_time_stores_no_failure_and_the_next_goes_on(watched):
    toy = watched
    commits = [toy.commit(10), toy.commit(20)]
    toy.suite(SUITE + "        while os.path.exists(os.environ['TRACE'] + '.hang'): time.sleep(1)")
    toy.stepwatch("run", commits[0])
    hang = toy.trace.with_suffix(".txt.hang")
    hang.touch()
    (cut,) = night(toy, "--budget", "12s")["projects"]
    assert (cut["failures"], cut["unmeasured"]) == ([], 1)
    assert "Time ran out" in cut["notes"][0]

    hang.unlink()
    assert alarms(night(toy, status=1))[0]["culprit"]["revision"] == commits[1]


def test_every_listed_project_is_visited_whatever_befalls_another(watched, index):
    toy = watched
    toy.commit(files={"src/toy/__init__.py": "raise ValueError('broken')"})
    listed = {name: f"{name}/asv.conf.json" for name in ("lost", "wheels", "large")}
    toy.configure(stepwatch={"source_dirs": ["src"], "projects": listed})
    by_release = {"commits": False, "releases": True}
    for name, nightly in [("lost", {}), ("wheels", by_release), ("large", {"enabled": False})]:
        config = {"project": "lib", "repo": "nowhere", "stepwatch": {"nightly": nightly}}
        files = {
            "asv.conf.json": json.dumps(config),
            "benchmarks/__init__.py": "import lib\ndef track_size():\n    return lib.SIZE",
        }
        write_files(toy.folder / name, files)
    index.publish("lib", "1.0", "SIZE = 1")
    night(toy, status=2)
    index.publish("lib", "1.1", "SIZE = 2")

    report = night(toy, "--bench", "size", status=1)
    visits = {visit["project"]: visit for visit in report["projects"]}
    assert list(visits) == ["toy", "lost", "wheels"]
    assert visits["toy"]["failures"][0]["message"] == "ValueError: broken"
    assert [problem.partition(":")[0] for problem in report["problems"]] == ["lost"]
    (incident,) = alarms(report)
    assert (incident["project"], incident["culprit"]["revision"]) == ("wheels", "1.1")


def test_a_new_dependency_is_named_though_no_commit_came(watched, index):
    toy = watched
    toy.suite(SUITE + "        import dep\n        toy.elapsed += dep.COST")
    ours = {"source_dirs": ["src"], "nightly": {"dependencies": True}}
    toy.configure(matrix={"dep": "", "other": ""}, stepwatch=ours)
    for name in ("dep", "other"):
        index.publish(name, "1.0", "COST = 0")
    toy.stepwatch("run", toy.commit(), toy.commit())

    index.publish("other", "2.0")
    assert alarms(night(toy, speed=1.4)) == []

    index.publish("dep", "2.0", "COST = 0.003")
    (incident,) = alarms(night(toy, speed=0.7, status=1))
    assert (incident["cause"], incident["ratio"]) == ("dependencies", pytest.approx(1.3, abs=0.04))
    assert incident["culprit"]["packages"] == [{"name": "dep", "before": "1.0", "after": "2.0"}]
    assert night(toy, status=1)["projects"][0]["bisections"] == []

    index.publish("dep", "3.0", "COST = 0")
    report = night(toy)
    assert report["projects"][0]["news"]["fixed"] == [incident["id"]]
    (fixed,) = (each for each in report["incidents"] if each["id"] == incident["id"])
    assert fixed["now"]["ratio"] == pytest.approx(1, abs=0.04)


def test_an_alarm_that_does_not_hold_when_measured_again_is_withdrawn(watched):
    toy = watched
    commits = [toy.commit(10) for _ in range(2)]
    # Only tonight, and only for the newer commit, something else is slow.
    toy.suite(
        SUITE + "        toy.elapsed += 0.005 * (os.environ['ASV_COMMIT'] == os.getenv('ODD'))"
    )
    toy.variables["ODD"] = commits[1]
    toy.stepwatch("run", *commits)
    toy.stepwatch("detect", "--check", status=1)
    del toy.variables["ODD"]
    report = night(toy)
    assert [each["verdict"] for each in report["projects"][0]["bisections"]] == ["none"]
    toy.stepwatch("detect", "--check")


def test_a_doubt_whose_call_count_rose_is_followed_before_a_larger_one_that_is_only_slow(watched):
    toy = watched
    commits = [toy.commit(cost) for cost in (100, 100, 140)]
    toy.suite(SUITE + f"        toy.elapsed += 0.05 * (os.environ['ASV_COMMIT'] in {commits[1:]})")
    toy.stepwatch("run", *commits, "-a", "rounds=1", "-a", "max_rounds=0")
    assert len(toy.json("detect", "--check")["inconclusive"]) == 2
    bisections = night(toy, "-a", "rounds=1", status=1)["projects"][0]["bisections"]
    assert [each["bad"] for each in bisections] == [commits[2], commits[1]]


def test_a_slower_runner_is_no_incident_and_settles_no_doubt(watched):
    toy, briefly = watched, ("-a", "rounds=1", "-a", "max_rounds=0")
    others = (f"    def time_other{i}(self):\n        toy.elapsed += 0.1\n" for i in range(3))
    toy.suite(SUITE + "".join(others))
    toy.stepwatch("run", *[toy.commit(100) for _ in range(6)], *briefly)
    toy.trace.write_text("2")
    slower = [toy.commit(112) for _ in range(6)]
    toy.stepwatch("run", *slower, *briefly)
    report = toy.json("detect")
    assert report["incidents"] == []
    doubts = [(each["benchmark"], each["after"]) for each in report["inconclusive"]]
    assert doubts == [("suite.Suite.time_work", slower[0])]


def test_a_night_names_the_commit_that_fixed_a_regression(watched):
    toy = watched
    commits = [toy.commit(cost) for cost in (10, 20, 20, 10, 10, 10)]
    toy.stepwatch("run", *commits[:2], commits[-1])
    report = night(toy)
    (search,) = report["projects"][0]["bisections"]
    assert [each["revision"] for each in search["culprits"]] == [commits[3]]
    assert [each["fixed_at"] for each in report["incidents"] if each["fixed_at"]] == [commits[3]]
    assert night(toy)["projects"][0]["bisections"] == []


def test_one_pair_of_an_interrupted_batch_is_a_doubt_and_no_alarm(watched):
    toy = watched
    toy.stepwatch("run", toy.commit(10), toy.commit(200), "-a", "rounds=1", "-a", "max_rounds=0")
    assert alarms(toy.json("detect"))
    (log,) = toy.results.glob("*/batches/*.jsonl")
    log.write_text("".join(x for x in log.read_text().splitlines(True) if '"settled"' not in x))
    report = toy.json("detect", "--check")
    assert [each["ratio"] for each in report["inconclusive"]] == [pytest.approx(20, rel=0.03)]


def make_revisions_seem_slow_to_prepare(toy):
    """An hour each, so that no bisection is worth beginning. Returns the log and its old text."""
    (log,) = toy.results.glob("*/batches/*.jsonl")
    honest, entries = log.read_text(), toy.entries(log)
    for entry in (each for each in entries if "attempt" in each):
        entry["attempt"]["duration"] = 3600
    log.write_text("".join(json.dumps(each) + "\n" for each in entries))
    return log, honest


def test_an_alarm_that_was_announced_is_not_held_back_afterwards(watched, github):
    toy = watched
    toy.configure(stepwatch={"source_dirs": ["src"], "notify": {"webhook": True}})
    toy.stepwatch("run", toy.commit(10), toy.commit(20))
    assert len(toy.json("notify")["sent"]) == 1
    make_revisions_seem_slow_to_prepare(toy)
    (incident,) = alarms(night(toy, status=1))
    assert (incident["culprit"], incident["unconfirmed"]) == (None, False)


def test_a_night_announces_once_keeps_its_results_on_a_branch_and_holds_back_the_unconfirmed(
    watched, github
):
    toy = watched
    origin = toy.root / "origin.git"
    toy.git("init", "-q", "--bare", origin)
    ours = {"source_dirs": ["src"], "notify": {"github_issues": True}}
    toy.configure(stepwatch=ours | {"results_branch": f"{origin.as_uri()}#results"})
    toy.stepwatch("run", toy.commit(10), culprit := toy.commit(20))

    log, honest = make_revisions_seem_slow_to_prepare(toy)
    (short,) = night(toy, status=1)["projects"]
    assert "not announced yet" in short["notes"][0]
    assert toy.json("notify")["sent"] == []
    assert github.issues == []
    assert "<entry>" not in (toy.folder / "stepwatch-site/feed.xml").read_text()

    shutil.rmtree(origin)
    toy.git("init", "-q", "--bare", origin)
    log.write_text(honest)
    night(toy, status=1)
    (issue,) = github.issues
    assert culprit in issue["body"]

    writes = github.writes()
    shutil.rmtree(toy.results)  # As on tomorrow's hosted runner.
    again = night(toy, status=1)
    assert alarms(again)[0]["culprit"]["revision"] == culprit
    assert (again["projects"][0]["rounds"], github.writes()) == (0, writes)
    assert [*toy.results.glob("incidents/*.jsonl")] and again["projects"][0]["news"]["new"] == []
