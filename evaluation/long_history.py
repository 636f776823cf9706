"""What `stepwatch detect` costs and finds on generated results of stock asv, with steps and creep.

    python evaluation/long_history.py FOLDER [--series N] [--commits N] [--seed N] [--trials N]

FOLDER is written if it is new. Values scatter by 2 %. A fifth of the series have one step, and
three in ten creep by 15 to 50 % over 30 commits or more. To time another stepwatch on the same
results, set PYTHONPATH.
"""

import argparse
import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

SIZES = [str(2**power) for power in range(5)]
STATS = [f"stats_{name}" for name in ("ci_99_a", "ci_99_b", "q_25", "q_75", "number", "repeat")]
HOUR, EPOCH = 3_600_000, 1_600_000_000_000


def planted(series: int, commits: int, seed: int) -> tuple[np.ndarray, list[str]]:
    """The values, with a row for each series, and what was planted in each."""
    chance, places = np.random.default_rng(seed), np.arange(commits)
    logs = chance.uniform(-9, 0, (series, 1)) + chance.normal(0, 0.02, (series, commits))
    kinds = chance.choice(["step", "creep", "nothing"], series, p=[0.2, 0.3, 0.5]).tolist()
    for row, kind in zip(logs, kinds, strict=True):
        start = chance.integers(commits // 10, commits - commits // 10 - 30)
        if kind == "step":
            row[start:] += np.log(chance.choice([0.8, 1.07, 1.1, 1.2, 1.5]))
        elif kind == "creep":
            ends = start, chance.integers(start + 30, commits)
            row += np.interp(places, ends, [0, np.log(chance.uniform(1.15, 1.5))])
    return np.exp(logs), kinds


def write(folder: Path, values: np.ndarray, kinds: list[str]) -> None:
    names = [f"suite.time_{number}" for number in range(len(values) // len(SIZES))]
    common = {"type": "time", "unit": "seconds", "version": "1"}
    common |= {"params": [SIZES], "param_names": ["size"]}
    machine = {"machine": "box", "cpu": "same"}
    (folder / "results/box").mkdir(parents=True)
    files = {
        "planted.json": [
            [names[i // len(SIZES)], SIZES[i % len(SIZES)], k] for i, k in enumerate(kinds)
        ],
        "results/benchmarks.json": {name: common | {"name": name} for name in names}
        | {"version": 2},
        "results/box/machine.json": machine | {"version": 1},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    for index, column in enumerate(values.T):
        commit, date = hashlib.sha1(str(index).encode()).hexdigest(), EPOCH + index * HOUR
        results = column.reshape(len(names), -1)
        spread = [(results * factor).round(7) for factor in (0.98, 1.02, 0.99, 1.01)]
        stats = [*spread, np.ceil(0.01 / results).astype(int), np.full(results.shape, 10)]
        rows = zip(names, *(each.tolist() for each in (results, *stats)), strict=True)
        file = {"version": 2, "commit_hash": commit, "env_name": "e", "date": date}
        file |= {"params": machine, "python": "3.11", "requirements": {}}
        file["result_columns"] = ["result", "params", "version", "started_at", "duration", *STATS]
        file["results"] = {name: [row, [SIZES], "1", date, 1.0, *rest] for name, row, *rest in rows}
        (folder / f"results/box/{commit[:8]}-e.json").write_text(json.dumps(file))


def detect(folder: Path) -> tuple[tuple[float, float, float], list[dict]]:
    """The wall time, CPU time and megabytes of one `detect`, and its changes."""
    command = [sys.executable, "-m", "stepwatch", "detect", "--results", "results", "--json"]
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=output).pid, 0)
        seconds = time.perf_counter() - start
        if status:
            sys.exit(f"stepwatch detect failed in {folder}")
        output.seek(0)
        cost = seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000
        return cost, json.load(output)["changes"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--series", type=int, default=5000, help="a multiple of 5")
    parser.add_argument("--commits", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=3)
    arguments = parser.parse_args()
    if not arguments.folder.exists():
        write(arguments.folder, *planted(arguments.series, arguments.commits, arguments.seed))
    costs, found = zip(*(detect(arguments.folder) for _ in range(arguments.trials)), strict=True)
    wall, cpu, megabytes = map(statistics.median, zip(*costs, strict=True))
    print(f"{wall:.1f} s, {cpu:.1f} s of CPU, {megabytes:.0f} MB")
    reported = {
        (each["benchmark"], each["params"]["size"], "creep" if each["gradual"] else "step")
        for each in found[0]
        if each["metric"] == "value" and abs(np.log(each["ratio"])) >= np.log(1.05)
    }
    truth = json.loads((arguments.folder / "planted.json").read_text())
    print("| planted | series | with a step reported | with creep reported |")
    for kind in ("step", "creep", "nothing"):
        rows = [(name, size) for name, size, planted_there in truth if planted_there == kind]
        steps, creep = (sum((*row, as_) in reported for row in rows) for as_ in ("step", "creep"))
        print(f"| {kind} | {len(rows)} | {steps} | {creep} |")


if __name__ == "__main__":
    main()
