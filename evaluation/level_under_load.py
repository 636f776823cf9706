"""Whether code that never changes raises an alarm, when it is timed in whole turns on busy cores.

    python evaluation/level_under_load.py [--revisions 20] [--rows 100] [--trials 10]
        [--extra-seconds 120] [--keep DIR]

Each trial is a `run` and a `detect` on a new store. Its samples are few and short, which makes it
cheap, and noisier than a real suite. Nearly every pair stays in doubt, so rounds beyond the planned
ones get a limit, as in a night; `inf` lifts it. The exit status is 1 if any trial has an incident.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from toys import busy_cores, stepwatch, write_project

SOURCE = """
REVISION = {number}
def work(size):
    return sum(i * i % 7 for i in range(size))
"""
BENCHMARK = """
def time_{row:03}():
    toy.work({size})
time_{row:03}.number, time_{row:03}.repeat, time_{row:03}.warmup_time = 1, 3, 0
"""


def trial(folder: Path, revisions: int, rows: int, extra: float) -> tuple[int, list[int]]:
    """The number of incidents, and the cells of the table."""
    sources = [SOURCE.format(number=number) for number in range(revisions)]
    benchmarks = (BENCHMARK.format(row=row, size=10_000 * (1 + row % 4)) for row in range(rows))
    write_project(folder, sources, "import toy\n" + "".join(benchmarks), {})
    how = "--python", sys.executable, "--machine", "busy", "--no-share-core"
    how += "--extra-seconds", str(extra)
    with busy_cores():
        seconds, run = stepwatch(folder, "run", "--last", str(revisions), *how)
    _, found = stepwatch(folder, "detect")
    if found["points"] != revisions * rows:
        sys.exit(f"Only {found['points']} points were measured: {run['failures']}")
    incidents = found["incidents"]
    alarms = sum(each["alarms"] for each in incidents)
    counts = alarms, len(incidents) - alarms, len(found["inconclusive"]), run["rounds"]
    return len(incidents), [*counts, round(seconds)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--revisions", type=int, default=20)
    parser.add_argument("--rows", type=int, default=100)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--extra-seconds", type=float, default=120, help="in each trial")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="gets a folder for each trial")
    asked = parser.parse_args()
    if asked.keep and asked.keep.exists() and any(asked.keep.iterdir()):
        parser.error(f"{asked.keep} is not empty")
    print("| Alarms | Other incidents | Inconclusive | Rounds | Seconds |\n" + "|---" * 5 + "|")
    total = 0
    for number in range(asked.trials):
        with tempfile.TemporaryDirectory() as temporary:
            folder = (asked.keep or Path(temporary)) / str(number)
            incidents, cells = trial(folder, asked.revisions, asked.rows, asked.extra_seconds)
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
        total += incidents
    sys.exit(bool(total))


if __name__ == "__main__":
    main()
