"""Tests written for pytest-benchmark or pytest-codspeed, with the pytest that runs these."""

import hashlib
import json
import os
import subprocess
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


MEANINGS = """
import gc, pytest

now = 0.0

def clock():
    return now

@pytest.mark.benchmark(timer=clock, group="own")
@pytest.mark.parametrize("cost", [3])
def test_own_timer(benchmark, cost):
    def work():
        global now
        now += cost
    benchmark.pedantic(work, rounds=4, iterations=2)
    benchmark.extra_info["cost"] = cost
    stats = benchmark.stats
    assert (benchmark.param, benchmark.params, benchmark.group) == ("3", {"cost": 3}, "own")
    assert (stats["q1"], stats["q3"], stats["iqr"], stats.stats.mean) == (3, 3, 0, 3)
    assert (stats.iterations, stats["rounds"], stats.extra_info) == (2, 4, {"cost": 3})
    assert not benchmark.has_error

def collector_in_timed_calls(benchmark):
    seen = []
    benchmark.pedantic(lambda: seen.append(gc.isenabled()), rounds=3)
    return set(seen)

def test_collects(benchmark):
    assert collector_in_timed_calls(benchmark) == {True}

@pytest.mark.benchmark(disable_gc=True)
def test_does_not_collect(benchmark):
    assert collector_in_timed_calls(benchmark) == {False}

def test_as_codspeed(codspeed_benchmark):
    assert collector_in_timed_calls(codspeed_benchmark) == {False}
"""


def test_the_fixture_means_what_it_means_under_plain_pytest(bare):
    project(bare, MEANINGS)
    plain = [sys.executable, "-m", "pytest", "-k", "not codspeed", "--benchmark-enable", "tests"]
    plain += ["-c", os.devnull, "-p", "no:cacheprovider"]
    # The plugin times nothing if it takes itself for a worker of xdist.
    alone = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_XDIST")}
    assert "3 passed" in subprocess.check_output(plain, cwd=bare.repo, text=True, env=alone)
    bare.stepwatch("run", "--pytest", "tests", "-a", "rounds=1", *PYTHON)
    assert bare.rounds("test_own_timer")[0]["samples"] == [3, 3, 3, 3]
    assert all(each["samples"] for each in bare.logged("round"))


def test_a_series_breaks_when_the_collector_is_timed_otherwise(bare):
    test = "def test_it(benchmark):\n    benchmark(int)\n"
    bare.commit(sleeping(0) | {"tests/test_x.py": test})
    bare.stepwatch("run", "--pytest", "tests", "-a", "rounds=1", *PYTHON)
    write_files(bare.repo, {"pytest.ini": "[pytest]\naddopts = --benchmark-disable-gc"})
    bare.stepwatch("run", "--pytest", "tests", "-a", "rounds=1", "--again", *PYTHON)
    collecting, paused = (each["row"][1] for each in bare.rounds("test_it"))
    # Format 1 stored the hash of the source alone, for values with the collector off.
    assert collecting != paused == hashlib.sha256(test.encode()).hexdigest()


def benchmark_file(name, before=""):
    return f"import pytest\n{before}\ndef {name}(benchmark):\n    benchmark.pedantic(int)\n"


EVERYDAY = """
[pytest]
testpaths = elsewhere
norecursedirs = heavy
addopts = -m 'not slow' -k 'not by_name' --deselect tests/test_a.py::test_by_id -x -n 2
    --ignore tests/ignored --benchmark-skip -p no:benchmark --benchmark-autosave --cov toy
"""
CHOOSING = """
import pytest
collect_ignore = ["test_unwanted.py"]
@pytest.fixture
def own_benchmark(benchmark):
    return benchmark.pedantic
def pytest_collection_modifyitems(config, items):
    assert config.getoption("--benchmark-only") and config.getoption("--codspeed")
    items[:] = [each for each in items if each.name != "test_dropped"]
"""
LATE = "def test_late(request):\n    request.getfixturevalue('benchmark').pedantic(int)\n"
HEIRS = """
class Base:
    def test_it(self, own_benchmark):
        own_benchmark(int)
class TestHeir(Base):
    pass
"""
CATCHES = "def test_raises(benchmark):\n    with pytest.raises(ValueError):\n        benchmark(int, 'x')\n"  # noqa: E501


