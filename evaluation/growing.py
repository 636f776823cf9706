"""How often stepwatch is wrong about growth, on the simulated runners of verdicts.py.

The real scheduler measures two revisions at each size, and the real detection reads the rounds:

    python evaluation/growing.py [--trials N] [--sizes 4 16 64] [--asv]
"""

import argparse
import random
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
from verdicts import RUNNERS, SAMPLE_SECONDS, SAMPLES, Runner, take_turns

from stepwatch.analysis.findings import Remembered, analyse
from stepwatch.analysis.growth import families
from stepwatch.analysis.timeline import Timeline
from stepwatch.model.records import Benchmark, Revision, Round, Row
from stepwatch.stats.growth.exponents import exponents_of
from stepwatch.stats.robust import Values
from stepwatch.store.activity import Run
from stepwatch.store.cells import LoggedCells
from stepwatch.store.history import History, Setting
from stepwatch.store.rounds import Rounds
from stepwatch.store.series import Series, Table

Cost = Callable[[float], float]
"""Of the size, as a share of the largest."""

SETTING = Setting("machine", "env")
FAR = 100
HISTORY = 40

CASES: dict[str, tuple[Cost, Cost]] = {
    "False: level": (lambda n: n, lambda n: n),
    "False: overhead removed": (lambda n: 0.3 + n, lambda n: n),
    "False: the same, of n²": (lambda n: 0.3 + n * n, lambda n: n * n),
    "Found: n → n², slower": (lambda n: n, lambda n: 16 * n * n),
    "Found: n → n², no slower": (lambda n: n, lambda n: n * n),
    "Found: n → n^1.5, no slower": (lambda n: n, lambda n: n**1.5),
}


def measure(runner: Runner, sizes: Sequence[int], costs: Sequence[Cost]) -> Table:
    revisions, benchmark = _revisions(len(costs)), _benchmark(sizes)
    stored: dict[Row, dict[str, list[Round]]] = {
        row: {revision.id: [] for revision in revisions} for row in benchmark.rows()
    }

    def samples_of(row: Row, revision: int) -> tuple[float, ...]:
        cost = costs[revision](int(row.params[0]) / max(sizes)) * runner.process()
        # As asv's `number` does, each sample repeats the call until it is long enough.
        return tuple(cost * runner.work(SAMPLE_SECONDS) for _ in range(SAMPLES))

    take_turns(runner, benchmark, stored, samples_of)
    cells = {}
    for row, by_revision in stored.items():
        rounds = Rounds.of([*chain(*by_revision.values())])
        cells[row] = LoggedCells(rounds, np.arange(len(rounds["place"])), rounds["place"])
    return _table(benchmark, np.array([each.values() for each in cells.values()]), cells)


def measure_alone(runner: Runner, sizes: Sequence[int], costs: Sequence[Cost]) -> Table:
    """As stock asv does: a history of single values, none with a partner."""
    values = [
        [cost(n / max(sizes)) * runner.process() * runner.work(SAMPLE_SECONDS) for n in sizes]
        for cost in costs
        for _ in range(HISTORY // len(costs))
    ]
    return _table(_benchmark(sizes), np.array(values).T, {})


def _revisions(count: int) -> list[Revision]:
    return [Revision(str(i), date=i) for i in range(count)]


def _benchmark(sizes: Sequence[int]) -> Benchmark:
    params = (tuple(map(repr, sizes)),)
    return Benchmark("time_work", "", "time", "seconds", params, ("n",), size_param="n")


def _table(benchmark: Benchmark, values: Values, cells: dict[Row, LoggedCells]) -> Table:
    """`values` has a row for each size and a column for each revision."""
    count = values.shape[1]
    table = Table(History(revisions={each.id: each for each in _revisions(count)}))
    table.revisions = list(table.history.revisions)
    table.runs[SETTING] = dict.fromkeys(range(count), Run("", None))
    numbers, rest = np.arange(count, dtype=np.int32), (np.zeros(count, bool), np.ones(count, int))
    table.series[SETTING] = [
        Series(SETTING, row, benchmark, numbers, own, *rest, table.numbers, cells.get(row))
        for row, own in zip(benchmark.rows(), values, strict=True)
    ]
    return table


def flagged(table: Table) -> bool:
    changes = analyse(table, Timeline(table, None, []), None, Remembered(), 1).changes
    return any(change.exponents and change.kind == "regression" for change in changes)


def coverage(tables: Sequence[Table], sizes: Sequence[int], cost: Cost) -> list[str]:
    """Of the first revision's exponent, and of its projection."""
    values = np.array([[cost(size / max(sizes)) for size in sizes]])
    exponent, far = exponents_of(np.array(sizes, float), values)[0], cost(FAR) * SAMPLE_SECONDS
    fits = [fit for table in tables if (fit := families(table)[0].growth(0))]
    ends = [fit.interval_at(FAR * max(sizes)) for fit in fits]
    misses = [abs(fit.at(FAR * max(sizes)) / far - 1) for fit in fits]
    return [
        f"{np.mean([fit.interval[0] <= exponent <= fit.interval[1] for fit in fits]):.0%}",
        f"{np.mean([low <= far <= high for low, high in ends]):.0%}",
        f"{np.median(misses):.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100, help="for each case and runner")
    parser.add_argument("--sizes", type=int, nargs="+", default=[4, 16, 64])
    parser.add_argument("--asv", action="store_true", help=f"{HISTORY} commits with no partners")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    titles = [*CASES, "Exponent covered", f"Projection to {FAR}× covered", "Its median error"]
    columns, take = [], measure_alone if arguments.asv else measure
    for make_runner in RUNNERS.values():
        runner, trials = make_runner(random.Random(arguments.seed)), range(arguments.trials)
        tables = {
            name: [take(runner, arguments.sizes, costs) for _ in trials]
            for name, costs in CASES.items()
        }
        rates = [f"{np.mean([*map(flagged, each)]):.0%}" for each in tables.values()]
        overhead = "False: overhead removed"
        columns.append(rates + coverage(tables[overhead], arguments.sizes, CASES[overhead][0]))
    print(f"| | {' | '.join(RUNNERS)} |\n{'|---' * (1 + len(RUNNERS))}|")
    for cells in zip(titles, *columns, strict=True):
        print(f"| {' | '.join(cells)} |".replace("% |", " % |"))


if __name__ == "__main__":
    main()
