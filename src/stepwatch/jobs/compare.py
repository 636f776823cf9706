"""`stepwatch compare`: measure two revisions side by side, and judge."""

import dataclasses
import logging
import math
import time
from dataclasses import dataclass
from pathlib import Path

from stepwatch.config.project import Project
from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.job_results.compare import CompareResult
from stepwatch.jobs.environments import as_revision, sides_of
from stepwatch.jobs.explain import Change, Explainer
from stepwatch.jobs.explain.patches import Patch, check_patch_file, write_patch
from stepwatch.jobs.workbench import Where, Workbench, workbench
from stepwatch.measure.comparing import Sides, sample_until_decided
from stepwatch.measure.coverage import coverage_of
from stepwatch.measure.deadline import Budget, OutOfTime
from stepwatch.measure.executor import has_cuda_param
from stepwatch.measure.glancing import edits_between, glance_at
from stepwatch.measure.growth_comparison import growth_comparisons
from stepwatch.measure.memory_comparison import memory_comparisons
from stepwatch.measure.open_revision import OpenRevision
from stepwatch.measure.opening import Subject
from stepwatch.measure.options import Options
from stepwatch.measure.ordinary_tests.search import TestSearch
from stepwatch.measure.row_comparison import RowComparison
from stepwatch.measure.sampler import Sampler
from stepwatch.measure.usable_card import card_problem
from stepwatch.model.package_diff import package_changes
from stepwatch.model.records import VALUE, Environment, Revision
from stepwatch.report.wording import packages_that_differ
from stepwatch.sources.git.clones import open_repository
from stepwatch.sources.git.repository import UNSHALLOW, Repository
from stepwatch.sources.git.worktree import snapshot

log = logging.getLogger(__name__)

_MOST_EXPLAINED = 3


@dataclass(frozen=True)
class CompareRequest:
    before: str
    after: str | None
    """None for the work tree."""
    options: Options
    where: Where
    budget: float
    merge_base: bool = True
    explain: bool = False
    profiles: Path | None = None
    metric: str = VALUE
    patch: Path | None = None


def compare(project: Project, request: CompareRequest) -> CompareResult:
    check_patch_file(request.patch)
    with workbench(project, request.where) as bench:
        repository = None
        if not project.has_code:
            result = CompareResult(as_revision(request.before), as_revision(request.after or ""))
        elif request.where.releases:
            result = CompareResult(*_releases(bench, request))
        else:
            repository, result = _commits(bench, request)
        repository = bench.scratch_copy(repository) if request.explain else repository
        explainer, patches = bench.explainer(request.profiles, request.budget), []
        # A proposed change is held to the thresholds of the branch that it is meant for.
        branch_of = bench.branch_finder(repository)
        branch = branch_of(result.after.id) or branch_of(result.before.id)
        seconds_left = request.budget
        environments = bench.usable_environments(result.notes)
        bench = dataclasses.replace(bench, environments=environments)
        for done, environment in enumerate(environments):
            sides = _sides(bench, environment, request, result)
            share = seconds_left / (len(environments) - done)
            budget = Budget(time.monotonic() + share)
            options = dataclasses.replace(request.options, whole_seconds=share)
            with bench.sampler(environment, repository, options, budget) as sampler:
                comparisons = _compare_in(
                    bench, sampler, sides, request, result, repository, branch
                )
                seconds_left -= share - budget.left
                budget.ends = math.inf
                result.measurements += sampler.rounds
                if request.explain:
                    patches += _explain(sampler, repository, sides, result, comparisons, explainer)
    _check_anything_was_measured(result, request.metric)
    if request.patch:
        result.notes.append(write_patch(next(iter(patches), None), request.patch))
    return result


def _compare_in(
    bench: Workbench,
    sampler: Sampler,
    sides: Sides,
    request: CompareRequest,
    result: CompareResult,
    repository: Repository | None,
    branch: str | None,
) -> list[RowComparison]:
    log.info("Preparing %s and %s", result.before.label, result.after.label)
    try:
        before, after = _opened(sampler, sides)
        edits = edits_between(sampler, sides, repository)
        if (paths := bench.project.ordinary_tests) and edits and after.runnable:
            functions = edits.functions_to_time(after.runnable.modules)
            result.tests = TestSearch(sampler, sides, functions, paths).run()
            if result.tests.nodes:
                sampler.add_tests(result.tests.nodes)
                before, after = _opened(sampler, sides)
    except OutOfTime:
        result.unloaded.append(sampler.env)
        return []
    if not request.options.patterns:
        shared = before.failures.keys() & after.failures.keys()
        result.unimportable |= {name: after.failures[name] for name in shared}
    has_rows = sampler.benchmarks or not result.tests
    comparisons = comparisons_of(bench.project, sampler, sides, branch) if has_rows else []
    judges_memory = bench.project.settings.stepwatch.memory and request.metric == VALUE
    for comparison in comparisons:
        comparison.metric, comparison.limits = request.metric, request.options.pairs()
        comparison.among = len(comparisons) * len(bench.environments)
        comparison.is_traced = True
        comparison.judges_memory = judges_memory
    glance_at(sampler, sides, comparisons, sampler.budget.left, edits)
    sample_until_decided(sampler, sides, comparisons)
    ran = not all(each.own_length for each in comparisons)
    is_given = bench.project.given_in and bench.project.has_code
    if is_given and ran and not (before.imported or after.imported):
        result.notes.append(
            "No benchmark was seen to import the project, so both ran the same code."
        )
    if any(has_cuda_param(each.row) for each in comparisons) and after.runnable:
        result.notes += filter(None, [card_problem(after.runnable)])
    derived = [*memory_comparisons(comparisons)]
    result.rows += [*comparisons, *derived]
    result.rows += growth_comparisons(comparisons) if request.metric == VALUE else ()
    if edits and after.runnable:
        measured = [each for each in result.rows if each.is_traced]
        result.coverage = coverage_of(edits, after.runnable.modules, measured)
    return [*comparisons, *derived]