def test_every_benchmark_is_measured_or_listed_with_the_reason(bare):
    names = ("test_by_name", "test_by_id", "test_dropped", "bench_misnamed")
    files = {
        "conftest.py": CHOOSING,
        "test_a.py": "".join(map(benchmark_file, names)) + LATE + CATCHES,
        "test_b.py": benchmark_file("test_slow", "@pytest.mark.slow"),
        "test_guard.py": benchmark_file("test_it", "pytest.importorskip('moon', reason='no moon')"),
        "test_heirs.py": HEIRS,
        "test_no_heirs.py": "import pytest\npytest.skip('never', allow_module_level=True)" + HEIRS,
        "test_unwanted.py": benchmark_file("test_it"),
        "bench_c.py": benchmark_file("test_it"),
        "heavy/test_d.py": benchmark_file("test_it"),
        "ignored/test_e.py": benchmark_file("test_it"),
        "heavy/test_no_benchmark.py": "import lacking",
    }
    files = {f"tests/{name}": text for name, text in files.items()}
    bare.commit(sleeping(0) | files | {"pytest.ini": EVERYDAY})
    before = bare.files()
    report = bare.json("run", "--pytest", "tests", "-a", "rounds=1", *PYTHON)
    measured = {each["row"][0] for each in bare.logged("round") if each.get("samples")}
    assert {name.removeprefix("tests.") for name in measured} == {
        *("test_a.test_by_name", "test_a.test_by_id", "test_a.test_late", "test_b.test_slow"),
        *("bench_c.test_it", "heavy.test_d.test_it", "ignored.test_e.test_it"),
        "test_heirs.TestHeir.test_it",
    }
    assert {name.removeprefix("tests."): why for name, why in report["skipped"].items()} == {
        "test_a.bench_misnamed": "pytest does not collect it, so check its name and any "
        "condition around it",
        "test_a.test_dropped": "a conftest.py or a plugin deselects it",
        "test_a.test_raises": "the test catches an exception of the call that it wants timed",
        "test_guard.test_it": "no moon",
        "test_no_heirs.Base.test_it": "never",
        "test_unwanted.test_it": "a conftest.py or a plugin ignores its file",
    }
    assert bare.files() == before


def test_compare_names_what_was_skipped(bare):
    guarded = benchmark_file("test_it", "pytest.skip('no moon', allow_module_level=True)")
    project(bare, "import toy\ndef test_work(benchmark):\n    benchmark.pedantic(toy.work)")
    write_files(bare.repo, {"tests/test_guard.py": guarded, "toy/__init__.py": "work = None"})
    said = bare.stepwatch("compare", "main", "--pytest", "tests", *PYTHON, status=1).stdout
    assert "Skipped tests.test_guard.test_it: no moon." in said


def test_a_plugin_that_does_not_load_fails_only_the_tests_that_use_it(bare):
    plugin = {
        "odd.py": "raise TypeError('too old')",
        "odd-1.dist-info/METADATA": "Name: pytest-odd",
        "odd-1.dist-info/entry_points.txt": "[pytest11]\nodd = odd",
    }
    write_files(bare.root / "plugins", plugin)
    bare.variables["ASV_PYTHONPATH"] = str(bare.root / "plugins")
    project(bare, benchmark_file("test_it") + "def test_odd(benchmark, odd):\n    pass")
    bare.stepwatch("run", "--pytest", "tests", "-a", "rounds=1", *PYTHON, status=3)
    assert bare.rounds("test_it")[0]["samples"]
    message = bare.rounds("test_odd")[0]["failure"]["message"]
    assert message.startswith("pytest finds no fixture 'odd'.")
    assert message.endswith("pytest-odd cannot be loaded: too old.")
