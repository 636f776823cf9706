"""`stepwatch compare`: measure two revisions side by side, and judge."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path

from stepwatch.config.project import Project
from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.jobs.explain import explain_row
from stepwatch.jobs.workbench import Where, Workbench, workbench
from stepwatch.measure.comparing import MOST_PAIRS, Duel, sample_in_turn
from stepwatch.measure.growing import growth_duels
from stepwatch.measure.options import Options
from stepwatch.measure.sampler import Sampler, Subject
from stepwatch.model import Environment, Revision
from stepwatch.report.comparison import Comparison
from stepwatch.sources.clones import open_repository
from stepwatch.sources.git import Repository
from stepwatch.sources.worktree import snapshot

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


def compare(project: Project, request: CompareRequest) -> Comparison:
    with workbench(project, request.where) as bench:
        repository = None
        if request.where.releases:
            comparison = Comparison(*_releases(bench, request))
        else:
            repository, comparison = _commits(bench, request)
        seconds_left = request.budget
        for done, environment in enumerate(bench.environments):
            with bench.executor(environment, repository, request.options) as executor:
                sampler = Sampler(executor, request.options, environment.name)
                share = seconds_left / (len(bench.environments) - done)
                seconds_left -= _compare_in(bench, sampler, request, comparison, share)
                comparison.measurements += sampler.rounds
    if all(duel.skipped is not None for duel in comparison.duels):
        raise CannotMeasureError(f"Every benchmark was skipped: {comparison.duels[0].skipped}")
    return comparison


def _compare_in(
    bench: Workbench,
    sampler: Sampler,
    request: CompareRequest,
    comparison: Comparison,
    seconds: float,
) -> float:
    """Returns the seconds spent on sampling. Builds do not count."""
    before, after = comparison.before, comparison.after
    sides = Subject(before), Subject(after, copy=int(before.id == after.id))
    for side in sides:
        log.info("Preparing %s", side.revision.label)
        if failure := sampler.open(side).failures.get(""):
            raise CannotMeasureError(
                f"{side.revision.label} cannot be measured ({failure.cause}): {failure.message}\n"
                + "\n".join(f"    | {line}" for line in failure.output.splitlines()[-8:])
            )
    duels = duels_of(bench.project, sampler, sides)
    if not request.options.patterns:
        shared = sampler.open(sides[0]).failures.keys() & sampler.open(sides[1]).failures.keys()
        comparison.unimportable |= {name: sampler.open(sides[1]).failures[name] for name in shared}
    start = time.monotonic()
    sample_in_turn(
        sampler,
        sides,
        duels,
        deadline=start + seconds,
        most_pairs=request.options.attributes.get("max_rounds", MOST_PAIRS),
        rows_in_all=len(duels) * len(bench.environments),
    )
    spent = time.monotonic() - start
    comparison.duels += [*duels, *growth_duels(duels)]
    changed = [
        d for d in comparison.worst_first() if d in duels and d.difference and d.difference.changed
    ]
    for duel in changed[: _MOST_EXPLAINED if request.explain else 0]:
        folder = request.profiles or bench.project.profiles_dir
        costlier = duel.verdict == "slower"
        comparison.explanations[duel] = explain_row(sampler, sides, duel.row, costlier, folder)
    return spent


def duels_of(project: Project, sampler: Sampler, sides: tuple[Subject, Subject]) -> list[Duel]:
    return [
        Duel(row, sampler.benchmarks[row.benchmark], sampler.env, project.threshold(row.label))
        for row in sampler.rows(sides)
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


def _commits(bench: Workbench, request: CompareRequest) -> tuple[Repository, Comparison]:
    repository = open_repository(bench.project, request.where.repo, must_be_fresh=False)
    base, tip = repository.resolve(request.before), repository.resolve(request.after or "HEAD")
    notes = []
    if request.merge_base and repository.is_branch(request.before):
        fork = repository.merge_base(base, tip)
        if fork is None:
            notes.append("The two share no history, so their tips are compared.")
        # What the branch gained since the other forked from it is not the other's doing.
        if fork not in (None, base) and (fork != tip or request.after is None):
            assert fork
            notes.append(
                f"{request.before} has moved on, so the base is the merge base, {fork[:10]}."
            )
            base = fork
    before, after = (repository.describe([commit])[0] for commit in (base, tip))
    if request.after is None:
        repository, after = snapshot(repository, bench.scratch / "work-tree.git")
    return repository, Comparison(before, after, notes)
