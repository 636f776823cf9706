"""The measuring of one night, in the order of its worth, under one deadline."""

import dataclasses
import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from statistics import fmean

from stepwatch.analysis.findings import Findings
from stepwatch.errors import StepwatchError, as_problem
from stepwatch.jobs.bisect import BisectRequest, bisect
from stepwatch.jobs.nightly import followups
from stepwatch.jobs.nightly.checking import Checker
from stepwatch.jobs.nightly.followups import Followup
from stepwatch.jobs.nightly.project_state import ProjectState
from stepwatch.jobs.nightly.sifting import Wanted, unplaced
from stepwatch.jobs.nightly.work_queue import OPENINGS_TO_BEGIN, WorkQueue
from stepwatch.jobs.run import run
from stepwatch.jobs.workbench import workbench
from stepwatch.measure.deadline import OutOfTime, stopping_at
from stepwatch.measure.planners.revisions import spread_over
from stepwatch.measure.sharing import REVISIONS_AT_ONCE
from stepwatch.model.checks import Question
from stepwatch.sources.git.selection import Selection
from stepwatch.store.log import Entry, Passed
from stepwatch.store.recorder import Recorder

log = logging.getLogger(__name__)

NEW_SHARE = 0.5
"""Of the time, for what is new. The rest is kept for following up."""
_DOUBTS_SHARE = 0.25
_AGAIN_SHARE = 0.3
_GAPS_SHARE = 0.6  # Of what is left, since a filled gap may bring something to follow up.
_LONGEST_BISECTION = 1800.0
_EXPLAINING_SHARE = 0.15
_KEPT_FOR_OTHERS = 0.3
_TRIES_A_NIGHT = 2
_SIFTING_SHARE, _LEAST_SIFTING = 0.2, 1.0


def affordable(queue: WorkQueue, seconds: float) -> list[str]:
    """Return the new revisions that fit beside their anchor. The tips are measured in any case."""
    queue.sift(time.monotonic() + max(seconds * _SIFTING_SHARE, _LEAST_SIFTING))
    new = queue.new
    costs = accumulate(map(queue.cost_of, new))
    fitting = sum(cost + queue.cost <= seconds for cost in costs) if queue.cost else 0
    return new[: max(len(queue.tips), fitting)]


