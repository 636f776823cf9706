"""Turn samples into the seconds of a call with no profiler, and tell waiting from working."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median_high
from typing import NamedTuple

import numpy as np

from stepwatch.analysis.profiles.profile import Function, Profile, Reply, Table
from stepwatch.analysis.profiles.stacks import (
    Place,
    Stack,
    Stacks,
    coordinates,
    exact_stacks,
    read_samples,
)
from stepwatch.model.culprits import Lane
from stepwatch.stats.robust import Values

_ALL_WORK = 0.9
_TOO_QUICK = 4
_FEWEST_TO_TELL, _FEWEST_FOR_A_LINE = 4, 25
_DEEPEST_GUESS = 30


class Plain(NamedTuple):
    """A call with no profiler."""

    seconds: float
    working: float
    """The share of it that the calling thread spent on a core."""


class Sampled(NamedTuple):
    samples: Counter[Stack]
    calls: int
    seconds: float

    @property
    def calling(self) -> int:
        return sum(n for stack, n in self.samples.items() if stack.lane == "calling")


@dataclass
class Side:
    """All that was seen of one revision."""

    profile: Profile
    plain: list[Plain]
    level: float | None = None
    """The seconds of a call as they were measured, beside the other revision."""
    sampled: list[Sampled] = field(default_factory=list)
    working: list[Sampled] = field(default_factory=list)
    """Only of the threads that could run. Nothing was paused, since that wakes a sleeper."""
    unpaused: list[Sampled] = field(default_factory=list)
    """Of all threads. It loses the same torn stacks as `working`."""
    native: list[Sampled] = field(default_factory=list)
    operators: list[dict[str, tuple[int, float]]] = field(default_factory=list)

    def read(self, reply: Reply) -> Sampled:
        return Sampled(read_samples(reply, self.profile), reply["calls"], reply["seconds"])

    @property
    def quickest(self) -> Plain:
        """Queueing for a core is taken off a call, and now and then a worker's time with it."""
        usual = median_high(each.seconds for each in self.plain)
        return min(each for each in self.plain if each.seconds >= usual / _TOO_QUICK)

    @property
    def seconds(self) -> float:
        return self.level or self.quickest.seconds

    @property
    def off_core(self) -> float:
        """The seconds of a call in which the calling thread did not run."""
        return self.seconds * (1 - self.quickest.working)

    @property
    def samples(self) -> int:
        return sum(each.calling for each in self.sampled)

    @property
    def may_wait(self) -> bool:
        others = (s for each in self.sampled for s in each.samples if s.lane != "calling")
        busy = any(not coordinates(stack.functions[-1]) for stack in others)
        return busy or self.quickest.working < _ALL_WORK


def sampled_stacks(side: Side, waits: set[Place]) -> Stacks:
    """The calling thread's add up to the call's seconds. The others' keep their proportion."""
    if not side.samples:
        return exact_stacks({})
    numbers: dict[Stack, int] = {}
    repeats = [each for each in side.sampled if each.calling]
    counts = [
        {
            numbers.setdefault(stack._replace(waiting=stack.site in waits), len(numbers)): n
            for stack, n in each.samples.items()
        }
        for each in repeats
    ]
    samples = np.zeros((len(repeats), len(numbers)))
    for row, by_number in zip(samples, counts, strict=True):
        row[[*by_number]] = [*by_number.values()]
    calling = np.array([stack.lane == "calling" for stack in numbers])
    waiting = np.array([stack.waiting for stack in numbers]) & calling
    worth = np.zeros_like(samples)
    for row, taken, each in zip(worth, samples, repeats, strict=True):
        row[:] = each.seconds / each.calling / each.calls * side.seconds / side.quickest.seconds
        row[calling] = side.seconds / each.calling
        # Workers that wait for their profiler stretch the caller's waiting, and not its work.
        if side.quickest.working < _ALL_WORK and taken[waiting].sum() > each.calling / 10:
            working = side.quickest.working
            row[waiting] = side.seconds * (1 - working) / taken[waiting].sum()
            row[calling & ~waiting] = (
                side.seconds * working / max(taken[calling & ~waiting].sum(), 1)
            )
    weights = np.array([each.calling for each in repeats]) / side.samples
    variances = weights**2 @ (samples * worth**2)
    return Stacks([*numbers], samples * worth, weights, variances, _clumps([*numbers], samples))


