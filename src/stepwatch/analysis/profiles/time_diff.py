"""Say where the time went that one revision takes beyond another, in any thread or process.

The calling thread's work claims the difference first, then others' work, and then sleeps and I/O.
Others go first where the calling thread lost time off its core, as it does to the GIL. A wait on a
lock or pipe is named only if nothing accounts for it, and a pool's threads are charged to its user.
"""

import dataclasses
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stepwatch.analysis.profiles import inside
from stepwatch.analysis.profiles.profile import IMPORT, Function
from stepwatch.analysis.profiles.profile_diff import FIRMER, Evidence, Part, ProfileDiff
from stepwatch.analysis.profiles.seconds import Side, sampled_stacks, traced_stacks, waiting_sites
from stepwatch.analysis.profiles.setbacks import with_setbacks
from stepwatch.analysis.profiles.source_diff import SourceDiff
from stepwatch.analysis.profiles.stacks import Stack, Stacks, coordinates
from stepwatch.analysis.profiles.suspects import describe, inner
from stepwatch.model.culprits import OPERATORS, Inner, Suspect

FEWEST_SAMPLES = 30

_MOST_NAMED = 4
_MOST_OPERATORS = 2
_OF_THE_LARGEST, _OF_THE_WHOLE, _OF_THE_CALL = 0.15, 0.08, 0.005
_DRIFT, _DRIFT_IF_UNMEASURED, _DRIFT_IF_TRACED = 0.08, 0.12, 0.25
_CLEARLY_LONGER = 1.3
_BEYOND_DOUBT = 4
_TELLING_CALLS, _TELLING_IN_A_CALL = 0.2, 0.02


class _Claim(IntEnum):
    """In this order. A thread that waits for another is not the cause, if that one is known."""

    OWN_WORK = 0
    OTHERS_WORK = 1
    OWN_WAITING = 2
    OTHERS_WAITING = 3
    WAITING_FOR_OTHERS = 4
    IDLE = 5


def _claim_of(stack: Stack) -> _Claim:
    calling = stack.lane == "calling"
    if not calling and all(map(coordinates, stack.functions)):
        return _Claim.IDLE  # A pool's housekeeping lasts as long as the work, and is not its cause.
    if not stack.waiting:
        return _Claim.OWN_WORK if calling else _Claim.OTHERS_WORK
    if coordinates(stack.functions[-1]):
        return _Claim.WAITING_FOR_OTHERS if calling else _Claim.IDLE
    return _Claim.OWN_WAITING if calling else _Claim.OTHERS_WAITING


_OTHERS = _Claim.OTHERS_WORK, _Claim.OTHERS_WAITING


class _Found(NamedTuple):
    part: Part
    claim: _Claim
    seconds: float
    stacks: dict[Stack, float]
    """The costlier side's, each with what it adds."""
    waiting: float

    def joined(self, later: "_Found") -> "_Found":
        """A function that works and waits is named once."""
        seconds, waiting = self.seconds + later.seconds, self.waiting + later.waiting
        return self._replace(seconds=seconds, stacks=self.stacks | later.stacks, waiting=waiting)


