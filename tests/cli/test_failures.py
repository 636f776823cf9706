"""A failure is a result: it has a cause, and it costs nothing else."""

import pytest
from support.processes import is_running
from support.toy import SUITE, Toy

FAILING = """
import os, signal, subprocess, sys, time, toy

def leave_daemon():
    code = "import os, time\\nif os.fork(): os._exit(0)\\nos.setsid()\\n"
    code += "open(os.environ['TRACE'], 'a').write(f'{os.getpid()}\\\\n')\\n"
    code += "print(flush=True)\\ntime.sleep(600)"
    subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE).stdout.readline()

def track_raises():
    print("the last thing printed")
    raise ValueError("[red]bad[/red] value")

def track_crashes():
    os.kill(os.getpid(), signal.SIGSEGV)

def track_hangs():
    leave_daemon()
    time.sleep(600)
track_hangs.timeout = 3

def track_exhausts_memory():
    bytearray(1 << 60)

def track_exits():
    os._exit(0)

def track_imports():
    import no_such_module

def track_kills_its_parent():
    leave_daemon()
    os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(600)

def track_floods():
    for _ in range(5000):
        print("noise " * 1000)
    raise ValueError

def track_returns_text():
    return "12"

def track_returns_dict():
    return {"seconds": 1}

def track_returns_nan():
    return float("nan")

class Wanders:
    def setup_cache(self):
        open("kept.txt", "w").write("7")
        os.chdir("/")
    def track_wanders(self):
        with open("kept.txt") as file:
            os.chdir("/")
            return int(file.read())

def track_asks():
    return int(input("How many? "))

def track_goes_first_when_memory_runs_out():
    return int(open("/proc/self/oom_score_adj").read())

def track_output_on_disk():
    return os.path.getsize(f"/proc/{os.getppid()}/fd/1")

class BadCache:
    def setup_cache(self):
        raise KeyError("no fixture")
    def track_cached(self, cache):
        return 1

def track_leaves_daemon():
    leave_daemon()
    return 1

def track_reads_input():
    return len(sys.stdin.read())

def track_survivors():
    return sum(os.path.exists(f"/proc/{pid}") for pid in open(os.environ["TRACE"]).read().split())

def track_some(n):
    return 1 / n
track_some.params = [0, 1]
"""


@pytest.fixture(scope="module")
def failed(tmp_path_factory):
    toy = Toy(tmp_path_factory.mktemp("failures"))
    toy.revision = toy.commit()
    toy.suite(FAILING)
    toy.suite("import missing_dependency", module="broken")
    toy.suite("import os\nos.chdir('/')\nprint('noise ' * 5_000_000)", module="loud")
    toy.failures = {each["benchmark"]: each for each in toy.json("run", status=3)["failures"]}
    return toy


@pytest.mark.parametrize(
    ("benchmark", "cause", "words"),
    [
        ("suite.track_raises", "exception", "ValueError: [red]bad[/red] value"),
        ("suite.track_crashes", "signal", "SIGSEGV"),
        ("suite.track_hangs", "timeout", "3 s"),
        ("suite.track_exhausts_memory", "memory", "MemoryError"),
        ("suite.track_exits", "exception", "exited with status 0"),
        ("suite.track_imports", "import", "no_such_module"),
        ("suite.track_kills_its_parent", "signal", "SIGKILL"),
        ("suite.track_returns_text", "exception", "must return a number"),
        ("suite.track_returns_dict", "exception", "returned {'seconds': 1}"),
        ("suite.track_asks", "exception", "EOFError"),
        ("suite.BadCache.track_cached", "exception", "setup_cache: KeyError"),
        ("suite.track_some(0)", "exception", "ZeroDivisionError"),
        ("broken", "import", "missing_dependency"),
    ],
)
def test_cause(failed, benchmark, cause, words):
    assert failed.failures[benchmark]["cause"] == cause
    assert words in failed.failures[benchmark]["message"]


def test_the_end_of_the_output_is_stored(failed):
    assert "the last thing printed" in failed.rounds("track_raises")[0]["failure"]["output"]
    assert "track_crashes" in failed.rounds("track_crashes")[0]["failure"]["output"]
    flood = failed.rounds("track_floods")[0]["failure"]["output"]
    assert len(flood) <= 8000
    assert flood.endswith("ValueError\n")


def test_the_other_benchmarks_go_on(failed):
    values = failed.values(failed.revision)
    assert values["track_reads_input"] == [0]
    assert values["track_some"] == [None, 1]
    assert values["track_raises"] is None
    assert values["track_wanders"] == [7]
    assert values["track_goes_first_when_memory_runs_out"] == [1000]
    assert values["track_output_on_disk"][0] < 2 << 20
    assert failed.rounds("track_returns_nan")[0]["skipped"] == "the benchmark returned NaN"


