"""Say what one revision holds at its peak beyond another, by function and line."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from itertools import groupby

from msgspec.structs import replace

from stepwatch.analysis.profiles.inside import busiest_leaf
from stepwatch.analysis.profiles.profile import Function, Profile, Reply
from stepwatch.analysis.profiles.source_diff import SourceDiff
from stepwatch.analysis.profiles.stacks import Stack, Stacks, exact_stacks, stack_of
from stepwatch.analysis.profiles.suspects import describe, inner
from stepwatch.model.culprits import Suspect

_MOST_NAMED = 4
_OF_THE_LARGEST, _OF_THE_PEAK = 0.1, 0.01
_LEAST_BYTES = 4096
_MORE_BLOCKS = 1.5


class Peak:
    """What was alive when one revision held most."""

    def __init__(self, reply: Reply, profile: Profile) -> None:
        self.profile = profile
        self.bytes: dict[Stack, float] = defaultdict(float)
        self.blocks: Counter[Stack] = Counter()
        function_at = cache(profile.function_at)
        for size, blocks, frames in reply["allocations"]:
            places = [(function_at(path, line, name), line) for path, line, name in frames]
            harness = (i for i, (function, _) in enumerate(places) if function.is_harness)
            own = places[max(harness, default=-1) + 1 :]
            # A comprehension is at the place of its function.
            if own := [x for x, _ in groupby(own) if not x[0].is_import_machinery]:
                stack = stack_of("calling", own)
                self.bytes[stack] += size
                self.blocks[stack] += blocks

    @property
    def total(self) -> float:
        return sum(self.bytes.values())

    @property
    def stacks(self) -> Stacks:
        return exact_stacks(self.bytes)

    def beneath(self, function: Function) -> float:
        return sum(size for stack, size in self.bytes.items() if function in stack.functions)


@dataclass
class MemoryDiff:
    before: Peak
    after: Peak
    costlier_after: bool

    def __post_init__(self) -> None:
        self._cheap, self._costly = (self.before, self.after)[:: 1 if self.costlier_after else -1]
        self._source = SourceDiff(self.before.profile, self.after.profile, self.costlier_after)
        self._edit = cache(self._source.edit)

    @property
    def gain(self) -> float:
        return self._costly.total - self._cheap.total

    def suspects(self) -> list[Suspect]:
        cheap, costly = self._by_owner(self._cheap), self._by_owner(self._costly)
        gains = {f: sum(costly[f].values()) - sum(cheap[f].values()) for f in [*costly]}
        least = max(
            _OF_THE_LARGEST * max(gains.values(), default=0),
            _OF_THE_PEAK * self._costly.total,
            _LEAST_BYTES,
        )
        large = (f for f in sorted(gains, key=lambda f: -gains[f]) if gains[f] > least)
        named = [f for f in large if not self._only_moved(f, costly[f], gains[f])]
        return [self._suspect(f, cheap[f], costly[f]) for f in named[:_MOST_NAMED]]

    def _by_owner(self, peak: Peak) -> dict[Function, dict[Stack, float]]:
        """A library allocates for its caller: the innermost edited function, or the project's."""
        owned: dict[Function, dict[Stack, float]] = defaultdict(dict)
        for stack, size in peak.bytes.items():
            outwards = stack.functions[::-1]
            own = [f for f in outwards if peak.profile.is_watched(f)]
            edited = (f for f in own if size >= _LEAST_BYTES and self._edit(f))
            owned[next(edited, (own or outwards)[0])][stack] = size
        return owned

    def _only_moved(self, function: Function, stacks: dict[Stack, float], gain: float) -> bool:
        """Whether it is new, and its nearest old caller holds little more than it did."""
        functions = max(stacks, key=stacks.__getitem__).functions
        outwards = functions[: functions.index(function) + 1][::-1]
        old = next((f for f in outwards if self._cheap.profile.calls(f)), function)
        return self._costly.beneath(old) - self._cheap.beneath(old) < gain / 4

    def _suspect(
        self, function: Function, cheap: dict[Stack, float], costly: dict[Stack, float]
    ) -> Suspect:
        added = self._added(function, cheap, costly)
        suspect, leaf = describe(function, added, self._source), busiest_leaf(added)
        sizes = round(sum(cheap.values())), round(sum(costly.values()))
        before, after = sizes if self.costlier_after else sizes[::-1]
        return replace(
            suspect,
            bytes_before=before,
            bytes_after=after,
            inside=(inner(leaf, self._source),) if leaf and leaf != function else (),
            kept=self._is_kept(function, cheap, added),
        )

    def _added(
        self, function: Function, cheap: dict[Stack, float], costly: dict[Stack, float]
    ) -> dict[Stack, float]:
        """Each stack, less its share of what the same text of a line held. Numbers may move."""
        sources = self._source._replace(costlier_after=not self.costlier_after), self._source
        code = cache(SourceDiff.code)

        def text(stack: Stack, source: SourceDiff) -> str:
            lines = dict(zip(stack.functions, stack.lines, strict=True))
            return code(source, function, lines[function])

        before, after = defaultdict[str, float](float), defaultdict[str, float](float)
        for held, stacks, source in zip((before, after), (cheap, costly), sources, strict=True):
            for stack, size in stacks.items():
                held[text(stack, source)] += size
        extra = {line: 1 - before[line] / (size or 1) for line, size in after.items()}
        return {s: size * max(extra[text(s, self._source)], 1e-3) for s, size in costly.items()}

    def _is_kept(
        self, function: Function, cheap: dict[Stack, float], added: dict[Stack, float]
    ) -> bool:
        """Whether the heaviest stack was there before, with fewer blocks from as many calls."""
        heaviest = max(added, key=added.__getitem__)
        path = heaviest.functions[heaviest.functions.index(function) :]
        before, after = (
            sum(n for s, n in peak.blocks.items() if s.functions[-len(path) :] == path)
            for peak in (self._cheap, self._costly)
        )
        was, now = (peak.profile.calls(path[-1]) for peak in (self._cheap, self._costly))
        return 1 < now <= was and after > max(_MORE_BLOCKS * before, before + 2)
