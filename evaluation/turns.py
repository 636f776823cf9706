"""How the ways of taking turns differ in scatter, level and cost, on one row of a real suite.

    python evaluation/turns.py A B --bench REGEX [--pairs N] [--busy]

It compares two releases with the config in the current folder. The ways alternate pair by pair.
"""

import argparse
import contextlib
import math
import statistics
import time
from collections import defaultdict

from toys import busy_cores

from stepwatch.config.project import load_project
from stepwatch.jobs.compare import one_release
from stepwatch.jobs.workbench import Where, workbench
from stepwatch.measure import slicing
from stepwatch.measure.opening import Subject
from stepwatch.measure.options import Options
from stepwatch.measure.turns import Turn
from stepwatch.model.records import VALUE
from stepwatch.verdicts.pairing import pair_of

WAYS = {
    "whole turns": (0, 1),
    "slices of 5 ms": (0.005, 1),
    "slices of 20 ms": (0.02, 1),
    "slices of 80 ms": (0.08, 1),
    "slices of 20 ms, on two cores side by side": (0.02, 2),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs=2)
    parser.add_argument("--bench", required=True)
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--busy", action="store_true")
    options = parser.parse_args()
    pairs, seconds = defaultdict(list), defaultdict(float)
    with contextlib.ExitStack() as stack:
        bench = stack.enter_context(workbench(load_project(None), Where(releases=True)))
        environment = bench.environments[0]
        sides = tuple(Subject(one_release(bench, environment, x)) for x in options.releases)
        whole, sliced = (
            stack.enter_context(
                bench.sampler(environment, None, Options.parse([options.bench], share_core=share))
            )
            for share in (False, True)
        )
        row = whole.rows(sides)[0]
        for sampler in (whole, sliced):
            list(sampler.take([Turn(row, sides)]))  # It counts the calls.
        stack.enter_context(busy_cores() if options.busy else contextlib.nullcontext())
        for _ in range(options.pairs):
            for way, (slicing.SLICE_SECONDS, lanes) in WAYS.items():
                sampler, start = sliced if slicing.SLICE_SECONDS else whole, time.monotonic()
                for _, rounds in sampler.take([Turn(row, sides) for _ in range(lanes)]):
                    pairs[way].append(pair_of(*(rounds[side.key] for side in sides), VALUE))
                seconds[way] += time.monotonic() - start
    print("| Way | Scatter of a pair | Ratio | Before | Seconds a pair |\n|---|---|---|---|---|")
    for way, taken in pairs.items():
        sizes = [math.log(pair.after / pair.before) for pair in taken]
        level = statistics.median(pair.before for pair in taken)
        cells = f"{100 * statistics.stdev(sizes):.1f} % | {math.exp(statistics.median(sizes)):.2f}"
        print(f"| {way} | {cells} | {1000 * level:.0f} ms | {seconds[way] / len(taken):.2f} |")


if __name__ == "__main__":
    main()
