"""Tests written for pytest-benchmark or pytest-codspeed, with the pytest that runs these."""

import json
import sys

from support.toy import sleeping, write_files

PYTHON = ("--python", sys.executable)
CONFTEST = """
import os, pytest

@pytest.fixture
def note():
    def write(text):
        with open(os.environ["TRACE"], "a") as file:
            print(text, file=file)
    yield write
    write("torn down")
"""
TESTS = """
import time, pytest, toy

@pytest.mark.parametrize("times", [1, 2], ids=["once", "twice"])
def test_work(benchmark, times):
    time.sleep(0.3)
    assert benchmark(lambda n: [toy.work() for _ in range(n)], times) == [None] * times
    assert benchmark.stats.stats.mean > 0

class TestPedantic:
    def test_consumes(self, benchmark, note):
        def setup():
            time.sleep(0.1)
            return ([7],), {}
        note(benchmark.pedantic(list.pop, setup=setup, rounds=2))

@pytest.mark.benchmark(group="whole")
def test_marked():
    toy.work()

@pytest.mark.of_a_plugin
def test_awaits(benchmark):
    async def serve():
        toy.work()
    benchmark(serve)

@pytest.mark.skipif(True, reason="needs a moon")
def test_skipped(benchmark):
    benchmark(toy.work)

def test_no_benchmark():
    raise AssertionError
"""
INI = "[pytest]\naddopts = --benchmark-disable --benchmark-columns=min --strict-markers\n"
INI += "filterwarnings = error\nof_a_plugin = 1\n"


def project(bare, tests=TESTS):
    files = {"tests/conftest.py": CONFTEST, "tests/speed/test_x.py": tests, "pytest.ini": INI}
    return bare.commit(sleeping(0.01) | files)


def test_each_case_is_a_row_that_times_only_its_target(bare):
    project(bare)
    before = bare.files()
    bare.stepwatch("run", "--pytest", "tests/speed", "-a", "rounds=1", *PYTHON)
    rounds = {
        (x["row"][0].removeprefix("tests.speed.test_x."), *x["row"][2]): x
        for x in bare.logged("round")
    }
    assert rounds.pop(("test_skipped",))["skipped"] == "needs a moon"
    quickest = {name: min(each["samples"]) for name, each in rounds.items()}
    assert quickest.pop(("TestPedantic.test_consumes",)) < 0.1
    assert quickest.pop(("test_work", "'twice'")) >= 0.02
    assert quickest.keys() == {("test_work", "'once'"), ("test_marked",), ("test_awaits",)}
    assert all(0.01 <= seconds < 0.3 for seconds in quickest.values())
    assert all(each["counters"]["calls"] for each in rounds.values())
    assert {"7", "torn down"} == set(bare.traced())
    assert bare.files() == before


def test_the_work_tree_is_compared_and_explained(bare):
    project(bare)
    more = (
        "def linger():\n    time.sleep(0.05)\nquick = work\ndef work():\n    quick()\n    linger()"
    )
    write_files(bare.repo, sleeping(0.01, more))
    flags = ("--pytest", "tests/speed/test_x.py::test_marked", "--explain", *PYTHON)
    row = bare.json("compare", "main", *flags, status=1)["rows"][0]
    assert (row["benchmark"], row["verdict"]) == ("tests.speed.test_x.test_marked", "slower")
    assert "linger" in json.dumps(row["explanation"][0])


def test_failures_are_the_tests_own(bare):
    project(bare, "def test_wrong(benchmark):\n    assert benchmark(int) == 1, 'not one'")
    write_files(bare.repo, {"tests/speed/test_y.py": "import lacking"})
    said = bare.stepwatch("run", "--pytest", "tests", *PYTHON, status=3).stdout
    assert "not one" in said
    assert "No module named 'lacking'" in said
    write_files(bare.repo, {"other/test_z.py": "def test_plain():\n    pass"})
    assert "`benchmark` fixture" in bare.error("run", "--pytest", "other", *PYTHON, status=2)


def test_tests_inside_the_package_are_the_work_trees(bare):
    first = bare.commit(sleeping(0.001))
    test = "from .. import work, SECONDS\ndef test_it(benchmark, note):\n    note(SECONDS)\n"
    files = {"__init__.py": "", "conftest.py": CONFTEST, "test_a.py": test + "    benchmark(work)"}
    bare.commit(sleeping(0.002) | {f"toy/tests/{name}": text for name, text in files.items()})
    bare.stepwatch("run", first, "--pytest", "toy/tests", "-a", "rounds=1", *PYTHON)
    assert set(bare.traced()) == {"0.001", "torn down"}


def test_init_notices_them(bare):
    project(bare)
    said = bare.stepwatch("init", "--no-workflows").stdout
    assert "tests/speed" in said
    assert "test_marked" in bare.stepwatch("run", "-b", "marked", "-a", "rounds=1", *PYTHON).stdout
