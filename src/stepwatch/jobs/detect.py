"""`stepwatch detect`: read a store and find what changed. Other commands start the same way."""

import logging
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path

from stepwatch.analysis.findings import Findings, Remembered, analyse
from stepwatch.analysis.incidents.identity import known_ids
from stepwatch.analysis.incidents.incident import Incident
from stepwatch.analysis.recording import records_due
from stepwatch.analysis.timeline import Timeline
from stepwatch.config.project import Project
from stepwatch.errors import NoResultsError
from stepwatch.sources.git.clones import repository_at_hand
from stepwatch.store.history import History
from stepwatch.store.identities import (
    Identity,
    read_identities,
    read_private_identities,
    write_identities,
    write_private_identities,
)
from stepwatch.store.log import now
from stepwatch.store.notices import notices_in
from stepwatch.store.series import Table
from stepwatch.store.store import Store
from stepwatch.store.tabulating import tabulate
from stepwatch.store.triage import read_decisions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Results:
    """A store, with what says how to read it. Reading never needs the network."""

    store: Store
    project: Project | None = None
    repo: str | Path | None = None
    """A clone, or a URL that has been fetched."""

    def read(self) -> tuple[Table, Timeline]:
        project = self.project
        repository = repository_at_hand(project, str(self.repo or ""))
        table = tabulate(self.store)
        commits = any(not each.package for each in table.history.revisions.values())
        if commits and project and project.settings.repo and not repository:
            log.warning("No clone is at hand, so commits are ordered by date. See --repo PATH.")
        return table, Timeline(table, repository, project.branches if project else ["HEAD"])


@dataclass(frozen=True)
class Reading:
    """A store that has been read, and not yet judged."""

    results: Results
    table: Table
    timeline: Timeline
    remembered: Remembered

    def judge(self, benchmarks: Set[str] | None = None) -> Findings:
        """With `benchmarks`, the findings lack all others, and their ids seem to have ended."""
        project, workers = self.results.project, self.results.store.workers
        return analyse(self.table, self.timeline, project, self.remembered, workers, benchmarks)


def read(results: Results) -> Reading:
    table, timeline = results.read()
    folder = results.store.folder
    (recorded, damaged), (decisions, skipped) = read_identities(folder), read_decisions(folder)
    table.history.skipped_files += [*damaged, *skipped]
    elsewhere, notices = _ids_in(read_private_identities(folder), table), notices_in(folder)
    known = known_ids([*elsewhere, *recorded], decisions, notices)
    return Reading(results, table, timeline, Remembered(known, decisions, {x.id for x in notices}))


def detect(results: Results) -> Findings:
    return read(results).judge()


def _ids_in(identities: Iterable[Identity], table: Table) -> list[Identity]:
    """What is kept outside a store may be of results that are gone."""
    revisions, names = table.history.revisions, {x.row.benchmark for x in table.all_series()}
    return [x for x in identities if x.span[1] in revisions and not names.isdisjoint(x.benchmarks)]


def keep_ids(findings: Findings, folder: Path, *, privately: bool = False) -> None:
    """Record what each id stands for, before anyone learns of it."""
    _keep(list(records_due(findings, now())), findings, folder, privately=privately)


def keep_new_ids(incidents: Iterable[Incident], findings: Findings, folder: Path) -> None:
    """For findings of only some benchmarks, which must leave the other records alone."""
    new = {incident.id for incident in incidents} - findings.identities.keys()
    _keep([each for each in records_due(findings, now()) if each.id in new], findings, folder)


def _keep(
    changed: list[Identity], findings: Findings, folder: Path, *, privately: bool = False
) -> None:
    findings.identities.update((each.id, each) for each in changed)
    if changed and not privately:
        try:
            write_identities(folder, changed)
        except OSError as error:
            log.warning("The incidents' ids cannot be put in the store: %s", error)
            privately = True
    if changed and privately:
        try:
            write_private_identities(folder, changed)
        except OSError as error:
            log.warning("The incidents' ids cannot be kept, and so may change: %s", error)


def detect_each(
    projects: Mapping[str, Project], repo: str | None, *, must_find_any: bool
) -> dict[str, Findings]:
    """Of the projects that have results. `repo` is a clone of the first."""
    findings, lacking = {}, []
    for number, (name, project) in enumerate(projects.items()):
        try:
            findings[name] = detect(
                Results(Store(project.results_dir), project, None if number else repo)
            )
        except NoResultsError as error:
            lacking.append(error)
    if must_find_any and not findings:
        raise lacking[0]
    return findings


def warn_of_skipped_files(history: History) -> None:
    for file in history.skipped_files:
        log.warning("Could not read all of %s: %s", file.path, file.reason)
