"""The few functions that account for one set of stacks costing more than another.

Counts say where a difference enters, and stacks how large it is. The stacks of a function that is
named are set aside, so no second is counted twice.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.analysis.profiles.profile import Function, Profile
from stepwatch.analysis.profiles.stacks import Mask, Stack, Stacks
from stepwatch.stats.robust import Values

Numbers = NDArray[np.intp]

FIRMER = 1.4
"""More calls are firmer evidence than more time, and rank as if so much larger."""

_NONE = np.zeros(0, np.intp)
_MORE_CALLS = 1.05
_ERRORS = 2.5
_DEARER_CALLS = 1.5
"""How much more than its other calls the extra ones may cost, and still all be put down to it."""
_AS_GOOD = 0.93
_PASSED_ON = 0.8
"""A caller that only passes on still pays for freeing what its callee made."""
_MOST_OF_IT = 0.6


class Evidence(NamedTuple):
    profile: Profile
    stacks: Stacks
    drift: float
    """By what share a function's time may differ for no reason."""
    adds_up: bool = False
    """Whether the calling thread's total is known, so that only its division is in doubt."""


@dataclass(frozen=True)
class Part:
    function: Function
    amount: float
    noise: float
    rank: float
    by_count: bool
    cheap: Numbers
    costly: Numbers
    """The stacks that it stands for on each side."""


