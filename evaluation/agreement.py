"""Whether `stepwatch detect` agrees with the raw values of a store.

    python evaluation/agreement.py RESULTS [--report DETECT.json]

It shares nothing with the detector, and takes only medians of the stored values.

A step is *plain* if the ten values on either side of it (five or more at an end of the series)
have medians 15 % apart, and on each side all but one, the nearest among them, lie within a third
of that gap from their median. Every plain step must be reported within two points, whatever its
cause.

A reported step *shows* if the medians of up to ten values on either side, as far as the next
reported step, move its way by at least half its size. Every reported step of 15 % or more must
show, unless it is put down to the runner. The sides of a gradual change lie beyond its ends.
Sizes are logarithms of ratios.
"""

import argparse
import json
import math
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stepwatch import load_results

LARGE = math.log(1.15)
SIDE, SHORTEST_SIDE = 10, 5
REACH = 2


class Reported(NamedTuple):
    since: int
    """Equal to `at`, unless the change is gradual."""
    at: int
    earliest: int
    latest: int
    size: float
    cause: str


@dataclass
class Series:
    name: str
    revisions: list[str]
    logs: np.ndarray
    reported: list[Reported] = field(default_factory=list)


class Check(NamedTuple):
    series: Series
    at: int
    size: float
    agrees: bool

    def __str__(self) -> str:
        logs, at = self.series.logs, self.at
        sides = (np.exp(logs[max(0, at - 5) : at]), np.exp(logs[at : at + 5]))
        values = " | ".join(" ".join(f"{value:.3g}" for value in side) for side in sides)
        where = f"{self.series.revisions[at][:10]} {math.exp(self.size):.2f}× {self.series.name}"
        return f"{where}\n    {values}"


def read_series(results: Path, report: dict[str, Any]) -> list[Series]:
    """Those whose values are all positive, each with the steps that `report` has for it."""
    changes = defaultdict(list)
    for change in report["changes"]:
        if change["metric"] == "value" and (change["ratio"] or 0) > 0:
            key = change["machine"], change["env"], change["benchmark"], *change["params"].values()
            changes[key].append(change)
    table, found = load_results(results), []
    keys = ["machine", "env", "benchmark", "params", "version", "unit"]
    for key, rows in table[table.metric == "value"].groupby(keys, observed=True, sort=False):
        if rows.value.min() <= 0:
            continue
        machine, env, benchmark, params = key[:4]
        params = [*json.loads(params).values()]
        name = f"{benchmark}({', '.join(params)}) on {machine}, {env}"
        series = Series(name, rows.revision.tolist(), np.log(rows.value.to_numpy()))
        place = {revision: index for index, revision in enumerate(series.revisions)}
        for change in changes[machine, env, benchmark, *params]:
            if all(name in place for name in (change["before"], change["after"], *change["range"])):
                first, last = (place[name] for name in change["range"])
                size, cause = math.log(change["ratio"]), change["cause"]
                since, at = place[change["before"]] + 1, place[change["after"]]
                series.reported.append(Reported(since, at, first + 1, last, size, cause))
        found.append(series)
    return found


def plain_steps(logs: np.ndarray) -> Iterator[tuple[int, float]]:
    for at in range(SHORTEST_SIDE, len(logs) - SHORTEST_SIDE + 1):
        # The two nearest values are within a third of the gap of their medians.
        if abs(logs[at] - logs[at - 1]) < LARGE / 3:
            continue
        sides = logs[max(0, at - SIDE) : at][::-1], logs[at : at + SIDE]
        medians = [float(np.median(side)) for side in sides]
        size = medians[1] - medians[0]
        astray = [np.abs(s - m) > abs(size) / 3 for s, m in zip(sides, medians, strict=True)]
        if abs(size) >= LARGE and all(each.sum() <= 1 and not each[0] for each in astray):
            yield at, size


def plain_steps_are_reported(series: Series) -> Iterator[Check]:
    for at, size in plain_steps(series.logs):
        near = (r for r in series.reported if r.earliest - REACH <= at <= r.latest + REACH)
        yield Check(series, at, size, any(r.size * size > 0 and r.since == r.at for r in near))


def reported_steps_show(series: Series) -> Iterator[Check]:
    places = [each.at for each in series.reported]
    for since, at, _, _, size, cause in series.reported:
        if abs(size) >= LARGE and cause != "runner":
            start = max([0, since - SIDE, *(each for each in places if each < since)])
            end = min([at + SIDE, *(each for each in places if each > at)])
            raw = np.median(series.logs[at:end]) - np.median(series.logs[start:since])
            yield Check(series, at, size, bool(raw / size >= 0.5))


def check(results: Path, report: dict[str, Any]) -> dict[str, list[Check]]:
    everything = read_series(results, report)
    return {
        "plain steps are reported": [c for s in everything for c in plain_steps_are_reported(s)],
        "reported steps show": [c for s in everything for c in reported_steps_show(s)],
    }


def detect(results: Path) -> bytes:
    command = [sys.executable, "-m", "stepwatch", "detect", "--results", str(results), "--json"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--report", type=Path, help="a saved `detect --json`, to judge instead")
    arguments = parser.parse_args()
    report = arguments.report.read_bytes() if arguments.report else detect(arguments.results)
    checked = check(arguments.results, json.loads(report))
    for claim, checks in checked.items():
        print(f"{sum(each.agrees for each in checks)} of {len(checks)} {claim}.")
        for miss in (each for each in checks if not each.agrees):
            print(f"  {miss}")
    sys.exit(any(not each.agrees for checks in checked.values() for each in checks))


if __name__ == "__main__":
    main()
