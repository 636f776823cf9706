"""How large a store is after a year of nights, and how long it then takes to read.

    python evaluation/store_size.py [--rows 30] [--commits 3] [--nights 365]

Each night measures its commits in turn with an anchor. The logs are written by stepwatch's own
classes, with as many random digits as a clock gives. Times are CPU seconds, children included.
"""

import argparse
import hashlib
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path

from msgspec.structs import replace

from stepwatch.model.records import Attempt, Benchmark, Environment, Lock, Revision, Round
from stepwatch.store.log import BatchLog, Entry, Settled, Suite

VARIABLES = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
ENV = Environment("virtualenv-py3.11-numpy-setuptools80.10.2-torch2.13.0", "3.11")
LOCK = Lock("3.11.7", {each.name: each.version for each in distributions()})
ROUNDS, SAMPLES = 4, 5
DAY = 86_400_000
START = 1_700_000_000_000
CHANCE = random.Random(1)


def hashed(thing: object) -> str:
    return hashlib.sha256(str(thing).encode()).hexdigest()


def benchmark(number: int) -> Benchmark:
    name, version = f"training.Loop{number}.time_epoch", hashed(number)
    code = Path(__file__).read_text()[number * 20 :][:1000]
    entry = {"name": name, "version": version, "type": "time", "unit": "seconds", "code": code}
    return Benchmark(name, version, "time", "seconds", asv=entry)


def write_night(results: Path, night: int, commits: int, suite: Suite) -> None:
    log = BatchLog(results, "runner", "year", {"cpu": "the same each night"})
    clock, lock = START + night * DAY, LOCK.id
    log.batch = replace(log.batch, started=clock)
    numbers = range(night * commits, (night + 1) * commits + 1)
    ids = [hashed(number)[:40] for number in numbers]
    anchor = ids[0] if night else None
    for entry in (Entry(environment=ENV), Entry(lock=LOCK), Entry(suite=suite)):
        log.append(entry)
    for number, id in zip(numbers, ids, strict=True):
        log.append(Entry(revision=Revision(id, START + number * DAY // commits, depth=number)))
        attempt = Attempt(id, ENV.name, clock, "inputs", id == anchor, lock, suite.id, 0.2)
        log.append(Entry(attempt=attempt))
    slowness = CHANCE.lognormvariate(0, 0.1)
    rows = [row for each in suite.benchmarks for row in each.rows()]
    for turn, (index, row) in enumerate(itertools.product(range(ROUNDS), rows)):
        for id in ids:
            level = 0.05 * slowness * CHANCE.lognormvariate(0, 0.02)
            samples = tuple(level * CHANCE.lognormvariate(0, 0.02) for _ in range(SAMPLES))
            counters = {"major_faults": 0, "peak_memory": 4096 * CHANCE.randrange(3000, 3030)}
            counters |= {"bytes_read": 0, "bytes_written": 31_415, "calls": 271_828}
            spent = [round(factor * level, 4) for factor in (9, 7, 2)]
            clock += int(spent[0] * 1000)
            place = (clock, "fork", lock, f"{log.batch.id[-12:]}.{turn}", index, id == anchor)
            taken = (samples, 1, {} if index else counters)
            log.append(Entry(round=Round(id, ENV.name, row, *place, *spent, *taken)))
    for id in ids:
        log.append(Entry(settled=Settled(id, ENV.name)))


def cost(folder: Path, *command: object) -> str:
    process = subprocess.Popen(
        [sys.executable, "-m", "stepwatch", *map(str, command)],
        cwd=folder,
        env=VARIABLES,
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"stepwatch {command[0]} failed")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1000:.0f} MB"


def megabytes(folder: Path, pattern: str) -> str:
    sizes = [path.stat().st_size for path in folder.rglob(pattern)]
    return f"{sum(sizes) / 1e6:.1f} MB in {len(sizes)} files"


def report(what: str, figure: str) -> None:
    print(f"| {what} | {figure} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"rows": 30, "commits": 3, "nights": 365}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    asked = parser.parse_args()
    suite = Suite("suite", tuple(map(benchmark, range(asked.rows))))
    with tempfile.TemporaryDirectory() as temporary:
        origin, runner = Path(temporary, "origin.git"), Path(temporary, "runner")
        subprocess.run(["git", "init", "--quiet", "--bare", origin], check=True)
        results = runner / "results"
        for night in range(asked.nights - 1):
            write_night(results, night, asked.commits, suite)
        settings = {"results_branch": f"{origin.as_uri()}#results"}
        (runner / "asv.conf.json").write_text(json.dumps({"stepwatch": settings}))
        report("`sync`, deriving and pushing everything", cost(runner, "sync"))
        write_night(results, asked.nights - 1, asked.commits, suite)
        report("`sync` after one more night", cost(runner, "sync"))
        subprocess.run(["git", "-C", origin, "gc", "--quiet"], check=True)
        report("logs", megabytes(results, "*.jsonl"))
        report("asv's files", megabytes(results, "*.json"))
        report("the branch, packed", megabytes(origin, "*.pack"))
        report("`detect`", cost(runner, "detect"))
        shutil.rmtree(results / "runner/batches")
        report("`detect` on asv's files alone", cost(runner, "detect"))


if __name__ == "__main__":
    main()
