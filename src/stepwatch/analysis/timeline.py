"""The order of a store's revisions: which lines they lie on, and what lies between two."""

import logging
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from packaging.version import Version

from stepwatch.model.records import Revision
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.lineage import Lineage
from stepwatch.store.history import Setting
from stepwatch.store.series import Series, Table

log = logging.getLogger(__name__)

RETIRED_AFTER_TIME = 90 * 86_400_000
_CONTEXT = 500


@dataclass(frozen=True)
class Points:
    """A series' cells along one line, in order."""

    positions: NDArray[np.intp]
    values: NDArray[np.float64]
    failed: NDArray[np.bool_]
    started: NDArray[np.int64]

    def where(self, kept: NDArray[np.bool_] | NDArray[np.intp]) -> "Points":
        return Points(
            self.positions[kept], self.values[kept], self.failed[kept], self.started[kept]
        )

    def with_values(self) -> "Points":
        kept = np.isfinite(self.values)
        return self if kept.all() else self.where(kept)


@dataclass(frozen=True, eq=False)
class Line:
    """One setting's revisions along a branch or a package's releases."""

    setting: Setting
    revisions: Sequence[Revision]
    numbers: NDArray[np.intp]
    """Each revision's index in the table."""
    own_from: int
    """The revisions before this position are context: an earlier line has them too."""
    branch: str | None
    removed: bool
    """Whether its commits have left the repository. They are then shown but not judged."""
    merged: bool
    """Whether it was merged into a watched branch, whose line shows its changes."""
    watched: NDArray[np.bool_]
    """Which revisions were measured for their own sake, and not only by a bisection."""
    _positions: NDArray[np.intp]

    def points(self, series: Series) -> Points:
        positions = self._positions[series.revisions]
        cells = np.flatnonzero(positions >= 0)
        # Each position occurs once, so scattering sorts them.
        slots = np.full(len(self.revisions), -1)
        slots[positions[cells]] = cells
        return Points(positions, series.values, series.failed, series.started).where(
            slots[slots >= 0]
        )

    def position_of(self, revision: Revision) -> int | None:
        return self._position_by_id.get(revision.id)

    @cached_property
    def releases(self) -> list[int]:
        """The positions of published releases and tags, without a bisection's stops among them."""
        found = [x for x, each in enumerate(self.revisions) if each.package or each.tags]
        return [x for x in found if self.watched[x]] if self.watched.any() else found

    @cached_property
    def _position_by_id(self) -> dict[str, int]:
        return {revision.id: position for position, revision in enumerate(self.revisions)}


