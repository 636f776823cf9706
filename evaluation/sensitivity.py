"""What size of change is seen in a few seconds of real timing, beside asv and pyperf.

    python evaluation/sensitivity.py [--step 4] [--seconds 10] [--trials 10] [--busy] [--peers]

The work is a loop of arithmetic, with the same number of calls on both sides. The threshold is 2 %.
Each tool gets as many rounds or processes as fit into the seconds. `--peers` needs pyperf.
"""

import argparse
import contextlib
import re
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from toys import ASV, busy_cores, stepwatch, timed, write_project

THRESHOLD = 0.02
SOURCE = """
def work():
    total = 0
    for i in range({steps}):
        total += i * i % 7
    return total
"""
SUITE = "import toy\n\ndef time_work():\n    toy.work()\n"

Answer = tuple[float, str]
"""The seconds that it took, and the verdict."""


class Project:
    """Its revisions are the base, the same code again, and the slower code."""

    def __init__(self, folder: Path, steps: int, step: float, seconds: float) -> None:
        self.folder, self.seconds = folder, seconds
        sizes = (steps, steps, round(steps * (1 + step)))
        self.sources = [SOURCE.format(steps=size) for size in sizes]
        settings = {"regressions_thresholds": {".*": THRESHOLD}}
        self.commits = write_project(folder, self.sources, SUITE, settings)

    def ours(self, after: int, *flags: str) -> Answer:
        revisions = self.commits[0], self.commits[after]
        budget = f"{self.seconds}s"
        seconds, report = stepwatch(self.folder, "compare", *revisions, "--budget", budget, *flags)
        return seconds, report["verdict"]

    def asv(self, after: int, rounds: int) -> Answer:
        flags = "--interleave-rounds", "--factor", str(1 + THRESHOLD), "-a", f"rounds={rounds}"
        command = (*ASV, "continuous", *flags, self.commits[0], self.commits[after])
        seconds, output = timed(self.folder, *command, statuses=(0, 1))
        mark = re.search(r"^\| ([+-]) ", output, re.MULTILINE)
        return seconds, {"+": "slower", "-": "faster"}[mark[1]] if mark else "no change shown"

    def pyperf(self, after: int, processes: int) -> Answer:
        pyperf, spent = (sys.executable, "-m", "pyperf"), 0.0
        for name, source in (("a.json", self.sources[0]), ("b.json", self.sources[after])):
            (self.folder / name).unlink(missing_ok=True)
            flags = "--processes", str(processes), "--setup", source, "--output", name
            spent += timed(self.folder, *pyperf, "timeit", *flags, "work()")[0]
        _, output = timed(self.folder, *pyperf, "compare_to", "a.json", "b.json")
        found = re.search(r"([\d.]+)x (slower|faster)", output)
        return spent, found[2] if found and float(found[1]) >= 1 + THRESHOLD else "no change shown"

    def filling_the_time(self, tool: Callable[[int, int], Answer]) -> Callable[[int], Answer]:
        tool(1, 1)  # It may build an environment.
        few, more = (tool(1, count)[0] for count in (2, 8))
        count = max(2, round(2 + 6 * (self.seconds - few) / (more - few)))
        return lambda after: tool(after, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", type=float, default=4, help="in per cent")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--steps", type=int, default=300_000, help="of the loop")
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--busy", action="store_true")
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    load = busy_cores() if options.busy else contextlib.nullcontext()
    with tempfile.TemporaryDirectory() as folder, load:
        project = Project(Path(folder), options.steps, options.step / 100, options.seconds)
        project.ours(1, "-a", "max_rounds=1")
        tools: dict[str, Callable[[int], Answer]] = {"stepwatch": project.ours}
        if options.peers:
            timed(project.folder, *ASV, "machine", "--yes")
            tools["asv continuous"] = project.filling_the_time(project.asv)
            tools["pyperf"] = project.filling_the_time(project.pyperf)
        cases = [(name, after) for name in tools for after in (2, 1)]
        trials = [[tools[name](after) for name, after in cases] for _ in range(options.trials)]
    print("| Tool | Code | Verdicts | Median seconds |\n|---|---|---|---|")
    for (name, after), answers in zip(cases, zip(*trials, strict=True), strict=True):
        seconds, verdicts = zip(*answers, strict=True)
        tally = ", ".join(f"{n} {verdict}" for verdict, n in Counter(verdicts).most_common())
        code = f"{options.step:g} % slower" if after == 2 else "identical"
        print(f"| {name} | {code} | {tally} | {statistics.median(seconds):.1f} |")


if __name__ == "__main__":
    main()
