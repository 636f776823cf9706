"""asv's kinds and attributes, our additions, and the counters."""

import json
import math

import pytest
from support.toy import Toy, write_files

KINDS = """
import os, random, sys, toy
from asv_runner.benchmarks.mark import SkipNotImplemented, skip_benchmark, skip_for_params

def trace(*words):
    with open(os.environ["TRACE"], "a") as file:
        print(*words, file=file)

class Timed:
    number, repeat, rounds, warmup_time = 4, 3, 2, 0
    def timer(self):
        return toy.elapsed
    def time_work(self):
        toy.work()

class Grid:
    params = [[1, 2], ["a", "b", "c"]]
    param_names = ["n", "letter"]
    def setup(self, n, letter):
        if letter == "c":
            raise NotImplementedError("no c here")
        self.value = n * 100 + ord(letter)
    def teardown(self, n, letter):
        trace("teardown", n, letter)
    @skip_for_params([(2, "a")])
    def track_grid(self, n, letter):
        return self.value
    track_grid.unit = "points"

class Cached:
    def setup_cache(self):
        trace("setup_cache")
        open("fixture", "w").write("5")
        return {"cost": toy.COST}
    def track_value(self, cache):
        return cache["cost"]
    def track_file(self, cache):
        return int(open("fixture").read())

def timeraw_import():
    return "assert toy.COST == 10 and os.environ['MARK'] == 'set'", "import os, toy"
timeraw_import.env = {"MARK": "set"}
timeraw_import.repeat, timeraw_import.rounds, timeraw_import.warmup_time = 1, 1, 0

def mem_list():
    return [0] * 1000

class Memory:
    number, repeat, rounds, warmup_time = 1, 1, 1, 0
    def setup(self):
        self.held = b"x" * 100_000_000
    def peakmem_allocate(self):
        b"y" * 30_000_000
    def time_allocate(self):
        b"y" * 30_000_000

def time_files():
    with open("data", "wb") as file:
        file.write(bytes(200_000))
    with open("data", "rb") as file:
        file.read(), file.seek(0), file.read()

def track_noisy():
    return random.random()

def track_late_skip():
    raise SkipNotImplemented("not on this revision")

@skip_benchmark
def track_never():
    return 1

def renamed():
    return 3
renamed.benchmark_name = "other.track_renamed"
renamed.pretty_name = "A pretty name"
renamed.version = "v7"

def track_variables():
    return len(os.environ["ASV_COMMIT"]) + int(os.environ["SIZE"])
"""


@pytest.fixture(scope="module", params=["fork", "fresh"])
def measured(request, tmp_path_factory):
    toy = Toy(tmp_path_factory.mktemp("kinds"))
    toy.launch = request.param
    toy.revision = toy.commit(10)
    toy.configure(
        launch_method="spawn" if toy.launch == "fresh" else None,
        matrix={"env_nobuild": {"SIZE": "2"}},
    )
    toy.suite(KINDS)
    toy.stepwatch("run")
    return toy


def test_time_follows_number_repeat_rounds_and_timer(measured):
    row = measured.asv_rows(measured.revision)["time_work"]
    assert row["samples"] == [pytest.approx([0.01] * 6)]
    assert (row["stats_number"], row["stats_repeat"]) == ([4], [6])
    assert {each["launch"] for each in measured.rounds("time_work")} == {measured.launch}


def test_parameters_and_skips(measured):
    row = measured.asv_rows(measured.revision)["track_grid"]
    assert row["params"] == [["1", "2"], ["'a'", "'b'", "'c'"]]
    assert row["result"] == pytest.approx(
        [197, 198, math.nan, math.nan, 298, math.nan], nan_ok=True
    )
    reasons = {each["skipped"] for each in measured.logged("round") if "skipped" in each}
    assert reasons == {"no c here", "marked as skipped", "not on this revision"}
    assert measured.traced().count("teardown 1 a") == 3  # Two rounds and the counted call.
    assert "track_never" not in measured.values(measured.revision)


def test_setup_cache_runs_once_and_shares_its_value_and_folder(measured):
    values = measured.values(measured.revision)
    assert (values["track_value"], values["track_file"]) == ([10], [5])
    assert measured.traced().count("setup_cache") == 1


def test_timeraw_sees_the_revision_in_a_fresh_process(measured):
    (only,) = measured.rounds("timeraw_import")
    assert only["launch"] == "fresh"
    assert only["samples"][0] > 0
    assert only["counters"]["calls"] < 50


