"""`stepwatch nightly`: measure what is new, follow up, fill gaps, publish and notify."""

import dataclasses
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from stepwatch.config.project import Project
from stepwatch.errors import CannotMeasureError, ExitStatus, StepwatchError, UsageError, as_problem
from stepwatch.fleet.merging import missing_shards
from stepwatch.fleet.shards import SAME_NIGHT
from stepwatch.job_results.night import Night, Planned, Visit
from stepwatch.jobs import sync
from stepwatch.jobs.checks.due import due
from stepwatch.jobs.detect import keep_ids
from stepwatch.jobs.merge import last_pulled
from stepwatch.jobs.nightly import followups
from stepwatch.jobs.nightly.project_state import ProjectState
from stepwatch.jobs.nightly.scheduler import NEW_SHARE, NightScheduler, affordable
from stepwatch.jobs.nightly.work_queue import WorkQueue, survey
from stepwatch.jobs.notify import notify
from stepwatch.jobs.publish import publish_findings
from stepwatch.jobs.run import rehearse
from stepwatch.jobs.workbench import Where, workbench
from stepwatch.measure.deadline import OutOfTime, stopping_at
from stepwatch.measure.machine_lock import machine_to_ourselves
from stepwatch.measure.options import Options
from stepwatch.model.checks import Question
from stepwatch.model.records import Shard
from stepwatch.report.run import skips_in_words
from stepwatch.sources.environments.cache import remove_unused_environments, renew_locks
from stepwatch.sources.git.selection import Selection
from stepwatch.store.log import Entry, now
from stepwatch.store.store import Store

_CLOSING_SECONDS = 5.0
_CLOSING_SHARE = 0.02
_READINGS_TO_CLOSE = 6  # The first reading may find its fits cached, and the last will not.


@dataclass(frozen=True)
class NightRequest:
    budget: float
    started: float
    """On the clock of `time.monotonic`."""
    options: Options
    where: Where
    only: str | None = None
    """The one project to visit, enabled or not."""
    shard: Shard | None = None
    out: Path | None = None
    send: bool = True


def nightly(root: Project, projects: Mapping[str, Project], request: NightRequest) -> Night:
    end = request.started + request.budget
    night = Night(request.budget, request.shard)
    stores = sync.stores_of(projects)
    states = _states(projects, stores, request, night)
    with machine_to_ourselves(deadline=end):
        _pull(root, stores, night, until=end - request.budget / 2)
        queues = _survey(states, request, until=end)
        _mark_the_night(states, queues)
        scheduler = NightScheduler(states, queues, end - _closing_seconds(states, request))
        try:
            scheduler.measure_new(1 if request.shard else NEW_SHARE)
            if not request.shard:
                scheduler.measure_again()
                scheduler.follow_up()
                while scheduler.fill_gaps():
                    scheduler.follow_up()
                for state in states.values():
                    state.sum_up()
        finally:
            # Even after a bug or a cancelled job, since a hosted runner keeps nothing.
            with _noting_trouble(night):
                if not request.shard:
                    sync.push(root, stores)
    for queue in queues:
        states[queue.name].visit.unmeasured += sum(map(len, queue.gaps))
    _report_unmatched(states, request)
    for state in states.values():
        remove_unused_environments(state.project, after_a_night=True)
    if not request.shard:
        _close(root, projects, stores, states, request, night)
    night.seconds = time.monotonic() - request.started
    return night


def plan(root: Project, projects: Mapping[str, Project], request: NightRequest) -> Night:
    """What a night would do. It fetches, and measures nothing."""
    night = Night(request.budget, request.shard, plan=[])
    stores = sync.stores_of(projects)
    states = _states(projects, stores, request, night)
    _pull(root, stores, night, until=math.inf)
    queues = _survey(states, request, until=math.inf)
    seconds = request.budget * (1 if request.shard else NEW_SHARE)
    seconds /= max(1, sum(bool(queue.new) for queue in queues))
    night.plan = [_planned(queue, states[queue.name], seconds) for queue in queues]
    for queue in queues:
        with states[queue.name].reporting_trouble():
            tips = Selection(tuple(queue.tips))
            for rehearsal in rehearse(queue.project, tips, queue.where):
                problems = dict.fromkeys(rehearsal.obstacles, ExitStatus.CANNOT_MEASURE)
                states[queue.name].visit.problems |= problems
    return night


def _planned(queue: WorkQueue, state: ProjectState, seconds: float) -> Planned:
    findings = None if queue.share else state.findings()
    pending = followups.open_incidents(findings, queue.setting) if findings else ()
    checks = (
        [x for q in get_args(Question) for x in due(q, findings, queue.setting)] if findings else []
    )
    new, chosen = len(queue.new), affordable(queue, seconds)
    gaps = set() if queue.share else {r for gap in queue.gaps for r in gap} - set(chosen)
    anchor = (queue.cost or 0) * bool(queue.measured and chosen)
    return Planned(
        project=queue.name,
        env=queue.setting.env,
        releases=queue.where.releases,
        new=new,
        chosen=chosen,
        anchored=bool(queue.measured),
        untouched=len(queue.untouched),
        gaps=len(gaps),
        incidents=[each.incident for each in pending if each.incident and queue.covers(each)],
        checks=sum(bool(each.after.package) == queue.where.releases for each in checks),
        cost=queue.cost,
        seconds=anchor + sum(map(queue.cost_of, chosen)) if queue.cost or not chosen else None,
        seconds_for_gaps=sum(map(queue.cost_of, gaps)),
    )


