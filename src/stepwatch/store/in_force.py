"""Which suite was in force when a round was taken. Rounds do not say, but attempts do."""

import bisect
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

from stepwatch.model.records import Attempt, Benchmark
from stepwatch.store.history import History, Setting

Version = tuple[str, str]
"""A benchmark's name and version."""


def attempt_behind(
    history: History, setting: Setting, revision: str, started: int
) -> Attempt | None:
    attempts = history.attempts.get(setting, {}).get(revision, ())
    earlier = (each for each in attempts if each.started <= started)
    return max(earlier, key=lambda each: each.started, default=None)


def units_by_version(benchmarks: Iterable[Benchmark]) -> dict[Version, set[str]]:
    units = defaultdict(set)
    for benchmark in benchmarks:
        units[benchmark.name, benchmark.version].add(benchmark.unit)
    return units


def versions_with_several_units(history: History) -> set[Version]:
    """asv's version covers a benchmark's code, and so misses a new unit."""
    units = units_by_version(chain(*history.suites.values()))
    return {version for version, seen in units.items() if len(seen) > 1}


class Definitions:
    """How one version of a benchmark was defined in one setting, at each moment."""

    def __init__(self, history: History, setting: Setting, version: Version) -> None:
        self._history, self._setting = history, setting
        self._by_suite: dict[str | None, Benchmark] = {
            name: each
            for name, suite in history.suites.items()
            for each in suite
            if (each.name, each.version) == version
        }
        attempts = (a for each in history.attempts.get(setting, {}).values() for a in each)
        offering = (each for each in attempts if each.suite in self._by_suite)
        self._attempts = sorted(offering, key=lambda each: each.started)

    def latest_by_unit(self) -> dict[str, Benchmark]:
        """In the order in which the units came."""
        defined = (self._by_suite[each.suite] for each in self._attempts)
        return {each.unit: each for each in defined}

    def units(self, revisions: Iterable[str], starts: Iterable[int]) -> list[str]:
        return [self._at(*each).unit for each in zip(revisions, starts, strict=True)]

    def _at(self, revision: str, started: int) -> Benchmark:
        attempt = attempt_behind(self._history, self._setting, revision, started)
        if not attempt or attempt.suite not in self._by_suite:
            # Stock asv records no attempts. It ran the suite of its day.
            later = bisect.bisect_right(self._attempts, started, key=lambda each: each.started)
            attempt = self._attempts[max(later - 1, 0)]
        return self._by_suite[attempt.suite]
