"""What the commands cost once a store holds years of nights.

    python evaluation/store_size.py [--nights 365] [--rows 200] [--against OTHER_STEPWATCH]

A first night bisects the planted steps and pushes the store to a results branch. Each program then
starts as a new runner does, with no results and no cache. Times are CPU seconds, children included,
and memory is the peak of the largest process.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from generated_nights import DAY, MACHINE, MODULE, Plan, git, name_of, write_project

NIGHTLY = "nightly", "--machine", MACHINE, "--budget", "3h"


@dataclass
class Runner:
    program: list[str]
    folder: Path

    def cost(self, *command: str) -> tuple[float, float]:
        """In seconds and megabytes."""
        variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        variables["XDG_CACHE_HOME"] = str(self.folder / "cache")
        with (output := self.folder / "output.txt").open("w") as file:
            streams = {"stdout": file, "stderr": file}
            process = subprocess.Popen(
                [*self.program, *command], cwd=self.folder, env=variables, **streams
            )
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"`{command[0]}` failed:\n{output.read_text()}")
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024

    def clone(self, program: list[str], folder: Path) -> "Runner":
        shutil.copytree(self.folder / "benchmarks", folder / "benchmarks")
        shutil.copy(self.folder / "asv.conf.json", folder)
        return Runner(program, folder)


def report(what: str, runners: list[Runner], *command: str) -> None:
    costs = [runner.cost(*command) for runner in runners]
    cells = [f"{seconds:.1f} s, {memory:,.0f} MB" for seconds, memory in costs]
    ratios = [f"{seconds / costs[0][0]:.1f}×" for seconds, _ in costs[1:]]
    print("|", " | ".join([what, *cells, *ratios]), "|", flush=True)


def report_size(what: str, folder: Path, pattern: str) -> None:
    sizes = [path.stat().st_size for path in folder.rglob(pattern)]
    print(f"| {what} | {sum(sizes) / 1e6:,.0f} MB in {len(sizes):,} files |", flush=True)


def write_first_runner(root: Path, plan: Plan) -> Runner:
    write_project(folder := root / "first", plan)
    git(root, "init", "--quiet", "--bare", "origin.git")
    config = json.loads((folder / "asv.conf.json").read_text())
    config["repo"] = str((folder / "repo").rename(root / "repo"))
    config["stepwatch"]["results_branch"] = f"{(root / 'origin.git').as_uri()}#results"
    (folder / "asv.conf.json").write_text(json.dumps(config))
    return Runner([sys.executable, "-m", "stepwatch"], folder)


def measure(root: Path, plan: Plan, against: Path | None) -> None:
    first = write_first_runner(root, plan)
    report_size("logs", first.folder / "results", "*.jsonl")
    report("the first `nightly`: bisect, derive and push", [first], *NIGHTLY)
    report_size("asv's files", first.folder / "results", "*.json")
    report_size("the cache", first.folder / "cache/stepwatch/logs", "*.*")
    report_size("the branch", root / "origin.git", "*.pack")
    programs = [first.program, *([[str(against.absolute())]] if against else [])]
    runners = [first.clone(each, root / f"runner-{i}") for i, each in enumerate(programs)]
    shutil.rmtree(first.folder)

    report("`nightly` with nothing new, from a fresh clone", runners, *NIGHTLY)
    report("`nightly` with nothing new, the second time", runners, *NIGHTLY)
    report("`detect`", runners, "detect")
    report("`publish`", runners, "publish")
    source = MODULE.format(factors=plan.factors(plan.total), number=plan.total)
    (root / "repo/src/toy.py").write_text(source)
    identity = "-c", "user.name=T", "-c", "user.email=t@example.invalid"
    git(root / "repo", *identity, "commit", "--quiet", "--all", "--message", "One more")
    step = plan.steps[-1]
    one_row = "--machine", MACHINE, "--bench", name_of(step.row)
    report("`run`, one row at a new commit", runners, "run", "--new", *one_row)
    behind = plan.total - step.commit
    report(
        "`bisect`, 16 commits", runners, "bisect", f"main~{behind + 8}..main~{behind - 8}", *one_row
    )
    shutil.rmtree(runners[0].folder / "cache")
    report("`detect` with no cache", runners[:1], "detect")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"nights": 365, "commits": 5, "rows": 200}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--against", type=Path, help="another release's `stepwatch` program")
    asked = parser.parse_args()
    start = int(time.time() * 1000) - (asked.nights + 1) * DAY
    with tempfile.TemporaryDirectory() as root:
        measure(Path(root), Plan(asked.nights, asked.commits, asked.rows, 3, start), asked.against)


if __name__ == "__main__":
    main()
