"""`compare`, on generated repositories whose benchmarks have a simulated clock."""

from xml.etree import ElementTree

import pytest
from support.toy import PACKAGE, SUITE, write_files

NOISY = """
import random, toy
def track_noisy():
    return toy.COST * random.SystemRandom().lognormvariate(0, {noise})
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
    commits = toy.commit(10), toy.commit(15), toy.commit(15)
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
