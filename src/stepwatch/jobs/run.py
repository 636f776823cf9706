"""`stepwatch run`: measure revisions and store the results."""

import dataclasses
import logging
from dataclasses import dataclass

from stepwatch.config.project import Project
from stepwatch.errors import BuildError, CannotMeasureError
from stepwatch.fleet.shards import Share, share_of
from stepwatch.job_results.rehearsal import Rehearsal
from stepwatch.jobs.workbench import Where, Workbench, workbench
from stepwatch.measure.batch import BatchMeasurer
from stepwatch.measure.deadline import OutOfTime, stopping_at
from stepwatch.measure.options import Options
from stepwatch.model.records import Environment, Revision, Shard
from stepwatch.sources.git.clones import open_repository
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.git.selection import Selection, select_commits
from stepwatch.sources.lineage import Lineage
from stepwatch.sources.releases.selection import select_releases
from stepwatch.store.asv.deriving import derive_asv_files
from stepwatch.store.footprints import keep_footprints
from stepwatch.store.history import Setting
from stepwatch.store.recorder import Recorder
from stepwatch.store.store import Store

log = logging.getLogger(__name__)


def run(
    project: Project,
    selection: Selection,
    options: Options,
    where: Where,
    shard: Shard | None = None,
    store: Store | None = None,
) -> Recorder:
    with workbench(project, where) as bench:
        repository = _repository(project, selection, where)
        store = store or Store(project.results_dir, bench.machine)
        share = share_in(bench, repository, store, shard)
        recorder = Recorder(bench.new_log(share), store)
        if share:
            options = dataclasses.replace(options, owns=share.owns)
        try:
            with stopping_at(options.deadline):
                _Run(bench, selection, options, recorder, repository, share).measure()
        except OutOfTime:
            recorder.tally.out_of_time = True
        finally:
            derive_asv_files(store, recorder.log, recorder.tally.suite.values())
    return recorder


def rehearse(project: Project, selection: Selection, where: Where) -> list[Rehearsal]:
    """Resolve what `run` would install. Nothing is built, measured or stored."""
    with workbench(project, where, measuring=False) as bench:
        repository, rehearsals = _repository(project, selection, where), []
        store = Store(project.results_dir, bench.machine)
        for environment in bench.environments:
            rehearsals.append(rehearsal := Rehearsal(environment.name))
            measured = store.measured(Setting(bench.machine, environment.name))
            preparer = bench.preparer(environment, repository)
            try:
                preparer.dependencies.check_matrix()
                rehearsal.revisions = _select(
                    bench, repository, store, selection, environment, measured
                )
            except CannotMeasureError as error:
                rehearsal.obstacles.append(str(error))
            # Commits seldom differ in their dependencies, and may be thousands.
            tried = rehearsal.revisions[:1] + rehearsal.revisions[-1:]
            for revision in rehearsal.revisions if where.releases else dict.fromkeys(tried):
                try:
                    preparer.rehearse(revision)
                except BuildError as error:
                    rehearsal.obstacles.append(f"{revision.label}: {error}")
    return rehearsals


def _repository(project: Project, selection: Selection, where: Where) -> Repository | None:
    fresh = selection.new or not selection.specs
    return None if where.releases else open_repository(project, where.repo, must_be_fresh=fresh)


def _select(
    bench: Workbench,
    repository: Repository | None,
    store: Store,
    selection: Selection,
    environment: Environment,
    measured: set[str],
) -> list[Revision]:
    if repository:
        return select_commits(repository, bench.project.branches, selection, measured)
    if bench.installed:
        return [store.history.revisions.get(bench.installed.id, bench.installed)]
    stored = {name: each for name, each in store.history.revisions.items() if each.package}
    return select_releases(bench.package, bench.uv, environment.python, selection, stored, measured)


def share_in(
    bench: Workbench, repository: Repository | None, store: Store, shard: Shard | None
) -> Share | None:
    if shard is None:
        return None
    tips = [repository.tip(branch) for branch in bench.project.branches] if repository else []
    return share_of(shard, store, bench.machine, tips)


@dataclass(frozen=True)
class _Run:
    bench: Workbench
    selection: Selection
    options: Options
    recorder: Recorder
    repository: Repository | None
    share: Share | None

    def measure(self) -> None:
        several = len(self.bench.environments) > 1
        for environment in self.bench.environments:
            if several:
                log.info("Environment %s", environment.name)
            try:
                self._measure_in(environment)
            except CannotMeasureError as error:
                if not several:
                    raise
                self.recorder.tally.obstacles.append(str(error))

    def _measure_in(self, environment: Environment) -> None:
        store, setting = self.recorder.store, self.recorder.setting(environment.name)
        measured = self.share.measured(store, setting) if self.share else store.measured(setting)
        wanted = _select(self.bench, self.repository, store, self.selection, environment, measured)
        known = {each.id: each for each in (*self._possible_anchors(setting, wanted), *wanted)}
        lineage = Lineage(known.values(), self.repository)
        with self.bench.sampler(environment, self.repository, self.options) as sampler:
            project, branch_of = self.bench.project, self.bench.branch_finder(self.repository)
            measurer = BatchMeasurer(
                project, environment, sampler, self.options, self.recorder, branch_of
            )
            measurer.measure(wanted, known, lineage)
        self.recorder.tally.footprints |= {row.label: x for row, x in measurer.footprints.items()}
        keep_footprints(self.recorder, environment.name, measurer.footprints)

    def _possible_anchors(self, setting: Setting, wanted: list[Revision]) -> list[Revision]:
        """What was measured here before and can still be had."""
        store = self.recorder.store
        stored = [store.history.revisions[name] for name in store.attempted(setting)]
        if self.bench.installed:  # Any other release would have to come from an index.
            return []
        if self.repository is None:
            return [each for each in stored if wanted and each.package == wanted[0].package]
        present = self.repository.first_parents(each.id for each in stored)
        return self.repository.describe([each.id for each in stored if each.id in present])
