"""`stepwatch bisect`: name what brought a change, and explain it."""

import dataclasses
import logging
import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace
from packaging.version import Version

from stepwatch.config.project import Project
from stepwatch.errors import StepwatchError, UsageError
from stepwatch.jobs.bisect.choosing import choose_row, choose_sizes, resumed_row, resumed_sizes
from stepwatch.jobs.bisect.concluding import Conclusion
from stepwatch.jobs.bisect.explaining import explain_findings
from stepwatch.jobs.bisect.other_rows import check_other_rows
from stepwatch.jobs.bisect.packages import PackageLine
from stepwatch.jobs.bisect.target import Target
from stepwatch.jobs.bisect.tracing import Line, Tracer
from stepwatch.jobs.bisect.upstream import Upstreams
from stepwatch.jobs.compare import comparisons_of, one_release
from stepwatch.jobs.environments import as_revision, sides_of
from stepwatch.jobs.explain.patches import check_patch_file
from stepwatch.jobs.workbench import Where, Workbench, workbench
from stepwatch.measure.backlog import suite_inputs
from stepwatch.measure.bisector import Bisector
from stepwatch.measure.comparing import Sides
from stepwatch.measure.deadline import Budget
from stepwatch.measure.opening import Subject
from stepwatch.measure.options import Options
from stepwatch.measure.sampler import Sampler
from stepwatch.measure.size_sweep import SizeSweep
from stepwatch.measure.turns import Turn
from stepwatch.model.culprits import Bisection, Trial
from stepwatch.model.records import VALUE, Environment, Lock, Revision, Row, digest
from stepwatch.sources.git.clones import open_repository, repository_at_hand
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.git.selection import commits_between
from stepwatch.stats.growth.exponents import GROWTH
from stepwatch.stats.growth.growth_change import THRESHOLD
from stepwatch.store.asv.deriving import derive_asv_files
from stepwatch.store.log import Entry
from stepwatch.store.recorder import Recorder
from stepwatch.store.store import Store

log = logging.getLogger(__name__)

_LEFT_FOR_LATER, _SECONDS_FOR_A_LAST_LOOK = 0.25, 12


@dataclass(frozen=True)
class BisectRequest:
    target: str | tuple[str, str] | Target
    """GOOD..BAD as the user wrote it, or two environments. `aim` makes a `Target` of an id."""
    options: Options
    where: Where
    budget: float
    metric: str = VALUE
    profiles: Path | None = None
    patch: Path | None = None
    latest: float = math.inf
    """A `time.monotonic` value at which the caller cuts all work off."""


class Interrupted(KeyboardInterrupt):
    """It carries what was confirmed until then."""

    def __init__(self, bisection: Bisection) -> None:
        self.bisection = bisection


def bisect_and_check(project: Project, request: BisectRequest) -> Bisection:
    """As the command does. A night checks the other rows in its own time."""
    check_patch_file(request.patch)
    budget = Budget(time.monotonic() + request.budget)
    options = dataclasses.replace(request.options, whole_seconds=request.budget)
    bisection = bisect(project, dataclasses.replace(request, options=options))
    if not bisection.culprits or bisection.of_environments:
        return bisection
    try:
        notes = [*check_other_rows(project, bisection, request.options, request.where, budget)]
    except KeyboardInterrupt:
        raise Interrupted(bisection) from None
    return replace(bisection, notes=(*bisection.notes, *notes))


def bisect(project: Project, request: BisectRequest, store: Store | None = None) -> Bisection:
    target = request.target
    if isinstance(target, Target):
        request = _following(target, request)
    where = request.where
    with workbench(project, where) as bench:
        if not project.has_code:
            repository = None
        elif where.releases and not where.repo:
            repository = repository_at_hand(project)
        else:
            repository = open_repository(project, where.repo, must_be_fresh=False)
        store = store or Store(project.results_dir, bench.machine)
        store.refresh()  # Another command may have measured while this one waited.
        recorder = Recorder(bench.new_log(), store)
        job = _Bisect(bench, request, bench.scratch_copy(repository), recorder)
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


