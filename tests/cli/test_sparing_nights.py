"""Nights and searches that go by what each row uses, on a clock that only work moves."""

import json
import math

import pytest
from support.toy import PYPROJECT

LIBRARY = """
import pathlib, clock
STEPS = {constant}

def first():
    clock.tick({first} + STEPS)

def second():
    clock.tick({second})

def third():
    clock.tick(int(pathlib.Path(__file__).with_name("steps.txt").read_text()))

def unused():
    return {unused}
"""
CLOCK = "now = 0.0\ndef tick(steps):\n    global now\n    now += steps / 1000"
SUITE = """
import clock, lib

class Suite:
    number, repeat, warmup_time = 1, 1, 0
    params = ["first", "second", "third"]

    def timer(self):
        return clock.now

    def time_it(self, name):
        getattr(lib, name)()
"""
FIRST, SECOND, THIRD = (f"suite.Suite.time_it('{x}')" for x in ("first", "second", "third"))


@pytest.fixture
def edit(toy):
    toy.suite(SUITE)
    state = {"first": 10, "second": 10, "constant": 0, "unused": 0, "steps": 10, "notes": 0}

    def commit(**changed):
        state.update(changed or {"unused": state["unused"] + 1})
        files = {"src/lib.py": LIBRARY.format(**state), "src/clock.py": CLOCK}
        files |= {"src/steps.txt": str(state["steps"]), "README.md": str(state["notes"])}
        return toy.commit(files=files)

    return commit


def night(toy, *arguments, status=0):
    return toy.json("nightly", "--check", *arguments, status=status)


def rows_at(toy, commit):
    own = (x for x in toy.logged("round") if x["revision"] == commit and not x.get("anchor"))
    return {f"{name}({param})" for name, _, (param,) in (each["row"] for each in own)}


def culprits(report):
    return {each["culprit"]["revision"] for each in report["incidents"] if each["alarms"]}


def test_a_row_is_measured_at_the_tip_and_where_a_commit_touches_it(toy, edit):
    edit()
    night(toy)
    quiet = [edit(), edit(notes=1)]
    harmless, slow = edit(first="5 + 5"), edit(second=15)
    quiet += [edit(), edit()]
    tip = edit()
    plan = toy.stepwatch("nightly", "--dry-run").stdout
    assert "Measure 3 of 7 new commits" in plan
    assert "Leave out 4 commits that edit nothing a row uses." in plan

    report = night(toy, status=1)
    (visit,) = report["projects"]
    assert culprits(report) == {slow}
    assert (set(visit["measured"]), visit["untouched"]) == ({harmless, slow, tip}, sorted(quiet))
    assert visit["unmeasured"] == 0
    assert [rows_at(toy, each) for each in (harmless, slow)] == [{FIRST}, {SECOND}]
    assert rows_at(toy, tip) == {FIRST, SECOND, THIRD}
    assert toy.values(harmless)["time_it"][0] == pytest.approx(0.01)
    assert math.isnan(toy.values(harmless)["time_it"][2])

    (visit,) = night(toy, status=1)["projects"]
    assert (visit["rounds"], visit["untouched"]) == (0, [])

    toy.stepwatch("run", quiet[0], harmless)
    assert rows_at(toy, quiet[0]) == rows_at(toy, harmless) == {FIRST, SECOND, THIRD}


@pytest.mark.parametrize("change", [{"constant": 5}, {"steps": 15}], ids=["constant", "data"])
def test_a_slowdown_that_edits_no_function_is_named(toy, edit, change):
    start = edit()
    night(toy)
    *_, slow = edit(), edit(), edit(**change)
    *_, tip = edit(), edit()
    assert culprits(night(toy, status=1)) == {slow}
    assert toy.json("bisect", f"{start}..{tip}")["culprits"][0]["revision"] == slow


def test_a_loss_that_is_undone_before_the_tip_is_seen(toy, edit):
    edit()
    night(toy)
    edit()
    slow, _, mended, _ = edit(second=20), edit(), edit(second=10), edit()
    (incident,) = (each for each in night(toy)["incidents"] if each["kind"] == "regression")
    assert (incident["after"], incident["fixed_at"]) == (slow, mended)
    assert (incident["between"], incident["fixed_between"]) == (None, None)


@pytest.mark.parametrize(("steps", "status"), [(20, 1), (5, 0)], ids=["slower", "faster"])
def test_a_commit_that_no_footprint_points_to_is_found_all_the_same(toy, edit, steps, status):
    # A file's name leaves no trace when only the folder is listed.
    listing = "import os\ndef time_listing():\n    clock.tick(int(min(os.listdir(DOCS))))\n"
    listing += "DOCS = os.path.join(os.path.dirname(lib.__file__), 'tests')\n"
    listing += "time_listing.timer = lambda: clock.now\ntime_listing.number = 1\n"
    toy.suite(f"import clock, lib\n{listing}time_listing.repeat, time_listing.warmup_time = 1, 0")
    toy.commit(files={"src/tests/10": ""})
    edit()
    night(toy)
    edit(), edit()
    toy.git("mv", "src/tests/10", f"src/tests/{steps}")
    hidden = edit()
    edit(), edit(), edit()
    (incident,) = night(toy, status=status)["incidents"]
    assert (incident["after"], incident["between"]) == (hidden, None)


