"""Explanations of time in threads, processes, waits, native code, imports and recursion."""

import pstats
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest
from support.explaining import TIMED, TRACKED, claimed, commit_both, explained, names, stacks_in

WORKERS = """
import multiprocessing, subprocess, sys, threading, time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

def square_up():
    return sum(i * i for i in range(60_000))

def prepare(_=None):
    for _ in range(1):
        square_up()

def run(worker):
    worker.start()
    worker.join()

def in_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.map(prepare, [0])

kept = []
def in_kept(kind):
    kept[:] = kept or [kind(1)]
    kept[0].submit(prepare).result()

def work():
    {}
"""
WAYS = {
    "thread": "run(threading.Thread(target=prepare))",
    "thread that is kept": "in_kept(ThreadPoolExecutor)",
    "fork": "run(multiprocessing.get_context('fork').Process(target=prepare))",
    "spawn": "run(multiprocessing.get_context('spawn').Process(target=prepare))",
    "pool that is terminated": "in_pool()",
    "pool that is kept": "in_kept(ProcessPoolExecutor)",
    "subprocess": "subprocess.run([sys.executable, '-c', 'import toy; toy.prepare()'])",
}


@pytest.mark.parametrize("way", WAYS)
def test_work_elsewhere_is_named_counted_and_held_to_what_the_row_lost(toy, way):
    suite = TIMED if way == "fork" else TRACKED
    source = WORKERS.format(WAYS[way])
    if way in ("spawn", "subprocess"):  # The loss must stand out from an interpreter's start.
        source = source.replace("60_000", "200_000")
    row = explained(toy, source, "range(1)", "range(40)", suite=suite)
    first = row["explanation"][0]
    assert (first["function"], first["calls_before"], first["calls_after"]) == ("square_up", 1, 40)
    assert first["runs_in"] == ("thread" if "thread" in way else "process")
    assert (first["callers"][0]["function"], first["callers"][0]["edit"]) == ("prepare", "changed")
    assert not first["waiting"]
    lost = row["explained"]["whole"]
    assert way != "fork" or lost == row["levels"][1] - row["levels"][0]
    assert lost / 3 < claimed(row) <= lost
    assert row["explained"]["unexplained"] == pytest.approx(lost - claimed(row))
    counted = {key[2]: entry[1] for key, entry in pstats.Stats(row["profiles"][1]).stats.items()}
    assert counted["square_up"] == 40


@pytest.mark.parametrize("way", ["prepare()", WAYS["fork"]])
def test_a_longer_sleep_is_told_from_work(toy, way):
    source = WORKERS.format(way).replace("        square_up()", "        square_up(); nap()")
    source += "def nap():\n    time.sleep(0.001)\n"
    row = explained(toy, source, "0.001", "0.1")
    first = row["explanation"][0]
    assert (first["function"], first["code"]) == ("nap", "time.sleep(0.1)")
    assert first["waiting"] == first["seconds"]
    assert [each["function"] for each in first["inside"]] == ["time.sleep"]


def test_a_pools_own_threads_are_not_blamed_for_the_function_that_starts_it(toy):
    source = WORKERS.format("square_up()") + textwrap.dedent("""
        def is_available():
            return count_devices() > 0
        def count_devices():
            with multiprocessing.get_context("fork").Pool(1) as pool:
                return pool.apply(abs, [1])
    """)
    new = "def work():\n    [is_available() for _ in range(8)]"
    row = explained(toy, source, "def work():", new)
    assert names(row)[0] == "count_devices"
    assert {each["runs_in"] for each in row["explanation"]} == {"calling"}


def test_a_row_that_only_leans_one_way_is_not_explained(toy):
    source = WORKERS.format(WAYS["fork"])
    toy.suite(TRACKED)
    commits = commit_both(toy, source, source.replace("range(1)", "range(40)"), costs=(100, 115))
    report = toy.json("compare", *commits, "--explain", "-a", "max_rounds=1", status=4)
    assert (report["rows"][0]["verdict"], names(report["rows"][0])) == ("inconclusive", [])


def test_a_thread_that_takes_the_gil_is_blamed_and_not_the_one_that_waits_for_it(toy):
    source = """
        import threading, time
        def tick(stop):
            while not stop.is_set():
                time.sleep(0.005)
        def crunch():
            for _ in range(2_000_000):
                pass
        def work():
            stop = threading.Event()
            (thread := threading.Thread(target=tick, args=[stop])).start()
            crunch()
            stop.set()
            thread.join()
    """
    first = explained(toy, source, "time.sleep(0.005)", "pass")["explanation"][0]
    edited = [each["function"] for each in (first, *first["callers"]) if each["edit"]]
    assert (first["runs_in"], edited) == ("thread", ["tick"])