def _states(
    projects: Mapping[str, Project],
    stores: Mapping[str, Store],
    request: NightRequest,
    night: Night,
) -> dict[str, ProjectState]:
    states = {
        name: ProjectState(project, stores[name], Visit(name))
        for name, project in projects.items()
        if name == request.only or (not request.only and project.settings.stepwatch.nightly.enabled)
    }
    if not states:
        raise UsageError("No project has `nightly.enabled`. Name one with --project NAME.")
    night.visits = [state.visit for state in states.values()]
    next(iter(states.values())).clone = request.where.repo
    return states


def _pull(root: Project, stores: Mapping[str, Store], night: Night, until: float) -> None:
    try:
        with _fetching(until):
            sync.pull(root, stores)
    except CannotMeasureError as error:
        # With no history there would be no anchor, and one night would replace the whole site.
        if not _has_history(root, stores):
            raise
        night.problems[str(error)] = error.status


def _has_history(root: Project, stores: Mapping[str, Store]) -> bool:
    """More than what tonight's shards have brought."""
    histories = [store.history for store in stores.values() if store.folder.is_dir()]
    batches = [batch for each in histories for batch in each.batches]
    if any(not batch.shard and now() - batch.started > SAME_NIGHT for batch in batches):
        return True
    has_shards = any(batch.shard for batch in batches)
    return bool(histories) and (not has_shards or last_pulled(root).commit is not None)


def _survey(
    states: Mapping[str, ProjectState], request: NightRequest, until: float
) -> list[WorkQueue]:
    queues: list[WorkQueue] = []
    for number, (name, state) in enumerate(states.items()):
        project, wanted = state.project, state.project.settings.stepwatch.nightly
        options = request.options.or_patterns(wanted.bench)
        # --repo is a clone of one project, and so of the first.
        repo = None if number else request.where.repo
        # A remote that hangs must leave time for the other projects.
        share = (until - time.monotonic()) / min(len(states) - number, 3)
        with state.reporting_trouble(), _fetching(time.monotonic() + share):
            history = state.store.history
            sharded = any(b.shard and now() - b.started < SAME_NIGHT for b in history.batches)
            if sharded and not request.shard:
                state.visit.missing_shards = missing_shards(history)
            for releases in [False] * wanted.commits + [True] * wanted.releases:
                where = dataclasses.replace(request.where, repo=repo, releases=releases)
                with state.reporting_trouble():
                    queues += survey(name, project, state.store, where, options, request.shard)
            for queue in (x for x in queues if x.name == name and sharded and not request.shard):
                state.count_skips_of_shards(
                    queue.setting, [queue.ids.get(x, x) for x in queue.tips]
                )
    return queues


@contextmanager
def _fetching(until: float) -> Iterator[None]:
    try:
        with stopping_at(until):
            yield
    except OutOfTime:
        raise CannotMeasureError(
            "Fetching took too much of the budget. Check the network."
        ) from None


def _mark_the_night(states: Mapping[str, ProjectState], queues: list[WorkQueue]) -> None:
    """A night with nothing new leaves a log too, so that the site can tell it from a dead one."""
    for queue in {queue.name: queue for queue in queues}.values():
        with states[queue.name].reporting_trouble(), workbench(queue.project, queue.where) as bench:
            log = bench.new_log(queue.share)
            for each in (each for each in queues if each.name == queue.name):
                log.append(Entry(watch=each.watch()))
            if queue.project.settings.stepwatch.nightly.dependencies:
                renew_locks(queue.project)


def _report_unmatched(states: Mapping[str, ProjectState], request: NightRequest) -> None:
    """One --bench serves all projects, and need only match in some."""
    if request.options.patterns and not all(state.unmatched for state in states.values()):
        return
    for state in states.values():
        if state.unmatched:
            state.visit.problems[str(state.unmatched)] = state.unmatched.status


def _closing_seconds(states: Mapping[str, ProjectState], request: NightRequest) -> float:
    """What publishing and notifying will need, judged by how long the stores take to read."""
    start = time.monotonic()
    for state in () if request.shard else states.values():
        state.take_stock()
    reading = time.monotonic() - start
    wanted = _CLOSING_SECONDS + _CLOSING_SHARE * request.budget + _READINGS_TO_CLOSE * reading
    return min(wanted, request.budget / 3)


def _close(
    root: Project,
    projects: Mapping[str, Project],
    stores: Mapping[str, Store],
    states: Mapping[str, ProjectState],
    request: NightRequest,
    night: Night,
) -> None:
    """No step's failure keeps the others from running."""
    night.findings = {name: found for name, w in states.items() if (found := w.findings())}
    # The site is one for all projects, also those that were not visited.
    everything = {
        n: states.get(n) or ProjectState(p, stores[n], Visit(n)) for n, p in projects.items()
    }
    if shown := {name: found for name, w in everything.items() if (found := w.findings())}:
        for name, found in shown.items():
            keep_ids(found, stores[name].folder)
        with _noting_trouble(night):
            night.site = publish_findings(projects, shown, request.out).parent
    news = {visit.project: visit.news for visit in night.visits}
    skips = [f"{x.project}: {skips_in_words(x.skipped)}" for x in night.visits if x.skipped]
    remarks = [*night.remarks, *skips]
    night.notified = notify(
        root, projects, night.findings, send=request.send, remarks=remarks, news=news
    )
    if night.notified.sent or night.notified.failed:
        with _noting_trouble(night):
            sync.push(root, stores)


@contextmanager
def _noting_trouble(night: Night) -> Iterator[None]:
    try:
        yield
    except (StepwatchError, OSError) as error:
        problem = as_problem(error)
        night.problems[str(problem)] = problem.status
