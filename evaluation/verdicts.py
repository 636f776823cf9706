"""How often stepwatch is wrong about neighbouring revisions, on simulated runners.

The real scheduler and statistics run against a simulated clock:

    python evaluation/verdicts.py [--trials N] [--revisions N]
"""

import argparse
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from stepwatch.config.project import DEFAULT_THRESHOLD
from stepwatch.measure.planners.run import RowSchedule
from stepwatch.model.records import VALUE, Benchmark, Revision, Round, Row
from stepwatch.sources.lineage import Lineage
from stepwatch.stats.stopping import Need, Renewal
from stepwatch.verdicts.pairing import compare_revisions

SAMPLE_SECONDS = 0.05
SAMPLES = 5
ROUNDS = 2
STEPS = (1.1, 1.2, 2.0)


@dataclass
class Runner:
    """Each process has a speed of its own, and a neighbour may slow the machine for a while."""

    random: random.Random
    scatter: float
    outliers: float = 0.0
    busy_share: float = 0.0
    import_luck: float = 0.005
    """How far two imports of the same code differ."""
    _busy: bool = False
    _spell_left: float = 0.0
    _slowness: float = 1.0

    def process(self) -> float:
        outlier = self.random.uniform(1.2, 2) if self.random.random() < self.outliers else 1
        return self.random.lognormvariate(0, self.scatter) * outlier

    def work(self, seconds: float) -> float:
        elapsed = 0.0
        while self.busy_share and seconds * self._slowness > self._spell_left:
            elapsed += self._spell_left
            seconds -= self._spell_left / self._slowness
            self._busy = not self._busy
            share = self.busy_share if self._busy else 1 - self.busy_share
            self._spell_left = self.random.expovariate(1 / (2 * share))
            self._slowness = self.random.gauss(1.75, 0.12) if self._busy else 1.0
        self._spell_left -= seconds * self._slowness
        return (elapsed + seconds * self._slowness) * self.random.lognormvariate(0, 0.01)


RUNNERS: dict[str, Callable[[random.Random], Runner]] = {
    "quiet: 2 % scatter": lambda seed: Runner(seed, 0.02),
    "5 % scatter, 5 % outliers": lambda seed: Runner(seed, 0.05, outliers=0.05),
    "10 % scatter": lambda seed: Runner(seed, 0.10),
    "1.75× slower 40 % of the time": lambda seed: Runner(seed, 0.02, busy_share=0.4),
}
RANDOM_INPUT = {"inputs drawn at import, ±20 %": lambda seed: Runner(seed, 0.02, import_luck=0.2)}


def take_turns(
    runner: Runner,
    benchmark: Benchmark,
    stored: Mapping[Row, dict[str, list[Round]]],
    samples_of: Callable[[Row, int], tuple[float, ...]],
) -> None:
    """Whole turns, as `run` plans them. Revisions are named by their number."""
    revisions = [Revision(name, date=int(name)) for name in next(iter(stored.values()))]
    rules = Lineage(revisions, None), ROUNDS, None, lambda _: DEFAULT_THRESHOLD, bool
    active = [
        RowSchedule(row, benchmark, dict.fromkeys(rounds, ROUNDS), rounds.__getitem__, *rules)
        for row, rounds in stored.items()
    ]
    luck = defaultdict(lambda: runner.random.lognormvariate(0, runner.import_luck))
    turns, load = itertools.count(), 0
    while plans := [(each, plan) for each in active if (plan := each.plan(Need.LEVEL))]:
        load += max(plan.renewal for _, plan in plans) != Renewal.NO
        runner.work(runner.random.uniform(0, 3))  # Other benchmarks.
        for schedule, plan in plans:
            turn = next(turns)
            for name in [*itertools.chain(*plan.chains)][:: -1 if turn % 2 else 1]:
                runner.work(0.12)  # The fork and the warm-up.
                samples = tuple(x * luck[name, load] for x in samples_of(schedule.row, int(name)))
                how = {"turn": f"run.{turn}", "method": "turns", "load": str(load)}
                round = Round(name, "", schedule.row, 0, samples=samples, **how)
                stored[schedule.row][name].append(schedule.accept(round))


def trial(runner: Runner, costs: list[float]) -> tuple[list[str], float]:
    """The verdict for each two neighbours, and the rounds spent per revision."""
    stored: dict[str, list[Round]] = {str(i): [] for i in range(len(costs))}
    benchmark = Benchmark("time_work", type="time")

    def samples_of(_: Row, revision: int) -> tuple[float, ...]:
        seconds = SAMPLE_SECONDS * costs[revision] * runner.process()
        return tuple(runner.work(seconds) for _ in range(SAMPLES))

    take_turns(runner, benchmark, {Row("time_work", "", ()): stored}, samples_of)
    thresholds = dict.fromkeys(pairwise(stored), DEFAULT_THRESHOLD)
    verdicts = compare_revisions(stored.__getitem__, thresholds, benchmark, VALUE)
    rounds = sum(map(len, stored.values())) / len(costs)
    return [each.verdict for each in verdicts.values()], rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="comparisons with no step")
    parser.add_argument("--revisions", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    count = arguments.revisions
    found_columns = " | ".join(f"{step}× found" for step in STEPS)
    print(f"| Runner | False alarms | Rounds when flat | {found_columns} |")
    print("|---" * (3 + len(STEPS)) + "|")
    for name, make_runner in (RUNNERS | RANDOM_INPUT).items():
        runner = make_runner(random.Random(arguments.seed))
        runs = math.ceil(arguments.trials / (count - 1))
        flat = [trial(runner, [1.0] * count) for _ in range(runs)]
        alarms = sum(verdicts.count("higher") for verdicts, _ in flat) / (runs * (count - 1))
        cells = [name, f"{alarms:.2%}", f"{sum(rounds for _, rounds in flat) / runs:.1f}"]
        for step in STEPS:
            costs = [1.0] * (count // 2) + [step] * (count - count // 2)
            runs = arguments.trials // 20
            found = sum(trial(runner, costs)[0][count // 2 - 1] == "higher" for _ in range(runs))
            cells.append(f"{found / runs:.0%}")
        print(f"| {' | '.join(cells)} |".replace("%", " %").replace("  %", " %"), flush=True)


if __name__ == "__main__":
    main()