class ProfileDiff:
    def __init__(self, cheap: Evidence, costly: Evidence) -> None:
        self._cheap, self._costly = cheap, costly
        self._shares: dict[tuple[Function | None, Function], float] = {}

    def parts(self, cheap: Mask, costly: Mask) -> Iterator[Part]:
        """Among these stacks, the best first."""
        cheap, costly = cheap.copy(), costly.copy()
        while candidates := [*self._by_count(cheap, costly), *self._by_own_time(cheap, costly)]:
            best = max(candidates, key=lambda each: each.rank)
            best = self._most_telling(self._old_beneath(best, candidates), candidates)
            yield best
            cheap[best.cheap], costly[best.costly] = False, False

    def most_added_by_calls(self) -> Part | None:
        """By the exact counts alone, with each extra call at the price of the others."""
        old, new, parts = self._cheap.stacks, self._costly.stacks, []
        for function, (numbers, shares) in self._extra_work.items():
            amount = float((new.amounts[numbers] * shares).sum())
            sides = old.holding.get(function, _NONE), new.holding[function]
            if amount > 0:
                parts.append(Part(function, amount, 0, self._rank(amount, sides[1]), True, *sides))
        best = max(parts, key=lambda each: each.rank, default=None)
        return best and self._most_telling(self._old_beneath(best, parts), parts)

    def _by_count(self, cheap: Mask, costly: Mask) -> Iterator[Part]:
        """The functions that are new, or called more often."""
        old, new = self._cheap.stacks, self._costly.stacks
        for function, (numbers, shares) in self._extra_work.items():
            implied = float((new.amounts[numbers] * shares)[costly[numbers]].sum())
            sides = _among(old.holding, function, cheap), _among(new.holding, function, costly)
            difference, noise = self._difference(*sides, is_counted=True)
            is_new = self._is_new(function)
            amount = min(difference, implied * (1 if is_new else _DEARER_CALLS))
            if amount <= _ERRORS * noise:
                continue
            if is_new:
                amount = min(amount, self._growth_around(function, sides[1], cheap, costly))
            if amount > _ERRORS * noise:
                firm = self._enters_a_package(function, sides[1]) if is_new else True
                rank = self._rank(amount, sides[1]) * (FIRMER if firm else 1)
                yield Part(function, amount, noise, rank, True, *sides)

    def _by_own_time(self, cheap: Mask, costly: Mask) -> Iterator[Part]:
        old, new = self._cheap.stacks.ending_in, self._costly.stacks.ending_in
        for function in (each for each in new if not self._is_new(each)):
            sides = _among(old, function, cheap), _among(new, function, costly)
            amount, noise = self._difference(*sides)
            if amount > _ERRORS * noise:
                yield Part(function, amount, noise, self._rank(amount, sides[1]), False, *sides)

    def _rank(self, amount: float, costly: Numbers) -> float:
        """A wrapper holds the difference too, but among much else."""
        return amount * math.sqrt(amount / self._costly.stacks.amounts[costly].sum())

    def _old_beneath(self, best: Part, candidates: list[Part]) -> Part:
        """Where a new function only calls an old one more, that one has counts on both sides."""
        if not self._is_new(best.function) or best.function.is_import:
            return best
        amounts = self._costly.stacks.amounts
        enough = _MOST_OF_IT * amounts[best.costly].sum()
        functions = self._heaviest(best.costly).functions
        beneath = (
            each
            for each in candidates
            if each.by_count and not self._is_new(each.function)
            if each.function in functions[functions.index(best.function) :]
            if amounts[np.intersect1d(each.costly, best.costly)].sum() > enough
        )
        alike = (each for each in beneath if each.amount > _MOST_OF_IT * best.amount)
        return max(alike, key=lambda each: each.rank, default=best)

    def _most_telling(self, best: Part, candidates: list[Part]) -> Part:
        """Of a chain of functions that say the same, the first is the one that a reader knows.

        In the project's new code it is the last, which does what the others only pass on.
        """
        stack = self._heaviest(best.costly)
        close = {
            each.function: each
            for each in candidates
            if each.by_count and each.rank >= _PASSED_ON * best.rank
            if self._is_new(each.function) == self._is_new(best.function)
        }
        above = stack.functions[: stack.functions.index(best.function) + 1]
        chain = (close[function] for function in above if function in close)
        chosen = next((each for each in chain if each.rank >= _AS_GOOD * best.rank), best)
        if self._is_new(chosen.function) and not chosen.function.is_import:
            below = stack.functions[stack.functions.index(chosen.function) :]
            for function in takewhile(self._costly.profile.is_watched, below):
                chosen = close.get(function, chosen)
        return chosen

    def _difference(
        self, cheap: Numbers, costly: Numbers, is_counted: bool = False
    ) -> tuple[float, float]:
        """With its standard error.

        Where counts show extra work, one slow repeat casts no doubt on what the others show too.
        """
        amounts, errors = [], []
        for side, numbers in ((self._cheap, cheap), (self._costly, costly)):
            amounts.append(amount := float(side.stacks.amounts[numbers].sum()))
            drift = side.drift * amount * (side is self._cheap)
            to_lowest = _ERRORS * (is_counted and side is self._costly)
            noise = side.stacks.noise(numbers, is_counted, to_lowest)
            errors.append(math.hypot(noise, drift) * _doubt(side, numbers))
        return amounts[1] - amounts[0], math.hypot(*errors)

    def _growth_around(self, new: Function, own: Numbers, cheap: Mask, costly: Mask) -> float:
        """At most, of its nearest old caller. A new function may only have replaced another."""
        functions = self._heaviest(own).functions
        callers = (f for f in reversed(functions[: functions.index(new)]) if not self._is_new(f))
        sides = np.flatnonzero(cheap), np.flatnonzero(costly)
        if caller := next(callers, None):
            old, now = self._cheap.stacks.holding, self._costly.stacks.holding
            sides = _among(old, caller, cheap), _among(now, caller, costly)
        return sum(self._difference(*sides))

    def _enters_a_package(self, function: Function, own: Numbers) -> bool:
        functions = self._heaviest(own).functions
        above = functions[: functions.index(function)]
        return function.is_import and all(each.package != function.package for each in above)

    def _heaviest(self, costly: Numbers) -> Stack:
        stacks = self._costly.stacks
        return stacks.stacks[int(costly[stacks.amounts[costly].argmax()])]

    @cached_property
    def _extra_work(self) -> dict[Function, tuple[Numbers, Values]]:
        """For each function, its stacks and the share of each that the counts show to be extra."""
        found: dict[Function, dict[int, float]] = defaultdict(dict)
        for number, stack in enumerate(self._costly.stacks.stacks):
            beneath = 1.0
            callers = (None, *stack.functions[:-1])
            for caller, function in reversed([*zip(callers, stack.functions, strict=True)]):
                if not self._is_new(function):
                    beneath = self._extra_share(caller, function)
                if beneath:
                    found[function][number] = max(beneath, found[function].get(number, 0))
        return {f: (np.array([*x]), np.array([*x.values()])) for f, x in found.items()}

    def _is_new(self, function: Function) -> bool:
        return not (function in self._cheap.stacks.holding or self._cheap.profile.calls(function))

    def _extra_share(self, caller: Function | None, callee: Function) -> float:
        if (caller, callee) not in self._shares:
            old, new = self._cheap.profile, self._costly.profile
            before, after, share = old.calls(callee), new.calls(callee), 0.0
            if after > before * _MORE_CALLS:
                was, now = (x.whole.edge(caller or callee, callee).calls for x in (old, new))
                share = min(max(now - was, 0), after - before) / now if now else 1 - before / after
            self._shares[caller, callee] = share
        return self._shares[caller, callee]


def _among(stacks: dict[Function, Numbers], function: Function, kept: Mask) -> Numbers:
    numbers = stacks.get(function, _NONE)
    return numbers[kept[numbers]]


def _doubt(side: Evidence, numbers: Numbers) -> float:
    """What holds nearly all of a known total is nearly known."""
    stacks = side.stacks
    if not (side.adds_up and len(numbers) and stacks.stacks[numbers[0]].lane == "calling"):
        return 1
    return math.sqrt(max(1 - stacks.amounts[numbers].sum() / stacks.calling, 0.01))
