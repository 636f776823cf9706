"""Scripts with arguments, inline dependencies or a length of their own, and notebooks."""

import json
import re
import shlex

from support.index import Index
from support.notebooks import notebook
from support.toy import sleeping, write_files

ONCE = ("-b", "time_work", "-a", "rounds=1")
NOTE = """
import os, toy
def note(*things):
    with open(os.environ["TRACE"], "a") as file:
        print(*things, file=file)
"""
TRAIN = f"""{NOTE}
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, required=True)
parser.add_argument("--name", default="")
given = parser.parse_args()
note(given.steps, given.name)
for _ in range(given.steps):
    toy.work()
"""
DEADLINE = """
import time
def repeat(work):
    end = time.perf_counter() + 0.1
    while time.perf_counter() < end:
        work()
"""


def test_arguments_reach_the_script_name_its_series_and_are_in_the_command_to_repeat(bare):
    bare.commit(sleeping(0.002))
    culprit = bare.commit(sleeping(0.05))
    write_files(bare.repo, {"train.py": TRAIN})
    arguments = ("--steps", "2", "--name", "it's -- mine")
    bare.stepwatch("run", "main~1", "main", "--script", "train.py", "-b", "work", "--", *arguments)
    assert set(bare.traced()) == {"2 it's -- mine"}
    given = bare.logged("batch")[0]["given"]
    assert "Already measured" in bare.stepwatch("run", *given, "-b", "work").stdout

    bare.stepwatch("run", "--script=train.py", *ONCE, "--", "--steps", "1")
    rows = {(name, *params) for name, _, params in (x["row"] for x in bare.logged("round"))}
    labels = repr(shlex.join(arguments)), "'--steps 1'"
    assert rows == {("train.time_work", label) for label in labels}

    flags = ("--json", "--script=train.py", "-b", "work", "--", *arguments)
    report = json.loads(bare.stepwatch("bisect", "main~1..main", *flags).stdout)
    assert report["culprits"][0]["revision"] == culprit


def test_a_config_may_run_one_script_with_two_sets_of_arguments(bare):
    ours = {"source_dirs": ["."], "script": [f"my train.py -- --steps {n}" for n in (1, 2)]}
    config = {"project": "toy", "repo": ".", "branches": ["main"], "stepwatch": ours}
    bare.commit(sleeping(0) | {"asv.conf.json": json.dumps(config), "my train.py": TRAIN})
    bare.stepwatch("run", *ONCE)
    assert set(bare.traced()) == {"1 ", "2 "}
    exported = bare.stepwatch("export").stdout
    assert "--steps 1" in exported and "--steps 2" in exported


def test_a_script_that_refuses_its_arguments_is_quoted(bare):
    bare.commit(sleeping(0))
    write_files(bare.repo, {"train.py": TRAIN})
    assert bare.error("compare", "main", "--script=train.py", status=3).endswith(
        "train.py: error: the following arguments are required: --steps. "
        "A script's arguments go last: --script train.py -- ARGUMENTS\n"
    )
    assert "revision '--steps'" in bare.error("run", "--command=true", "--", "--steps", status=2)
    assert "not closed" in bare.error("run", "--script=train.py -- 'a", status=2)


def test_a_header_brings_its_packages_but_the_project_is_the_revisions(bare, tmp_path):
    bare.commit(sleeping(0, "VERSION = 'of the commit'"))
    header = '# /// script\n# dependencies = ["toy>=9", "dep<2"]\n# ///\n'
    write_files(
        bare.repo, {"repro.py": f"{header}{NOTE}import dep\nnote(toy.VERSION, dep.VERSION)"}
    )
    with Index(tmp_path / "index") as index:
        bare.use_only(PIP_INDEX_URL=index.url)
        for name, version in (("toy", "9"), ("dep", "1"), ("dep", "2")):
            index.publish(name, version)
        bare.stepwatch("run", "--script=repro.py", *ONCE)
        assert set(bare.traced()) == {"of the commit 1"}
        bare.stepwatch("run", "--script=repro.py", "--with=dep==2", *ONCE)
        assert bare.traced()[-1] == "of the commit 2"


