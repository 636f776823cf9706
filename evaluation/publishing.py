"""The wall time of `stepwatch publish`, beside `asv publish`.

    python evaluation/publishing.py PROJECT... [--trials N] [--alone]

A PROJECT is a folder with an asv.conf.json, its `results` and a local repository. It is copied, and
published once without its newest result and once with it.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

VARIABLES = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """Of the largest process."""


def publish(tool: str, project: Path) -> Cost:
    start = time.perf_counter()
    command = [sys.executable, "-m", tool, "publish"]
    process = subprocess.Popen(command, cwd=project, env=VARIABLES, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{tool} publish failed in {project}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1000)


def compare(original: Path, trials: int, alone: bool) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        project = Path(shutil.copytree(original, Path(temporary, "project")))
        newest = max(project.glob("results/*/*-*.json"), key=lambda path: path.stat().st_mtime_ns)
        first, again = [], []
        theirs = None
        for trial in range(trials):
            shutil.rmtree(project / "stepwatch-site", ignore_errors=True)
            held = newest.rename(project / newest.name)
            first.append(publish("stepwatch", project))
            held.rename(newest)
            again.append(publish("stepwatch", project))
            if trial == trials // 2 and not alone:
                theirs = publish("asv", project)
    cells = [original.name, f"{theirs.seconds:.1f} s" if theirs else ""]
    for costs in (first, again):
        seconds = statistics.median(cost.seconds for cost in costs)
        cells.append(f"{seconds:.2f} s" + (f", {theirs.seconds / seconds:.1f}×" if theirs else ""))
    print(
        "|", " | ".join(cells), f"| {max(c.megabytes for c in first + again):.0f} MB |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=3, help="of stepwatch; asv runs once")
    parser.add_argument("--alone", action="store_true", help="leave asv out")
    arguments = parser.parse_args()
    print("| store | asv | first time | after one new result | memory |")
    for project in arguments.projects:
        compare(project, arguments.trials, arguments.alone)


if __name__ == "__main__":
    main()
