"""Measure two revisions side by side to answer one question, and store the answer."""

import dataclasses
import logging
import time
from collections.abc import Iterator, Sequence

from stepwatch.config.project import Project
from stepwatch.jobs.checks.due import CheckRequest
from stepwatch.jobs.compare import comparisons_of
from stepwatch.jobs.workbench import Where, workbench
from stepwatch.measure.comparing import Sides, sample_until_decided
from stepwatch.measure.deadline import Budget
from stepwatch.measure.opening import Subject
from stepwatch.measure.options import Options
from stepwatch.measure.row_comparison import RowComparison
from stepwatch.model.checks import Check, CheckedRow
from stepwatch.model.records import VALUE
from stepwatch.sources.git.clones import open_repository
from stepwatch.store.log import Entry, now
from stepwatch.store.recorder import Recorder
from stepwatch.store.store import Store
from stepwatch.verdicts.pairing import pair_of, partners, usable_turns

log = logging.getLogger(__name__)

_PAIRS_FOR_A_KNOWN_CHANGE = 8


def check(
    project: Project,
    request: CheckRequest,
    options: Options,
    where: Where,
    seconds: float,
    store: Store,
) -> Check | None:
    """None if the environment is not configured here, or no row got a turn."""
    package, sides = request.after.package, _sides(request)
    where = dataclasses.replace(where, releases=bool(package), package=package, env=request.env)
    log.info("Comparing %s with %s", request.before.label, request.after.label)
    with workbench(project, where) as bench:
        if not bench.environments:
            return None
        repository = None if package else open_repository(project, where.repo, must_be_fresh=False)
        branch = bench.branch_finder(repository)(request.after.id)
        budget = Budget(time.monotonic() + seconds)
        with bench.sampler(bench.environments[0], repository, options, budget) as sampler:
            runnables = [each.runnable for each in sampler.open(*sides)]
            comparisons = [
                each
                for each in comparisons_of(project, sampler, sides, branch)
                if each.row.label in request.labels
            ]
            for each in comparisons:
                each.limits = options.pairs()
                # These two look for what nobody suspects yet, and so share the risk of an alarm.
                if request.question in ("baseline", "edit"):
                    each.among = len(comparisons)
                else:
                    each.pairs_for_size = _PAIRS_FOR_A_KNOWN_CHANGE
            sample_until_decided(sampler, sides, comparisons)
        if not (rows := tuple(_checked(comparisons))):
            return None
        old, new = (each.python.lock if each else None for each in runnables)
        found = Check(
            request.question,
            request.env,
            request.before,
            request.after,
            now(),
            rows,
            (old.id if old else None, new.id if new else None),
            old_packages=request.question == "standing" and request.old_lock is not None,
            packages=request.packages,
        )
        recorder = Recorder(bench.new_log(), store)
        for lock in filter(None, (old, new)):
            recorder.declare(Entry(lock=lock))
        recorder.record(Entry(check=found))
    return found


def _sides(request: CheckRequest) -> Sides:
    old = request.old_lock.packages if request.old_lock else None
    new = None
    if old is not None and request.packages:
        moved = old | {each.name: each.after for each in request.packages}
        new = {name: version for name, version in moved.items() if version}
    return Subject(request.before, old), Subject(request.after, new)


def _checked(comparisons: Sequence[RowComparison]) -> Iterator[CheckedRow]:
    for each in comparisons:
        if found := each.difference:
            numbers = found.size, found.margin, found.ratio, found.interval, found.levels
            turns = usable_turns(partners(*each.rounds), VALUE)
            loads: list[object] = [*dict.fromkeys(after.load for _, after in turns)]
            pairs = filter(None, (pair_of(*turn, VALUE) for turn in turns))
            taken = tuple((before, after, loads.index(load)) for before, after, load in pairs)
            sliced = turns[0][1].method == "slices"
            yield CheckedRow(each.row, found.verdict, found.pairs, *numbers, taken, sliced)
        elif each.turns:
            yield CheckedRow(each.row)
