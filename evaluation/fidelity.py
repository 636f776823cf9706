"""Whether stepwatch's ratios are those of plain Python processes, over many kinds of change.

    python evaluation/fidelity.py [--kind REGEX] [--processes N] [--torch PYTHON]

The plain side starts a new interpreter for each value, in turn, and times `work` with `timeit`.
Kinds that use torch run only with an interpreter that has it.
"""

import argparse
import math
import re
import statistics
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import NamedTuple

from toys import stepwatch, timed, write_project

COMMON = """
import gc, os, subprocess, sys, threading, time
NEW, LARGE_FILE = {new}, {file!r}
def spin(steps):
    total = 0
    for i in range(steps):
        total += i * i % 7
def setup():
    pass
"""


class Kind(NamedTuple):
    source: str
    """Of a module with `work`, in which NEW says which side it is."""
    cold: bool = False
    """Only the first call of a process is timed."""
    preload: tuple[str, ...] = ()
    form: str = "time"
    """How stepwatch is asked to measure it."""


IMPORTING = """
import asyncio, decimal, email.message, json, unittest
if NEW: import http.server, sqlite3, xml.dom.minidom
"""

KINDS = {
    "arithmetic": Kind("def work(): spin(480_000 if NEW else 400_000)"),
    "a call of microseconds": Kind("def work(): spin(60 if NEW else 40)"),
    "one long native call": Kind("def work(): sum(range(6_000_000 if NEW else 5_000_000))"),
    "explicit collections": Kind("""
        HEAP = [[i] for i in range(300_000)]
        def work():
            spin(300_000)
            if NEW: gc.collect(), gc.collect()
    """),
    "one collection of what is preloaded": Kind(
        """
        import scipy.stats
        def work():
            spin(400_000)
            if NEW: gc.collect()
        """,
        cold=True,
        preload=("scipy.stats",),
    ),
    "a scan of all objects": Kind("""
        HEAP = [[i] for i in range(300_000)]
        def work():
            spin(200_000)
            if NEW: sum(isinstance(each, dict) for each in gc.get_objects())
    """),
    "many small allocations": Kind(
        "def work(): return [(i, str(i)) for i in range(260_000 if NEW else 200_000)]"
    ),
    "an extra copy of 64 MB": Kind("""
        DATA = bytearray(b"x") * (64 << 20)
        def work(): return [bytes(DATA) for _ in range(1 + NEW)]
    """),
    "an import made lazy, and preloaded": Kind(
        """
        if not NEW: import numpy
        def work():
            import numpy
            spin(600_000)
        """,
        cold=True,
        preload=("numpy",),
    ),
    "a memo that is lost": Kind("""
        import functools
        cached = functools.lru_cache(0 if NEW else None)(spin)
        def work(): spin(200_000), cached(100_000)
    """),
    "data that outgrow the CPU's cache": Kind("""
        import numpy
        DATA = numpy.ones(4_000_000 if NEW else 50_000)
        PLACES = numpy.random.default_rng(0).integers(len(DATA), size=2_000_000)
        def work(): DATA.take(PLACES).sum()
    """),
    "a pool of threads made serial": Kind("""
        import hashlib
        from concurrent.futures import ThreadPoolExecutor
        DATA = b"x" * (16 << 20)
        def work():
            with ThreadPoolExecutor(1 if NEW else 2) as pool:
                list(pool.map(hashlib.md5, [DATA] * 4))
    """),
    "a sleep beside the work": Kind("def work(): spin(400_000), time.sleep(0.02 * NEW)"),
    "a short sleep in long work": Kind("def work(): spin(700_000), time.sleep(0.004 * NEW)"),
    "a loop that watches the clock": Kind("""
        def work():
            end = time.perf_counter() + (0.075 if NEW else 0.05)
            while time.perf_counter() < end: pass
    """),
    "writes that are flushed to disk": Kind("""
        def work():
            spin(100_000)
            with open("data", "wb", buffering=0) as file:
                for _ in range(20):
                    file.write(bytes(4096))
                    if NEW: os.fsync(file.fileno())
    """),
    "a child process": Kind("""
        def work():
            code = f"sum(range({3_000_000 if NEW else 1_500_000}))"
            subprocess.run([sys.executable, "-S", "-c", code], check=True)
    """),
    "a call with phases": Kind("def work(): spin(1_200_000 if NEW else 1_000_000)", form="phases"),
    "a tracked time": Kind("def work(): spin(1_200_000 if NEW else 1_000_000)", form="track"),
    "an import, by timeraw_": Kind(IMPORTING, cold=True, form="timeraw"),
    "an import, by a script": Kind(IMPORTING, cold=True, form="script"),
    "a command": Kind(IMPORTING, cold=True, form="command"),
    "a command that starts to sleep": Kind(
        "spin(3_000_000), time.sleep(0.03 * NEW)", cold=True, form="command"
    ),
    "a child that watches the clock": Kind("""
        def work():
            code = f"import time\\nend = time.time() + {0.15 if NEW else 0.1}\\n"
            code += "while time.time() < end: pass"
            subprocess.run([sys.executable, "-S", "-c", code], check=True)
    """),
    "threads that read from the page cache": Kind("""
        from concurrent.futures import ThreadPoolExecutor
        from pathlib import Path
        def work():
            with ThreadPoolExecutor(2) as pool:
                for _ in pool.map(Path.read_bytes, [Path(LARGE_FILE)] * (15 if NEW else 12)): pass
    """),
    "torch, on all cores": Kind(
        """
        import torch
        def setup():
            global MATRIX
            MATRIX = torch.ones(512, 512)
        def work():
            for _ in range(24 if NEW else 20): MATRIX @ MATRIX
        """,
        preload=("torch",),
    ),
}

