"""`bisect`, on generated repositories whose benchmarks have a simulated clock."""

import signal

import pytest
from support.processes import wait_until
from support.stores import write_nights
from support.toy import PACKAGE, SUITE

TIMED = ("--bench", "time_work")
BROKEN = {"src/toy/__init__.py": "raise RuntimeError('half done')"}
HANGS_ONCE_A_TRIAL_IS_STORED = """
import os, pathlib, signal

def setup():
    release = pathlib.Path(os.environ["TRACE"])
    logs = () if release.exists() else release.parent.glob("watch/results/*/batches/*.jsonl")
    if any('"trial"' in log.read_text() for log in logs):
        signal.pause()
"""


def history(toy, *runs):
    return [toy.commit(cost) for cost, count in runs for _ in range(count)]


def bisect(toy, commits, *arguments, status=0):
    return toy.json("bisect", f"{commits[0]}..{commits[-1]}", *arguments, status=status)


def named(report):
    return [(each["revision"], each["kind"]) for each in report["culprits"]]


def test_every_step_is_found_stored_and_shown_by_detect(toy):
    commits = history(toy, (100, 5), (120, 6), (122, 3), (200, 4))
    report = bisect(toy, commits, *TIMED)
    assert report["verdict"] == "found"
    assert named(report) == [(commits[14], "regression"), (commits[5], "regression")]
    largest = report["culprits"][0]
    assert largest["interval"][0] < 200 / 122 < largest["interval"][1]
    assert largest["candidates"] == [commits[14]]
    suspect = largest["explanation"][0]
    assert (suspect["function"], suspect["calls_before"], suspect["calls_after"]) == (
        "step",
        122,
        200,
    )
    incidents = toy.json("detect")["incidents"]
    assert [each["culprit"] for each in incidents] == report["culprits"]
    # Its few points are no reason to skip the revisions that come before them.
    assert toy.json("run", "--new")["measured"] == [commits[-1]]


def test_time_under_noise_with_no_counter_to_lead(toy):
    toy.suite("""
        import random, toy
        def track_noisy():
            return toy.COST * random.SystemRandom().gauss(1, 0.03)
    """)
    commits = history(toy, (10, 9), (14, 7))
    assert named(bisect(toy, commits))[0] == (commits[9], "regression")


def test_a_flat_history_and_an_exhausted_budget(toy):
    commits = history(toy, (10, 4), (20, 2))
    assert bisect(toy, commits[:4], *TIMED).items() >= {"verdict": "none", "culprits": []}.items()
    report = bisect(toy, commits, *TIMED, "--budget", "0", status=4)
    assert (report["verdict"], report["culprits"][0]["candidates"]) == ("inconclusive", commits[1:])


def test_improvements_memory_and_the_choice_of_a_benchmark(toy):
    toy.suite(SUITE + "\ndef time_memory():\n    b'x' * (toy.COST << 20)\ntime_memory.repeat = 1")
    commits = history(toy, (40, 3), (10, 3))
    assert named(bisect(toy, commits, "--bench", "work|cost")) == [(commits[3], "improvement")]
    report = bisect(toy, commits, "--bench", "memory", "--metric", "peak_memory")
    assert report["culprits"][0]["revision"] == commits[3]
    assert report["culprits"][0]["ratio"] == pytest.approx(0.25, abs=0.05)
    assert "It has: value" in toy.error("bisect", "main~5..main", *TIMED, "--metric", "x", status=2)


def test_broken_commits_hide_the_culprit_in_a_range(toy):
    commits = history(toy, (10, 4))
    commits += [toy.commit(files=BROKEN) for _ in range(5)] + history(toy, (20, 4))
    report = bisect(toy, commits, *TIMED)
    assert (report["verdict"], named(report)) == ("range", [(None, "regression")])
    assert report["culprits"][0]["candidates"] == commits[4:10]


def test_where_the_benchmark_began_to_fail_this_way(toy):
    toy.suite(SUITE.replace("    toy.work()", "    assert toy.COST < 20, 'too dear'"))
    commits = [*history(toy, (10, 3)), toy.commit(files=BROKEN), *history(toy, (10, 2), (20, 3))]
    report = bisect(toy, commits, *TIMED)
    assert named(report) == [(commits[6], "broke")]
    assert report["culprits"][0]["failure"]["message"] == "AssertionError: too dear"
    assert "fails at both ends" in toy.error("bisect", "main~1..main", *TIMED, status=3)


