"""Revisions per hour, beside stock asv, at the same number of timed samples.

    python evaluation/speed.py [--bench REGEX] [--repeat N] [--rounds N] [--trials N]

Both tools run the Lightning suite with the root config, which is asv's fastest set-up: nothing is
built, and benchmarks are forked. The history is generated, one published release a commit.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import json5

from stepwatch.sources.uv import Uv

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / ".asv" / "speed"
RELEASES = [f"1.5.{patch}" for patch in range(11)] + ["1.6.0", "1.6.1"]
VARIABLES = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
# asv keeps its machines in the home folder, where this one has no business.
ASV = [
    sys.executable,
    "-c",
    "from asv import machine, main\n"
    "machine.MachineCollection.get_machine_file_path = lambda: 'machines.json'\n"
    "main.main()",
]


def call(*command: str | Path, folder: Path = WORK) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=VARIABLES, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start


def generate_history(repository: Path) -> None:
    draft = repository.with_name("draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    call("git", "init", "-b", "master", folder=draft)
    identity = ("-c", "user.name=stepwatch", "-c", "user.email=stepwatch@example.invalid")
    for version in RELEASES:
        shutil.rmtree(draft / "src", ignore_errors=True)
        install = ("pip", "install", "--no-deps", "--python", sys.executable, "--target", "src")
        Uv(draft).run_with_index("not installed", *install, f"pytorch-lightning=={version}")
        call("git", "add", "src/pytorch_lightning", folder=draft)
        call("git", *identity, "commit", "--allow-empty", "-m", version, folder=draft)
    draft.rename(repository)


def write_config(tool: str) -> Path:
    settings = json5.loads((ROOT / "asv.conf.json").read_text())
    settings |= {
        "repo": "history",
        "benchmark_dir": str(ROOT / settings["benchmark_dir"]),
        "env_dir": str(ROOT / settings["env_dir"]),
        "results_dir": f"results-{tool}",
    }
    (WORK / f"{tool}.json").write_text(json.dumps(settings))
    return WORK / f"{tool}.json"


def measure(tool: str, revisions: str, options: list[str]) -> float:
    shutil.rmtree(WORK / f"results-{tool}", ignore_errors=True)
    common = ["--config", write_config(tool), "--machine", "speed", *options, revisions]
    if tool == "stepwatch":
        return call(sys.executable, "-m", "stepwatch", "run", "--extra-seconds", "0", *common)
    call(*ASV, "machine", "--yes", "--machine", "speed", *common[:2])
    return call(*ASV, "run", *common)


def timed_samples(tool: str) -> int:
    total = 0
    for path in (WORK / f"results-{tool}").glob("speed/*-*.json"):
        file = json.loads(path.read_text())
        for row in file["results"].values():
            repeats = dict(zip(file["result_columns"], row, strict=False)).get("stats_repeat")
            total += sum(filter(None, repeats or []))
    return total


def seconds_in_benchmarks() -> tuple[float, float]:
    (log,) = (WORK / "results-stepwatch").glob("speed/batches/*.jsonl")
    rounds = [e["round"] for e in map(json.loads, log.read_text().splitlines()) if "round" in e]
    return sum(r.get("sampling", 0) for r in rounds), sum(r.get("counting", 0) for r in rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bench", default=r"time_fit\('(tqdm|none)")
    parser.add_argument("--repeat", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--trials", type=int, default=3)
    arguments = parser.parse_args()
    options = ["--bench", arguments.bench]
    options += ["-a", f"repeat={arguments.repeat}", "-a", f"rounds={arguments.rounds}"]

    if not (WORK / "history").exists():
        generate_history(WORK / "history")
    for tool in ("asv", "stepwatch"):
        measure(tool, "master^!", ["--bench", "time_trainer"])  # Builds its environment.

    count = len(RELEASES) - 1
    print("Seconds per revision, start-up included")
    print("| asv | stepwatch | ratio | sampling | counting | outside benchmarks | samples |")
    ratios = []
    for _ in range(arguments.trials):
        theirs, ours = (
            measure(t, f"master~{count}..master", options) for t in ("asv", "stepwatch")
        )
        samples = timed_samples("asv"), timed_samples("stepwatch")
        if samples[0] != samples[1] or not samples[0]:
            sys.exit(f"The tools did not take the same number of samples: {samples}")
        sampling, counting = seconds_in_benchmarks()
        ratios.append(theirs / ours)
        cells = [theirs, ours, ratios[-1] * count, sampling, counting, ours - sampling - counting]
        print("|", " | ".join(f"{cell / count:.2f}" for cell in cells), f"| {samples[0]} |")
    print(f"Median: {statistics.median(ratios):.2f}× the revisions per hour of stock asv")


if __name__ == "__main__":
    main()