def _clumps(stacks: Sequence[Stack], samples: Values) -> Values:
    """A thread that queues for a core stands on one line, and is sampled there again and again.

    The repeats then divide their samples less alike than chance would, by the size of a clump.
    """
    clumps = np.ones(len(stacks))
    for kind in {(stack.lane, stack.waiting) for stack in stacks}:
        alike = np.array([(stack.lane, stack.waiting) == kind for stack in stacks])
        table = samples[:, alike]
        table = table[np.ix_(table.any(axis=1), table.any(axis=0))]
        if min(table.shape) > 1:
            expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
            freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
            clumps[alike] = ((table - expected) ** 2 / expected).sum() / freedom
    return clumps


@dataclass
class _Running:
    """How often some code was seen running, and would have been if it never waited."""

    samples: float = 0.0
    seen: float = 0.0
    expected: float = 0.0

    def add(self, seen: int, expected: float, weight: float) -> None:
        self.samples += expected
        self.seen += seen * weight
        self.expected += expected * weight

    @property
    def is_rare(self) -> bool:
        return self.seen < 0.3 * self.expected


def waiting_sites(*sides: Side) -> set[Place]:
    """The lines that were seen far less often among the threads that could run than among all.

    Both sides decide together. A line of brief waits could else count as work on one side alone.
    Each weighs by the length of its call, since a brief nap is mostly the queue for a core.
    A line with few samples goes with its function.
    """
    lines: dict[Place, _Running] = defaultdict(_Running)
    functions: dict[Function, _Running] = defaultdict(_Running)
    for side in (each for each in sides if each.samples):
        watched, paused, unpaused = (
            sum(x.seconds for x in each) for each in (side.working, side.sampled, side.unpaused)
        )
        sampled, running, readable = map(_by_site, (side.sampled, side.working, side.unpaused))
        for site in sampled | running:
            if_running = watched * min(sampled[site] / paused, readable[site] / (unpaused or 1))
            for tally in (lines[site], functions[site[0]]):
                tally.add(running[site], if_running, side.seconds)

    def waits(site: Place) -> bool:
        function, _ = site
        if coordinates(function) and _calls_nothing(function, sides):
            return False  # It is only where a busy thread hands over the GIL.
        if lines[site].samples >= _FEWEST_FOR_A_LINE:
            return lines[site].is_rare
        if functions[function].samples >= _FEWEST_TO_TELL:
            return functions[function].is_rare
        return coordinates(function)

    return set(filter(waits, lines))


def _calls_nothing(function: Function, sides: Sequence[Side]) -> bool:
    profiles = [side.profile for side in sides if side.profile.calls(function)]
    callers = (each for profile in profiles for each in profile.whole.callers.values())
    return bool(profiles) and not any(function in each for each in callers)


def _by_site(repeats: Sequence[Sampled]) -> Counter[Place]:
    counts: Counter[Place] = Counter()
    for stack, count in (each for repeat in repeats for each in repeat.samples.items()):
        counts[stack.site] += count
    return counts


def traced_stacks(side: Side) -> Stacks:
    """For too few samples: the counted call's times, each beneath its likeliest callers."""
    amounts: dict[Stack, float] = defaultdict(float)
    for lane, table in side.profile.lanes.items():
        for function, seconds in _own_times(table).items():
            edges = {
                c: e.total for c, e in table.callers.get(function, {}).items() if c != function
            }
            for caller, share in edges.items() if sum(edges.values()) else [(function, 1)]:
                path = _path_to(caller, table, [function] * (caller != function))
                amounts[_guessed(lane, path)] += seconds * share / (sum(edges.values()) or 1)
    calling = sum(seconds for stack, seconds in amounts.items() if stack.lane == "calling")
    scale = side.seconds / (calling or 1)
    return exact_stacks({s: x * scale for s, x in amounts.items() if s.functions})


def _own_times(table: Table) -> dict[Function, float]:
    """Of the Python functions, with the built-ins that they call."""
    own = {f: cost.own for f, cost in table.costs.items() if f.is_python and not f.is_harness}
    for callee, callers in table.callers.items():
        cost = table.cost(callee)
        for caller in callers.keys() & own.keys() if not callee.is_python and cost.total else ():
            own[caller] += cost.own * min(callers[caller].total / cost.total, 1)
    return own


def _path_to(function: Function, table: Table, below: list[Function]) -> list[Function]:
    path = [*below, function]
    while len(path) < _DEEPEST_GUESS and (
        callers := {c: e for c, e in table.callers.get(path[-1], {}).items() if c not in path}
    ):
        path.append(max(callers, key=lambda caller: callers[caller].total))
    return path[::-1]


def _guessed(lane: Lane, path: Sequence[Function]) -> Stack:
    shown = tuple(f for f in path if f.is_python and not (f.is_harness or f.is_import_machinery))
    return Stack(lane, shown, (0,) * len(shown), bool(shown) and coordinates(shown[-1]))
