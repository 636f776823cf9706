"""Which revision comes after which."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import pairwise

from packaging.version import Version

from stepwatch.model.records import Revision
from stepwatch.sources.git.repository import Repository


class Lineage:
    """A forest: each revision has at most one predecessor among those given.

    A release follows the version below it, and a commit its nearest first-parent ancestor. A commit
    with no such ancestor, or with no repository to ask, follows the commit before it by date.
    """

    def __init__(self, revisions: Iterable[Revision], repository: Repository | None) -> None:
        ordered = sorted(revisions, key=_natural_order)
        commits = [revision for revision in ordered if not revision.package]
        parents = repository.first_parents(c.id for c in commits) if repository else {}
        self._before: dict[str, str | None] = {revision.id: None for revision in ordered}
        nearest: dict[str, str | None] = {}
        for commit in commits:
            self._before[commit.id] = self._ancestor(commit.id, parents, nearest)
        ancestors = set(self._before.values())
        for earlier, later in pairwise(ordered):
            if earlier.package != later.package or self._before[later.id]:
                continue
            # Dates can contradict ancestry, which would close a loop.
            if not (later.id in ancestors and self.nearest_before(earlier.id, later.id.__eq__)):
                self._before[later.id] = earlier.id
        self._ordered = [revision.id for revision in ordered]

    def _ancestor(
        self, commit: str, parents: Mapping[str, str | None], nearest: dict[str, str | None]
    ) -> str | None:
        trail = []
        current = parents.get(commit)
        while current is not None and current not in self._before and current not in nearest:
            trail.append(current)
            current = parents.get(current)
        found = nearest.get(current, current) if current else None
        nearest.update(dict.fromkeys(trail, found))
        return found

    def before(self, revision: str) -> str | None:
        return self._before.get(revision)

    def nearest_before(self, revision: str, wanted: Callable[[str], bool]) -> str | None:
        current = self._before.get(revision)
        while current is not None and not wanted(current):
            current = self._before[current]
        return current

    def nearest_after(self, revision: str, wanted: Callable[[str], bool]) -> Iterator[str]:
        """The first wanted revision on each path that leads on from this one."""
        waiting = list(self._after[revision])
        while waiting:
            if wanted(current := waiting.pop()):
                yield current
            else:
                waiting += self._after[current]

    @cached_property
    def _after(self) -> dict[str | None, list[str]]:
        after = defaultdict(list)
        for revision, before in self._before.items():
            after[before].append(revision)
        return after

    @cached_property
    def positions(self) -> dict[str, int]:
        """Within `in_order`."""
        return {revision: position for position, revision in enumerate(self.in_order())}

    def lines(self) -> list[list[str]]:
        """Every path from a first revision to a last one, the longest first."""
        followed = set(self._before.values())
        lines = []
        for last in (revision for revision in self._ordered if revision not in followed):
            line = [last]
            while earlier := self._before[line[-1]]:
                line.append(earlier)
            lines.append(line[::-1])
        return sorted(lines, key=len, reverse=True)

    def in_order(self) -> list[str]:
        """Each revision after its predecessor, and a line's revisions together."""
        return list(dict.fromkeys(revision for line in self.lines() for revision in line))


def _natural_order(revision: Revision) -> tuple[str, Version, int, int, str]:
    version = Version(revision.version or "0")
    return revision.package or "", version, revision.date, revision.depth, revision.id
