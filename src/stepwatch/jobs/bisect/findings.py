"""The steps that a bisection has confirmed, each with the smaller ones that lie within it."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from stepwatch.analysis.profiles.profile import Profile
from stepwatch.analysis.profiles.taken_back import share_taken_back
from stepwatch.jobs.explain.patches import Patch
from stepwatch.jobs.explain.views import NotSeen, Views
from stepwatch.measure.bisector import Bisector
from stepwatch.measure.comparing import Sides
from stepwatch.measure.opening import Subject
from stepwatch.model.culprits import Culprit
from stepwatch.stats.bisection.observations import Link
from stepwatch.stats.bisection.undoing import remainders
from stepwatch.stats.pairs import Difference

Found = dict[Link, "Finding"]
"""The findings of one search."""


@dataclass(eq=False)
class Finding:
    culprit: Culprit
    sides: Sides
    difference: Difference
    bisector: Bisector
    """The one that can measure the sides."""
    end: Subject
    """The bad end, as far as it is a revision of the same kind."""
    left: float
    """The part of its size that is still there at the end of its line."""
    inner: list[Found] = field(default_factory=list)
    upstream: Found = field(default_factory=dict)
    is_traced: bool = False
    is_replaced: bool = False
    """Whether the findings within it leave little of it unexplained."""
    is_explained: bool = False
    patch: Patch | None = None
    counts: dict[str, tuple[Profile, Profile]] = field(default_factory=dict)
    """The calls at its two sides, and at the later one and the end, by the second one's key."""

    @property
    def within(self) -> list["Finding"]:
        return [each for found in self.inner for each in found.values()]

    @property
    def weight(self) -> float:
        return self.left - sum(each.left for each in self.within)

    @property
    def to_explain(self) -> "Finding":
        return next(iter(in_order(self.upstream.values(), 0)), self)

    def as_culprit(self) -> Culprit:
        upstream = tuple(each.culprit for each in in_order(self.upstream.values(), 0))
        return replace(self.culprit, upstream=upstream)


def in_order(findings: Iterable[Finding], direction: float) -> list[Finding]:
    """Return all that stand, the largest first. Those that last and go in `direction` lead."""

    def standing(some: Iterable[Finding]) -> Iterator[Finding]:
        for each in some:
            yield from standing(each.within)
            yield from [each] * (not each.is_replaced)

    def rank(each: Finding) -> tuple[bool, bool, float, float]:
        culprit = each.culprit
        return culprit.lasts, culprit.size * direction >= 0, abs(each.weight), abs(culprit.size)

    top = [*findings]
    direction = direction or sum(each.left for each in top)
    return sorted(standing(top), key=rank, reverse=True)


def mark_undone(found: Mapping[Link, Finding], end: Subject, *, has_an_outer: bool) -> None:
    """Work out what is left of each step at the end of the line."""
    steps = [found[link] for link in sorted(found)]
    if any(each.culprit.failure for each in steps):
        return

    def counts(number: int, to_the_end: bool = False) -> tuple[Profile, Profile]:
        step = steps[number]
        sides = (step.sides[1], end) if to_the_end else step.sides
        if sides[1].key not in step.counts:
            views = Views(step.bisector.sampler, sides, step.bisector.row)
            views.cold = views.benchmark.once or views.benchmark.timeraw
            step.counts[sides[1].key] = views.counted()[0]
        return step.counts[sides[1].key]

    def removed(earlier: int, later: int | None) -> float | None:
        try:
            one, other = counts(earlier), counts(earlier, True) if later is None else counts(later)
        except NotSeen:
            return None
        return share_taken_back(
            one, other, math.exp(max(-50, min(steps[earlier].culprit.size, 50)))
        )

    left = remainders([each.difference for each in steps], removed, may_be_replaced=has_an_outer)
    for step, remainder in zip(steps, left, strict=True):
        undone_by = tuple(steps[each].culprit.after for each in remainder.undone_by)
        step.left = remainder.size
        for each in (step, *in_order(step.within, 0)):
            if each is step or not remainder.lasts:
                each.culprit = replace(each.culprit, lasts=remainder.lasts, undone_by=undone_by)