def _opened(sampler: Sampler, sides: Sides) -> list[OpenRevision]:
    opened = sampler.open(*sides)
    for side, each in zip(sides, opened, strict=True):
        if failure := each.failures.get(""):
            raise CannotMeasureError(
                f"{side.label} cannot be measured ({failure.cause}): {failure.message}\n"
                + "\n".join(f"    | {line}" for line in failure.output.splitlines()[-8:])
            )
    return opened


def _sides(
    bench: Workbench, environment: Environment, request: CompareRequest, result: CompareResult
) -> Sides:
    before, after = Subject(result.before), Subject(result.after)
    if not bench.project.has_code:
        before, after = sides_of(bench, environment, request.before, request.after or "")
        changes = package_changes(before.packages or {}, after.packages or {})
        result.notes.append(packages_that_differ(changes))
    return before, after._replace(copy=int(before.key == after.key))


def _explain(
    sampler: Sampler,
    repository: Repository | None,
    sides: Sides,
    result: CompareResult,
    comparisons: list[RowComparison],
    explainer: Explainer,
) -> list[Patch]:
    """Explain the rows that changed most. An undecided row may have nothing to explain."""
    ours = (each for each in result.worst_first() if each in comparisons and not any(each.failures))
    changed, patches = [each for each in ours if each.verdict in ("slower", "faster")], []
    for comparison in changed[:_MOST_EXPLAINED]:
        levels = comparison.difference.levels if comparison.difference else None
        is_worse = comparison.verdict == "slower"
        change = Change(comparison.row, comparison.metric, is_worse, levels)
        *_, last = explainer.explain(
            sampler, repository, sides, change, sides[1] if is_worse else None
        )
        result.explanations[comparison] = last.explanation
        patches += [last.patch] if last.patch else []
    return patches


def _check_anything_was_measured(result: CompareResult, metric: str) -> None:
    if result.unloaded or result.tests or result.worst_first():
        return
    rounds = [round for each in result.rows for round in each.rounds[1] if round.samples]
    if metric != VALUE and rounds:
        offered = ", ".join([VALUE, *sorted({name for round in rounds for name in round.counters})])
        raise UsageError(f"No benchmark has the metric {metric!r}. They have: {offered}.")
    raise CannotMeasureError(f"Every benchmark was skipped: {result.rows[0].skipped}")


def comparisons_of(
    project: Project, sampler: Sampler, sides: Sides, branch: str | None
) -> list[RowComparison]:
    rows = sampler.rows(sides)
    return [
        RowComparison(row, sampler.benchmarks[row.benchmark], sampler.env, threshold)
        for row, threshold in ((row, project.threshold(row.label, branch)) for row in rows)
    ]


def one_release(bench: Workbench, environment: Environment, name: str) -> Revision:
    found = bench.releases(environment, name)
    if len(found) != 1:
        raise UsageError(f"{name!r} stands for {len(found)} releases. Name one version.")
    return found[0]


def _releases(bench: Workbench, request: CompareRequest) -> tuple[Revision, Revision]:
    if request.after is None:
        raise UsageError("With --releases, name two versions.")
    before, after = (
        one_release(bench, bench.environments[0], x) for x in (request.before, request.after)
    )
    return before, after


def _commits(bench: Workbench, request: CompareRequest) -> tuple[Repository, CompareResult]:
    repository = open_repository(bench.project, request.where.repo, must_be_fresh=False)
    base, tip = repository.resolve(request.before), repository.resolve(request.after or "HEAD")
    notes = []
    if request.merge_base and repository.is_branch(request.before):
        fork = repository.merge_base(base, tip)
        if fork is None and repository.cut_off:
            raise CannotMeasureError(
                f"The clone is too shallow to tell where {request.before} was left. {UNSHALLOW} "
                "Or take its tip, with --no-merge-base."
            )
        if fork is None:
            notes.append("The two share no history, so their tips are compared.")
        # Commits that A gained after B forked from it must not count against B.
        if fork not in (None, base) and (fork != tip or request.after is None):
            assert fork
            notes.append(
                f"{request.before} has moved on, so the base is the merge base, {fork[:10]}."
            )
            base = fork
    before, after = (repository.describe([commit])[0] for commit in (base, tip))
    if request.after is None:
        repository, after = snapshot(repository, bench.scratch / "work-tree.git")
    return repository, CompareResult(before, after, notes)
