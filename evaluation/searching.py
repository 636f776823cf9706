"""How often `bisect` and `compare` are right, and at what cost, on a simulated runner.

    python evaluation/searching.py [--trials N]

Each measurement has lognormal noise. One in twenty is an outlier of 1.2 to 2 times, and the runner
drifts slowly by 3 %.
"""

import argparse
import math
import random
import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from stepwatch.config.project import DEFAULT_THRESHOLD
from stepwatch.stats.bisection.observations import Observation
from stepwatch.stats.bisection.search import Progress, Search
from stepwatch.stats.pairs import Assumption, Pair, judge

COMMITS = 256
STEP = 1.1
TIMED = Assumption(noise=0.03)
BISECT_BUDGET = 1000
"""In measurements, as is the next."""
ROW_BUDGET = 200


@dataclass
class Runner:
    random: random.Random
    noise: float
    measurements: int = 0
    _drift: float = field(init=False)

    def __post_init__(self) -> None:
        self._drift = self.random.gauss(0, 0.03)

    def measure(self, cost: float) -> float:
        self.measurements += 1
        self._drift = 0.98 * self._drift + self.random.gauss(0, 0.03 * math.sqrt(1 - 0.98**2))
        outlier = self.random.uniform(1.2, 2) if self.random.random() < 0.05 else 1
        return cost * outlier * math.exp(self._drift + self.random.gauss(0, self.noise))


def bisect(
    runner: Runner,
    cost: Callable[[int], float | None],
    calls: Callable[[int], float] | None = None,
) -> Progress:
    """A cost of None is a commit that cannot be measured."""
    search, turns = Search(COMMITS, DEFAULT_THRESHOLD, TIMED), list[Observation]()
    while (progress := search.advance(turns)).next_turn and len(turns) < BISECT_BUDGET / 2:
        order = progress.next_turn.positions[:: -1 if len(turns) % 2 else 1]
        costs = {position: cost(position) for position in order}
        values = {at: each and runner.measure(each) for at, each in costs.items()}
        counts = {at: calls(at) for at in order if values[at]} if calls else {}
        turns.append(Observation(progress.next_turn.purpose, values, counts))
    return progress


def one_step(noise: float, step: float, seed: int) -> tuple[bool, bool, int]:
    """Whether the answer was exact, whether a `found` was wrong, and the measurements."""
    runner = Runner(random.Random(seed), noise)
    culprit = runner.random.randint(1, COMMITS)
    progress = bisect(runner, lambda position: step if position >= culprit else 1)
    found = progress.outcome == "found"
    exact = found and step != 1 and list(progress.steps) == [(culprit - 1, culprit)]
    return exact, found and not exact, runner.measurements


def compare(noise: float, steps: list[float], seed: int) -> tuple[list[str], int]:
    """Each row's verdict, and the measurements."""
    runner, verdicts = Runner(random.Random(seed), noise), []
    for step in steps:
        pairs: list[Pair] = []
        verdict = "inconclusive"
        while verdict == "inconclusive" and len(pairs) < ROW_BUDGET / 2:
            pairs.append(Pair(runner.measure(1), runner.measure(step)))
            verdict = judge(pairs, TIMED, DEFAULT_THRESHOLD, among=len(steps)).verdict
        verdicts.append(verdict)
    return verdicts, runner.measurements


def percent(flags: Iterable[bool]) -> str:
    return f"{100 * statistics.fmean(flags):.1f} %"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    seeds = range(parser.parse_args().trials)
    print("| bisect | noise | exact | `found` and wrong | measurements |")
    for name, step in (("a 10 % step", STEP), ("no step", 1)):
        for noise in (0.02, 0.05, 0.1):
            exact, wrong, cost = zip(*(one_step(noise, step, seed) for seed in seeds), strict=True)
            cells = [name, f"{100 * noise:.0f} %", percent(exact), percent(wrong)]
            print("|", " | ".join(cells), f"| {statistics.fmean(cost):.0f} |", flush=True)
    print("| compare, 20 rows | noise | called slower | measurements a row |")
    for name, step in (("the same", 1), ("one 10 % slower", STEP)):
        runs = [compare(0.05, [step] + [1] * 19, seed) for seed in seeds]
        slower = ("higher" in (verdicts if step == 1 else verdicts[:1]) for verdicts, _ in runs)
        cost = statistics.fmean(measurements for _, measurements in runs) / 20
        print(f"| {name} | 5 % | {percent(slower)} | {cost:.0f} |", flush=True)


if __name__ == "__main__":
    main()
