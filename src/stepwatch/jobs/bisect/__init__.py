"""`stepwatch bisect`: name what brought a change, and explain it."""

import dataclasses
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace
from packaging.version import Version

from stepwatch.config.project import Project
from stepwatch.errors import StepwatchError, UsageError
from stepwatch.jobs.bisect.choosing import choose_row, choose_sizes, resumed_row, resumed_sizes
from stepwatch.jobs.bisect.other_rows import check_other_rows
from stepwatch.jobs.bisect.target import Target
from stepwatch.jobs.bisect.tracing import Tracer
from stepwatch.jobs.compare import comparisons_of, one_release
from stepwatch.jobs.workbench import Where, Workbench, workbench
from stepwatch.measure.backlog import suite_inputs
from stepwatch.measure.bisector import Bisector
from stepwatch.measure.comparing import Sides
from stepwatch.measure.deadline import Budget
from stepwatch.measure.opening import Subject
from stepwatch.measure.options import Options
from stepwatch.measure.sampler import Sampler
from stepwatch.measure.size_sweep import SizeSweep
from stepwatch.model.culprits import Bisection, Trial
from stepwatch.model.records import VALUE, Environment, Row, digest
from stepwatch.report.wording import counter_moved
from stepwatch.sources.git.clones import open_repository, repository_at_hand
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.git.selection import commits_between
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.stats.growth.growth_change import THRESHOLD
from stepwatch.store.asv.deriving import derive_asv_files
from stepwatch.store.log import Entry, Suite, now
from stepwatch.store.recorder import Recorder
from stepwatch.store.store import Store
from stepwatch.verdicts.memory import confirmed_rise

log = logging.getLogger(__name__)

_FLAKY_NAMED = 3


@dataclass(frozen=True)
class BisectRequest:
    target: str | Target
    """GOOD..BAD, as the user wrote it. `aim` turns the id of an incident into a `Target`."""
    options: Options
    where: Where
    budget: float
    metric: str = VALUE
    profiles: Path | None = None


def bisect_and_check(project: Project, request: BisectRequest) -> Bisection:
    """As the command does. A night checks the other rows in its own time."""
    budget = Budget(time.monotonic() + request.budget)
    bisection = bisect(project, request)
    if not bisection.culprits:
        return bisection
    notes = check_other_rows(project, bisection, request.options, request.where, budget)
    return replace(bisection, notes=(*bisection.notes, *notes))


def bisect(project: Project, request: BisectRequest, store: Store | None = None) -> Bisection:
    target = request.target
    if isinstance(target, Target):
        request = _following(target, request)
    where = request.where
    with workbench(project, where) as bench:
        if where.releases and not where.repo:
            repository = repository_at_hand(project)
        else:
            repository = open_repository(project, where.repo, must_be_fresh=False)
        store = store or Store(project.results_dir, bench.machine)
        store.refresh()  # Another command may have measured while this one waited.
        recorder = Recorder(bench.new_log(), store)
        job = _Bisect(bench, request, repository, recorder)
        env = target.env if isinstance(target, Target) else None
        named = [each for each in bench.environments if each.name == env]
        notes: list[str] = []
        try:
            for environment in named or bench.usable_environments(notes):
                bisection = job.bisect_in(environment, [*notes])
                if bisection.verdict != "none":
                    break
        finally:
            derive_asv_files(store, recorder.log, ())
    return bisection


def _following(target: Target, request: BisectRequest) -> BisectRequest:
    """--bench and --metric go before what the target says."""
    options, package = request.options, target.bad.package
    same_row = request.metric == VALUE and target.row and options.selects(target.row)
    return dataclasses.replace(
        request,
        target=target,
        metric=target.metric if same_row else request.metric,
        options=options if options.patterns else dataclasses.replace(options, row=target.row),
        where=dataclasses.replace(request.where, releases=bool(package), package=package),
    )


def _ends(target: str | Target) -> tuple[str, str]:
    if isinstance(target, Target):
        return target.good.name, target.bad.name
    good, _, bad = target.partition("..")
    if not good or bad.startswith("."):
        raise UsageError(f"{target!r} is no range. Write GOOD..BAD, with two dots.")
    return good, bad


