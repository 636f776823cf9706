"""What the arguments of `bisect` stand for. An id names a range, a row, and often a pytest test."""

import dataclasses
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stepwatch.analysis.incidents import scope
from stepwatch.config.given import Given, project_with
from stepwatch.config.inferring import inferred_project
from stepwatch.config.locating import clone_around, find_config
from stepwatch.config.project import Project
from stepwatch.errors import UsageError
from stepwatch.jobs.bisect import BisectRequest
from stepwatch.jobs.bisect.target import Target
from stepwatch.jobs.detect import Results, keep_ids, read
from stepwatch.jobs.environments import project_of_environments
from stepwatch.jobs.triage import find_incident
from stepwatch.model.records import Row
from stepwatch.sources.git.checkout import Checkout
from stepwatch.store.importers.definitions import is_imported
from stepwatch.store.importers.node_ids import split_node_id
from stepwatch.store.series import Series
from stepwatch.store.store import Store

_ASVS_NAME = re.compile(r"(^|\.)(time|timeraw|mem|peakmem|track)_\w*$")


class _Test(NamedTuple):
    file: Path
    pattern: str
    """Matches its row, whichever folder pytest takes for its root."""


def aim(
    request: BisectRequest,
    given: Given,
    config: Path | None,
    name: str | None,
    results: Path | None,
) -> tuple[Project, BisectRequest]:
    """The project to measure, with `results` as its store, and what to follow in it."""
    where, wanted = request.where, request.target

    def project_for(benchmarks: Given) -> Project:
        project = project_with(benchmarks, config, name, where.repo, where.package, where.python)
        folder = {"results_dir": os.path.abspath(results)} if results else {}
        return dataclasses.replace(project, settings=project.settings.model_copy(update=folder))

    if isinstance(wanted, tuple):
        return project_of_environments(given, config, name, where), request
    if isinstance(wanted, Target) or ".." in wanted:
        return project_for(given), request
    if not re.fullmatch(r"[0-9a-f]{4,8}", wanted):
        raise UsageError(f"{wanted!r} is neither a range GOOD..BAD nor an incident's id.")
    is_named = bool(config or given.names_benchmarks or find_config())
    project = (
        project_for(given) if is_named else inferred_project(where.repo, where.package or name)
    )
    # As `detect` reads them with the same flags, or the id might be another.
    stands_alone = results and not (config or name)
    store = Store(results or project.results_dir)
    target, series = _look_up(wanted, Results(store, None if stands_alone else project, where.repo))

    is_foreign = is_imported(series.benchmark) and not _ASVS_NAME.search(series.row.benchmark)
    options = request.options
    if is_foreign or not is_named:
        test = None if given.scripts or given.commands else _test_of(series.row, project)
        if test:
            given = dataclasses.replace(given, tests=given.tests or [os.path.relpath(test.file)])
            options = options.or_patterns([test.pattern])
        elif not is_named:
            raise UsageError(
                f"There is no config here, and no test that is {series.row.label}. Go to the "
                "project's clone, or add the --script, --command or --pytest that measures it."
            )
        if given.names_benchmarks:  # They need not name the row as the store does.
            target = dataclasses.replace(target, row=None)
    return project_for(given), dataclasses.replace(request, target=target, options=options)


def _look_up(name: str, results: Results) -> tuple[Target, Series]:
    reading, incident = read(results), None
    if benchmarks := scope.of_id(name, reading.remembered.identities):
        with suppress(UsageError):  # Why it is gone takes all the benchmarks to say.
            incident = find_incident(reading.judge(benchmarks), name)
    if not incident:
        findings = reading.judge()
        incident = find_incident(findings, name)
        keep_ids(findings, results.store.folder)
    lead = incident.lead
    return Target.of(incident, lead, results.store.history.locks), (lead.now or lead).series


def _test_of(row: Row, project: Project) -> _Test | None:
    """The pytest test that a row is named after: that of the longest path which begins its name."""
    if _ASVS_NAME.search(row.benchmark) or not (top := clone_around(project.work_tree)):
        return None
    files = [name for name in Checkout(top).files(top) if name.endswith(".py")]
    modules = {name: "." + split_node_id(f"{name}::")[0] for name in files}
    parts = row.benchmark.split(".")
    for length in reversed(range(1, len(parts))):
        module = f".{'.'.join(parts[:length])}."
        if found := [name for name in files if modules[name].endswith(module)]:
            label = row._replace(benchmark=".".join(parts[length - 1 :])).label
            return _Test(top / min(found, key=len), rf"(^|\.){re.escape(label)}$")
    return None
