"""What there is to measure of one project, and what that should cost."""

import dataclasses
import math
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from stepwatch.config.project import Project
from stepwatch.errors import UsageError
from stepwatch.fleet.shards import Share
from stepwatch.jobs.nightly.followups import Followup
from stepwatch.jobs.nightly.sifting import LONGEST_SIFTED, Sieve, Wanted
from stepwatch.jobs.run import share_in
from stepwatch.jobs.workbench import Where, Workbench, workbench
from stepwatch.measure.options import Options
from stepwatch.measure.planners.revisions import gaps_in, new_on
from stepwatch.model.checks import Watch
from stepwatch.model.records import Environment, Row, Shard
from stepwatch.sources.git.clones import open_repository
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.git.selection import branch_tip
from stepwatch.store.costs import opening_cost, row_costs
from stepwatch.store.footprints import stored_footprints
from stepwatch.store.history import Setting
from stepwatch.store.log import now
from stepwatch.store.store import Store

OPENINGS_TO_BEGIN = 4  # With less time, a bisection or a check would only make its ends ready.
_RECENT = 50


@dataclass(eq=False)
class WorkQueue:
    """A project's commits, or its releases, in one environment. Revisions go by their names."""

    name: str
    project: Project
    where: Where
    options: Options
    setting: Setting
    share: Share | None
    lines: list[list[str]]
    ids: dict[str, str]
    """Of the releases."""
    since: str | None = None
    sieve: Sieve | None = None
    """None for releases, which are measured in full."""
    wanted: Wanted = dataclasses.field(default_factory=dict)
    """The rows that each sifted commit touches. Other revisions want all."""
    passed: set[str] = dataclasses.field(default_factory=set)
    """The commits that are recorded as touching none."""
    row_costs: dict[str, float] = dataclasses.field(default_factory=dict)
    """Seconds at one revision, by the row's label."""
    working: set[str] = dataclasses.field(default_factory=set)
    """The labels of the rows that had a value of late."""
    measured: set[str] = dataclasses.field(default_factory=set)
    interrupted: set[str] = dataclasses.field(default_factory=set)
    cost: float | None = None
    """Seconds for one revision. None before the first is measured."""
    opening: float = 0.0
    """The part of it that goes before the first round."""
    last_measured: int = 0

    def learn(self, store: Store) -> None:
        setting, share, history = self.setting, self.share, store.history
        done = share.measured(store, setting) if share else store.measured(setting)
        names = {name: self.ids.get(name, name) for line in self.lines for name in line}
        self.measured = {name for name, id in names.items() if id in done}
        self.interrupted = {n for n, id in names.items() if (setting, id) in history.unsettled}
        passed = (history.passed.get((setting, each), ()) for each in ((), self.patterns))
        self.passed = set[str]().union(*passed) - self.interrupted

        def is_ours(row: Row) -> bool:
            is_owned = not share or share.owns(setting.env, history.benchmark_of(row), row)
            return is_owned and self.options.selects(row)

        self.row_costs = {
            x.label: cost for x, cost in row_costs(store, setting).items() if is_ours(x)
        }
        recent = sorted(store.coverage(setting).values(), key=lambda each: each.moment)[-_RECENT:]
        valued = frozenset[Row]().union(*(each.valued for each in recent))
        self.working = {row.label for row in valued if is_ours(row)}
        self.opening = opening_cost(history, setting)
        self.cost = sum(self.row_costs.values()) + self.opening if self.row_costs else None
        attempts = history.attempts.get(setting, {}).values()
        self.last_measured = max((each[-1].started for each in attempts), default=0)

    def sift(self, until: float) -> None:
        """Find out which rows the unmeasured commits touch, the newest first."""
        if not (self.sieve and self.working):
            return
        in_full = {*self.tips, *self._starts}
        for line in self.lines:
            place = {commit: number for number, commit in enumerate(line)}
            for gap in reversed(gaps_in([line], self.measured | self.passed, self._starts)):
                if len(gap) <= LONGEST_SIFTED and time.monotonic() < until:
                    commits = line[max(0, place[gap[0]] - 1) : place[gap[-1]] + 1]
                    self.wanted |= self.sieve.touched(commits, self.working, until)
        self.wanted = {
            commit: rows for commit, rows in self.wanted.items() if commit not in in_full
        }

    @property
    def untouched(self) -> list[str]:
        """The commits that were found to touch no row, and are not yet recorded as such."""
        known = self.measured | self.passed
        return [commit for commit, rows in self.wanted.items() if not (rows or commit in known)]

    def cost_of(self, name: str, rows: Collection[str] | None = None) -> float:
        """Guess the seconds for a revision. A row that stands alone needs its partner too."""
        rows = self.wanted.get(name) if rows is None else rows
        alone = math.inf if rows is None else 2 * sum(self.row_costs.get(x, 0) for x in rows)
        return min(self.cost or 0, self.opening + alone)

    def covers(self, followup: Followup) -> bool:
        selected = (row := followup.target.row) is None or self.options.selects(row)
        return selected and bool(followup.target.bad.package) == self.where.releases

    def watch(self) -> Watch:
        releases = self.where.releases
        lines = () if releases else zip(self.project.branches, self.lines, strict=True)
        tips = {branch: line[-1] for branch, line in lines}
        return Watch(self.setting.env, now(), releases, self.patterns, tips)

    @property
    def patterns(self) -> tuple[str, ...]:
        return tuple(each.pattern for each in self.options.patterns)

    @property
    def tips(self) -> list[str]:
        return list(dict.fromkeys(line[-1] for line in self.lines))

    @property
    def new(self) -> list[str]:
        """Every branch's newest comes before any branch's second newest."""
        by_age = [
            (age, revision)
            for line in self._sifted_lines
            for age, revision in enumerate(new_on(line, self.measured))
        ]
        return list(dict.fromkeys(r for _, r in sorted(by_age, key=lambda each: each[0])))

    @property
    def gaps(self) -> list[list[str]]:
        return gaps_in(self._sifted_lines, self.measured, self._starts)

    @property
    def _starts(self) -> set[str]:
        return self.interrupted | ({self.since} if self.since else set())

    @property
    def _sifted_lines(self) -> list[list[str]]:
        left_out = {*self.passed, *self.untouched} - self.measured - {*self.tips, *self._starts}
        return [[each for each in line if each not in left_out] for line in self.lines]


