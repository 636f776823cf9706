"""How fast a history with no change is measured at default settings, beside stock asv.

    python evaluation/level_history.py [--revisions 20] [--trials 3] [--no-preload]

The project imports pandas and SciPy, and has four benchmarks. asv builds nothing and forks.
"""

import argparse
import shutil
import tempfile
from collections import Counter
from functools import partial
from itertools import pairwise
from pathlib import Path

from toys import ASV, stepwatch, timed, write_project

from stepwatch.config.project import DEFAULT_THRESHOLD
from stepwatch.model.records import VALUE
from stepwatch.store.store import Store
from stepwatch.verdicts.pairing import compare_revisions

HEAVY = ("pandas", "scipy.stats")
SOURCE = """
import json, numpy, pandas, scipy.stats
REVISION = {number}
def arithmetic():
    return sum(i * i % 7 for i in range(50_000))
def text():
    return json.loads(json.dumps({{str(i): [i] for i in range(2000)}}))
def frame():
    return pandas.DataFrame({{"a": numpy.arange(5000) % 50, "b": 1.0}}).groupby("a").sum()
def ranks():
    return scipy.stats.rankdata(numpy.arange(50_000) % 977)
"""
SUITE = "import toy\n" + "".join(
    f"def time_{name}():\n    toy.{name}()\n" for name in ("arithmetic", "text", "frame", "ranks")
)


def verdicts(results: Path, commits: list[str]) -> Counter[str]:
    store = Store(results)
    (setting,) = store.logs.index.coverage
    thresholds = dict.fromkeys(pairwise(commits), DEFAULT_THRESHOLD)
    found = (
        compare_revisions(
            partial(store.rounds_of, setting, row),
            thresholds,
            store.history.benchmark_of(row),
            VALUE,
        )
        for row in store.logs.index.rows(setting)
    )
    return Counter(each.verdict for differences in found for each in differences.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--revisions", type=int, default=20)
    parser.add_argument("--trials", type=int, default=3)
    parser.add_argument("--preload", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        sources = [SOURCE.format(number=number) for number in range(options.revisions + 1)]
        settings = {"matrix": {"req": {"pandas": "", "scipy": ""}}}
        commits = write_project(folder, sources, SUITE, settings, preload=HEAVY * options.preload)
        timed(folder, *ASV, "machine", "--yes")
        # Each builds its environment.
        timed(folder, *ASV, "run", "--quick", f"{commits[0]}^!")
        stepwatch(folder, "run", commits[0])
        print("| asv | stepwatch | Ratio | Verdicts |\n|---|---|---|---|")
        for _ in range(options.trials):
            shutil.rmtree(folder / "results")
            theirs, _ = timed(folder, *ASV, "run", f"{commits[0]}..main")
            shutil.rmtree(folder / "results")
            ours, _ = stepwatch(folder, "run", f"{commits[0]}..main")
            found = verdicts(folder / "results", commits[1:]).most_common()
            tally = ", ".join(f"{count} {verdict}" for verdict, count in found)
            print(f"| {theirs:.0f} s | {ours:.0f} s | {theirs / ours:.1f}× | {tally} |", flush=True)


if __name__ == "__main__":
    main()