def test_a_notebooks_cells_run_as_in_jupyter(bare, tmp_path):
    bare.commit(sleeping(0))
    cells = (
        "%pip install -q dep toy\n%load_ext autoreload\n%matplotlib inline",
        ("markdown", "raise SystemExit(1)"),
        NOTE + "import asyncio, dep\ntoy.work?",
        "%%writefile helper.py\nWRITTEN = 'written'",
        "%run helper.py\nword = 'echoed'\nlines = !echo {word} $word\n%env SET=set",
        "%%time\nawaited = await asyncio.sleep(0, 'awaited')\ndisplay(awaited)",
        "made = []\n%timeit -n 2 -r 3 made.append(1)",
        "note(WRITTEN, *lines, os.environ['SET'], awaited, len(made), dep.VERSION)",
    )
    (bare.repo / "nb.ipynb").write_text(notebook(*cells))
    before = bare.files()
    with Index(tmp_path / "index") as index:
        bare.use_only(PIP_INDEX_URL=index.url)
        index.publish("dep", "1")
        bare.stepwatch("run", "--script=nb.ipynb", *ONCE)
        assert set(bare.traced()) == {"written echoed echoed set awaited 6 1"}
        assert bare.files() == before

        (bare.repo / "nb.ipynb").write_text(notebook(*cells, count=7))
        bare.stepwatch("run", "--script=nb.ipynb", *ONCE)
        assert len(bare.rounds("time_work")) == 1

        (bare.repo / "nb.ipynb").write_text(notebook(*cells, "%%time\n!true\n1 / 0"))
        said = bare.stepwatch("run", "--script=nb.ipynb", *ONCE, status=3).stdout
        assert "division by zero (cell 9, line 3)" in said


def test_a_deadline_hides_no_slowdown_from_run_detect_or_bisect(bare):
    commits = [bare.commit(sleeping(0.04 if i >= 2 else 0.001, f"# {i}")) for i in range(4)]
    write_files(bare.repo, {"repro.py": f"{DEADLINE}import toy\nrepeat(toy.work)"})
    bare.stepwatch("run", *commits[1:3], "--script=repro.py", "-b", "work")
    slow = [x for x in bare.rounds("time_work") if x["revision"] == commits[2]]
    assert all(x["samples"][0] >= 0.04 and x["counters"]["passes"] <= 3 for x in slow)
    said = bare.stepwatch("detect", "--results", bare.results).stdout
    assert re.search(r"repro\.time_work .*× slower", said)

    report = bare.json("bisect", f"{commits[0]}..main", "--script=repro.py", "-b", "work")
    assert report["culprits"][0]["revision"] == commits[2]
    assert report["culprits"][0]["explanation"][0]["function"] == "work"


def test_a_notebooks_passes_are_timed_and_explained_apart_from_the_rest(bare):
    for turns in (10_000, 300_000):
        code = f"def load():\n    sum(range(3 * 10**6))\ndef work():\n    sum(range({turns}))"
        bare.commit(sleeping(0.1, f"nap = work\n{code}"))
    loop = "end = time.time() + 0.05\nwhile time.time() < end:\n    %timeit -n 1 -r 1 toy.work()"
    cells = "import time, toy\ntoy.load()", loop
    (bare.repo / "nb.ipynb").write_text(notebook(*cells))
    flags = ("--script=nb.ipynb", "-b", "work", "--explain")
    first = bare.json("compare", "main~1", "main", *flags, status=1)["rows"][0]["explanation"][0]
    assert (first["function"], first["callers"][0]["file"]) == ("work", "nb.ipynb:cell_2")

    (bare.repo / "nb.ipynb").write_text(notebook("import toy\ntoy.nap()", "%timeit toy.work()"))
    bare.stepwatch("run", "--script=nb.ipynb", "-b", "work|rest", "-a", "rounds=1")
    assert bare.rounds("time_work")[0]["counters"]["passes"] >= 1
    assert bare.rounds("time_rest")[0]["samples"][0] >= 0.1


def test_work_that_cannot_be_counted_gets_no_all_clear(bare):
    for turns in (1000, 5000):
        bare.commit(sleeping(0, f"def work():\n    sum(range({turns}))"))
    script = "import helper, toy\nhelper.repeat(toy.work)"
    write_files(bare.repo, {"helper.py": DEADLINE, "repro.py": script})
    command = "--command=python -m timeit -s 'import toy' 'toy.work()'"
    said = bare.stepwatch("compare", "main~1", "main", command, status=4).stdout
    assert "it sets its own length" in said
    said = bare.stepwatch("compare", "main~1", "main", "--script=repro.py", "-b", "work", status=4)
    assert "it sets its own length, in code that it imports" in said.stdout
