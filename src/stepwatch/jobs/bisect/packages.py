"""The line of environments that leads from one set of packages to another, a group at a time."""

import logging
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain

from stepwatch.measure.bisector import Bisector, SearchResult
from stepwatch.measure.comparing import Sides
from stepwatch.measure.opening import Subject
from stepwatch.measure.pair_meter import PairMeter
from stepwatch.measure.sampler import Sampler
from stepwatch.model.culprits import PackageChange
from stepwatch.model.package_diff import package_changes
from stepwatch.model.records import Failure, Revision
from stepwatch.report.wording import package_moved
from stepwatch.sources.package_moves import PackageMoves, PackageSet
from stepwatch.stats.bisection.observations import Link
from stepwatch.stats.pairs import Difference

log = logging.getLogger(__name__)

_ERRORS, _MOST_PAIRS = 2, 8

_Group = tuple[str, ...]


class PackageLine:
    """All subjects run the code of `revision`. Each is consistent if the two sides are."""

    def __init__(self, sampler: Sampler, sides: Sides, revision: Revision) -> None:
        sets = []
        for side, opened in zip(sides, sampler.open(*sides), strict=True):
            python = opened.runnable.python if opened.runnable else None
            own = python.lock.packages if python else {}
            sets.append(PackageSet(own if side.packages is None else side.packages, python))
        self._revision = revision
        self._changes = {x.name: x for x in package_changes(*(each.packages for each in sets))}
        self.moves = PackageMoves(*sets)
        self.subjects = self._line((), self.moves.groups)

    def partners_of(
        self, link: Link, searched: SearchResult, bisector: Bisector
    ) -> tuple[PackageChange, ...]:
        """Return the other packages that the step of this link depends on, if there are any."""
        groups, size = self.moves.groups, searched.progress.steps[link].size
        own = self.moves.with_needed(groups[link[0]])
        earlier = [each for each in groups[: link[0]] if own.isdisjoint(each)]
        if not earlier or bisector.sweep or searched.failure:
            return ()
        line = self._line(own, earlier)
        without = self._subject(own - {*groups[link[0]]}, "the old packages")
        log.info("Trying %s by itself", self._title(groups[link[0]]))

        def is_clear(found: Difference) -> bool:
            return abs(found.size - size / 2) > _ERRORS * found.error

        meter = PairMeter(bisector.sampler, bisector.row, bisector.metric)
        alone = meter.compare((without, line[0]), is_clear, _MOST_PAIRS)
        if isinstance(alone, Failure) or alone.size / size > 1 / 2:
            return ()
        # A package that has a step of its own is a partner only if that grows beside this one.
        own_steps = {groups[at]: step.size for (at, _), step in searched.progress.steps.items()}
        steps = bisector.search(line, ends_work=True).progress.steps
        shares = {
            (first, last): (step.size - own_steps.get(earlier[first], 0)) / size
            for (first, last), step in steps.items()
        }
        first, last = max(shares, key=shares.__getitem__, default=(0, 0))
        is_partner = shares.get((first, last), 0) > 1 / 2
        return tuple(self._changes[name] for name in chain(*earlier[first:last]) if is_partner)

    def _line(self, moved: Iterable[str], groups: Sequence[_Group]) -> list[Subject]:
        states = accumulate(groups, lambda so_far, group: so_far + group, initial=tuple(moved))
        titles = "the old packages", *map(self._title, groups)
        return [*map(self._subject, states, titles)]

    def _subject(self, moved: Iterable[str], title: str) -> Subject:
        return Subject(self._revision, self.moves.after(moved), title=title)

    def _title(self, group: _Group) -> str:
        changes = (self._changes[name] for name in group)
        return " and ".join(package_moved(x.name, x.before, x.after) for x in changes)