@dataclass
class TimeDiff:
    before: Side
    after: Side
    costlier_after: bool

    def __post_init__(self) -> None:
        self.cheap, self.costly = (self.before, self.after)[:: 1 if self.costlier_after else -1]
        self._source = SourceDiff(self.before.profile, self.after.profile, self.costlier_after)
        self._shrunk: dict[_Claim, float] = {}

    @property
    def whole(self) -> float | None:
        """What the costlier side takes more, if that is known."""
        least = 1 if self.costly.level else _CLEARLY_LONGER
        is_known = self.costly.seconds > least * self.cheap.seconds
        return self.costly.seconds - self.cheap.seconds if is_known else None

    @property
    def is_sampled(self) -> bool:
        """A side that takes next to no time needs few samples."""
        needed = int(FEWEST_SAMPLES * min(self.cheap.seconds / self.costly.seconds, 1))
        return self.costly.samples >= FEWEST_SAMPLES and self.cheap.samples >= needed

    @property
    def independent_samples(self) -> float:
        """Of the costlier side's calling thread, with each clump taken as one."""
        return self.costly.samples / self._sampled[1].usual_clump if self._sampled else 0

    @property
    def is_settled(self) -> bool:
        """Whether more samples are unlikely to change what is said."""
        parts = [each.part for each in self._found_in_samples]
        sure = bool(parts) and all(each.amount > _BEYOND_DOUBT * each.noise for each in parts)
        # Without a count, one repeat cannot tell slower code from a pause of the machine.
        confirmed = len(self.costly.sampled) > 1 or all(each.by_count for each in parts)
        # A wait for others is plain at once, and what they did takes more samples to see.
        causes = (x for x in self._found_in_samples if x.claim != _Claim.WAITING_FOR_OTHERS)
        explained = sum(each.seconds for each in causes)
        return sure and confirmed and explained > 0.7 * (self.whole or 0)

    @property
    def leaves(self) -> list[Function]:
        """The functions whose own work holds most of a suspect's part."""
        working = (x for x in self._found if x.claim <= _Claim.OTHERS_WORK)
        return [leaf for each in working if (leaf := inside.busiest_leaf(each.stacks))]

    def suspects(self) -> list[Suspect]:
        return with_setbacks([*map(self._suspect, self._found), *self._operators()], self._source)

    def shown_stacks(self) -> tuple[Stacks, Stacks] | None:
        """Before and after. Idle threads have no width, and busy ones what they cost the call."""
        if not self._sampled:
            return None
        shrunk = self._shrunk if self._found_in_samples else {}
        factors = {_Claim.IDLE: 0.0, **shrunk}
        cheap, costly = (
            each.scaled(np.array([factors.get(_claim_of(stack), 1) for stack in each.stacks]))
            for each in self._sampled
        )
        return (cheap, costly) if self.costlier_after else (costly, cheap)

    @cached_property
    def _sampled(self) -> tuple[Stacks, Stacks] | None:
        if not self.is_sampled:
            return None
        waits = waiting_sites(self.cheap, self.costly)
        return sampled_stacks(self.cheap, waits), sampled_stacks(self.costly, waits)

    @cached_property
    def _found_in_samples(self) -> list[_Found]:
        drift = _DRIFT if self.costly.level else _DRIFT_IF_UNMEASURED
        return self._find(*self._sampled, drift, self._shrunk) if self._sampled else []

    @cached_property
    def _found(self) -> list[_Found]:
        traced = traced_stacks(self.cheap), traced_stacks(self.costly)
        found = self._found_in_samples or [
            each
            for each in self._find(*traced, _DRIFT_IF_TRACED, {})
            # Where samples saw no difference in time, only one in the counts is beyond their noise.
            if each.part.by_count or not self._sampled
        ]
        return found if found and found[0].part.by_count else self._with_counts(found, *traced)

    def _with_counts(self, found: list[_Found], cheap: Stacks, costly: Stacks) -> list[_Found]:
        """Extra calls come first where time shows nothing, or only their loop or a wait for it."""
        sides = Evidence(self.cheap.profile, cheap, 0), Evidence(self.costly.profile, costly, 0)
        part = ProfileDiff(*sides).most_added_by_calls()
        # Unless the whole was measured in pairs, it is too rough to hold the counts against.
        least = _TELLING_CALLS * (self.whole or 0) if self.costly.level else 0
        if part is None or part.amount < max(least, _TELLING_IN_A_CALL * self.costly.seconds):
            return found
        callers = self.costly.profile.whole.callers.get(part.function, ())
        stacks = _added(part, cheap, costly)
        claim = _claim_of(max(stacks, key=stacks.__getitem__))
        if self._found_in_samples:
            is_waited_for = found[0].claim == _Claim.WAITING_FOR_OTHERS and claim in _OTHERS
            if not (is_waited_for or found[0].part.function in callers):
                return found
        # Beside an exact count, the times of a single call are mostly noise.
        found = [each for each in found if self._found_in_samples or each.part.by_count]
        if any(each.part.function == part.function for each in found):
            return sorted(found, key=lambda each: each.part.function != part.function)
        whole = self.whole or self.costly.seconds
        first = _Found(part, claim, min(part.amount, whole), stacks, 0.0)
        # The others give way, so that the parts stay within the whole.
        share = min((whole - first.seconds) / (sum(each.seconds for each in found) or 1), 1)
        rest = (x._replace(seconds=x.seconds * share, waiting=x.waiting * share) for x in found)
        return [first, *(x for x in rest if x.seconds >= _OF_THE_LARGEST * first.seconds)]

    def _find(
        self, cheap: Stacks, costly: Stacks, drift: float, shrunk: dict[_Claim, float]
    ) -> list[_Found]:
        found: dict[tuple[Function, bool], _Found] = {}
        left = self.whole or self.costly.seconds
        least = max(_OF_THE_WHOLE * (self.whole or 0), _OF_THE_CALL * self.costly.seconds)
        claims = [np.array([*map(_claim_of, each.stacks)], int) for each in (cheap, costly)]
        cheap, costly = _up_to_the_waiting_call(cheap), _up_to_the_waiting_call(costly)
        adds_up = bool(self.costly.level)
        diff = ProfileDiff(
            Evidence(self.cheap.profile, cheap, drift, adds_up),
            Evidence(self.costly.profile, costly, drift, adds_up),
        )
        order, held_up = [*_Claim][: _Claim.IDLE], self.costly.off_core - self.cheap.off_core
        if is_held_up := held_up > left / 2:
            # A thread that waits for the GIL is sampled in its own code, as if that were slower.
            order[:2] = _Claim.OTHERS_WORK, _Claim.OWN_WORK
        for claim in order:
            if claim == _Claim.WAITING_FOR_OTHERS and any(elsewhere for _, elsewhere in found):
                break
            parts = islice(diff.parts(claims[0] == claim, claims[1] == claim), _MOST_NAMED)
            large = [part for part in parts if part.amount > least and self._is_credible(part)]
            factor = 1.0
            if claim in _OTHERS and large:
                # Workers run side by side, and beside the caller.
                room = min(left, held_up) if is_held_up and claim == order[0] else left
                shrunk[claim] = factor = min(room / sum(part.amount for part in large), 1)
            for part in large:
                if (seconds := min(part.amount * factor, left)) > least:
                    waiting = seconds * (claim >= _Claim.OWN_WAITING)
                    new = _Found(part, claim, seconds, _added(part, cheap, costly), waiting)
                    key = part.function, claim in _OTHERS
                    found[key] = found[key].joined(new) if key in found else new
                    left -= seconds
        ranked = sorted(
            found.values(), key=lambda x: -x.seconds * (FIRMER if x.part.by_count else 1)
        )
        return [x for x in ranked if x.seconds >= _OF_THE_LARGEST * ranked[0].seconds][:_MOST_NAMED]

    def _is_credible(self, part: Part) -> bool:
        """Some function looks slower by chance, so more is asked where the whole seems level."""
        return part.by_count or bool(self.whole) or part.amount > _BEYOND_DOUBT * part.noise

    def _suspect(self, found: _Found) -> Suspect:
        function = found.part.function
        return replace(
            describe(function, found.stacks, self._source),
            seconds=self._signed(found.seconds),
            waiting=self._signed(found.waiting),
            inside=tuple(self._inside(found)),
            modules=self._modules_with(function),
        )

    def _signed(self, seconds: float) -> float:
        # Rounded down, so that the parts stay within the whole.
        return int(seconds * 1e9) / 1e9 * (1 if self.costlier_after else -1)

    def _inside(self, found: _Found) -> Iterator[Inner]:
        if found.claim == _Claim.WAITING_FOR_OTHERS:
            heaviest = max(found.stacks, key=found.stacks.__getitem__)
            yield from (inner(each, self._source) for each in heaviest.native[:1])
            return
        if not (leaf := inside.busiest_leaf(found.stacks)) or leaf.is_import:
            return
        if leaf != found.part.function:
            yield inner(leaf, self._source)
        if built_in := inside.built_in_of(leaf, self.cheap.profile, self.costly.profile):
            yield replace(inner(built_in, self._source), function=inside.built_in_name(built_in))
        if self._sampled and found.claim <= _Claim.OTHERS_WORK:
            yield from self._native(leaf, *self._sampled)

    def _native(self, leaf: Function, cheap: Stacks, costly: Stacks) -> Iterator[Inner]:
        own = [float(x.amounts[x.ending_in.get(leaf, [])].sum()) for x in (cheap, costly)]
        before, after = (
            {key: share * seconds for key, share in inside.native_shares(leaf, side).items()}
            for side, seconds in zip((self.cheap, self.costly), own, strict=True)
        )
        holds_most = max(after.values(), default=0) > (own[1] - own[0]) / 2
        if holds_most and (frame := inside.native_frame(before, after)):
            yield Inner(frame.name or "native code", frame.file)

    def _modules_with(self, function: Function) -> tuple[str, ...]:
        """Those that the cheaper side lacks, among a module and all that it imports."""
        known = {each.module for each in self.cheap.profile.imports}
        imports = self.costly.profile.imports
        beneath = [each for each in imports if IMPORT + each.module == function.name]
        paths = {each.path for each in beneath}
        for each in imports if beneath else ():  # A module is asked for before those beneath it.
            if each.importer in paths and each.path not in paths - {""}:
                beneath.append(each)
                paths.add(each.path)
        return tuple(each.module for each in beneath if each.module not in known)

    def _operators(self) -> Iterator[Suspect]:
        """They take no part of their own, since they run within the functions."""
        own = [each.seconds for each in self._found if each.claim == _Claim.OWN_WORK]
        if not (own and self.cheap.operators and self.costly.operators):
            return
        cheap, costly = (_quickest(side.operators) for side in (self.cheap, self.costly))
        steady = [
            seconds / cheap[name][1]
            for name, (calls, seconds) in costly.items()
            if cheap.get(name, (0, 0))[0] == calls and cheap[name][1] > 2e-5
        ]
        speed = statistics.median(steady) if len(steady) >= 5 else 1.0
        gains = {}
        for name, (calls, seconds) in costly.items():
            earlier, was = cheap.get(name, (0, 0.0))
            if calls > earlier or seconds > 1.5 * was * speed:
                gains[name] = seconds - was * speed
        scale, left = self.costly.seconds / self.costly.quickest.seconds, sum(own)
        for name in sorted(gains, key=lambda each: -gains[each])[:_MOST_OPERATORS]:
            if (seconds := min(gains[name] * scale, left)) > 0.3 * max(own):
                left -= seconds
                counts = cheap.get(name, (0, 0))[0], costly[name][0]
                before, after = counts if self.costlier_after else counts[::-1]
                yield Suspect(name, OPERATORS, before, after, self._signed(seconds))