def test_a_search_begins_with_the_commits_that_touch_the_row(toy, edit):
    commits = [edit(second=15) if number == 7 else edit() for number in range(30)]
    report = toy.json("bisect", f"{commits[0]}..{commits[-1]}", "--bench", "second")
    assert report["culprits"][0]["revision"] == commits[7]
    first = next(each for each in toy.logged("trial") if each["purpose"] != "ends")
    assert [each["revision"] for each in first["rounds"].values()] == commits[6:8]


def test_footprints_take_a_small_share_of_the_logs(toy, edit):
    for number in range(8):
        edit(constant=f"0 * {number}")
        toy.stepwatch("run", "HEAD")
    stored = toy.logged("footprints")
    logs = sum(path.stat().st_size for path in toy.results.glob("*/batches/*"))
    assert 0 < len(json.dumps(stored)) < logs / 10


def test_a_row_that_uses_nothing_of_the_project_is_never_blamed_on_it(toy):
    # It reads higher where the project is slower, as it might by chance.
    suite = """
        import os, sys

        def cost():
            return float(os.environ["COST"])

        def track_baseline():
            return cost()
    """
    toy.suite(suite, module="baseline")
    toy.suite("import toy\ndef track_cost():\n    return toy.COST")
    toy.suite("import os, toy\nos.environ['COST'] = str(toy.COST)", module="__init__")
    commits = [toy.commit(cost) for cost in (10, 10, 20, 20)]
    toy.stepwatch("run", *commits)
    causes = {each["benchmark"]: each["cause"] for each in toy.json("detect")["changes"]}
    assert causes == {"suite.track_cost": "code", "baseline.track_baseline": "runner"}
    assert "runs none of the project's code" in toy.stepwatch("detect").stdout
    for row, is_cleared in (("baseline", True), ("track_cost", False)):
        said = toy.stepwatch("bisect", f"{commits[0]}..{commits[-1]}", "--bench", row).stdout
        assert ("runs none of the project's code" in said) == is_cleared


def test_a_value_of_the_project_counts_as_using_it_however_it_arrives(toy):
    suite = """
        import toy

        def track_default(cost=toy.COST):
            return cost

        def returning(value):
            def track_closure():
                return value
            return track_closure

        track_closure = returning(toy.COST)
    """
    toy.suite(suite)
    toy.stepwatch("run", toy.commit(10), toy.commit(20))
    assert [each["cause"] for each in toy.json("detect")["changes"]] == ["code"] * 2


def test_what_a_night_of_some_rows_leaves_out_is_still_measured_for_the_others(toy, edit):
    edit()
    night(toy)
    slow, mended, _ = edit(second=20), edit(second=10), edit()
    assert len(night(toy, "--bench", "first")["projects"][0]["untouched"]) == 2
    assert night(toy, "--bench", "first")["projects"][0]["untouched"] == []
    (incident,) = (each for each in night(toy)["incidents"] if each["kind"] == "regression")
    assert (incident["after"], incident["fixed_at"]) == (slow, mended)


def test_a_function_that_a_row_has_lately_begun_to_run_touches_it(toy, edit):
    edit()
    night(toy)
    edit(second="10 + unused()", unused=0)
    night(toy)
    slow, mended = edit(unused=10, first="5 + 5"), edit(unused=0, first=10)
    edit(notes=1)
    (incident,) = (each for each in night(toy)["incidents"] if each["kind"] == "regression")
    assert (incident["after"], incident["fixed_at"]) == (slow, mended)


def test_a_commit_that_moves_a_pin_is_traced_to_the_package(toy, index):
    toy.configure(stepwatch={})
    toy.suite("import dep, toy\ndef track_cost():\n    return toy.COST * dep.FACTOR")
    for version in (1, 2):
        index.publish("dep", f"{version}.0", f"FACTOR = {version}")

    def commit(version, note):
        pinned = PYPROJECT.format(dependencies=[f"dep=={version}.0"])
        return toy.commit(files={"pyproject.toml": pinned, "README.md": note})

    start = commit(1, "a")
    night(toy)
    _, moved, _, tip = commit(1, "b"), commit(2, "b"), commit(2, "c"), commit(2, "d")
    (incident,) = night(toy, status=1)["incidents"]
    (found,) = toy.json("bisect", f"{start}..{tip}")["culprits"]
    for culprit in (incident["culprit"], found):
        assert culprit["after"] == moved
        assert culprit["packages"] == [{"name": "dep", "before": "1.0", "after": "2.0"}]
