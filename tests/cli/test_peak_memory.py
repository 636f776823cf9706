"""Peak memory raises alarms in `detect`, nights and `bisect`, though the time stays the same."""

import re

import pytest

LIBRARY = """
import toy

def work():
    kept = b"x" * {megabytes}_000_000
    for _ in range({steps}):
        toy.step()
"""
SUITE = """
import lib, toy

def time_work():
    lib.work()

time_work.timer = lambda: toy.elapsed
time_work.number, time_work.repeat, time_work.warmup_time = 1, 1, 0

def time_other():
    toy.work()

vars(time_other).update(vars(time_work))
"""


@pytest.fixture
def history(toy):
    toy.suite(SUITE)

    def commits(*sizes, steps=10):
        sources = (LIBRARY.format(megabytes=each, steps=steps) for each in sizes)
        return [toy.commit(files={"src/lib.py": each}) for each in sources]

    return commits


def alarms(report):
    return [each for each in report["incidents"] if each["alarms"]]


def test_a_higher_peak_is_an_incident_until_it_is_taken_back(toy, history):
    commits = history(40, 40, 80, 80)
    toy.stepwatch("run", *commits)
    (incident,) = alarms(toy.json("detect", "--check", status=1))
    assert (incident["metric"], incident["after"]) == ("peak_memory", commits[2])
    assert incident["now"]["value"] == pytest.approx(80e6, rel=0.02)
    assert incident["now"]["ratio"] == pytest.approx(2, rel=0.03)
    printed = toy.stepwatch("detect").stdout
    assert re.search(r"Today: still 2.0× more peak memory: [34][\d.]+ MB at", printed)
    toy.stepwatch("publish")
    page = (toy.folder / "stepwatch-site/index.html").read_text()
    assert "2.0× more peak memory" in page
    assert "Regressed" in page
    own_page = next((toy.folder / "stepwatch-site").rglob(f"{incident['id']}.html")).read_text()
    assert 'class="spark"' not in own_page  # It would show the time, which is level.

    # None of these steps is large enough to be a change.
    toy.stepwatch("run", *history(72, 64, 56, 48, 40))
    (after,) = toy.json("detect", "--check")["incidents"]
    assert (after["id"], after["state"]) == (incident["id"], "fixed")


@pytest.mark.parametrize("sizes", [(1, 9), (200, 215)], ids=["few bytes", "a small share"])
def test_a_slight_rise_is_none(toy, history, sizes):
    toy.stepwatch("run", *history(*sizes))
    assert toy.json("detect", "--check")["incidents"] == []


def test_the_config_turns_it_off(toy, history):
    good, bad = history(40, 80)
    toy.stepwatch("run", good, bad)
    toy.configure(stepwatch={"source_dirs": ["src"], "memory": False})
    assert toy.json("detect", "--check")["incidents"] == []
    assert toy.json("bisect", f"{good}..{bad}")["verdict"] == "none"


@pytest.mark.parametrize("flags", [[], ["--bench", "time_work"]], ids=["two rows", "one row"])
def test_a_search_follows_the_peak_where_the_time_is_level(toy, history, flags):
    commits = history(0, 0, 0, 50, 50, 50)
    report = toy.json("bisect", f"{commits[0]}..{commits[-1]}", *flags)
    assert report["metric"] == "peak_memory"
    assert [each["revision"] for each in report["culprits"]] == [commits[3]]


def test_where_time_and_memory_both_rose_both_are_said(toy, history):
    commits = [*history(40, 40), *history(80, 80, steps=20)]
    printed = toy.stepwatch("bisect", f"{commits[0]}..{commits[-1]}").stdout
    assert f"{commits[2][:10]}: 2.0× slower" in printed
    assert "Add --metric peak_memory to follow that." in printed
    toy.stepwatch("run", *commits)
    report = toy.json("detect")
    assert len(alarms(report)) == 1
    assert {"value", "peak_memory"} <= {each["metric"] for each in report["changes"]}


def test_a_night_traces_a_peak_across_commits_that_were_not_measured(toy, history):
    commits = history(40, 40, 40, 80, 80, 80)
    toy.stepwatch("run", commits[0], commits[-1])
    (before,) = alarms(toy.json("detect"))
    (incident,) = alarms(toy.json("nightly", "--check", status=1))
    assert (incident["id"], incident["metric"]) == (before["id"], "peak_memory")
    assert (incident["culprit"]["revision"], incident["after"]) == (commits[3], commits[3])
    assert not incident["unconfirmed"]


def test_a_peak_is_not_put_down_to_the_culprit_of_another_row(toy):
    rows = (f"def track_{x}():\n    return len(b'x' * lib.{x}) > 0\n" for x in ("A", "B"))
    toy.suite("import lib\n" + "".join(rows))
    sizes = (30, 30), (30, 30), (30, 60), (30, 60), (90, 60), (90, 60)
    sources = (f"A, B = {a}_000_000, {b}_000_000" for a, b in sizes)
    commits = [toy.commit(files={"src/lib.py": each}) for each in sources]
    toy.stepwatch("run", commits[0], commits[-1])
    toy.stepwatch("bisect", f"{commits[0]}..{commits[-1]}", "--bench", "_A", "--machine", "box")
    found = {
        tuple(each["benchmarks"]): each["culprit"] and each["culprit"]["revision"]
        for each in alarms(toy.json("detect"))
    }
    assert found == {("suite.track_A",): commits[4], ("suite.track_B",): None}


def test_a_freed_block_that_malloc_would_keep_is_not_part_of_the_peak(toy):
    toy.suite(SUITE)
    # The third block does not fit the hole that the first leaves. 35 MB are alive at most.
    library = """
import toy

def work():
    toy.step()
    first, second = b"x" * 25_000_000, b"x" * 5_000_000
    del first
    third = b"x" * 30_000_000
"""
    base = toy.commit(files={"src/lib.py": LIBRARY.format(megabytes=15, steps=1)})
    head = toy.commit(files={"src/lib.py": library})
    report = toy.json("compare", base, head, "--bench", "time_work", status=1)
    (peak,) = (each for each in report["rows"] if each["metric"] == "peak_memory")
    assert peak["levels"] == pytest.approx([15e6, 35e6], rel=0.03)