def test_an_edit_that_is_on_no_stack_while_it_costs_is_found(toy):
    source = """
        import asyncio
        async def fetch():
            await asyncio.sleep(0.001)
        def work():
            asyncio.run(fetch())
    """
    (hunk,) = explained(toy, source, "0.001", "0.1", suite=TIMED)["lines"]["hunks"]
    assert (hunk["function"], hunk["lines"][-1]) == ("fetch", "+    await asyncio.sleep(0.1)")


def test_a_changed_constant_is_shown_where_no_function_was_edited(toy):
    source = "ROUNDS = 1\ndef step():\n    sum(range(50_000))\n"
    source += "def work():\n    for _ in range(ROUNDS):\n        step()\n"
    first = explained(toy, source, "= 1", "= 40", suite=TIMED)["explanation"][0]
    assert (first["function"], first["callers"][0]["edit"]) == ("step", "")
    assert [hunk["lines"] for hunk in first["diff"]] == [["-ROUNDS = 1", "+ROUNDS = 40"]]


def test_a_generator_counts_once_and_generated_code_has_its_classs_name(toy):
    source = """
        import dataclasses
        @dataclasses.dataclass
        class Rare:
            value: int
        @dataclasses.dataclass
        class Field:
            value: int = dataclasses.field(default_factory=lambda: sum(range(5000)))
        def fields(count):
            for _ in range(count):
                yield Field()
        def work():
            return Rare(1), [*fields(2)]
    """
    row = explained(toy, source, "fields(2)", "fields(900)")
    first = row["explanation"][0]
    assert (first["function"], first["file"]) == ("Field.__init__", "generated by dataclasses")
    assert (first["calls_before"], first["calls_after"]) == (2, 900)
    counted = {key[2]: entry[1] for key, entry in pstats.Stats(row["profiles"][1]).stats.items()}
    assert counted["fields"] == 1


def test_a_library_function_is_not_taken_for_a_method_of_its_name(toy):
    source = "import inspect\ndef work():\n    for _ in range(2000):\n        pass\n"
    first = explained(toy, source, "pass", "inspect.signature(work)")["explanation"][0]
    assert (first["function"], first["edit"]) == ("signature", "")
    assert (first["callers"][0]["function"], first["callers"][0]["edit"]) == ("work", "changed")


def test_an_import_is_profiled_without_the_modules_of_the_profilers(toy):
    toy.suite("def timeraw_import():\n    return 'import toy'\ntimeraw_import.repeat = 1")
    sources = "", "import pstats, subprocess\nsum(range(3_000_000))"
    commits = [toy.commit(files={"src/toy/__init__.py": source}) for source in sources]
    row = toy.json("compare", *commits, "--explain", status=1)["rows"][0]
    for profile, wanted in zip(row["profiles"], (False, True), strict=True):
        ran = {Path(key[0]).stem for key in pstats.Stats(profile).stats if key[2] == "<module>"}
        assert [name in ran for name in ("subprocess", "dataclasses")] == [wanted, wanted]
    assert all(x["calls_before"] == 0 for x in row["explanation"] if x["function"] != "import toy")


def test_a_wait_for_a_program_that_is_not_python_is_charged_to_its_caller(toy):
    source = WORKERS.format("subprocess.run(['sleep', '0.001'])")
    (only,) = explained(toy, source, "0.001", "0.1")["explanation"]
    assert (only["function"], only["waiting"]) == ("work", only["seconds"])
    assert [each["function"] for each in only["inside"]] == ["run"]


def test_nothing_is_named_where_only_noise_differs(toy):
    source = "def work():\n" + "".join(f"    part_{i}()\n" for i in range(12))
    source += "".join(f"def part_{i}():\n    sum(range(50_000))\n" for i in range(12))
    row = explained(toy, source, "work", "work")
    assert (row["explanation"], len(row["stacks"])) == ([], 2)