class NightScheduler:
    def __init__(
        self, states: Mapping[str, ProjectState], queues: Sequence[WorkQueue], deadline: float
    ) -> None:
        self._states = states
        # The longest neglected first, so that a budget too short for all starves none.
        self._queues = sorted(queues, key=lambda queue: queue.last_measured)
        self._deadline = deadline
        self._seconds_for_doubts = self._left * _DOUBTS_SHARE
        self._asked: Counter[tuple[object, ...]] = Counter()
        self._tried: set[tuple[WorkQueue, str, str]] = set()
        """The commits and rows that were measured singly tonight."""
        self._checker = Checker(states, deadline)

    @property
    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def measure_new(self, share: float) -> None:
        end = time.monotonic() + self._left * share
        waiting = [queue for queue in self._queues if queue.new]
        for queue in list(self._queues):
            if queue in waiting:
                seconds = (end - time.monotonic()) / len(waiting)
                waiting.remove(queue)
            else:
                seconds = 0
            until, names = time.monotonic() + seconds, queue.tips
            with self._states[queue.name].reporting_trouble():
                # A tip that is not new may still lack a benchmark that is.
                names = list(dict.fromkeys([*names, *affordable(queue, seconds)]))
            others_wait = waiting or (not queue.share and self._alarms_wait())
            latest = self._deadline - self._left * _KEPT_FOR_OTHERS * bool(others_wait)
            for start in range(0, len(names), REVISIONS_AT_ONCE):
                if start and time.monotonic() > until:
                    break
                self._measure(
                    queue, names[start:][:REVISIONS_AT_ONCE], until, latest, new=not start
                )
            if not queue.share:
                self._pass_over(queue)

    def _pass_over(self, queue: WorkQueue) -> None:
        """Record the commits that touch no row, now that tonight's footprints are known too."""
        state = self._states[queue.name]
        with state.reporting_trouble():
            queue.wanted.clear()
            queue.sift(time.monotonic() + self._left * _SIFTING_SHARE)
            if commits := queue.untouched:
                with workbench(queue.project, queue.where) as bench:
                    passed = Passed(queue.setting.env, tuple(commits), queue.patterns)
                    Recorder(bench.new_log(), state.store).record(Entry(passed=passed))
                queue.passed.update(commits)
                state.visit.passed.update(commits)

    def measure_again(self) -> None:
        """The revisions at which the machine's trouble cost a row that has worked since."""
        for queue in (queues := list(self._queues)):
            findings = self._states[queue.name].findings()
            due = {
                each.revision.name
                for each in (findings.excused if findings else ())
                if each.has_passed and each.series.setting == queue.setting
                if queue.options.selects(each.series.row)
            }
            names = [*dict.fromkeys(x for line in queue.lines for x in reversed(line) if x in due)]
            until = time.monotonic() + self._left * _AGAIN_SHARE / len(queues)
            for start in range(0, len(names), REVISIONS_AT_ONCE):
                if time.monotonic() < until:
                    group = names[start:][:REVISIONS_AT_ONCE]
                    queue.wanted = {x: rows for x, rows in queue.wanted.items() if x not in group}
                    self._measure(queue, group, until, self._deadline, new=False)

    def follow_up(self) -> None:
        """Bisect alarms, check them, and settle doubts. Each result may change what comes next."""
        while self._left > 0:
            if self._check("edit") or self._check("culprit"):
                continue
            waiting = self._followups()
            if not (waiting and waiting[0][1].incident) and self._check("standing"):
                continue
            if waiting:
                self._follow(*waiting[0], len(waiting))
            elif not self._check("baseline"):
                return

    def _follow(self, queue: WorkQueue, followup: Followup, waiting: int) -> None:
        start, is_doubt = time.monotonic(), followup.incident is None
        seconds = min(self._left / min(waiting, 2), _LONGEST_BISECTION)
        if is_doubt:
            share = self._seconds_for_doubts / min(waiting, 2)
            seconds = min(seconds, max(share, OPENINGS_TO_BEGIN * queue.opening))
        answered = self._bisect(queue, followup, seconds)
        self._asked[queue.name, *followup.key] += 1 if answered else _TRIES_A_NIGHT
        self._seconds_for_doubts -= (time.monotonic() - start) * is_doubt

    def _check(self, question: Question) -> bool:
        return self._checker.check(question, self._queues)

    def fill_gaps(self) -> bool:
        """One group of revisions for each queue. False if none was worth beginning."""
        filled = False
        rows = {queue: self._single_rows(queue) for queue in self._queues}
        waiting = [queue for queue in self._queues if queue.gaps or rows[queue]]
        for done, queue in enumerate(waiting):
            seconds = self._left * _GAPS_SHARE / (len(waiting) - done)
            until, gaps = time.monotonic() + seconds, queue.gaps
            if not queue.cost:
                continue
            if gaps:
                cost = fmean(queue.cost_of(name) for gap in gaps for name in gap)
                chosen = spread_over(gaps, min(int(seconds / cost), REVISIONS_AT_ONCE))
            else:
                costs = accumulate(queue.cost_of(*each) for each in rows[queue].items())
                fitting = min(sum(cost <= seconds for cost in costs), REVISIONS_AT_ONCE)
                chosen = [*rows[queue]][:fitting]
                queue.wanted |= {name: rows[queue][name] for name in chosen}
                self._tried.update((queue, x, row) for x in chosen for row in rows[queue][x])
            if chosen:
                self._measure(queue, chosen, until, self._deadline, new=False)
                filled |= not queue.measured.isdisjoint(chosen)
        return filled

    def _single_rows(self, queue: WorkQueue) -> Wanted:
        """Return the single rows to measure, once the gaps are filled."""
        state = self._states[queue.name]
        if queue.gaps or not (queue.sieve and (findings := state.findings())):
            return {}
        found = unplaced(findings, state.store, queue.setting, queue.lines)
        for line in queue.lines:
            with state.reporting_trouble():
                owed = queue.sieve.overlooked(state.store, queue.setting, line, queue.working)
                found |= {name: rows | found.get(name, set()) for name, rows in owed.items()}
        wanted = {
            name: {row for row in rows & queue.working if (queue, name, row) not in self._tried}
            for name, rows in found.items()
        }
        return {name: rows for name, rows in wanted.items() if rows}

    def _measure(
        self, queue: WorkQueue, names: list[str], until: float, latest: float, *, new: bool
    ) -> None:
        """It aims to end by `until`, and is stopped at `latest`."""
        if self._left <= 0 or queue not in self._queues:
            return
        state, settings = self._states[queue.name], queue.project.settings.stepwatch
        planned = (queue.cost or 0) + sum(map(queue.cost_of, names))
        options = dataclasses.replace(
            queue.options,
            deadline=latest,
            extra_seconds=max(0, until - time.monotonic() - planned) / 2,
            only_at={name: queue.wanted[name] for name in names if name in queue.wanted},
            follow_lock=new and settings.nightly.dependencies,
        )
        shard = queue.share.shard if queue.share else None
        with state.reporting_trouble():
            selection = Selection(tuple(names))
            recorder = run(queue.project, selection, options, queue.where, shard, state.store)
            state.add(recorder.tally)
            queue.learn(state.store)
            if queue.sieve and new:
                queue.sieve.footprints |= recorder.tally.footprints
            return
        self._queues.remove(queue)

    def _alarms_wait(self) -> bool:
        return any(followup.incident for _, followup in self._followups())

    def _followups(self) -> list[tuple[WorkQueue, Followup]]:
        waiting = [
            (queue, followup)
            for queue in self._queues
            if (findings := self._states[queue.name].findings())
            for followup in self._followups_of(queue, findings)
            if self._asked[queue.name, *followup.key] < _TRIES_A_NIGHT
            and self._left > OPENINGS_TO_BEGIN * queue.opening
        ]
        return sorted(waiting, key=lambda each: (each[1].incident is None, each[1].tries))

    def _followups_of(self, queue: WorkQueue, findings: Findings) -> Iterator[Followup]:
        return filter(queue.covers, self._candidates(queue, findings))

    def _candidates(self, queue: WorkQueue, findings: Findings) -> Iterator[Followup]:
        yield from followups.open_incidents(findings, queue.setting)
        if self._seconds_for_doubts > 0:
            if queue.project.settings.stepwatch.nightly.dependencies:
                line = [queue.ids.get(name, name) for name in queue.lines[0]]
                yield from followups.new_packages(
                    self._states[queue.name].store, queue.setting, line
                )
            yield from followups.doubts(findings, queue.setting)
            yield from followups.fixes(findings, queue.setting)

    def _bisect(self, queue: WorkQueue, followup: Followup, seconds: float) -> bool:
        """False if it was cut short or failed."""
        target, state = followup.target, self._states[queue.name]
        what = target.row.label if target.row else "the new dependencies"
        log.info("Looking into %s between %s and %s", what, target.good.label, target.bad.label)
        options = dataclasses.replace(queue.options, row=target.row)
        budget = seconds * (1 - _EXPLAINING_SHARE)
        request = BisectRequest(target, options, queue.where, budget, latest=self._deadline)
        state.forget_findings()
        try:
            with stopping_at(self._deadline):
                state.visit.bisections.append(bisect(queue.project, request, state.store))
            return True
        except OutOfTime:
            state.visit.notes.append(
                f"Time ran out while looking into {what}. The next night goes on."
            )
        except (StepwatchError, OSError) as error:
            state.visit.notes.append(f"Could not look into {what}: {as_problem(error)}")
        return False