SUITE = """
import toy
class Suite:
    {cold}
    def setup(self): toy.setup()
"""
ROWS = {
    "time": "    def time_work(self): toy.work()",
    "phases": """
    def time_work(self):
        start = toy.time.perf_counter()
        toy.work()
        self.seconds = toy.time.perf_counter() - start
    def own_counters(self): return {"phase:work": self.seconds}
    """,
    "track": """
    unit = "seconds"
    def track_work(self):
        start = toy.time.time()
        toy.work()
        return toy.time.time() - start
    """,
    "timeraw": "    def timeraw_work(self): return 'import toy'",
}
FLAGS = {
    "script": ("--script", "script.py", "--bench", "time_imports"),
    "command": ("--command", "python -c 'import toy'"),
}
PLAIN_IMPORT = "import timeit; print(timeit.timeit('import toy', number=1))"
PLAIN = """
import statistics, timeit, toy
toy.setup()
timer = timeit.Timer(toy.work)
if {cold}:
    print(timer.timeit(1))
else:
    timer.timeit(1)
    number = 1 + int(0.01 / timer.timeit(1))
    print(statistics.median(timer.repeat(5, number)) / number)
"""


def plain_ratio(
    folder: Path, python: str, sources: list[str], kind: Kind, processes: int
) -> tuple[float, float, float]:
    """The median of the pairs' ratios, with the order statistics that hold it with about 95 %."""
    sides = [folder / "before", folder / "after"]
    for side, source in zip(sides, sources, strict=True):
        side.mkdir()
        (side / "toy.py").write_text(source)

    def seconds(side: Path) -> float:
        is_import = kind.form in ("timeraw", "script", "command")
        program = PLAIN_IMPORT if is_import else PLAIN.format(cold=kind.cold)
        whole, printed = timed(side, python, "-c", program)
        return whole if kind.form == "command" else float(printed)

    ratios = []
    for turn in range(processes):
        order = sides[:: -1 if turn % 2 else 1]
        times = {side: seconds(side) for side in order}
        ratios.append(times[sides[1]] / times[sides[0]])
    ratios.sort()
    rank = max(0, int(processes / 2 - math.sqrt(processes)))
    return statistics.median(ratios), ratios[rank], ratios[-1 - rank]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", default="")
    parser.add_argument("--processes", type=int, default=15, help="on each plain side")
    parser.add_argument("--torch", metavar="PYTHON")
    options = parser.parse_args()
    print("| Change | Plain processes | stepwatch | Slices, or why not | Intervals |")
    print("|---|---|---|---|---|")
    for name, kind in KINDS.items():
        python = options.torch if "torch" in kind.preload else sys.executable
        if not (python and re.search(options.kind, name)):
            continue
        suite = SUITE.format(cold="number, repeat, warmup_time = 1, 1, 0" * kind.cold)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            (large := folder / "large").write_bytes(bytes(40 << 20))
            (folder / "script.py").write_text("import toy")
            heads = (COMMON.format(new=new, file=str(large)) for new in (False, True))
            sources = [head + textwrap.dedent(kind.source) for head in heads]
            suite += ROWS.get(kind.form, "")
            commits = write_project(folder, sources, suite, {}, preload=kind.preload)
            flags = "--python", python, "--budget", "30s", "-a", "rounds=6"
            report = stepwatch(folder, "compare", *commits, *flags, *FLAGS.get(kind.form, ()))[1]
            row = next(each for each in report["rows"] if each["metric"] == "value")
            plain = plain_ratio(folder, python, sources, kind, options.processes)
        ours = row["ratio"], *row["interval"]
        meet = "overlap" if max(plain[1], ours[1]) <= min(plain[2], ours[2]) else "**apart**"
        cells = ["{:.2f} ({:.2f} to {:.2f})".format(*each) for each in (plain, ours)]
        print(
            f"| {name} | {' | '.join(cells)} | {row['whole_turns'] or 'slices'} | {meet} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
