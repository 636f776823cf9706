"""`stepwatch run`: measure revisions and store the results."""

import logging
from dataclasses import dataclass

from stepwatch.config.project import Project
from stepwatch.errors import CannotMeasureError
from stepwatch.jobs.workbench import Where, Workbench, workbench
from stepwatch.measure.batch import Measurer
from stepwatch.measure.options import Options
from stepwatch.model import Environment, Revision
from stepwatch.sources.git import Repository, open_repository
from stepwatch.sources.lineage import Lineage
from stepwatch.sources.releases import select_releases
from stepwatch.sources.selection import Selection, select_commits
from stepwatch.store.deriving import derive_asv_files
from stepwatch.store.history import Setting
from stepwatch.store.reading import read_history
from stepwatch.store.recorder import Recorder

log = logging.getLogger(__name__)


def run(project: Project, selection: Selection, options: Options, where: Where) -> Recorder:
    with workbench(project, where) as bench:
        repository = None
        if not where.releases:
            fresh = selection.new or not selection.specs
            repository = open_repository(project, where.repo, must_be_fresh=fresh)
        recorder = Recorder(bench.new_log(), read_history(project.results_dir))
        job = _Run(bench, selection, options, recorder, repository)
        several = len(bench.environments) > 1
        try:
            for environment in bench.environments:
                if several:
                    log.info("Environment %s", environment.name)
                try:
                    job.measure_in(environment)
                except CannotMeasureError as error:
                    if not several:
                        raise
                    recorder.tally.obstacles.append(str(error))
        finally:
            derive_asv_files(project.results_dir, recorder.log, recorder.tally.suite.values())
    return recorder


@dataclass(frozen=True)
class _Run:
    bench: Workbench
    selection: Selection
    options: Options
    recorder: Recorder
    repository: Repository | None

    def measure_in(self, environment: Environment) -> None:
        setting = Setting(self.bench.machine, environment.name)
        wanted = self._select(environment, self.recorder.history.measured(setting))
        known = {each.id: each for each in (*self._possible_anchors(setting, wanted), *wanted)}
        lineage = Lineage(known.values(), self.repository)
        with self.bench.executor(environment, self.repository, self.options) as executor:
            project = self.bench.project
            measurer = Measurer(project, environment, executor, self.options, self.recorder)
            measurer.measure(wanted, known, lineage)

    def _select(self, environment: Environment, measured: set[str]) -> list[Revision]:
        bench, selection = self.bench, self.selection
        if self.repository:
            return select_commits(self.repository, bench.project.branches, selection, measured)
        stored = {k: each for k, each in self.recorder.history.revisions.items() if each.package}
        return select_releases(
            bench.package, bench.uv, environment.python, selection, stored, measured
        )

    def _possible_anchors(self, setting: Setting, wanted: list[Revision]) -> list[Revision]:
        """What was measured here before and can still be had."""
        history = self.recorder.history
        stored = [history.revisions[name] for name in history.attempted(setting)]
        if self.repository is None:
            return [each for each in stored if wanted and each.package == wanted[0].package]
        present = self.repository.first_parents(each.id for each in stored)
        return self.repository.describe([each.id for each in stored if each.id in present])
