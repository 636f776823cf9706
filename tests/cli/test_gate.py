"""What `compare` says of a pull request beyond its times: what ran, and peak memory."""

import json

import pytest

LIBRARY = """
import functools

def hot():
    return sum(each for each in range({n}))

def cold():
    return {n}

def prepare():
    return {n}

def documented(x{hint}):
    \"""Number {n}.\"""
    return x

def in_a_thread(_=None):
    return {n}

def in_a_worker(_=None):
    return {n}

def in_a_program():
    return {n}

def logged(function):
    @functools.wraps(function)
    def wrapper():
        return function() + {n}
    return wrapper

class Model:
    @logged
    def forward():
        return 1
"""


def library(toy, n, hint=""):
    tests = {"tests/test_lib.py": f"def test_it():\n    assert {n}"}
    return toy.commit(files={"src/lib.py": LIBRARY.format(n=n, hint=hint), **tests})


def not_run(report):
    assert {each["file"] for each in report["not_run"]} <= {"src/lib.py"}
    return {each["function"] for each in report["not_run"]}


def on_a_still_clock(*names):
    settings = (
        "time_{0}.timer, time_{0}.number, time_{0}.repeat = iter(range(10**9)).__next__, 1, 1"
    )
    return "".join(f"\n{settings.format(x)}\ntime_{x}.warmup_time = 0" for x in names)


def test_edited_functions_that_no_row_ran_are_named_in_every_view(toy):
    suite = "import lib\ndef setup():\n    lib.prepare()\n"
    suite += "def time_it():\n    lib.hot(), lib.Model.forward()"
    toy.suite(suite + on_a_still_clock("it"))
    commits = library(toy, 1), library(toy, 2, hint=": int")
    report = toy.json("compare", *commits, "--markdown", "out.md")
    assert not_run(report) == {"cold", "prepare", "in_a_thread", "in_a_worker", "in_a_program"}
    assert (report["covered_functions"], report["edited_functions"]) == (2, 7)
    lines = toy.stepwatch("compare", *commits).stdout.splitlines()
    assert lines[0].endswith(": 1 the same. This covers 2 of 7 edited functions.")
    assert lines[2:4] == [
        "No benchmark ran these 5 edited functions, so a slowdown there would not show:",
        "  cold  in src/lib.py",
    ]
    heading, *_ = (markdown := (toy.folder / "out.md").read_text()).splitlines()
    assert heading.endswith("(covers 2 of 7 edited functions)")
    assert "cold  in src/lib.py" in markdown.partition("<details>")[0]


def test_the_comment_names_them_too():
    from stepwatch.report.comment import parse_report, report_as_comment

    report = {"format": 1, "verdict": "same", "before": "a", "after": "b", "rows": []}
    report |= {"edited_functions": 2, "covered_functions": 1}
    report |= {"not_run": [{"file": "lib.py", "function": "```\n@everyone"}]}
    comment = report_as_comment(parse_report(json.dumps(report).encode(), "r"), "c" * 40, 60_000)
    assert comment.startswith("### `b` was not timed against `a` (covers 1 of 2 edited functions)")
    assert "````\n```\n@everyone  in lib.py\n````" in comment


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_threads_workers_and_programs_count_as_running_a_function(toy, method):
    toy.suite(f"""
        import multiprocessing, subprocess, sys, lib
        from concurrent.futures import ThreadPoolExecutor
        def track_elsewhere():
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                pool.map(lib.in_a_worker, range(3))
            with ThreadPoolExecutor() as threads:
                list(threads.map(lib.in_a_thread, range(3)))
            subprocess.run([sys.executable, "-c", "import lib; lib.in_a_program()"], check=True)
            return 1
        def timeraw_import():
            return "import lib; lib.cold()"
        timeraw_import.repeat = timeraw_import.number = 1
    """)
    commits = library(toy, 1), library(toy, 2)
    done = toy.start("compare", *commits, "-a", "max_rounds=1", "--json")
    report = json.loads(done.communicate()[0])
    assert not_run(report) == {"hot", "prepare", "logged.<locals>.wrapper"}
    assert report["unseen_rows"] == 0


def test_work_in_a_thread_that_began_earlier_is_not_said_to_be_unrun(toy):
    toy.suite("""
        import lib
        from concurrent.futures import ThreadPoolExecutor
        THREADS = ThreadPoolExecutor(1)
        def track_it():
            THREADS.submit(lambda: [lib.in_a_thread() for _ in range(200_000)]).result()
            return 1
    """)
    report = toy.json("compare", library(toy, 1), library(toy, 2))
    assert "in_a_thread" not in not_run(report) or report["unseen_rows"] == 1


