"""What checks and the ends of bisections say about revisions that need not be neighbours."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from stepwatch.analysis.timeline import Line
from stepwatch.model.checks import Question
from stepwatch.model.culprits import Bisection, PackageChange
from stepwatch.model.records import VALUE, Revision, Row
from stepwatch.stats.pairs import ERRORS_IN_A_MARGIN, Difference, Pair, Verdict
from stepwatch.store.history import History, Setting

_MARGINS_OF_AN_ALARM = 1.3  # A search takes its ends to differ on less evidence than an alarm.


@dataclass(frozen=True, eq=False)
class Comparison:
    question: Question | Literal["ends"]
    row: Row
    before: Revision
    after: Revision
    finished: int
    difference: Difference
    locks: tuple[str | None, str | None] = (None, None)
    old_packages: bool = False
    packages: tuple[PackageChange, ...] = ()
    bisection: Bisection | None = None
    pairs: tuple[Pair, ...] | None = None
    """Those that are in no series. None for a check that kept only its result."""
    sliced: bool = False

    def tells(self, threshold: float) -> bool:
        """Whether it is sharp enough to go by."""
        found = self.difference
        sharp = found.margin < max(math.log1p(threshold), abs(found.size))
        return found.pairs > 0 and (sharp or found.verdict != "inconclusive")


class Comparisons:
    def __init__(self, history: History) -> None:
        self._by_row: dict[tuple[Setting, str], list[Comparison]] = defaultdict(list)
        self._at_culprits: dict[str, list[tuple[Setting, Comparison]]] = defaultdict(list)
        for setting, each in (*_of_checks(history), *_of_bisections(history)):
            self._by_row[setting, each.row.label].append(each)
            if each.question == "culprit":
                self._at_culprits[each.row.label].append((setting, each))

    def at_culprits(self, labels: Iterable[str]) -> list[tuple[Setting, Comparison]]:
        """Oldest first, on whichever machine, as with the bisections that found the culprits."""
        found = (each for label in labels for each in self._at_culprits.get(label, ()))
        return sorted(found, key=lambda each: each[1].finished)

    def along(self, line: Line, labels: Iterable[str]) -> list[Comparison]:
        """Those whose two revisions are on a line, oldest first, in all versions of these rows."""
        found = (each for label in labels for each in self._by_row.get((line.setting, label), ()))
        kept = (x for x in found if None not in map(line.position_of, (x.before, x.after)))
        return sorted(kept, key=lambda each: each.finished)


def is_gradual(bisection: Bisection) -> bool:
    """Whether a finished search found its ends to differ, and no single step between them."""
    ends = ends_of(bisection)
    differ = ends and ends.changed and ends.reaches(bisection.threshold)
    return bool(bisection.complete and not bisection.culprits and differ)


def ends_of(bisection: Bisection) -> Difference | None:
    ends = bisection.ends
    if not ends or bisection.of_packages or bisection.metric != VALUE:
        return None
    if not ends.interval or min(ends.interval) <= 0:
        return None
    margin = math.log(ends.interval[1] / ends.interval[0]) / 2
    verdict: Verdict = "inconclusive"
    if abs(ends.size) > _MARGINS_OF_AN_ALARM * margin:
        verdict = "higher" if ends.size > 0 else "lower"
    error = margin / ERRORS_IN_A_MARGIN
    # How many pairs the ends had is not stored.
    return Difference(verdict, ends.ratio, ends.interval, ends.size, margin, 1, not margin, error)


def _of_checks(history: History) -> Iterator[tuple[Setting, Comparison]]:
    for machine, check in history.checks:
        for each in check.rows:
            numbers = each.ratio, each.interval, each.size, each.margin, each.pairs
            exact, error = each.pairs > 0 and not each.margin, each.margin / ERRORS_IN_A_MARGIN
            difference = Difference(each.verdict, *numbers, exact, error, each.levels)
            what = check.question, each.row, check.before, check.after, check.finished
            packages = check.locks, check.old_packages, check.packages
            pairs = tuple(map(Pair._make, each.turns)) or None
            found = Comparison(*what, difference, *packages, pairs=pairs, sliced=each.sliced)
            yield Setting(machine, check.env), found


def _of_bisections(history: History) -> Iterator[tuple[Setting, Comparison]]:
    for machine, each in history.bisections:
        if ends := ends_of(each):
            what = each.row, each.good, each.bad, each.finished
            yield (
                Setting(machine, each.env),
                Comparison("ends", *what, ends, bisection=each, pairs=()),
            )