def test_memory(measured):
    values = measured.values(measured.revision)
    assert values["mem_list"] == [pytest.approx(8056, abs=64)]
    assert 130e6 < values["peakmem_allocate"][0] < 200e6
    for benchmark in ("peakmem_allocate", "time_allocate"):
        without_setup = measured.rounds(benchmark)[0]["counters"]["peak_memory"]
        assert without_setup == pytest.approx(30e6, abs=2e6)


def test_counters_cover_exactly_one_call(measured):
    assert measured.rounds("time_work")[0]["counters"]["calls"] == pytest.approx(12, abs=2)
    files = measured.rounds("time_files")[0]["counters"]
    assert (files["bytes_written"], files["bytes_read"]) == (200_000, 400_000)
    assert files["major_faults"] >= 0


def test_a_tracked_value_is_repeated_in_another_process(measured):
    first, second = (each["samples"] for each in measured.rounds("track_noisy"))
    assert first != second


def test_names_versions_units_and_variables(measured):
    listed = json.loads((measured.results / "benchmarks.json").read_text())
    assert listed["other.track_renamed"]["pretty_name"] == "A pretty name"
    assert listed["other.track_renamed"]["version"] == "v7"
    assert listed["suite.Grid.track_grid"]["unit"] == "points"
    assert measured.values(measured.revision)["track_variables"] == [42]


def test_bench_selects_by_parameters_and_attribute_overrides(toy):
    commit = toy.commit()
    toy.suite(KINDS)
    toy.stepwatch(
        "run", "-b", r"grid\(1, 'b'", "-b", "time_work", "-a", "repeat=2", "-a", "rounds=1"
    )
    rows = toy.asv_rows(commit)
    assert [value for value in rows["track_grid"]["result"] if not math.isnan(value)] == [198]
    assert rows["time_work"]["stats_repeat"] == [2]


def test_preload_is_imported_once_for_all_revisions(toy):
    commits = [toy.commit(), toy.commit()]
    write_files(
        toy.root, {"extra/heavy.py": "import os; open(os.environ['TRACE'], 'a').write('x\\n')"}
    )
    toy.variables["ASV_PYTHONPATH"] = str(toy.root / "extra")
    toy.configure(stepwatch={"source_dirs": ["src"], "preload": ["heavy"]})
    toy.suite("import heavy, toy\ndef track_cost():\n    return toy.COST")
    assert toy.json("run", *commits)["rounds"] == 4
    assert toy.traced() == ["x"]


def test_cuda_rows_and_marked_benchmarks_get_a_fresh_process(toy):
    commit = toy.commit()
    toy.suite("""
        import os, toy
        IMPORTED_BY = os.getpid()
        def track_device(device):
            return IMPORTED_BY == os.getpid()
        track_device.params = ["cpu", "cuda:0"]
        def track_marked():
            return IMPORTED_BY == os.getpid()
        track_marked.fresh_process = True
    """)
    toy.stepwatch("run")
    assert toy.values(commit) == {"track_device": [0, 1], "track_marked": [1]}


def test_a_thread_at_import_rules_out_forking_for_every_revision(toy):
    commits = [toy.commit(1), toy.commit(2)]
    toy.suite("""
        import threading, time, toy
        if toy.COST == 2:
            threading.Thread(target=time.sleep, args=[600]).start()
        def track_threads():
            return threading.active_count()
    """)
    toy.stepwatch("run", *commits)
    assert {each["launch"] for each in toy.logged("round")} == {"fresh"}
    assert toy.values(commits[1]) == {"track_threads": [2]}


def test_a_tracked_value_takes_the_rounds_that_it_asks_for(toy):
    toy.commit()
    toy.suite("def track_x():\n    return 1\ntrack_x.rounds = 4")
    toy.stepwatch("run")
    assert len(toy.rounds("track_x")) == 4


def test_timed_rounds_do_not_all_start_from_one_heap(toy):
    toy.commit()
    toy.suite("""
        import ctypes
        malloc = ctypes.CDLL(None).malloc
        malloc.restype = ctypes.c_void_p
        class Heap:
            number, repeat, rounds, warmup_time = 1, 1, 8, 0
            def time_nothing(self):
                pass
            def own_counters(self):
                return {"region": malloc(60_000) >> 16}
    """)
    toy.stepwatch("run")
    assert len({each["counters"]["region"] for each in toy.rounds("time_nothing")}) >= 3
