"""After a bisection: check an incident's other rows against the culprit that was found."""

import dataclasses
from collections.abc import Iterator

from stepwatch.analysis.detect.rules import Rules
from stepwatch.analysis.incidents import scope
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.config.project import Project
from stepwatch.errors import StepwatchError, as_problem
from stepwatch.jobs.checks import check
from stepwatch.jobs.checks.due import of_culprit
from stepwatch.jobs.detect import Results, keep_new_ids, read
from stepwatch.jobs.workbench import Where
from stepwatch.measure.deadline import Budget, OutOfTime
from stepwatch.measure.machine import machine_name
from stepwatch.measure.options import Options
from stepwatch.model.culprits import Bisection
from stepwatch.report import wording
from stepwatch.store.history import Setting
from stepwatch.store.store import Store


def check_other_rows(
    project: Project, bisection: Bisection, options: Options, where: Where, budget: Budget
) -> Iterator[str]:
    """Yields a note for each incident that was split off."""
    store, setting = Store(project.results_dir), Setting(machine_name(where.machine), bisection.env)
    results = Results(store, project, where.repo)
    reading = read(results)
    known, timeline = reading.remembered.identities, reading.timeline
    rules = Rules(project, timeline)
    benchmarks = scope.of_culprits(bisection, known.values(), reading.table, timeline, rules)
    findings = reading.judge(benchmarks)
    traced = [each for each in findings.incidents if each.culprit in bisection.culprits]
    requests = [request for each in traced for request in of_culprit(each, findings, setting)]
    if not requests:
        return
    keep_new_ids(traced, findings, store.folder)
    options = dataclasses.replace(options, patterns=(), row=None)
    try:
        for done, request in enumerate(requests):
            check(project, request, options, where, budget.left / (len(requests) - done), store)
    except OutOfTime:
        yield "No time was left to check the incident's other rows against it."
    except StepwatchError as error:
        yield f"The incident's other rows could not be checked against it: {as_problem(error)}"
    store.refresh()
    findings, wholes = read(results).judge(benchmarks), {each.id for each in traced}
    parts = [x for x in findings.incidents if x.split_from in wholes and x.id not in known]
    keep_new_ids(parts, findings, store.folder)
    yield from (_note(each) for each in parts if each.culprit not in bisection.culprits)


def _note(incident: Incident) -> str:
    rows = wording.some_of(wording.row_label(change) for change in incident.changes)
    return f"It does not explain {rows}. `stepwatch bisect {incident.id}` looks for that cause."
