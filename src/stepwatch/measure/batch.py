"""Measure revisions in one environment, a few at a time, and store each result as it arrives."""

import logging
import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import product

from stepwatch.config.project import Project
from stepwatch.errors import UsageError
from stepwatch.measure import usable_card
from stepwatch.measure.backlog import Backlog, suite_inputs
from stepwatch.measure.deadline import OutOfTime
from stepwatch.measure.open_revision import OpenRevision
from stepwatch.measure.opening import TRANSIENT, Subject
from stepwatch.measure.options import Options
from stepwatch.measure.planners.run import Plan, RowSchedule
from stepwatch.measure.sampler import Sampler
from stepwatch.measure.sharing import REVISIONS_AT_ONCE
from stepwatch.measure.turns import Turn
from stepwatch.model.footprints import Footprint, joined
from stepwatch.model.records import Attempt, Environment, Failure, Revision, Round, Row, digest
from stepwatch.sources.lineage import Lineage
from stepwatch.stats.stopping import Need
from stepwatch.store.costs import RecentRounds
from stepwatch.store.history import Setting
from stepwatch.store.log import Entry, Settled, Suite
from stepwatch.store.recorder import Failed, Recorder

log = logging.getLogger(__name__)

_ALLOWANCES = (2, 8, 32, math.inf)
"""Seconds of extra rounds for one comparison. The cheap ones are served first."""