def test_from_the_merge_base_and_down_into_a_merge(toy):
    base = toy.commit(10)
    toy.git("checkout", "-qb", "release")
    good = toy.commit(10)
    toy.git("checkout", "-qb", "feature", base)
    feature = history(toy, (10, 2), (20, 2))
    toy.git("checkout", "-q", "main")
    history(toy, (10, 2))
    toy.git("merge", "-q", "--no-ff", "--no-edit", "feature")
    merge = toy.git("rev-parse", "HEAD")
    report = bisect(toy, [good, toy.commit(20)], *TIMED)
    assert (report["good"], named(report)) == (base, [(feature[2], "regression")])
    assert report["culprits"][0]["within"] == [merge]
    assert "merge base" in report["notes"][0]


def test_over_releases_and_on_into_their_commits(toy, index):
    commits = history(toy, (10, 5), (20, 4))
    for version, at in (("1.0", 0), ("1.1", 2), ("1.2", 6), ("2.0", 8)):
        toy.git("tag", f"v{version}", commits[at])
        index.publish("toy", version, PACKAGE.format(cost=10 if at < 5 else 20))
    (culprit,) = toy.json("bisect", "--releases", "1.0..2.0", *TIMED)["culprits"]
    assert (culprit["revision"], culprit["within"]) == (commits[5], ["1.2"])
    toy.configure(repo=None)
    assert named(toy.json("bisect", "--releases", "1.0..2.0", *TIMED)) == [("1.2", "regression")]


@pytest.fixture
def helpers(toy, index):
    """The project's cost is that of `numpy`, which here is a package of our own."""
    for version, cost in (("1", 10), ("2", 20)):
        index.publish("numpy", version, f"COST = {cost}")
        index.publish("other", version)
    return PACKAGE.replace("{cost}", "__import__('numpy').COST")


def test_a_release_that_only_moved_its_pins_names_the_package(toy, index, helpers):
    toy.configure(stepwatch={}, repo=None)
    for version in "12":
        index.publish("toy", version, helpers, requires=[f"numpy=={version}", f"other=={version}"])
    (culprit,) = toy.json("bisect", "--releases", "1..2", *TIMED)["culprits"]
    assert (culprit["revision"], culprit["packages"]) == (
        "2",
        [{"name": "numpy", "before": "1", "after": "2"}],
    )


def test_an_incident_of_the_dependencies_names_the_package(toy, helpers):
    toy.configure(matrix={"req": {"numpy": ""}})
    toy.suite(
        "import toy\ndef time_0():\n    toy.work()\n"
        + SUITE.split("\n\n")[2].replace("time_work", "time_0")
    )
    commits = [toy.commit(files={"src/toy/__init__.py": helpers}) for _ in range(12)]
    write_nights(
        toy.results,
        12,
        cost=lambda benchmark, commit, night: 2 if night >= 7 and benchmark == "time_0" else 1,
        runner=lambda night: 1,
        packages=lambda night: "2" if night >= 7 else "1",
        commit_id=commits.__getitem__,
        prefix="suite.",
    )
    (incident,) = toy.json("detect")["incidents"]
    assert "Found in" in (text := toy.stepwatch("bisect", incident["id"]).stdout)
    assert "numpy 1 → 2: 2.0× slower" in text


def test_an_incident_s_id_stands_for_its_range_and_is_kept(toy):
    commits = history(toy, (10, 6), (20, 4))
    toy.stepwatch("run", commits[0], commits[-1])
    (wide,) = toy.json("detect")["incidents"]
    assert named(toy.json("bisect", wide["id"], "--machine", "box")) == [(commits[6], "regression")]
    (narrow,) = toy.json("detect")["incidents"]
    assert (narrow["id"], narrow["after"]) == (wide["id"], commits[6])
    assert narrow["culprit"]["revision"] == commits[6]