EXTENSION = """
#include <Python.h>
volatile long sink;
__attribute__((noinline)) void hash_everything(long n) { while (n--) sink += n * n; }
static PyObject *digest(PyObject *self, PyObject *n) {
    hash_everything(PyLong_AsLong(n));
    Py_RETURN_NONE;
}
static PyMethodDef methods[] = {{"digest", digest, METH_O, ""}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast", "", -1, methods};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""


def compile_library(folder, name, source):
    if not (shutil.which("cc") and sys.platform == "linux"):
        pytest.skip("needs Linux and a C compiler")
    include = sysconfig.get_path("include")
    command = ["cc", "-shared", "-fPIC", f"-I{include}", "-xc", "-", "-o", folder / f"{name}.so"]
    subprocess.run(command, input=source, text=True, check=True)
    return folder / f"{name}.so"


def test_the_native_function_is_named_where_an_extension_holds_the_cost(toy):
    compile_library(toy.root, "fast", EXTENSION)
    source = f"import sys\nsys.path.append({str(toy.root)!r})\nimport fast\n"
    source += "def work():\n    fast.digest(1000)\n"
    (only,) = explained(toy, source, "1000", "20_000_000")["explanation"]
    below = [(each["function"], each["file"]) for each in only["inside"]]
    assert (only["function"], below) == (
        "work",
        [("fast.digest", ""), ("hash_everything", "fast.so")],
    )


# A system call filter, as a container has.
FORBID = """
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
__attribute__((constructor)) static void forbid(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {5, rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}
"""


def test_where_tracing_is_forbidden_the_counts_still_answer_and_the_gap_is_said(toy):
    toy.variables["LD_PRELOAD"] = str(compile_library(toy.root, "forbid", FORBID))
    row = explained(toy, WORKERS.format(WAYS["fork"]), "range(1)", "range(40)")
    assert (names(row)[0], row["stacks"], len(row["profiles"])) == ("square_up", [], 2)
    assert claimed(row) <= row["explained"]["whole"]
    (note,) = row["unseen"]
    assert "py-spy could not sample" in note
    assert "ermi" in note


def test_a_slower_import_names_the_modules_and_the_line_that_brought_them(toy):
    files = {
        "src/toy/plots.py": "import os\n",
        "src/heavy/__init__.py": "from . import fonts, tables\n",
        "src/heavy/fonts.py": "sum(range(4_000_000))\n",
        "src/heavy/tables.py": "sum(range(4_000_000))\n",
        "src/toy/__init__.py": "from . import plots\n",
    }
    toy.suite("def timeraw_import():\n    return 'import toy'\ntimeraw_import.repeat = 1")
    commits = (
        toy.commit(files=files),
        toy.commit(files=files | {"src/toy/plots.py": "import os\nfrom heavy import fonts\n"}),
    )
    first = toy.json("compare", *commits, "--explain", status=1)["rows"][0]["explanation"][0]
    assert first["function"] == "import heavy"
    assert first["modules"] == ["heavy", "heavy.fonts", "heavy.tables"]
    importer = [first["callers"][0][key] for key in ("file", "line", "code", "edit")]
    assert importer == ["toy/plots.py", 2, "from heavy import fonts", "changed"]


RECURSIVE = """
def refresh():
    sum(range(30_000))

class Loop:
    def __init__(self, inner):
        self.inner = inner
    def run(self):
        for step in range(3):
            self.advance(step)
    def advance(self, step):
        sum(range(10_000))
        if self.inner:
            self.inner.run()
        elif step == 0:
            refresh()

def work():
    Loop(Loop(Loop(None))).run()
"""


def test_the_tree_and_the_files_of_a_recursive_profile_agree_with_the_text(toy):
    toy.suite(TIMED)
    commits = commit_both(toy, RECURSIVE, RECURSIVE.replace("step == 0", "step >= 0"))
    (culprit,) = toy.json("bisect", "..".join(commits))["culprits"]
    first = culprit["explanation"][0]
    assert (first["function"], first["calls_before"], first["calls_after"]) == ("refresh", 9, 27)

    def walk(call, path=()):
        yield (path := (*path, call["function"])), call["seconds"]
        for side in (0, 1):
            below = sum(each["seconds"][side] for each in call.get("callees", ()))
            assert below <= call["seconds"][side] + 1e-8
        for each in call.get("callees", ()):
            yield from walk(each, path)

    tree = dict(walk(toy.logged("bisection")[-1]["culprits"][0]["explanation"]["tree"]))
    true_path = ("time_work", "work", *("Loop.run", "Loop.advance") * 3, "refresh")
    before, after = tree["all", *true_path]
    whole = culprit["explained"]["whole"]
    assert tree["all",][1] - tree["all",][0] == pytest.approx(whole, rel=1e-3)
    assert first["seconds"] == pytest.approx(min(after - before, whole), rel=1e-3)
    assert after / tree["all",][1] == pytest.approx(27 * 3 / (27 * 3 + 39), abs=0.15)
    in_the_file = [x for _, stack, x in stacks_in(culprit["stacks"][1]) if stack == [*true_path]]
    assert sum(in_the_file) == pytest.approx(after, rel=1e-3)


def test_the_answer_comes_first_and_a_large_diff_stays_short(toy):
    def source(filler, times):
        parts = (
            f"def part_{i}():\n"
            + "".join(f"    x{n} = {filler!r}\n" for n in range(40))
            + f"    sum(range({times}))\n"
            for i in range(6)
        )
        return "".join(parts) + "def work():\n" + "".join(f"    part_{i}()\n" for i in range(6))

    toy.suite(TIMED)
    commits = commit_both(toy, source("old", 100), source("new", 300_000))
    lines = toy.stepwatch("compare", *commits, "--explain", status=1).stdout.splitlines()
    explanation = [each.strip() for each in lines if each.startswith(" " * 6)]
    assert len(explanation) <= 40
    assert explanation[0].startswith("part_")
    assert "+ sum(range(300000))" in explanation
    assert any("unexplained" in each for each in explanation)
