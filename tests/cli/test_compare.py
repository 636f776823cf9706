"""`compare`, on generated repositories whose benchmarks have a simulated clock."""

from xml.etree import ElementTree

import pytest
from support.toy import PACKAGE, SUITE, write_files

NOISY = """
import os, random, toy
def track_noisy():
    # Each cost has its own fixed draws, since real chance would now and then give a verdict.
    with open(os.environ["TRACE"] + repr((toy.COST, {noise})), "a") as calls:
        calls.write(".")
        return toy.COST * random.Random(repr((toy.COST, calls.tell()))).lognormvariate(0, {noise})
"""


def verdicts(report):
    rows = (row for row in report["rows"] if row["metric"] == "value")
    return {row["benchmark"].rpartition(".")[2]: row["verdict"] for row in rows}


def test_slower_and_faster_in_every_view_worst_first(toy):
    toy.suite(
        SUITE + "\ndef track_a_flat():\n    return 1\ndef track_worst():\n    return toy.COST ** 2"
    )
    before, after = toy.commit(100), toy.commit(130)
    views = ("--markdown", "out/a.md", "--junit", "out/a.xml")
    report = toy.json("compare", before, after, *views, status=1)
    assert report["verdict"] == "slower"
    assert list(verdicts(report).values()) == ["slower", "slower", "slower", "same"]
    assert report["rows"][0]["benchmark"] == "suite.track_worst"
    timed = {r["metric"]: r for r in report["rows"] if r["benchmark"] == "suite.time_work"}
    assert timed["value"]["interval"][0] < timed["value"]["ratio"] == pytest.approx(1.3, abs=0.001)
    assert timed["calls"]["levels"][1] - timed["calls"]["levels"][0] == 30
    assert "| `suite.time_work` | **30 % slower (" in (toy.folder / "out/a.md").read_text()
    suite = ElementTree.parse(toy.folder / "out/a.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "3")
    assert not toy.results.exists()

    assert "23 % faster (" in toy.stepwatch("compare", after, before).stdout


def test_a_revision_is_really_measured_twice_against_itself(toy):
    toy.suite("""
        import os
        with open(os.environ["TRACE"], "a") as trace:
            print(os.getpid(), file=trace)
        def track_one():
            return 1
    """)
    commit = toy.commit()
    report = toy.json("compare", commit, commit)
    assert (report["verdict"], report["measurements"]) == ("same", 6)
    assert len(set(toy.traced())) == 2


def test_a_branch_is_compared_with_its_merge_base(toy):
    base = toy.commit(20)
    toy.git("checkout", "-qb", "feature")
    toy.commit(20)
    toy.git("checkout", "-q", "main")
    toy.commit(10)
    report = toy.json("compare", "main", "feature")
    assert (report["verdict"], report["before"]) == ("same", base)
    assert "merge base" in report["notes"][0]
    toy.stepwatch("compare", "main", "feature", "--no-merge-base", status=1)


def test_the_work_tree_is_compared_and_left_as_it_is(toy):
    toy.commit(10)
    source = PACKAGE.replace("{cost}", "__import__('untracked').COST")
    write_files(toy.repo, {"src/toy/__init__.py": source, "src/untracked.py": "COST = 20"})
    files = {path: path.read_bytes() for path in toy.repo.rglob("*") if path.is_file()}
    assert "work tree is slower than" in toy.stepwatch("compare", "HEAD", status=1).stdout
    assert {path: path.read_bytes() for path in toy.repo.rglob("*") if path.is_file()} == files


def test_releases(toy, index):
    toy.configure(stepwatch={})
    for version, cost in (("1.0", 20), ("2.0", 10)):
        index.publish("toy", version, PACKAGE.format(cost=cost))
    assert toy.json("compare", "--releases", "1.0", "2.0")["verdict"] == "faster"


def test_noise_takes_more_pairs_and_may_end_inconclusive(toy):
    commits = toy.commit(10), toy.commit(15), toy.commit(15.0)
    toy.suite(NOISY.format(noise=0.05))
    assert toy.json("compare", *commits[:2], status=1)["rows"][0]["ratio"] == pytest.approx(
        1.5, abs=0.25
    )
    toy.suite(NOISY.format(noise=0.5))
    report = toy.json("compare", *commits[1:], "-a", "max_rounds=2", status=4)
    assert report["verdict"] == "inconclusive"
    assert "--budget" in toy.stepwatch("compare", *commits[1:], "--budget", "0s", status=4).stdout


def test_failures_skips_and_higher_is_better(toy):
    hostile = "|`@team`\\n<b>\\x1b"
    toy.suite(f"""
        import toy
        def track_breaks():
            assert toy.COST < 20, "{hostile}"
            return 1
        def track_skipped():
            return float("nan")
        def track_speed():
            return toy.COST
        track_speed.higher_is_better = True
    """)
    views = ("--markdown", "a.md", "--junit", "a.xml")
    report = toy.json("compare", toy.commit(10), toy.commit(20), *views, status=1)
    assert verdicts(report) == {"track_breaks": "slower", "track_speed": "faster"}
    assert report["rows"][0]["failure"]["cause"] == "exception"
    assert [row["benchmark"] for row in report["skipped"]] == ["suite.track_skipped"]
    assert "AssertionError: \\|`@team` ``" in (toy.folder / "a.md").read_text()
    assert "@team" in ElementTree.parse(toy.folder / "a.xml").find("*/*/failure").get("message")


def test_bad_input(toy):
    commit = toy.commit()
    assert "Unknown revision" in toy.error("compare", commit, "nope", status=2)
    assert "matches no benchmark" in toy.error("compare", commit, commit, "-b", "zzz", status=2)
    assert "length of time" in toy.error("compare", commit, commit, "--budget", "soon", status=2)
    toy.git("rm", "-rq", "src")
    toy.git("commit", "-qm", "Empty")
    assert "cannot be measured (build)" in toy.error("compare", commit, "main", status=3)


def test_the_values_beside_a_ratio_make_that_ratio(toy):
    toy.suite("""
        import itertools, toy
        costs = itertools.cycle([1, 1, 3, 3, 3] if toy.COST == 1 else [2])
        def time_uneven():
            toy.elapsed += next(costs)
        time_uneven.timer = lambda: toy.elapsed
        time_uneven.number, time_uneven.repeat, time_uneven.warmup_time = 1, 5, 0
    """)
    (row,) = toy.json("compare", toy.commit(1), toy.commit(2))["rows"]
    assert (row["verdict"], row["levels"], row["ratio"]) == ("faster", [3, 2], pytest.approx(2 / 3))


MORE_CALLS = SUITE.replace("toy.work()", "toy.work()\n    toy.elapsed += 1")


def test_a_counter_can_be_the_gate(toy):
    toy.suite(MORE_CALLS)
    commits = toy.commit(100), toy.commit(130)
    assert verdicts(toy.json("compare", *commits, "-b", "time_")) == {"time_work": "same"}
    report = toy.json("compare", *commits, "--metric", "calls", status=1)
    (row,) = report["rows"]
    assert (row["metric"], row["levels"][1] - row["levels"][0]) == ("calls", 30)
    assert [each["benchmark"] for each in report["skipped"]] == ["suite.track_cost"]
    assert "They have: value, " in toy.error("compare", *commits, "--metric", "cals", status=2)


def test_an_undecided_row_whose_calls_moved_is_not_explained(toy):
    toy.suite(MORE_CALLS)
    flags = "-b", "time_", "-a", "max_rounds=1", "--explain"
    row = toy.json("compare", toy.commit(100), toy.commit(200), *flags, status=4)["rows"][0]
    assert (row["verdict"], row["explanation"]) == ("inconclusive", [])


def test_a_large_suite_is_timed_where_the_code_changed_first_and_fits_on_a_screen(toy):
    toy.suite("""
        import os, other, toy
        def track_row(n):
            with open(os.environ["TRACE"], "a") as file:
                print(n, file=file)
            return other.cost() if n in (17, 31) else toy.COST
        track_row.params = list(range(40))
    """)
    commits = [
        toy.commit(files={"src/other.py": f"def cost():\n    return {cost}"}) for cost in (1, 2)
    ]
    lines = toy.stepwatch("compare", *commits, status=1).stdout.splitlines()
    assert [line.split()[0] for line in lines[1:3]] == [
        "suite.track_row(17)",
        "suite.track_row(31)",
    ]
    assert lines[3:] == ["  and 38 the same. --json has every row."]
    timed = toy.traced()[80:]
    assert (set(timed[:12]), len(set(timed))) == ({"17", "31"}, 40)


def test_the_budget_covers_the_import_and_a_round_that_would_outlast_it(toy):
    commits = toy.commit(), toy.commit()
    toy.suite("import time\ntime.sleep(3600)")
    report = toy.json("compare", *commits, "--budget", "1s", status=4)
    assert (report["rows"], "while the suite was imported" in report["notes"][0]) == ([], True)
    toy.suite("import time\ndef track_long():\n    time.sleep(3600)\ntrack_long.timeout = 7200")
    (row,) = toy.json("compare", *commits, "--budget", "5s", status=4)["rows"]
    assert (row["pairs"], row["failure"]) == (0, None)


def test_a_branchs_threshold_and_the_attributes_hold_in_every_command(toy):
    toy.configure(regressions_thresholds={"suite.time_work@main": 0.5})
    commits = toy.commit(100), toy.commit(120)
    flags = "-b", "time_work", "-a", "rounds=5"
    row = toy.json("compare", *commits, *flags)["rows"][0]
    assert (row["verdict"], row["pairs"]) == ("same", 5)
    report = toy.json("bisect", "..".join(commits), *flags)
    assert (report["verdict"], report["measurements"]) == ("none", 10)
    assert toy.json("run", *commits, *flags)["rounds"] == 10
    assert toy.json("detect")["incidents"] == []


def test_a_glance_leaves_no_half_written_fixture(toy):
    toy.suite("""
        import os, time, toy
        class Suite:
            params = list(range(60))
            def setup(self, n):
                if not os.path.exists(os.environ["TRACE"]):
                    with open(os.environ["TRACE"], "w") as file:
                        time.sleep(2)
                        file.write("whole")
            def track_length(self, n):
                return os.path.getsize(os.environ["TRACE"])
    """)
    report = toy.json("compare", toy.commit(), toy.commit(), "--budget", "1m", "-a", "max_rounds=2")
    assert {tuple(row["levels"]) for row in report["rows"]} == {(5, 5)}


def test_changed_code_is_judged_from_one_import_where_imports_are_slow(toy):
    toy.suite("""
        import os, other, time
        with open(os.environ["TRACE"], "a") as file:
            print("imported", file=file)
        time.sleep(5)
        def track_cost():
            return other.cost()
    """)
    commits = [toy.commit(files={"src/other.py": f"def cost():\n    return {n}"}) for n in (4, 5)]
    report = toy.json("compare", *commits, "--budget", "30s", status=1)
    assert (len(toy.traced()), "from one import" in report["notes"][0]) == (2, True)


def test_a_row_that_only_the_second_fails_now_and_then_is_no_all_clear(toy):
    toy.suite("""
        import os, toy
        def track_flaky():
            with open(os.environ["TRACE"] + str(toy.COST), "a") as calls:
                calls.write(".")
                assert toy.COST == 10 or calls.tell() != 3, "a race"
            return 1
    """)
    done = toy.stepwatch("compare", toy.commit(10), toy.commit(11), status=4)
    assert "failed 1 of" in done.stdout
