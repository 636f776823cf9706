"""How well the detector finds planted steps, beside its peers.

    python evaluation/detection.py SET.jsonl.gz [--peers]

Each line of SET has `source`, `values`, `run_level` (or null), `ci99_width` and `steps`, each with
an `index`. `source` begins with the kind of runner and the project, as in "dedicated/numpy/...".
The peers need `pip install apache-otava ruptures`.

A detector with a knob is also cross-validated: each project is scored with the setting that did
best on the other projects.
"""

import argparse
import gzip
import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from stepwatch import find_changes
from stepwatch.stats.changepoints.detector import find_steps
from stepwatch.stats.changepoints.step import LEAST_STEP

REACH = 2
TAIL = 5


@dataclass(frozen=True)
class Case:
    project: str
    values: np.ndarray
    run_level: np.ndarray | None
    steps: list[int]
    widths: list[float | None] | None
    """Of each value's confidence interval. Only asv uses them."""


Detector = Callable[[Case], list[int]]
Outcome = tuple[Case, list[int]]


def read_cases(path: Path) -> list[Case]:
    with gzip.open(path) as file:
        return [
            Case(
                line["source"].split("/")[1],
                np.array(line["values"]),
                np.array(line["run_level"]) if line["run_level"] else None,
                sorted(step["index"] for step in line["steps"]),
                line.get("ci99_width"),
            )
            for line in map(json.loads, file)
        ]


def steps_hit(case: Case, found: list[int]) -> list[int]:
    """A finding counts for one step at most."""
    left, hit = set(found), []
    for step in case.steps:
        nearest = min(left, key=lambda index: (abs(index - step), index), default=None)
        if nearest is not None and abs(nearest - step) <= REACH:
            left.remove(nearest)
            hit.append(step)
    return hit


def f1(outcomes: Sequence[Outcome]) -> float:
    hits = sum(len(steps_hit(*outcome)) for outcome in outcomes)
    return 2 * hits / sum(len(case.steps) + len(found) for case, found in outcomes)


def show(name: str, outcomes: Sequence[Outcome]) -> None:
    quiet = [(case, found) for case, found in outcomes if not case.steps]
    alarms = sum(len(found) for _, found in quiet) / sum(len(case.values) for case, _ in quiet)
    late = [
        step in steps_hit(case, found)
        for case, found in outcomes
        for step in case.steps
        if step >= len(case.values) - TAIL
    ]
    print(
        f"| {name} | {f1(outcomes):.3f} | {1000 * alarms:.2f} | {np.mean(late):.2f} |", flush=True
    )


def cross_validated(settings: Sequence[Detector], cases: Sequence[Case]) -> list[Outcome]:
    runs = [[(case, detector(case)) for case in cases] for detector in settings]
    outcomes = []
    for project in {case.project for case in cases}:
        best = max(runs, key=lambda run: f1([each for each in run if each[0].project != project]))
        outcomes += (each for each in best if each[0].project == project)
    return outcomes


def ours(price: float) -> Detector:
    def detect(case: Case) -> list[int]:
        level = None if case.run_level is None else np.log(case.run_level)
        return [step.index for step in find_steps(case.values, level, price=price)]

    return detect


def asv(case: Case) -> list[int]:
    from asv.step_detect import detect_steps

    weights = case.widths and [2 / width if width else None for width in case.widths]
    return [step[0] for step in detect_steps(case.values.tolist(), weights)[1:]]


def otava(p_value: float) -> Detector:
    from otava.analysis import compute_change_points

    def detect(case: Case) -> list[int]:
        found, _ = compute_change_points(corrected(case).tolist(), 50, p_value, LEAST_STEP)
        return [change.index for change in found]

    return detect


def pelt(penalty: float) -> Detector:
    import ruptures

    def detect(case: Case) -> list[int]:
        logs = np.log(corrected(case))
        bounds = [0, *ruptures.Pelt("rbf", min_size=3, jump=1).fit_predict(logs, penalty)]
        levels = [np.median(logs[start:end]) for start, end in pairwise(bounds)]
        large = np.abs(np.diff(levels)) >= math.log1p(LEAST_STEP)
        return [index for index, kept in zip(bounds[1:-1], large, strict=True) if kept]

    return detect


def corrected(case: Case) -> np.ndarray:
    return case.values if case.run_level is None else case.values / case.run_level


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("--peers", action="store_true")
    arguments = parser.parse_args()
    cases = read_cases(arguments.set)
    print(f"| detector | F1 | false alarms per 1,000 points | recall in the last {TAIL} |")
    for name, levels in (("stepwatch", True), ("stepwatch, without run_level", False)):
        found = (find_changes(c.values, c.run_level if levels else None) for c in cases)
        show(name, [(c, [x.index for x in xs]) for c, xs in zip(cases, found, strict=True)])
    show("stepwatch, cross-validated", cross_validated([*map(ours, (5, 6, 7, 8, 10))], cases))
    if arguments.peers:
        show("asv", [(case, asv(case)) for case in cases])
        show("Otava, cross-validated", cross_validated([*map(otava, (1e-2, 1e-3, 1e-4))], cases))
        show("ruptures, cross-validated", cross_validated([*map(pelt, (2, 3, 4))], cases))


if __name__ == "__main__":
    main()
