"""How soon and how surely `compare` judges a small step, in a training script and in a loop.

    python evaluation/training.py --torch PYTHON [--case REGEX] [--tries N] [--busy]

A slower revision spins for a share of the usual step's time, so the true ratio is known on any
machine. Identical revisions differ only in a comment. Every try has a new repository.
"""

import argparse
import contextlib
import re
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from toys import busy_cores, stepwatch, write_project

MODEL = """
# {comment}
import time, torch

class Model(torch.nn.Sequential):
    def __init__(self):
        layers = (x for _ in range(6) for x in (torch.nn.Linear(256, 256), torch.nn.GELU()))
        super().__init__(*layers)

def finish_step(seconds):
    end = time.perf_counter() + {extra} * seconds
    while time.perf_counter() < end:
        pass
"""
SCRIPT = """
import collections, itertools, os, statistics, time, torch, toy
model = toy.Model()
if "RANK" in os.environ:
    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters(), 1e-6)
loader = torch.utils.data.DataLoader(torch.randn(4096, 256), 64, shuffle=True)
start, recent = time.perf_counter(), collections.deque(maxlen=15)
for batch in itertools.islice((x for _ in itertools.count() for x in loader), 10_000_000):
    optimizer.zero_grad()
    (model(batch) - batch).square().mean().backward()
    optimizer.step()
    recent.append(time.perf_counter() - start)
    limit = 4 * statistics.median(recent)  # Longer ones hold the partner's turn.
    toy.finish_step(statistics.fmean(x for x in recent if x < limit))
    start = time.perf_counter()
"""
LOOP = """
# {comment}
def work():
    total = 0
    for i in range(round(500_000 * (1 + {extra}))):
        total += i * i % 7
"""
SUITE = "import toy\ndef time_work():\n    toy.work()\n"


class Case(NamedTuple):
    source: str
    step: float
    flags: tuple[str, ...]
    threshold: float = 0.05


CASES = {
    "a script": Case(MODEL, 0.05, ("--script", "train.py", "--budget", "60s"), 0.025),
    "two ranks": Case(
        MODEL, 0.1, ("--command", "torchrun --nproc-per-node 2 train.py", "--budget", "60s")
    ),
    "a loop of 20 ms": Case(LOOP, 0.01, ("--budget", "20s"), 0.005),
}


def one_try(case: Case, extra: float, python: str) -> tuple[str, float, float]:
    """The verdict, the ratio and the seconds that the whole command took."""
    sides = ("Before.", 0), ("After, with a longer comment.", extra)
    sources = [case.source.format(comment=comment, extra=share) for comment, share in sides]
    with tempfile.TemporaryDirectory() as temporary:
        folder, thresholds = Path(temporary), {"regressions_thresholds": {".*": case.threshold}}
        commits = write_project(folder, sources, SUITE, thresholds)
        (folder / "train.py").write_text(SCRIPT)
        seconds, report = stepwatch(folder, "compare", *commits, "--python", python, *case.flags)
    ratios = (row["ratio"] for row in report["rows"] if row["metric"] == "value")
    return report["verdict"], next(ratios, None) or float("nan"), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", metavar="PYTHON")
    parser.add_argument("--case", default="")
    parser.add_argument("--tries", type=int, default=10, help="twice as many for identical code")
    parser.add_argument("--busy", action="store_true")
    options = parser.parse_args()
    print("| Case | Step | Verdicts | Ratios | Seconds: median, most |\n|---|---|---|---|---|")
    with busy_cores() if options.busy else contextlib.nullcontext():
        for name, case in CASES.items():
            python = options.torch if case.source == MODEL else sys.executable
            for extra in (case.step, 0) if python and re.search(options.case, name) else ():
                count = options.tries * (1 if extra else 2)
                tries = [one_try(case, extra, python) for _ in range(count)]
                verdicts, ratios, seconds = zip(*tries, strict=True)
                tally = ", ".join(f"{n} {verdict}" for verdict, n in Counter(verdicts).items())
                print(
                    f"| {name} | {extra:.0%} | {tally} | {min(ratios):.3f} to {max(ratios):.3f} | "
                    f"{statistics.median(seconds):.0f}, {max(seconds):.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
