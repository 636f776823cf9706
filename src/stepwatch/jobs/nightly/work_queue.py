"""What there is to measure of one project, and what that should cost."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from stepwatch.config.project import Project
from stepwatch.errors import UsageError
from stepwatch.fleet.shards import Share
from stepwatch.jobs.nightly.followups import Followup
from stepwatch.jobs.run import share_in
from stepwatch.jobs.workbench import Where, Workbench, workbench
from stepwatch.measure.options import Options
from stepwatch.measure.planners.revisions import gaps_in, new_on
from stepwatch.model.checks import Watch
from stepwatch.model.records import Environment, Shard
from stepwatch.sources.git.clones import open_repository
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.git.selection import branch_tip
from stepwatch.store.costs import opening_cost, row_costs
from stepwatch.store.history import Setting
from stepwatch.store.log import now
from stepwatch.store.store import Store

OPENINGS_TO_BEGIN = 4  # With less time, a bisection or a check would only make its ends ready.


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
        costs = [
            cost
            for row, cost in row_costs(store, setting).items()
            if self.options.selects(row)
            and (not share or share.owns(setting.env, history.benchmark_of(row), row))
        ]
        self.opening = opening_cost(history, setting)
        self.cost = sum(costs) + self.opening if costs else None
        attempts = history.attempts.get(setting, {}).values()
        self.last_measured = max((each[-1].started for each in attempts), default=0)

    def covers(self, followup: Followup) -> bool:
        selected = (row := followup.target.row) is None or self.options.selects(row)
        return selected and bool(followup.target.bad.package) == self.where.releases

    def watch(self) -> Watch:
        releases, patterns = self.where.releases, tuple(x.pattern for x in self.options.patterns)
        lines = () if releases else zip(self.project.branches, self.lines, strict=True)
        tips = {branch: line[-1] for branch, line in lines}
        return Watch(self.setting.env, now(), releases, patterns, tips)

    @property
    def tips(self) -> list[str]:
        return list(dict.fromkeys(line[-1] for line in self.lines))

    @property
    def new(self) -> list[str]:
        """Every branch's newest comes before any branch's second newest."""
        by_age = [
            (age, revision)
            for line in self.lines
            for age, revision in enumerate(new_on(line, self.measured))
        ]
        return list(dict.fromkeys(r for _, r in sorted(by_age, key=lambda each: each[0])))

    @property
    def gaps(self) -> list[list[str]]:
        starts = self.interrupted | ({self.since} if self.since else set())
        return gaps_in(self.lines, self.measured, starts)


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
