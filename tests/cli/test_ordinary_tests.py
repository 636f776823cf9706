"""`compare --tests`, on projects that have tests and no benchmarks."""

import json
import sys

import pytest
from support.toy import PYPROJECT, Bare, write_files

LIBRARY = """
import functools, time
PAUSE = {pause}

def parse():
    time.sleep({parse})

def load():
    parse()

def rest():
    time.sleep(PAUSE)

def untested():
    return {parse}

@functools.cache
def table():
    return {parse}
"""

TESTS = """
import time, unittest
import pytest
import toy

@pytest.fixture
def slow():
    time.sleep(0.5)

def test_load(slow):
    toy.load()

def test_mostly_something_else():
    toy.load()
    time.sleep(0.5)

def test_rest():
    toy.rest()
"""
QUICK = "--python", sys.executable, "-a", "repeat=2", "-a", "warmup_time=0"


@pytest.fixture
def clone(tmp_path):
    return Bare(tmp_path)


def commit(clone, tests=TESTS, parse=0.02, pause=0.02, more=""):
    source = LIBRARY.format(parse=parse, pause=pause) + more
    packaging = {"pyproject.toml": PYPROJECT.format(dependencies=[])}
    return clone.commit({"toy/__init__.py": source, "tests/test_toy.py": tests, **packaging})


def compare(clone, *revisions, status, tests="tests"):
    report = clone.json("compare", *revisions, "--tests", tests, *QUICK, status=status)
    rows = {x["benchmark"].partition("test_toy.")[2]: x for x in report["rows"] if x["judged"]}
    return rows, report


def test_the_test_that_spends_most_in_an_edit_is_timed_without_its_fixtures(clone):
    commits = commit(clone), commit(clone, parse=0.08)
    before = clone.files()
    rows, report = compare(clone, *commits, status=1)
    assert list(rows) == ["test_load"]
    assert rows["test_load"]["ratio"] > 1.5
    assert rows["test_load"]["levels"][1] < 0.5
    assert [each["function"] for each in report["not_run"]] == ["untested", "table"]
    assert clone.files() == before


def test_a_changed_constant_is_timed_by_the_tests_of_its_file(clone):
    rows, _ = compare(clone, commit(clone), commit(clone, pause=0.1), status=1)
    assert rows["test_rest"]["verdict"] == "slower"


UNFIT = """
import os
import pytest
import toy

def test_fit():
    toy.parse()

def test_of_something_new():
    toy.parse(), toy.new()

def test_uses_up_its_fixture(tmp_path):
    toy.parse(), (tmp_path / "folder").mkdir()

def test_only_fills_a_cache():
    toy.table()

@pytest.mark.network
def test_is_deselected():
    toy.parse(), open(os.environ["TRACE"], "w").close()
"""


def test_tests_that_cannot_repeat_or_fail_at_the_base_are_listed_and_left_out(clone):
    write_files(clone.repo, {"pytest.ini": "[pytest]\naddopts = -m 'not network'"})
    commits = commit(clone), commit(clone, UNFIT, parse=0.08, more="def new(): pass")
    rows, report = compare(clone, *commits, status=1)
    reasons = {x["test"].partition("::")[2]: x["reason"] for x in report["left_out"]}
    assert list(rows) == ["test_fit"]
    assert reasons.pop("test_of_something_new").startswith(f"it fails at {commits[0][:10]}: Attr")
    assert reasons.pop("test_uses_up_its_fixture").startswith("it cannot be repeated: FileExists")
    assert "only its first call" in reasons.pop("test_only_fills_a_cache")
    assert not reasons
    assert not clone.trace.exists()
    assert sum(note.startswith("Left out tests/") for note in report["notes"]) == 3


def test_files_that_pytest_ignores_are_not_imported_unless_they_are_named(clone):
    ignored = "import os, toy\nopen(os.environ['TRACE'], 'a').write(__name__)\n"
    ignored += "def test_live():\n    toy.parse()\n"
    names = "live/deep/test_a.py", "manual/test_b.py", "test_c.py", "test_d.py"
    files = {
        "pytest.ini": "[pytest]\nnorecursedirs = tests/live\naddopts = --ignore tests/test_d.py",
        "tests/conftest.py": "collect_ignore = ['manual', 'test_c.py']",
    }
    write_files(clone.repo, files | {f"tests/{name}": ignored for name in names})
    commits = commit(clone), commit(clone, parse=0.08)
    rows, report = compare(clone, *commits, status=1)
    assert ("test_load" in rows, report["left_out"], clone.trace.exists()) == (True, [], False)
    report = clone.json("compare", *commits, "--tests", "tests/live", *QUICK, status=1)
    assert [each["benchmark"] for each in report["rows"]] == ["tests.live.deep.test_a.test_live"]


def test_a_method_of_unittest_is_timed_without_its_set_up(clone):
    tests = """
        import time, unittest, toy
        class Parsing(unittest.TestCase):
            def setUp(self):
                time.sleep(0.5)
            def test_it(self):
                self.assertIsNone(toy.parse())
    """
    rows, _ = compare(clone, commit(clone, tests), commit(clone, tests, parse=0.08), status=1)
    assert rows["Parsing.test_it"]["levels"][1] < 0.5


def test_a_test_that_ends_python_does_not_end_the_search(clone):
    write_files(clone.repo, {"tests/test_parse.py": "import os\ndef test_parse(): os._exit(9)"})
    rows, _ = compare(clone, commit(clone), commit(clone, parse=0.08), status=1)
    assert list(rows) == ["test_load"]


def test_a_change_that_no_test_runs_is_not_called_level(clone):
    commits = commit(clone), commit(clone, more="def new(): pass")
    lines = clone.stepwatch("compare", *commits, "--tests", "tests", *QUICK).stdout.splitlines()
    assert lines == [
        f"{commits[1][:10]} was not timed against {commits[0][:10]}: nothing was measured. "
        "This covers 0 of 1 edited function.",
        "No benchmark ran this edited function, so a slowdown there would not show:",
        "  new  in toy/__init__.py",
        "No test runs edited code.",
    ]
    documents = clone.commit({"README.md": "Words."})
    assert compare(clone, commits[1], documents, status=0)[1]["notes"] == [
        "No function was edited."
    ]


def test_tests_add_to_the_benchmarks_of_a_config(clone):
    config = {"version": 1, "project": "toy", "repo": ".", "env_dir": str(clone.root / "env")}
    suite = {"benchmarks/__init__.py": "import toy\ndef track_pause():\n    return toy.PAUSE"}
    write_files(clone.repo, {"asv.conf.json": json.dumps(config), **suite})
    commits = commit(clone), commit(clone, parse=0.08)
    _, report = compare(clone, *commits, status=1, tests="tests/test_toy.py::test_load")
    names = {row["benchmark"] for row in report["rows"]}
    assert names == {"track_pause", "tests.test_toy.test_load"}


def test_a_path_with_no_tests_is_refused(clone):
    message = clone.error("compare", commit(clone), "--tests", "tset", status=2)
    assert "There are no tests at" in message