class BatchMeasurer:
    def __init__(
        self,
        project: Project,
        environment: Environment,
        sampler: Sampler,
        options: Options,
        recorder: Recorder,
        branch_of: Callable[[str], str | None],
    ) -> None:
        self._project = project
        self._environment = environment
        self._sampler = sampler
        self._branch_of = branch_of
        self._options = options
        self._recorder = recorder
        self._tally = recorder.tally
        self._setting = Setting(recorder.log.batch.machine, environment.name)
        self._inputs = suite_inputs(project)
        self._backlog = Backlog(recorder.store, self._setting, options, self._inputs)
        self._recent = RecentRounds(recorder.store, self._setting)
        self._last_rounds: dict[Row, Round] = {}
        self._extra_seconds = options.extra_seconds
        self._reported: set[tuple[str, str]] = set()
        self._attempted: set[str] = set()
        self._bridging: set[tuple[Row, str]] = set()
        self._opened: dict[str, OpenRevision] = {}
        self._known: Mapping[str, Revision] = {}
        self.footprints: dict[Row, Footprint] = {}
        """All that each row was seen to use, at any revision of this batch."""

    def measure(
        self, wanted: Sequence[Revision], known: Mapping[str, Revision], lineage: Lineage
    ) -> None:
        """`known` holds `wanted` and every revision that could serve as an anchor."""
        self._known = known
        done = {each.id: each for each in wanted if self._backlog.is_done(each.id)}
        self._tally.already_measured |= done
        lacking = {revision.id for revision in wanted} - done.keys()
        queue = [known[name] for name in lineage.in_order() if name in lacking]
        for start in range(0, len(queue), REVISIONS_AT_ONCE):
            group, later = queue[start:][:REVISIONS_AT_ONCE], queue[start + REVISIONS_AT_ONCE :]
            span = " to ".join(dict.fromkeys([group[0].label, group[-1].label]))
            log.info("Measuring %s (%d of %d revisions)", span, start + len(group), len(queue))
            opened = self._open(*group)
            if start == 0 and not done:
                self._check_selection(opened, queue[-1])
            self._measure_group(opened, {revision.id for revision in later}, lineage)
            # The last of one group anchors the next.
            self._sampler.keep_only({group[-1].id})
            self._attempted &= {group[-1].id}

    def _open(self, *revisions: Revision) -> list[OpenRevision]:
        opened = self._sampler.open(*map(Subject, revisions))
        self._opened.update((each.revision.id, each) for each in opened)
        return opened

    def _check_selection(self, group: Sequence[OpenRevision], newest: Revision) -> None:
        def answers(opened: OpenRevision) -> bool:
            return bool(opened.failures or self._options.rows_of(opened.benchmarks.values()))

        if any(map(answers, group)) or answers(self._open(newest)[0]):
            return
        names = list(self._open(newest)[0].benchmarks)
        if not names and self._project.settings.stepwatch.pytest:
            raise self._options.no_match(names)
        if not names:
            raise UsageError(
                f"No benchmark in {self._project.benchmark_dir}. Their names must begin with "
                "time_, timeraw_, mem_, peakmem_ or track_."
            )
        raise self._options.no_match(names)

    def _measure_group(
        self, group: Sequence[OpenRevision], upcoming: set[str], lineage: Lineage
    ) -> None:
        owed: dict[Row, dict[str, int]] = {}
        for opened in group:
            revision, suite = opened.revision, opened.benchmarks.values()
            attempt = self._record_attempt(opened, anchor=False)
            for module, failure in self._backlog.failures(attempt, suite).items():
                self._report(revision, module, failure)
            lacking = self._backlog.owed(attempt, suite)
            for row, rounds in lacking.items():
                owed.setdefault(row, {})[revision.id] = rounds
            tallied = (
                self._tally.measured
                if lacking or attempt.failures
                else self._tally.already_measured
            )
            tallied[revision.id] = revision
            self._tally.suite |= opened.benchmarks

        self._try_partners_of_unimportable(group, lineage)
        schedules = [self._schedule(row, owed[row], upcoming, lineage) for row in sorted(owed)]
        if math.isfinite(self._options.deadline):
            # Or a budget that is always too short would never reach the last rows.
            schedules.sort(key=lambda each: each.last_round.started if each.last_round else 0)
        self._take_turns(schedules)

        self._settle(group, owed)
        if owed and not any(opened.imported for opened in group):
            log.warning(
                "No benchmark was seen to import the revision's code. If they should, check "
                "`source_dirs` or `install_command`."
            )

    def _settle(self, group: Sequence[OpenRevision], rows: Collection[Row]) -> None:
        for revision in (opened.revision.id for opened in group):
            used = self._footprints_at(revision, rows)
            foreign = tuple(row for row, each in used.items() if each.foreign)
            self._recorder.record(Entry(settled=Settled(revision, self._setting.env, foreign)))
        for revision in self._attempted:
            for row, footprint in self._footprints_at(revision, rows).items():
                known = self.footprints.get(row, footprint)
                self.footprints[row] = known if known == footprint else joined([known, footprint])

    def _footprints_at(self, revision: str, rows: Collection[Row]) -> dict[Row, Footprint]:
        return {row: found for row in rows if (found := self._sampler.footprint(row, revision))}

    def _try_partners_of_unimportable(
        self, group: Sequence[OpenRevision], lineage: Lineage
    ) -> None:
        """Rows that do not import take no turn, so no anchor would show that the machine works."""
        store, setting = self._recorder.store, self._setting
        known = store.index(setting).rows(setting) if any(x.failures for x in group) else ()
        for opened in group:
            attempt = Attempt(opened.revision.id, setting.env, 0, "", failures=opened.failures)
            hit = (x for x in known if attempt.failure_of(x.benchmark) and self._options.selects(x))
            partners = {
                lineage.nearest_before(attempt.revision, partial(store.has_value, setting, row))
                for row in hit
            }
            # Rows that have left the suite lead to older ones.
            nearest = max(filter(None, partners), key=lineage.positions.__getitem__, default=None)
            if nearest and nearest not in self._attempted:
                self._record_attempt(*self._open(self._known[nearest]), anchor=True)

    def _take_turns(self, schedules: list[RowSchedule]) -> None:
        """Row after row, so that each row's rounds are spread over the whole time."""
        active, number = schedules, 0
        while active := self._take_pass(active, self._options.deadline):
            number += 1
            log.info("Round %d done for %d of %d benchmarks", number, len(active), len(schedules))
        if any(each.is_owing for each in schedules):
            raise OutOfTime
        deadline = time.monotonic() + self._extra_seconds
        latest = min(deadline, self._options.deadline)
        # With no limit, their order does not matter, and full passes keep all cores at work.
        allowances = _ALLOWANCES if math.isfinite(latest) else [math.inf]
        for least, allowance in product((Need.SIZE, Need.LEVEL), allowances):
            active = schedules
            while active := self._take_pass(active, latest, least, allowance):
                log.info("Extra round done for %d in doubt", len(active), extra=TRANSIENT)
        self._extra_seconds = deadline - time.monotonic()

    def _take_pass(
        self,
        schedules: Sequence[RowSchedule],
        deadline: float,
        least: Need | None = None,
        allowance: float = math.inf,
    ) -> list[RowSchedule]:
        """A turn for each row that wants one. Returns those that got it."""
        if time.monotonic() >= deadline:
            return []
        plans = {
            each.row: (each, plan) for each in schedules if (plan := each.plan(least, allowance))
        }
        if not plans:
            return []
        self._sampler.renew_imports(max(plan.renewal for _, plan in plans.values()))
        turns = [turn for each in plans.values() for turn in self._turns(*each, deadline)]
        if len(turns) == 1:
            schedule, plan = plans[turns[0].row]
            for _ in range(1, self._sampler.lanes_for(schedule.row, plan.room)):
                turns += self._turns(schedule, plan._replace(recount=()), deadline)
        served = set()
        for turn, rounds in self._sampler.take(turns):
            served.add(turn.row)
            for round in rounds.values():
                self._record(plans[turn.row][0].accept(round))
        return [each for each in schedules if each.row in served]

    def _turns(self, schedule: RowSchedule, plan: Plan, deadline: float) -> Iterator[Turn]:
        """None is begun that would not end in time, so that no round lacks its partner."""
        last = schedule.last_round
        seconds = last.duration - last.counting if last and last.samples else 0
        for chain in plan.chains:
            subjects = tuple(Subject(self._known[revision]) for revision in chain)
            latest = deadline - seconds * len(chain)
            yield Turn(schedule.row, subjects, plan.recount, latest, traced=chain)

    def _schedule(
        self, row: Row, owed: dict[str, int], upcoming: set[str], lineage: Lineage
    ) -> RowSchedule:
        benchmark = self._opened[next(iter(owed))].benchmarks[row.benchmark]
        has_value = partial(self._recorder.store.has_value, self._setting, row)
        across = self._anchors_across_an_edit(row, owed, lineage)
        self._bridging.update((row, revision) for revision in across)
        return RowSchedule(
            row,
            benchmark,
            owed,
            stored=partial(self._recorder.store.rounds_of, self._setting, row),
            lineage=lineage,
            planned=self._options.rounds(benchmark),
            max_rounds=self._options.max_rounds(benchmark),
            threshold_at=lambda at: self._project.threshold(row.label, self._branch_of(at)),
            has_value=lambda revision: revision in across or has_value(revision),
            last_round=self._last_rounds.get(row) or self._recent.last(row),
            upcoming=upcoming,
            is_hurried=self._extra_seconds < 2 * self._sampler.load_seconds,
            judges_memory=self._project.settings.stepwatch.memory,
        )

    def _anchors_across_an_edit(
        self, row: Row, owed: Collection[str], lineage: Lineage
    ) -> set[str]:
        """Neighbours that have no value for a row, but one from before its edit or rename."""
        store, setting = self._recorder.store, self._setting
        coverage, suite = store.coverage(setting), self._opened[next(iter(owed))].benchmarks

        def may_have_become_it(old: Row) -> bool:
            is_gone = old.benchmark == row.benchmark or old.benchmark not in suite
            return is_gone and old.params == row.params

        def is_measured(revision: str) -> bool:
            return revision in owed or bool(revision in coverage and coverage[revision].valued)

        found = {lineage.nearest_before(each, is_measured) for each in owed} - {*owed}
        lacking = (x for x in found if x and not store.has_value(setting, row, x))
        return {x for x in lacking if any(map(may_have_become_it, coverage[x].valued))}

    def _record(self, round: Round) -> None:
        if not round.samples and (round.row, round.revision) in self._bridging:
            return  # The benchmark may have been edited to follow the code, and not run before it.
        revision = self._known[round.revision]
        if revision.id not in self._attempted:
            (opened,) = self._open(revision)
            self._record_attempt(opened, anchor=True)
            if failure := opened.failures.get(""):
                log.warning("%s cannot serve as an anchor: %s", revision.label, failure.message)
        if round.launch is None and (round.anchor or not round.failure):
            return  # The revision does not offer the row.
        if lock := self._sampler.locks.get(round.lock or ""):  # It may have gained a package.
            self._recorder.declare(Entry(lock=lock))
        self._recorder.record(Entry(round=round))
        self._last_rounds[round.row] = round
        self._tally.rounds += 1
        self._tally.rows.add((self._setting, round.row))
        if round.anchor and revision.id not in self._tally.measured:
            self._tally.anchors[revision.id] = revision
        if round.failure:
            self._report(revision, round.row.label, round.failure)
        elif round.skipped is not None and not round.anchor:
            self._tally.skipped[round.row.label] = round.skipped
            problem = f"{round.skipped} {usable_card.CURE}"
            if problem.startswith(usable_card.UNUSABLE) and problem not in self._tally.obstacles:
                self._tally.obstacles.append(problem)

    def _record_attempt(self, opened: OpenRevision, *, anchor: bool) -> Attempt:
        lock = opened.runnable.python.lock if opened.runnable else None
        benchmarks = tuple(opened.benchmarks.values())
        suite = Suite(digest(benchmarks), benchmarks)
        self._recorder.declare(Entry(environment=self._environment))
        self._recorder.declare(Entry(revision=opened.revision))
        self._recorder.declare(Entry(suite=suite))
        if lock:
            self._recorder.declare(Entry(lock=lock))
        attempt = Attempt(
            revision=opened.revision.id,
            env=self._environment.name,
            started=opened.started,
            inputs=self._inputs,
            anchor=anchor,
            lock=lock.id if lock else None,
            suite=suite.id,
            duration=round(opened.duration, 4),
            failures=opened.failures,
        )
        self._recorder.record(Entry(attempt=attempt))
        self._attempted.add(opened.revision.id)
        return attempt

    def _report(self, revision: Revision, what: str, failure: Failure) -> None:
        if (revision.id, what) in self._reported:
            return
        self._reported.add((revision.id, what))
        self._tally.failures.append(Failed(revision, self._environment.name, what, failure))
        log.info("%s failed at %s (%s)", what or "Everything", revision.label, failure.cause)
