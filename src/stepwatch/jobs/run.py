"""`stepwatch run`: measure revisions and store the results."""

import logging
import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from stepwatch.config import asv_api
from stepwatch.config.matrix import configured_environments
from stepwatch.config.project import Project
from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.measure.batch import Measurer
from stepwatch.measure.executor import Executor
from stepwatch.measure.machine import fingerprint, machine_name
from stepwatch.measure.options import Options
from stepwatch.model import Environment, Revision
from stepwatch.sources.cache import scratch_folder
from stepwatch.sources.git import Repository, open_repository
from stepwatch.sources.interpreters import Interpreter, existing_interpreter
from stepwatch.sources.lineage import Lineage
from stepwatch.sources.preparing import Preparer
from stepwatch.sources.releases import select_releases
from stepwatch.sources.selection import Selection, select_commits
from stepwatch.sources.uv import Uv
from stepwatch.store.deriving import derive_asv_files
from stepwatch.store.history import Setting
from stepwatch.store.log import BatchLog
from stepwatch.store.reading import read_history
from stepwatch.store.recorder import Recorder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunRequest:
    selection: Selection
    options: Options
    machine: str | None = None
    repo: str | None = None
    releases: bool = False
    package: str | None = None
    python: str | None = None


def run(project: Project, request: RunRequest) -> Recorder:
    _check_can_measure(project)
    machine = machine_name(request.machine)
    python = request.python or _python_named_in_config(project)
    existing = existing_interpreter(python) if python else None
    environments = [_as_environment(existing)] if existing else configured_environments(project)
    repository = None
    if not request.releases:
        fresh = request.selection.new or not request.selection.specs
        repository = open_repository(project, request.repo, must_be_fresh=fresh)

    batch_log = BatchLog(project.results_dir, machine, project.settings.project, fingerprint())
    recorder = Recorder(batch_log, read_history(project.results_dir))
    with scratch_folder(project.cache_dir) as scratch:
        job = _Run(project, request, recorder, repository, existing, Uv(scratch), scratch)
        try:
            for environment in environments:
                if len(environments) > 1:
                    log.info("Environment %s", environment.name)
                try:
                    job.measure_in(environment)
                except CannotMeasureError as error:
                    if len(environments) == 1:
                        raise
                    recorder.tally.obstacles.append(str(error))
        finally:
            derive_asv_files(project.results_dir, batch_log, recorder.tally.suite.values())
    return recorder


@dataclass(frozen=True)
class _Run:
    project: Project
    request: RunRequest
    recorder: Recorder
    repository: Repository | None
    existing: Interpreter | None
    uv: Uv
    scratch: Path

    def measure_in(self, environment: Environment) -> None:
        setting = Setting(self.recorder.log.batch.machine, environment.name)
        wanted = self._select(environment, self.recorder.history.measured(setting))
        known = {each.id: each for each in (*self._possible_anchors(setting, wanted), *wanted)}
        lineage = Lineage(known.values(), self.repository)
        options = self.request.options
        preparer = Preparer(self.project, environment, self.uv, self.repository, self.existing)
        executor = Executor(self.project, environment, preparer, options, self.scratch)
        with closing(executor):
            measurer = Measurer(self.project, environment, executor, options, self.recorder)
            measurer.measure(wanted, known, lineage)

    def _select(self, environment: Environment, measured: set[str]) -> list[Revision]:
        selection = self.request.selection
        if self.repository:
            return select_commits(self.repository, self.project.branches, selection, measured)
        settings = self.project.settings
        package = self.request.package or settings.stepwatch.releases.package or settings.project
        stored = {k: each for k, each in self.recorder.history.revisions.items() if each.package}
        return select_releases(package, self.uv, environment.python, selection, stored, measured)

    def _possible_anchors(self, setting: Setting, wanted: list[Revision]) -> list[Revision]:
        """What was measured here before and can still be had."""
        history = self.recorder.history
        stored = [history.revisions[name] for name in history.attempted(setting)]
        if self.repository is None:
            return [each for each in stored if wanted and each.package == wanted[0].package]
        present = self.repository.first_parents(each.id for each in stored)
        return self.repository.describe([each.id for each in stored if each.id in present])


def _check_can_measure(project: Project) -> None:
    if not hasattr(os, "fork"):
        raise CannotMeasureError("Measuring needs Linux or macOS. On Windows, use WSL.")
    if not (project.benchmark_dir / "__init__.py").is_file():
        raise UsageError(
            f"No asv suite in {project.benchmark_dir}: it has no __init__.py. "
            "Add an empty one, or correct `benchmark_dir`."
        )


def _python_named_in_config(project: Project) -> str | None:
    settings = project.settings
    return (
        "same" if settings.environment_type == "existing" or settings.pythons == ["same"] else None
    )


def _as_environment(existing: Interpreter) -> Environment:
    name = asv_api.existing_environment_name(existing.executable)
    return Environment(name, existing.minor_version)