@dataclass
class _Bisect:
    bench: Workbench
    request: BisectRequest
    repository: Repository | None
    recorder: Recorder

    @property
    def _judges_memory(self) -> bool:
        return self.bench.project.settings.stepwatch.memory and self.request.metric == VALUE

    def bisect_in(self, environment: Environment, notes: list[str]) -> Bisection:
        request, project = self.request, self.bench.project
        line = self._line(environment, notes)
        ends = line[0], line[-1]
        wanted = request.options.row or [pattern.pattern for pattern in request.options.patterns]
        locks = request.target.locks if isinstance(request.target, Target) else None
        sides = ends
        if locks:
            sides = (
                Subject(ends[1].revision, locks[0].packages),
                Subject(ends[1].revision, locks[1].packages),
            )
        asked = (wanted, request.options.attributes, request.metric, [side.key for side in sides])
        # Flags name other benchmarks from one command to the next.
        given = [suite_inputs(project)] if project.given_in else []
        name = digest((self.bench.machine, environment.name, asked, *given))
        earlier = (
            [] if request.options.again else self.recorder.store.history.unfinished.get(name, [])[:]
        )
        if earlier:
            turns = {round.turn for trial in earlier for round in trial.rounds.values()}
            log.info("Resuming after %d turns", len(turns))
        elif name in self.recorder.store.history.unfinished:
            self.recorder.record(Entry(abandoned=name))

        with self.bench.sampler(environment, self.repository, request.options) as sampler:
            log.info("Preparing %s and %s", *(end.revision.label for end in ends))
            deadline = time.monotonic() + request.budget
            sampler.rows(sides)
            branch = self.bench.branch_finder(self.repository)(ends[1].revision.id)
            row, sweep = self._choose(sampler, sides, earlier, branch, notes)
            threshold = THRESHOLD if sweep else project.threshold(row.label, branch)
            bisector = Bisector(
                sampler,
                self.recorder,
                name,
                row,
                request.metric,
                threshold,
                request.options.pairs(),
                deadline,
                earlier,
                sweep,
                self.repository,
            )
            explainer = self.bench.explainer(request.profiles)
            tracer = Tracer(bisector, self.repository, explainer, notes)
            try:
                by_package = tracer.packages(ends[1].revision, *locks) if locks else None
                searched = by_package or bisector.search(line, judges_memory=self._judges_memory)
            except StepwatchError:
                # Once the cause is mended, what was seen before would only mislead.
                self.recorder.record(Entry(abandoned=name))
                raise
            notes += list(searched.flaky())[:_FLAKY_NAMED]
            culprits = tuple(tracer.culprits(searched))
            used = (sampler.footprint(row, side.key) for side in sides)
            if any(not x.packages for x in culprits) and all(x and x.foreign for x in used):
                notes.append(
                    f"{row.label} runs none of the project's code. Look for a setting of the whole "
                    "process, such as its number of threads."
                )
            if (peak := confirmed_rise(searched.peaks)) and (levels := searched.peaks[peak].levels):
                notes.append(
                    f"Between the ends, {counter_moved(peak, *levels)} too. "
                    f"Add --metric {peak} to follow that."
                )

        # What is left to do within the largest step, or else in the whole range.
        left = tracer.unfinished.get(culprits[0].after.id, searched) if culprits else searched
        stopped = [x.progress for x in (searched, *tracer.inner) if not x.progress.settled]
        if any(each.at_limit for each in stopped):
            notes.append("max_rounds allows too few pairs to go on.")
        verdict = searched.progress.outcome
        if left is not searched:
            verdict = "inconclusive"
        elif culprits:
            verdict = "found" if culprits[0].is_single else "range"
        elif searched.progress.steps:  # They were all steps of an overhead.
            verdict = "none" if searched.progress.settled else "inconclusive"
        bisection = Bisection(
            id=name,
            env=environment.name,
            row=row,
            benchmark=sampler.benchmarks[row.benchmark],
            metric=bisector.metric,
            good=ends[0].revision,
            bad=ends[1].revision,
            verdict=verdict,
            finished=now(),
            complete=not stopped,
            out_of_time=not all(each.at_limit for each in stopped),
            measurements=sampler.rounds + sum(len(trial.rounds) for trial in earlier),
            ends=searched.ends,
            culprits=culprits,
            candidates=left.candidates,
            unexplained=searched.unexplained,
            notes=tuple(notes),
            of_packages=by_package is not None,
            favourite=left.favourite,
            calls_jump=left.calls_jump,
            threshold=bisector.threshold,
        )
        self._store(bisection, environment, tracer)
        return bisection

    def _line(self, environment: Environment, notes: list[str]) -> list[Subject]:
        good, bad = _ends(self.request.target)
        if self.request.where.releases:
            first = one_release(self.bench, environment, good)
            last = [one_release(self.bench, environment, bad)] if bad else []
            if last and Version(last[0].name) <= Version(first.name):
                raise UsageError(f"{bad} does not follow {good}. Write the range as OLDER..NEWER.")
            later = self.bench.releases(environment, f"{good}..{bad}")
            line = [first, *dict.fromkeys([*later, *last])]
        else:
            assert self.repository
            ends = [self.repository.resolve(name) for name in (good, bad or "HEAD")]
            line = commits_between(self.repository, *ends, notes=notes)
            if len(line) < 2:
                raise UsageError(
                    f"The range {good}..{bad} holds no commit. Write it as OLDER..NEWER."
                )
        for note in notes:
            log.info("%s", note)
        return [Subject(revision) for revision in line]

    def _choose(
        self,
        sampler: Sampler,
        ends: Sides,
        earlier: Sequence[Trial],
        branch: str | None,
        notes: list[str],
    ) -> tuple[Row, SizeSweep | None]:
        metric, seconds = self.request.metric, self.request.budget / 2
        if metric == GROWTH:
            sizes = resumed_sizes(sampler, earlier) or choose_sizes(sampler, ends, seconds, notes)
            return sizes[max(sizes)], SizeSweep(sizes)
        comparisons = comparisons_of(self.bench.project, sampler, ends, branch)
        for each in comparisons:
            each.judges_memory, each.is_traced = self._judges_memory, bool(self.repository)
        row = resumed_row(earlier, [each.row for each in comparisons])
        row = row or choose_row(sampler, ends, self.repository, comparisons, metric, seconds, notes)
        return row, None

    def _store(self, bisection: Bisection, environment: Environment, tracer: Tracer) -> None:
        recorder, sampler = self.recorder, tracer.bisector.sampler
        recorder.declare(Entry(environment=environment))
        recorder.declare(Entry(suite=Suite(digest(bisection.benchmark), (bisection.benchmark,))))
        setting = recorder.setting(environment.name)
        for revision, rounds in tracer.proof.items():
            recorder.declare(Entry(revision=revision))
            for round in rounds:
                if round in recorder.store.rounds_of(setting, round.row, revision.id):
                    continue
                if lock := sampler.locks.get(round.lock or ""):
                    recorder.declare(Entry(lock=lock))
                recorder.record(Entry(round=round))
        recorder.record(Entry(bisection=bisection))