def survey(
    name: str,
    project: Project,
    store: Store,
    where: Where,
    options: Options,
    shard: Shard | None,
) -> Iterator[WorkQueue]:
    """A queue for each environment. It fetches, and measures nothing."""
    since = project.settings.stepwatch.nightly.since
    with workbench(project, where, measuring=False) as bench:
        repository = None
        if not where.releases:
            repository = open_repository(project, where.repo, must_be_fresh=True)
            # The copy that was just fetched, so that the branches stand still all night.
            where = dataclasses.replace(where, repo=str(repository.path))
        share = share_in(bench, repository, store, shard)
        for environment in bench.environments:
            lines, ids = _lines(bench, repository, environment)
            here = dataclasses.replace(where, env=environment.name)
            setting = Setting(bench.machine, environment.name)
            queue = WorkQueue(name, project, here, options, setting, share, lines, ids)
            if repository and since:
                queue.since = _since(repository, since, lines)
            if repository:
                queue.sieve = Sieve(repository, stored_footprints(store.history, setting))
            queue.learn(store)
            yield queue


def _lines(
    bench: Workbench, repository: Repository | None, environment: Environment
) -> tuple[list[list[str]], dict[str, str]]:
    if repository:
        tips = (branch_tip(repository, branch) for branch in bench.project.branches)
        return [repository.first_parent_line(tip) for tip in tips], {}
    releases = bench.releases(environment, "..")
    return [[each.name for each in releases]], {each.name: each.id for each in releases}


def _since(repository: Repository, name: str, lines: list[list[str]]) -> str:
    """A tag on a release branch stands for the commit at which that branch left."""
    if (commit := repository.find(name)) is None:
        raise UsageError(f"`nightly.since` is {name!r}, which is not in {repository.path}.")
    past = repository.ancestors(commit)
    return next((each for each in reversed(lines[0]) if each in past), commit)