class Timeline:
    def __init__(
        self, table: Table, repository: Repository | None, branches: Sequence[str]
    ) -> None:
        self._table = table
        self._repository = repository
        self.revisions = dict(table.history.revisions)
        self.removed: set[str] = set()
        self._branches: dict[str, Collection[str]] = {}
        self._tips: dict[str, str] = {}
        self._commits_between: dict[tuple[str, str], list[Revision]] = {}
        if repository:
            self._consult(repository, branches)
        kept = (each for each in self.revisions.values() if each.id not in self.removed)
        self._lineage = Lineage(kept, repository)
        self._depths: dict[str, int] = {}
        for line in self._lineage.lines():
            self._depths.update((revision, depth) for depth, revision in enumerate(line))
        self.lines = [line for setting in table.series for line in self._lines_of(setting)]

    def between(self, before: str, after: str) -> list[str]:
        """The stored revisions that follow `before`, up to `after`, the newest first."""
        found = [after]
        limit = self._depths.get(before, len(self._depths))
        while (earlier := self._lineage.before(found[-1])) and self._depths[earlier] > limit:
            found.append(earlier)
        return found

    @cached_property
    def watched(self) -> set[str]:
        """The revisions that were measured for their own sake, and not only by a bisection."""
        return {name for setting in self._table.series for name in self._table.watched(setting)}

    def is_left_behind(self, revision: Revision) -> bool:
        """Commits retire commits, and not a release that is still the latest."""
        return self._newest[revision.package] - revision.date >= RETIRED_AFTER_TIME

    @cached_property
    def _newest(self) -> dict[str | None, int]:
        return {x.package: x.date for x in sorted(self.revisions.values(), key=_succession)}

    def releases_around(
        self, setting: Setting, before: Revision, after: Revision
    ) -> tuple[Revision | None, Revision | None]:
        for line in (each for each in self.lines if each.setting == setting):
            first, last = line.position_of(before), line.position_of(after)
            if first is not None and last is not None:
                earlier = [line.revisions[x] for x in line.releases if x <= first and x != last]
                later = (line.revisions[x] for x in line.releases if x >= last)
                return next(reversed(earlier), None), next(later, None)
        return None, None

    def left_of(self, span: Sequence[str]) -> set[str]:
        """The part of a range that a force-push has left, if it took the range's end."""
        first, last = (self.revisions.get(name) for name in span)
        if not (first and last and last.id in self.removed):
            return set()
        kept = (each for each in self.revisions.values() if each.id not in self.removed)
        return {x.id for x in kept if first.depth < x.depth < last.depth and x.date <= last.date}

    def was_rebased(self, old: Sequence[str], new: Sequence[Revision]) -> bool:
        """Whether the range `new` holds a copy of a commit that left the branch in `old`."""
        if not self._repository or old[1] not in self.removed or new[1].package:
            return False
        first, last = (self.revisions.get(name) for name in old)
        if not (first and last) or new[1].date < last.date:
            return False
        if not self._repository.first_parents([new[1].id]).keys() >= {new[0].id, new[1].id}:
            return False
        if (ends := (new[0].id, new[1].id)) not in self._commits_between:
            commits = self._repository.first_parent_line(new[1].id, [new[0].id])
            self._commits_between[ends] = self._repository.describe(commits)
        return any(_is_copy(each, first, last) for each in self._commits_between[ends])

    def has_unmeasured_copy(self, old: Sequence[str]) -> bool:
        """Whether a rebase has put a commit of this range beyond all that was measured."""
        first, last = (self.revisions.get(name) for name in old)
        if not (self._repository and first and last and last.id in self.removed):
            return False
        for branch, commits in self._branches.items():
            if measured := [name for name in self.revisions if name in commits]:
                new = self._repository.first_parent_line(self._tips[branch], measured)
                if any(_is_copy(each, first, last) for each in self._repository.describe(new)):
                    return True
        return False

    def before(self, revision: str) -> Revision | None:
        return self.revisions.get(self._lineage.before(revision) or "")

    def in_order(self) -> list[str]:
        return [*self._lineage.in_order(), *sorted(self.removed)]

    def newest_first(self, setting: Setting) -> list[Revision]:
        """A setting's revisions, newest first: its main line, then its other lines."""
        lines = (line for line in self.lines if line.setting == setting)
        return [each for line in lines for each in reversed(line.revisions)]

    def up_to(self, name: str) -> Collection[str] | None:
        """A revision that a user named, and all that came before it. None if it is unknown."""
        if self._repository and (commit := self._repository.find(name)):
            return self._repository.ancestors(commit)
        found = self.find(name)
        return {found.id, *self._ancestors(found.id)} if found else None

    def find(self, name: str) -> Revision | None:
        """The stored revision that a user named."""
        for each in self.revisions.values():
            if name in (each.version, *each.tags) or (len(name) > 3 and each.id.startswith(name)):
                return each
        commit = self._repository.find(name) if self._repository else None
        return self.revisions.get(commit or "")

    def _ancestors(self, revision: str) -> Iterator[str]:
        while earlier := self._lineage.before(revision):
            yield (revision := earlier)

    def _consult(self, repository: Repository, branches: Sequence[str]) -> None:
        commits = [each.id for each in self.revisions.values() if not each.package]
        known = repository.first_parents(commits)
        present = [commit for commit in commits if commit in known]
        self.revisions |= {each.id: each for each in repository.describe(present)}
        for branch in branches:
            if tip := repository.tip(branch):
                self._tips[branch] = tip
                self._branches[branch] = set(repository.first_parent_line(tip))
            elif commits:
                log.warning("The branch %r is not in %s.", branch, repository.clone.path)
        reachable = set(present) - repository.unreachable(present)
        dropped, up_to_date = self._against_the_nights(repository)
        first = min((self.revisions[commit].date for commit in reachable), default=math.inf)
        last = max((self.revisions[commit].date for commit in reachable), default=-math.inf)
        lost = set(commits) - reachable
        # Older ones lie beyond a shallow clone, and newer ones may not have been fetched yet.
        self.removed = {
            commit
            for commit in lost
            if first <= (date := self.revisions[commit].date)
            and (date <= last or commit in known or self._first_measured(commit) < up_to_date)
        }
        self.removed |= dropped.intersection(commits)
        self.removed -= self._just_measured

    def _against_the_nights(self, repository: Repository) -> tuple[set[str], int]:
        """What was forced off a watched branch, and the latest night whose tips this clone has."""
        watches = sorted(self._table.history.watches, key=lambda each: each[1].started)
        tips = [
            (branch, commit, watch.started)
            for _, watch in watches
            for branch, commit in watch.tips.items()
            if branch in self._branches
        ]
        known = repository.first_parents(commit for _, commit, _ in tips)
        latest = {branch: (commit, started) for branch, commit, started in tips}
        if not latest or any(commit not in known for commit, _ in latest.values()):
            return set(), 0
        left = {c for b, c, _ in tips if c in known and c not in self._branches[b]}
        kept = [commit for commit, _ in latest.values()]
        kept += self._tips.values()
        dropped = repository.only_behind(left, kept) if left else set()
        return dropped, min(started for _, started in latest.values())

    def _first_measured(self, commit: str) -> float:
        settings = self._table.history.attempts.values()
        return min(
            (each[commit][0].started for each in settings if commit in each), default=math.inf
        )

    @cached_property
    def _just_measured(self) -> set[str]:
        """The revisions of the newest batch, which are judged even if they are on no branch."""
        history = self._table.history
        since = max((batch.started for batch in history.batches), default=0)
        attempts = (a for each in history.attempts.values() for x in each.values() for a in x)
        return {attempt.revision for attempt in attempts if attempt.started >= since}

    def _is_merged(self, revision: Revision) -> bool:
        if revision.package or not self._tips or revision.id in self._just_measured:
            return False
        return revision.id in self._watched_commits

    @cached_property
    def _watched_commits(self) -> set[str]:
        assert self._repository
        return {c for tip in self._tips.values() for c in self._repository.ancestors(tip)}

    def _lines_of(self, setting: Setting) -> Iterator[Line]:
        number = {self._table.revisions[i]: i for i in self._table.runs[setting]}

        def line(names: list[str], own_from: int = 0, *, removed: bool = False) -> Line:
            numbers = np.array([number[name] for name in names], dtype=np.intp)
            positions = np.full(len(self._table.revisions), -1, dtype=np.intp)
            positions[numbers] = np.arange(len(names))
            revisions = [self.revisions[name] for name in names]
            branch = next(
                (b for b, commits in self._branches.items() if names[-1] in commits), None
            )
            return Line(
                setting,
                revisions,
                numbers,
                own_from,
                branch,
                removed,
                not branch and self._is_merged(revisions[-1]),
                np.array([not self._table.runs[setting][i].as_anchor for i in numbers.tolist()]),
                positions,
            )

        kept = [self.revisions[name] for name in number if name not in self.removed]
        branches = list(self._branches.values())
        paths = Lineage(kept, self._repository).lines()
        paths.sort(key=lambda path: [path[-1] not in commits for commits in branches])
        seen: set[str] = set()
        for path in paths:
            shared = sum(name in seen for name in path)
            yield line(path[max(0, shared - _CONTEXT) :], min(shared, _CONTEXT))
            seen.update(path)
        if lost := [self.revisions[name] for name in number if name in self.removed]:
            yield line(Lineage(lost, None).in_order(), removed=True)


def _is_copy(commit: Revision, first: Revision, last: Revision) -> bool:
    """Whether it copies a commit after `first`, up to `last`. A rebase keeps the author's date."""
    earliest, authored, latest = (each.authored or each.date for each in (first, commit, last))
    if authored == latest and commit.subject == last.subject:
        return True
    return (earliest < authored <= latest or authored == latest) and commit.date > authored


def _succession(revision: Revision) -> tuple[Version, int]:
    """A late patch of an old release does not follow the newer ones."""
    return Version(revision.version or "0"), revision.date