SLOWS_OTHERS = "import json\nFACTOR = {0}\njson.cost = {0}\ndef own():\n    return 1"


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("return json.cost", "same"),
        ("return lib.FACTOR", "slower"),
        ("return FACTOR", "slower"),
        ("return DOUBLED", "slower"),
        ("return lib.own() * json.cost", "slower"),
    ],
)
def test_a_row_is_blamed_on_the_project_only_if_it_takes_something_from_it(toy, body, verdict):
    toy.suite(f"""
        import json, lib
        from lib import FACTOR
        DOUBLED = 2 * FACTOR
        def track_baseline():
            {body}
        def track_own():
            return lib.own()
    """)
    commits = [toy.commit(files={"src/lib.py": SLOWS_OTHERS.format(n)}) for n in (1, 2)]
    report = toy.json("compare", *commits, status=verdict == "slower")
    assert report["verdict"] == verdict
    assert any("runs none of the project's code" in x for x in report["notes"]) == (
        verdict == "same"
    )


def holding(toy, megabytes, cycles=0):
    source = f"""
        def work():
            for _ in range({cycles}):
                cycle = [b"x" * 2_000]
                cycle.append(cycle)
            return len(b"x" * {megabytes}_000_000)
    """
    toy.suite("import lib\ndef time_work():\n    lib.work()" + on_a_still_clock("work"))
    return toy.commit(files={"src/lib.py": source})


def peaks(report):
    return [row for row in report["rows"] if row["metric"] == "peak_memory" and row["judged"]]


def test_a_higher_peak_is_a_regression_once_it_has_been_repeated(toy):
    commits = holding(toy, 100), holding(toy, 121)
    report = toy.json("compare", *commits, "--junit", "out.xml", status=1)
    (peak,) = peaks(report)
    assert (peak["verdict"], peak["pairs"]) == ("slower", 3)
    assert peak["levels"] == pytest.approx([100e6, 121e6], abs=1e6)
    assert 'name="suite.time_work peak_memory"' in (toy.folder / "out.xml").read_text()
    once = toy.json("compare", *commits, "-a", "max_rounds=1", status=4)
    assert [row["verdict"] for row in peaks(once)] == ["inconclusive"]
    assert "is better than" in toy.stepwatch("compare", *commits[::-1]).stdout
    toy.configure(stepwatch={"source_dirs": ["src"], "memory": False})
    assert peaks(toy.json("compare", *commits)) == []


@pytest.mark.parametrize(
    ("before", "after"), [((1,), (9,)), ((300,), (320,)), ((80,), (80, 90_000))]
)
def test_a_small_rise_and_garbage_that_is_soon_collected_are_no_regression(toy, before, after):
    assert peaks(toy.json("compare", holding(toy, *before), holding(toy, *after))) == []


SLOW_AND_QUICK = """
import time, toy
def time_a_slow():
    toy.work(), time.sleep(600)
time_a_slow.timeout = 6000
def timeraw_a_import():
    return "import time, toy; time.sleep(600)"
timeraw_a_import.timeout = 6000
def track_quick(n):
    return toy.COST
track_quick.params = [1, 2, 3, 4]
"""


def test_slow_rows_leave_the_others_their_time(toy):
    toy.suite(SLOW_AND_QUICK)
    report = toy.json("compare", toy.commit(10), toy.commit(20), "--budget", "20s", status=1)
    verdicts = [row["verdict"] for row in report["rows"]]
    assert verdicts == ["slower"] * 4 + ["inconclusive"] * 2


def test_an_undecided_row_says_what_it_could_have_seen(toy):
    toy.suite("""
        import os, random, toy
        def track_noisy():
            with open(os.environ["TRACE"] + repr(toy.COST), "a") as calls:
                calls.write(".")
                return random.Random(repr((toy.COST, calls.tell()))).lognormvariate(0, 0.2)
    """)
    flags = toy.commit(10), toy.commit(11), "-a", "max_rounds=8"
    (row,) = toy.json("compare", *flags, status=4)["rows"]
    assert row["interval"][1] / row["ratio"] < row["detectable"] < 3
    assert " would have shown" in toy.stepwatch("compare", *flags, status=4).stdout
