"""How `compare --tests` does on a library's own commits, and on slowdowns planted in it.

    python evaluation/pull_requests.py CLONE --source src --tests tests --python PYTHON
        [--last 30] [--plant 10] [--size 0.3] [--seed 0]

It takes the last commits that edit `--source`. Each alarm is measured anew in plain pytest
processes, for which PYTHON needs the tests' packages. A planted slowdown is an empty loop at the
top of a function that the tests run, which takes `--size` times that function's median call.
"""

import argparse
import ast
import json
import random
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toys import VARIABLES, stepwatch, timed

# A pytest plugin that notes the least time of a test's calls, or the functions that tests run.
PLAIN = """
import collections, json, os, statistics, sys, time

noted = collections.defaultdict(list)

def note(frame, event, _):
    if event == "call":
        noted[f"{frame.f_code.co_filename}:{frame.f_code.co_firstlineno}"] = [0]

def pytest_pyfunc_call(pyfuncitem):
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    if os.environ["WANTED"] == "functions":
        sys.setprofile(note)
        try:
            pyfuncitem.obj(**arguments)
        finally:
            sys.setprofile(None)
        return True
    end = time.perf_counter() + 0.3
    while (start := time.perf_counter()) < end and os.environ["WANTED"] == "tests":
        pyfuncitem.obj(**arguments)
        noted[pyfuncitem.nodeid].append(time.perf_counter() - start)
    return os.environ["WANTED"] == "tests" or None

def pytest_sessionfinish():
    summary = min if os.environ["WANTED"] == "tests" else statistics.median
    with open(os.environ["NOTES"], "w") as file:
        json.dump({name: summary(times) for name, times in noted.items()}, file)
"""
# It times one function with no profiler, which would make it seem several times as long.
STOPWATCH = """
def _stopwatch(function):
    import functools, plain, time
    @functools.wraps(function)
    def timed(*arguments, **named):
        start = time.perf_counter()
        try:
            return function(*arguments, **named)
        finally:
            plain.noted["planted"].append(time.perf_counter() - start)
    return timed
"""
PLAIN_PAIRS = 7


class Library:
    def __init__(self, folder: Path, asked: argparse.Namespace) -> None:
        self.folder, self.clone, self.asked = folder, folder / "clone", asked
        timed(folder, "git", "clone", "-q", "--shared", asked.clone.resolve(), self.clone)
        (folder / "plain.py").write_text(PLAIN)

    def git(self, *arguments: str) -> str:
        return timed(self.clone, "git", *arguments)[1]

    def compare(self, *revisions: str) -> tuple[float, Any]:
        return stepwatch(self.clone, "compare", *revisions, "--tests", self.asked.tests)

    def plainly(self, wanted: str, *targets: str) -> dict[str, float]:
        notes, path = self.folder / "notes.json", f"{self.clone / self.asked.source}:{self.folder}"
        variables = VARIABLES | {"WANTED": wanted, "NOTES": str(notes), "PYTHONPATH": path}
        command = self.asked.python, "-B", "-m", "pytest", "-p", "plain", *targets
        subprocess.run(command, cwd=self.clone, env=variables, capture_output=True)
        return json.loads(notes.read_text())

    def plain_ratio(self, commit: str, benchmark: str) -> float:
        """Of all the cases of a row's test, with the commit's own tests at both revisions."""
        parts = benchmark.split(".")
        length = next(
            n for n in range(1, 99) if self.clone.joinpath(*parts[:n]).with_suffix(".py").exists()
        )
        node = "::".join(["/".join(parts[:length]) + ".py", *parts[length:]])
        times: dict[str, list[float]] = {f"{commit}~1": [], commit: []}
        for revision in [*times] * PLAIN_PAIRS:
            self.git("restore", "--source", revision, "--", self.asked.source)
            times[revision].append(sum(self.plainly("tests", node).values()))
        return min(times[commit]) / min(times[f"{commit}~1"])


def replay(library: Library) -> None:
    asked, seconds = library.asked, []
    wanted = "rev-list", "--first-parent", f"-{asked.last}", "HEAD", "--", asked.source
    print("| Commit | Verdict | Covered | Seconds | Changes: ours, plain |\n" + "|---" * 5 + "|")
    for commit in reversed(library.git(*wanted).split()):
        library.git("checkout", "-qf", commit)
        took, report = library.compare(f"{commit}~1", commit)
        changed = (
            x for x in report["rows"] if x["judged"] and x["verdict"] in ("slower", "faster")
        )
        held = (
            f"{x['ratio']:.2f}, {library.plain_ratio(commit, x['benchmark']):.2f}" for x in changed
        )
        covered = f"{report['covered_functions']} of {report['edited_functions']}"
        seconds.append(took)
        cells = commit[:10], report["verdict"], covered, f"{took:.0f}", "; ".join(held)
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"The median is {statistics.median(seconds):.0f} s.\n")


def tested_functions(library: Library) -> Iterator[tuple[Path, ast.FunctionDef]]:
    """Leave out generators, whose call does nothing, and functions of one line."""
    run = library.plainly("functions", library.asked.tests)
    for file in sorted((library.clone / library.asked.source).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.FunctionDef) and node.body[0].lineno > node.lineno:
                first = min(each.lineno for each in (node, *node.decorator_list))
                yields = any(isinstance(x, ast.Yield | ast.YieldFrom) for x in ast.walk(node))
                if f"{file}:{first}" in run and not yields:
                    yield file, node


def plant(library: Library, tip: str) -> None:
    asked = library.asked
    library.git("checkout", "-qf", tip)
    step = min(timeit.repeat("for _ in range(100_000): pass", number=1, repeat=20)) / 100_000
    print("| Function | A call | Verdict | Largest ratio | Seconds |\n" + "|---" * 5 + "|")
    for file, node in random.Random(asked.seed).sample([*tested_functions(library)], asked.plant):
        lines = file.read_text().splitlines(keepends=True)
        imports = max(
            (n for n, x in enumerate(lines, 1) if x.startswith("from __future__")), default=0
        )
        head, indent = node.lineno - 1, " " * node.col_offset
        parts = *lines[:imports], STOPWATCH, *lines[imports:head], f"{indent}@_stopwatch\n"
        file.write_text("".join([*parts, *lines[head:]]))
        call = library.plainly("one", asked.tests)["planted"]
        body = node.body[bool(ast.get_docstring(node) and node.body[1:])]
        at = min(each.lineno for each in (body, *getattr(body, "decorator_list", ()))) - 1
        loop = f"{' ' * body.col_offset}for _ in range({round(asked.size * call / step)}): pass\n"
        file.write_text("".join([*lines[:at], loop, *lines[at:]]))
        took, report = library.compare("HEAD")
        file.write_text("".join(lines))
        ratio = max((x["ratio"] or 0 for x in report["rows"] if x["judged"]), default=0)
        cells = node.name, f"{call * 1e6:.1f} µs", report["verdict"], f"{ratio:.2f}", f"{took:.0f}"
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clone", type=Path)
    parser.add_argument("--source", default="src", help="the folder to import the library from")
    parser.add_argument("--tests", default="tests")
    parser.add_argument("--python", required=True)
    parser.add_argument("--last", type=int, default=30)
    parser.add_argument("--plant", type=int, default=10)
    parser.add_argument("--size", type=float, default=0.3)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        library = Library(Path(temporary).resolve(), asked)
        tip = library.git("rev-parse", "HEAD").strip()
        if asked.last:
            replay(library)
        if asked.plant:
            plant(library, tip)


if __name__ == "__main__":
    main()