def test_it_resumes_after_an_interrupt_and_starts_afresh_once_done(toy):
    toy.suite(SUITE + HANGS_ONCE_A_TRIAL_IS_STORED)
    commits = history(toy, (10, 9), (20, 7))
    process = toy.start("bisect", f"{commits[0]}..{commits[-1]}", *TIMED)
    wait_until(lambda: any('"trial"' in log.read_text() for log in toy.results.rglob("*.jsonl")))
    process.send_signal(signal.SIGINT)
    assert "resumes" in process.communicate()[1]
    toy.trace.touch()
    taken = sum(len(trial["rounds"]) for trial in toy.logged("trial"))
    resumed = bisect(toy, commits, *TIMED)
    in_all = sum(len(trial["rounds"]) for trial in toy.logged("trial"))
    assert 0 < taken < resumed["measurements"] == in_all
    assert named(resumed) == [(commits[9], "regression")]
    assert "Resuming" not in toy.stepwatch("bisect", f"{commits[0]}..{commits[-1]}", *TIMED).stderr


def test_bad_input(toy):
    history(toy, (10, 3))
    assert "holds no commit" in toy.error("bisect", "main..main~1", status=2)
    assert "neither a range" in toy.error("bisect", "main", status=2)
    assert "two dots" in toy.error("bisect", "main~1...main", status=2)
    assert "matches no benchmark" in toy.error("bisect", "main~1..main", "-b", "zzz", status=2)


def test_a_branch_that_merged_main_back_in_has_no_innocent_culprit(toy):
    toy.commit(30)
    toy.git("checkout", "-qb", "feature")
    toy.commit(30, files={"README": "docs"})
    toy.git("checkout", "-q", "main")
    good = toy.commit(10)
    toy.git("checkout", "-q", "feature")
    toy.git("merge", "-q", "--no-edit", "main")
    culprit = toy.commit(15)
    toy.git("checkout", "-q", "main")
    toy.git("merge", "-q", "--no-ff", "--no-edit", "feature")
    assert named(bisect(toy, [good, "main"], *TIMED)) == [(culprit, "regression")]


def test_a_merge_is_named_for_what_its_branch_does_not_explain(toy):
    good = toy.commit(10)
    toy.git("checkout", "-qb", "feature")
    inner = toy.commit(12)
    toy.git("checkout", "-q", "main")
    toy.git("merge", "-q", "--no-ff", "--no-commit", "feature")
    merge = toy.commit(30)
    assert [name for name, _ in named(bisect(toy, [good, merge], *TIMED))] == [merge, inner]


def test_failures_from_an_outside_cause_are_not_resumed(toy):
    toy.suite(SUITE.replace("    toy.work()", "    __import__('os').environ['DATA']; toy.work()"))
    commits = history(toy, (10, 2), (20, 2))
    assert "fails at both ends" in toy.error("bisect", "main~3..main", *TIMED, status=3)
    toy.variables["DATA"] = "here"
    assert named(bisect(toy, commits, *TIMED)) == [(commits[2], "regression")]


@pytest.mark.parametrize(
    ("earlier", "later"), [("import old", "import new"), ("import old", "x = (")]
)
def test_only_the_same_failure_counts(toy, earlier, later):
    def broken(source):
        return [toy.commit(files={"src/toy/__init__.py": source}) for _ in range(3)]

    commits = [toy.commit(), *broken(earlier), toy.commit(), *broken(later)]
    assert named(bisect(toy, commits, *TIMED)) == [(commits[5], "broke")]


def test_exact_values_that_creep_hold_no_step(toy):
    commits = [toy.commit(cost) for cost in range(100, 125, 3)]
    assert bisect(toy, commits, "--bench", "cost")["verdict"] == "none"


def test_when_time_cannot_decide_the_commit_where_the_calls_jump_is_named(toy):
    toy.suite("""
        import os, toy
        def time_work():
            toy.work()
            with open(os.environ["TRACE"], "a") as file:
                file.write("x")
                toy.elapsed += 10 * (1, 3, 2, 1, 1, 3, 2)[file.tell() % 7]
        time_work.timer = lambda: toy.elapsed
        time_work.number, time_work.repeat, time_work.warmup_time = 1, 1, 0
    """)
    commits = history(toy, (1000, 9), (1500, 7))
    arguments = "bisect", f"{commits[0]}..main", "-a", "max_rounds=5"
    jump = toy.json(*arguments, status=4)["calls_jump"]
    assert (jump["revision"], jump["after"] - jump["before"]) == (commits[9], 500)
    assert f", at {commits[9][:10]}  Commit 10" in toy.stepwatch(*arguments, status=4).stdout


