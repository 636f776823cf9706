"""The checks of one night, within their share of its time."""

import dataclasses
import time
from collections.abc import Mapping, Sequence

from stepwatch.errors import StepwatchError, as_problem
from stepwatch.jobs.checks import check
from stepwatch.jobs.checks.due import CheckRequest, due
from stepwatch.jobs.nightly.project_state import ProjectState
from stepwatch.jobs.nightly.work_queue import OPENINGS_TO_BEGIN, WorkQueue
from stepwatch.measure.deadline import OutOfTime, stopping_at
from stepwatch.model.checks import Question
from stepwatch.model.records import Row

_SHARE = 0.25
"""Of the night, for each kind of check."""
_SHARED_AMONG = 3


class Checker:
    def __init__(self, states: Mapping[str, ProjectState], deadline: float) -> None:
        self._states, self._deadline = states, deadline
        self._seconds = (deadline - time.monotonic()) * _SHARE
        self._spent: dict[Question, float] = {}
        self._asked: dict[tuple[object, ...], set[str]] = {}

    def check(self, question: Question, queues: Sequence[WorkQueue]) -> bool:
        """Make the checks that are due. False if none was begun."""
        waiting = [(queue, each) for queue in queues for each in self._due(question, queue)]
        visited = set()
        for done, (queue, request) in enumerate(waiting):
            start, least = time.monotonic(), OPENINGS_TO_BEGIN * queue.opening
            left = self._seconds - self._spent.get(question, 0)
            if left > 0 and self._deadline - start > least:
                seconds = max(left / min(len(waiting) - done, _SHARED_AMONG), least)
                self._measure(queue, request, min(seconds, (self._deadline - start) * 0.8))
                self._spent[question] = self._seconds - left + time.monotonic() - start
                visited.add(queue.name)
        for name in visited:
            self._states[name].forget_findings()
        return bool(visited)

    def _due(self, question: Question, queue: WorkQueue) -> list[CheckRequest]:
        findings = self._states[queue.name].findings()
        requests = []
        for request in due(question, findings, queue.setting) if findings else ():
            # A release's culprit may be a commit.
            if question == "culprit" or bool(request.after.package) == queue.where.releases:
                unasked = request.labels - self._asked.get((queue.name, *request.key), set())
                if labels := frozenset(x for x in unasked if queue.options.selects(Row(x, "", ()))):
                    requests.append(dataclasses.replace(request, labels=labels))
        return requests

    def _measure(self, queue: WorkQueue, request: CheckRequest, seconds: float) -> None:
        state, key = self._states[queue.name], (queue.name, *request.key)
        if key in self._asked and self._asked[key].issuperset(request.labels):
            return  # Its commits and its releases are two queues.
        self._asked.setdefault(key, set()).update(request.labels)
        what = f"{request.before.label} with {request.after.label}"
        try:
            with stopping_at(self._deadline):
                found = check(
                    queue.project, request, queue.options, queue.where, seconds, state.store
                )
            state.visit.checks += [found] if found else []
        except OutOfTime:
            state.visit.notes.append(f"Time ran out while comparing {what}.")
        except (StepwatchError, OSError) as error:
            state.visit.notes.append(f"Could not compare {what}: {as_problem(error)}")
