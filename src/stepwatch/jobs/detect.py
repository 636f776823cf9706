"""`stepwatch detect`: read a store and find what changed. Other commands start the same way."""

import logging
from dataclasses import dataclass
from pathlib import Path

from stepwatch.analysis.findings import Findings, analyse
from stepwatch.analysis.timeline import Timeline
from stepwatch.config.project import Project
from stepwatch.sources.git import local_repository, repository_at_hand
from stepwatch.store.table import Table
from stepwatch.store.tabulating import read_table
from stepwatch.store.triage import read_decisions

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Store:
    """A project or a results folder. Reading it never needs the network."""

    project: Project | None
    results: Path | None
    repo: Path | None
    workers: int = 1

    @property
    def folder(self) -> Path:
        return self.results or (self.project.results_dir if self.project else Path())

    def read(self) -> tuple[Table, Timeline]:
        project = self.project
        repository = repository_at_hand(project) if project and not self.repo else None
        if self.repo:
            repository = local_repository(self.repo.resolve())
        table = read_table(self.folder, self.workers)
        commits = any(not each.package for each in table.history.revisions.values())
        if commits and project and project.settings.repo and not repository:
            log.warning("No clone is at hand, so commits are ordered by date. See --repo PATH.")
        return table, Timeline(table, repository, project.branches if project else ["HEAD"])


def detect(store: Store) -> Findings:
    table, timeline = store.read()
    decisions, skipped = read_decisions(store.folder)
    table.history.skipped_files += skipped
    return analyse(table, timeline, store.project, decisions, store.workers)