def test_it_says_which_limit_stopped_the_search(toy):
    commits = history(toy, (100, 2), (200, 2))
    arguments = "bisect", f"{commits[0]}..main", *TIMED
    limited = toy.stepwatch(*arguments, "-a", "max_rounds=1", status=4).stdout
    assert "max_rounds allows too few pairs" in limited
    assert "Time ran out" not in limited
    hurried = toy.stepwatch(*arguments, "--budget", "0s", status=4).stdout
    assert "Time ran out" in hurried
    assert "max_rounds" not in hurried


def test_a_search_that_stops_within_a_merge_is_not_found_and_names_its_favourite(toy):
    toy.suite(SUITE + "import os, time\ntime.sleep(10 * os.path.exists(toy.__path__[0] + '/slow'))")
    first = toy.commit(10)
    toy.git("checkout", "-qb", "feature")
    for cost in (10, 10, 10, 20, 20, 20):
        toy.commit(cost, files={"src/toy/slow": ""})
    toy.git("rm", "-q", "src/toy/slow")
    toy.commit(20)
    toy.git("checkout", "-q", "main")
    toy.git("merge", "-q", "--no-ff", "-m", "Merge", "feature")
    arguments = f"{first}..main", *TIMED, "--budget", "10s"
    report = toy.json("bisect", *arguments, status=4)
    assert (report["verdict"], report["complete"]) == ("inconclusive", False)
    assert report["culprits"][0]["subject"] == "Merge"
    assert report["favourite"]["revision"] in report["candidates"]
    assert 0 < report["favourite"]["probability"] < 1


def test_the_step_that_lasts_leads_and_the_one_that_was_undone_is_listed(toy):
    commits = history(toy, (100, 3), (200, 3), (230, 3), (115, 3))
    report = bisect(toy, commits, *TIMED)
    first, *others = report["culprits"]
    assert (first["revision"], first["lasts"]) == (commits[6], True)
    undone = {each["revision"]: each["undone_by"] for each in others if not each["lasts"]}
    assert undone == {commits[3]: [commits[9]], commits[9]: []}
    lines = toy.stepwatch("bisect", f"{commits[0]}..main", *TIMED).stdout.splitlines()
    assert lines[0].endswith(f": {commits[6][:10]}.")
    assert (
        f"{commits[3][:10]} (2.0× slower) was undone by {commits[9][:10]} (2.0× faster)." in lines
    )
    assert "The steps multiply to 1.15 × 2.00 × 0.50 = 1.15, and the ends differ by 1.15." in lines


def test_commits_that_cannot_be_measured_are_named_and_stepped_over_within_a_release(toy, index):
    commits = [toy.commit(files=BROKEN) for _ in range(2)] + history(toy, (10, 3), (20, 3))
    for version, at, cost in (("1.0", 0, 10), ("1.1", -1, 20)):
        toy.git("tag", f"v{version}", commits[at])
        index.publish("toy", version, PACKAGE.format(cost=cost))
    report = toy.json("bisect", "--releases", "1.0..1.1", *TIMED)
    assert named(report) == [(commits[5], "regression")]
    (broken,) = report["unmeasured"]
    assert ("v1.0" in broken["revisions"], broken["reason"]) == (True, "RuntimeError: half done")


def test_a_merge_base_that_fails_does_not_make_it_a_search_for_the_repair(toy):
    base = toy.commit(files=BROKEN)
    toy.git("checkout", "-qb", "release")
    good = toy.commit(10)
    toy.git("checkout", "-q", "main")
    commits = history(toy, (10, 3), (20, 2))
    report = bisect(toy, [good, "main"], *TIMED)
    assert named(report) == [(commits[3], "regression")]
    assert base[:10] in report["notes"][0]