def _ends(target: str | tuple[str, str] | Target) -> tuple[str, str]:
    if isinstance(target, tuple):
        return target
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
        request, bench = self.request, self.bench
        ends, revisions = self._line(environment, notes)
        sides = self._sides(revisions)
        name, earlier = self._resumed(environment, sides)
        with ExitStack() as opened:
            sampler = opened.enter_context(
                bench.sampler(environment, self.repository, request.options)
            )
            log.info("Preparing %s and %s", *(end.label for end in ends))
            deadline = time.monotonic() + request.budget
            line = self._line_to_search(sampler, sides, revisions, notes)
            subjects = line.subjects if isinstance(line, PackageLine) else line
            sides = sides if isinstance(line, PackageLine) else (subjects[0], subjects[-1])
            branch = bench.branch_finder(self.repository)(ends[1].id)
            row, sweep = self._choose(sampler, sides, earlier, branch, notes)
            threshold = THRESHOLD if sweep else bench.project.threshold(row.label, branch)
            aim = name, row, request.metric, threshold, request.options.pairs(), deadline
            bisector = Bisector(sampler, self.recorder, *aim, [*earlier], sweep, self.repository)
            repo = None if bench.project.has_code else request.where.repo
            upstreams = Upstreams(bench, environment, request.options, repo, opened, notes)
            tracer = Tracer(bisector, notes, upstreams)
            tracer.other_rounds = sum(len(trial.rounds) for trial in earlier)
            conclusion = Conclusion(tracer, environment, ends, not bench.project.has_code)
            try:
                self._trace_and_explain(tracer, line)
            except StepwatchError:
                # Once the cause is mended, what was seen before would only mislead.
                self.recorder.record(Entry(abandoned=name))
                raise
            except KeyboardInterrupt:
                if not tracer.findings:
                    raise
                raise Interrupted(conclusion.stored(request.patch, is_interrupted=True)) from None
            return conclusion.stored(request.patch)

    def _trace_and_explain(self, tracer: Tracer, line: Line) -> None:
        """The main answer comes first. Lesser steps, and those that cancel, are sought after."""
        request, bisector = self.request, tracer.bisector
        explainer = self.bench.explainer(request.profiles, request.budget, request.latest)
        judges_memory = self._judges_memory and not self._locks
        last_look = 0 if isinstance(line, PackageLine) else _SECONDS_FOR_A_LAST_LOOK
        for leeway, seconds in ((_LEFT_FOR_LATER, 0), (0, last_look)):
            tracer.trace(line, judges_memory=judges_memory, leeway=leeway, thorough_for=seconds)
            start, rounds = time.monotonic(), bisector.sampler.rounds
            explain_findings(tracer.findings, explainer)
            bisector.deadline += time.monotonic() - start
            tracer.other_rounds -= bisector.sampler.rounds - rounds

    @property
    def _locks(self) -> tuple[Lock, Lock] | None:
        return self.request.target.locks if isinstance(self.request.target, Target) else None

    def _sides(self, line: Sequence[Subject]) -> Sides:
        if not self._locks:
            return line[0], line[-1]
        old, new = (Subject(line[-1].revision, lock.packages) for lock in self._locks)
        return old, new

    def _resumed(self, environment: Environment, sides: Sides) -> tuple[str, list[Trial]]:
        """Return the bisection's name, and the trials that it already has."""
        request, project, options = self.request, self.bench.project, self.request.options
        wanted = options.row or [pattern.pattern for pattern in options.patterns]
        asked = (wanted, options.attributes, request.metric, [side.key for side in sides])
        # Flags name other benchmarks from one command to the next.
        given = [suite_inputs(project)] if project.given_in else []
        name = digest((self.bench.machine, environment.name, asked, *given))
        unfinished = self.recorder.store.history.unfinished
        earlier = [] if options.again else unfinished.get(name, [])[:]
        if earlier:
            turns = {round.turn for trial in earlier for round in trial.rounds.values()}
            log.info("Resuming after %d turns", len(turns))
        elif name in unfinished:
            self.recorder.record(Entry(abandoned=name))
        return name, earlier

    def _line_to_search(
        self, sampler: Sampler, sides: Sides, revisions: list[Subject], notes: list[str]
    ) -> Line:
        if sides[0].packages != sides[1].packages:
            sampler.rows(sides)
            return PackageLine(sampler, sides, sides[1].revision)
        if not self.bench.project.has_code:
            raise UsageError(f"{sides[0].label} and {sides[1].label} have the same packages.")
        rows, repository = sampler.rows(sides), self.repository
        if self.request.where.releases or not repository:
            return revisions
        good = repository.describe([repository.resolve(_ends(self.request.target)[0])])[0]
        if good.id == revisions[0].revision.id:
            return revisions
        # A merge base that fails must not turn the search into one for its repair.
        trials = sampler.take([Turn(row, (revisions[0],), rough=True) for row in rows[:1]])
        if any(round.samples for _, rounds in trials for round in rounds.values()):
            return revisions
        notes.append(f"That cannot be measured, so the search begins at {good.label} after all.")
        return [Subject(good), *revisions]

    def _line(
        self, environment: Environment, notes: list[str]
    ) -> tuple[tuple[Revision, Revision], list[Subject]]:
        """Return the two ends as the result names them, and all that lies from one to the other."""
        good, bad = _ends(self.request.target)
        if not self.bench.project.has_code:
            sides = sides_of(self.bench, environment, good, bad)
            return (as_revision(good), as_revision(bad)), [*sides]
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
        return (line[0], line[-1]), [Subject(revision) for revision in line]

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
