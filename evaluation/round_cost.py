"""What one round of a small script costs, beside another checkout of stepwatch.

    python evaluation/round_cost.py OTHER_CHECKOUT [--trials N]

The two take turns, in a small and in a large repository. A round's cost is the difference between a
long and a short run, and the rest of the short run is the cost of starting.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import toys

SCRIPTS = {
    "computes": "import toy\nsum(range(100_000))",
    "also writes a file": "import toy\nsum(range(100_000))\nopen('model.pt', 'w').write('x')",
}
FEW, MANY = 2, 102


def write_project(folder: Path, files: int) -> None:
    for number in range(files):
        path = folder / f"examples/{number // 10}/{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# {number}\n" * 1000)
    toys.write_project(folder, [""], "", {})
    subprocess.run(["git", "add", "--all"], cwd=folder, check=True)
    toys.write_project(folder, ["# Again."], "", {})


def seconds(folder: Path, checkout: Path, rounds: int) -> float:
    toys.VARIABLES["PYTHONPATH"] = str(checkout.resolve() / "src")
    flags = ("--script=repro.py", "-b", "work", "-a", f"rounds={rounds}", "-a", "max_rounds=0")
    taken, _ = toys.stepwatch(folder, "run", "--python", sys.executable, *flags)
    subprocess.run(["rm", "-r", folder / "results"], check=True)
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--trials", type=int, default=5)
    options = parser.parse_args()
    checkouts = options.other, Path(__file__).parent.parent
    print("| Files | The script | A round, there and here | Ratio | Starting, there and here |")
    print("|---|---|---|---|---|")
    for files in (10, 5000):
        with tempfile.TemporaryDirectory() as temporary:
            write_project(folder := Path(temporary, "a/b/project"), files)
            for name, script in SCRIPTS.items():
                (folder / "repro.py").write_text(script)
                rounds, starts = defaultdict(list), defaultdict(list)
                for checkout in checkouts * options.trials:
                    few, many = (seconds(folder, checkout, each) for each in (FEW, MANY))
                    rounds[checkout].append(1000 * (many - few) / (MANY - FEW))
                    starts[checkout].append(few)
                there, here = (statistics.median(rounds[each]) for each in checkouts)
                start = ", ".join(f"{statistics.median(starts[x]):.1f} s" for x in checkouts)
                costs = f"{there:.1f} ms, {here:.1f} ms | {here / there:.2f}"
                print(f"| {files:,} | {name} | {costs} | {start} |", flush=True)


if __name__ == "__main__":
    main()