def test_nothing_outlives_the_round_that_started_it(failed):
    assert len(failed.traced()) == 5
    assert failed.values(failed.revision)["track_survivors"] == [0]
    assert not any(map(is_running, failed.traced()))


def test_a_failure_never_replaces_a_value_and_is_tried_again(toy):
    toy.suite("""
        import os, toy
        def track_cost():
            return toy.COST // int(os.environ["DIVISOR"])
    """)
    commit = toy.commit(10)
    for divisor, flags, status, value in [
        ("0", [], 3, None),
        ("1", [], 0, [10]),
        ("0", ["--again"], 3, [10]),
        ("2", ["--again"], 0, [5]),
    ]:
        toy.variables["DIVISOR"] = divisor
        toy.stepwatch("run", *flags, status=status)
        assert toy.values(commit)["track_cost"] == value


def test_an_expected_failure_is_stored_and_exits_0_unless_it_changes(toy):
    toy.suite("""
        import toy
        def track_load():
            raise KeyError("storages" if toy.COST == 1 else "something else")
        track_load.expected_failure = "storages"
    """)
    toy.commit(1)
    assert "failed, as expected" in toy.stepwatch("run").stdout
    assert toy.json("run")["rounds"] == 0
    toy.commit(2)
    toy.stepwatch("run", status=3)


def test_a_commit_that_does_not_import_breaks_and_is_stepped_over(toy):
    good = toy.commit(10)
    leaves_a_child = "import os, time\nos.abort() if os.fork() else time.sleep(3600)"
    broken = toy.commit(files={"src/toy/__init__.py": leaves_a_child})
    mended = toy.commit(20)
    (failure,) = toy.json("run", good, broken, mended, status=3)["failures"]
    assert (failure["revision"], failure["cause"]) == (broken, "signal")
    assert toy.values(broken) == {"time_work": None, "track_cost": None}
    incidents = {each["kind"]: each for each in toy.json("detect")["incidents"]}
    assert (incidents["broke"]["after"], incidents["broke"]["fixed_at"]) == (broken, mended)
    assert incidents["repaired"]["after"] == mended
    assert (incidents["regression"]["before"], incidents["regression"]["after"]) == (good, mended)


def test_a_broken_module_that_bench_leaves_out_does_not_fail_the_run(toy):
    toy.commit()
    toy.suite(SUITE)
    toy.suite("import missing_dependency", module="broken")
    assert toy.json("run", "--bench", "track_cost")["failures"] == []


def test_a_crash_while_counting_keeps_the_samples(toy):
    commit = toy.commit()
    toy.suite("""
        import os, sys, toy
        def time_shy():
            if sys.getprofile() or sys.version_info >= (3, 12) and sys.monitoring.get_tool(2):
                os.abort()
    """)
    assert "the extra call failed (killed by SIGABRT)" in toy.stepwatch("run").stderr
    assert toy.values(commit)["time_shy"][0] > 0
    assert "counters" not in toy.rounds("time_shy")[0]


def test_a_system_without_proc_gets_the_other_counters_and_one_note(toy):
    commits = toy.commit(), toy.commit()
    toy.suite(SUITE)
    toy.suite(
        """
        import builtins
        def open_without_proc(path, *rest, _open=open, **named):
            return _open(str(path).replace("/proc/", "/no/proc/"), *rest, **named)
        builtins.open = open_without_proc
        """,
        module="system",
    )
    told = toy.stepwatch("run", *commits).stderr
    assert told.count("them: peak_memory, bytes_read, bytes_written") == 1
    assert toy.rounds("time_work")[0]["counters"].keys() == {"calls", "major_faults"}


def test_a_fresh_round_imports_only_its_own_module_unless_it_is_renamed(toy):
    commit = toy.commit()
    toy.configure(launch_method="spawn")
    toy.suite("import missing_dependency", module="broken")
    toy.suite("", module="slow_to_import")
    toy.suite("""
        import sys, toy
        def track_others():
            return int("benchmarks.slow_to_import" in sys.modules)
        def track_old_name():
            return 5
        track_old_name.benchmark_name = "track_renamed"
    """)
    toy.stepwatch("run", "--bench", "track_")
    assert toy.values(commit) == {"track_others": [0], "track_renamed": [5]}


def test_a_failure_is_quoted_beyond_a_line_that_ends_in_a_colon(toy):
    toy.suite(
        "import toy\ndef track_a():\n    assert toy.COST < 2, 'Bad:\\n  why\\nmore'\n    return 1"
    )
    toy.stepwatch("run", toy.commit(1), toy.commit(2), status=3)
    text = toy.stepwatch("detect").stdout
    assert "AssertionError: Bad: why" in text and "more" not in text