def _up_to_the_waiting_call(stacks: Stacks) -> Stacks:
    """A wait for others is charged to the function that asked for it. The rest goes below it."""

    def cut(stack: Stack) -> Stack:
        if _claim_of(stack) != _Claim.WAITING_FOR_OTHERS:
            return stack
        end = 1 + max((i for i, f in enumerate(stack.functions) if not coordinates(f)), default=0)
        functions, lines = stack.functions, stack.lines
        return stack._replace(functions=functions[:end], lines=lines[:end], native=functions[end:])

    return dataclasses.replace(stacks, stacks=[*map(cut, stacks.stacks)])


def _added(part: Part, cheap: Stacks, costly: Stacks) -> dict[Stack, float]:
    """Each of a part's stacks, less its share of what the same caller and last function cost."""

    def key(stack: Stack) -> tuple[Function, ...]:
        at = stack.functions.index(part.function)
        return *stack.functions[max(at - 1, 0) : at], stack.functions[-1]

    sums: list[dict[tuple[Function, ...], float]] = [{}, {}]
    for total, side, numbers in zip(sums, (cheap, costly), (part.cheap, part.costly), strict=True):
        for number in numbers:
            name = key(side.stacks[number])
            total[name] = total.get(name, 0) + side.amounts[number]
    added: dict[Stack, float] = {}
    for number in part.costly:
        stack = costly.stacks[number]
        extra = 1 - sums[0].get(key(stack), 0) / (sums[1][key(stack)] or 1)
        added[stack] = added.get(stack, 0) + float(costly.amounts[number] * max(extra, 0.01))
    return added


def _quickest(repeats: Sequence[dict[str, tuple[int, float]]]) -> dict[str, tuple[int, float]]:
    """Noise only adds time."""
    return {name: min(x[name] for x in repeats if name in x) for name in repeats[0]}
