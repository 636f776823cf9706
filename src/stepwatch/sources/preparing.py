"""Make a revision runnable in one environment, by the cheapest way that its config allows."""

import dataclasses
import logging
import re
import shutil
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from stepwatch.config import matrix
from stepwatch.config.project import Project
from stepwatch.config.suite import SuiteSources
from stepwatch.errors import BuildError, CannotMeasureError
from stepwatch.model.records import Environment, Revision, digest
from stepwatch.sources.cache import holding, keep_last_used
from stepwatch.sources.commit_sources import CommitSources
from stepwatch.sources.dependencies import Dependencies
from stepwatch.sources.environments import building
from stepwatch.sources.environments.cache import check_pins
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.git import trees
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.releases.unpacking import Unpacker
from stepwatch.sources.runnable import Runnable, installed_modules, modules_in

log = logging.getLogger(__name__)

_READS_CHECKOUT = r"ASV_(BUILD|ENV)_DIR"


class Preparer:
    def __init__(
        self,
        project: Project,
        environment: Environment,
        uv: Uv,
        repository: Repository | None,
        existing: Interpreter | None,
        installed: Revision | None = None,
    ) -> None:
        self._project = project
        self._settings = project.settings
        self._environment = environment
        self._uv = uv
        self._repository = repository
        self._existing = existing
        self._installed = installed
        self._unpacker = Unpacker(uv, environment.build_variables, self._settings.install_timeout)
        self.suite = SuiteSources.of(project)
        self.dependencies = Dependencies(project, environment, uv, existing)

    def prepare(
        self, revision: Revision, folder: Path, packages: dict[str, str] | None = None
    ) -> Runnable:
        """Make a revision runnable, or raise BuildError. `packages` replace its own lock."""
        folder.mkdir(parents=True)
        if self._existing and self._installed and revision.id == self._installed.id:
            metadata = self._existing.metadata[revision.package or ""]
            modules = frozenset(installed_modules(metadata))
            runnable = Runnable(self._existing, metadata.parent, (), modules)
        elif revision.package:
            runnable = self._release(revision, revision.package, folder)
        elif self._project.is_inferred:
            runnable = self._inferred(revision, folder) or self._built(revision, folder)
        elif self._settings.stepwatch.source_dirs:
            runnable = self._sources(revision, folder)
        else:
            runnable = self._built(revision, folder)
        if packages is not None:
            runnable = self._with_packages(runnable, packages)
        if not revision.package and self._needs_checkout:
            checkout = self._check_out(revision, runnable.checkout or folder / ".checkout")
            variables = {"ASV_BUILD_DIR": str(checkout / self._settings.repo_subdir)}
            runnable = dataclasses.replace(
                runnable, checkout=checkout, variables=runnable.variables | variables
            )
        return dataclasses.replace(
            runnable,
            modules=self._guarded_modules(revision, runnable),
            variables=self._asv_variables(revision)
            | self._environment.variables
            | runnable.variables,
        )

    def rehearse(self, revision: Revision) -> None:
        """Raise BuildError if its dependencies are known not to resolve. Nothing is built."""
        if self._existing or matrix.is_conda(self._environment):
            return
        with tempfile.TemporaryDirectory(dir=self._uv.folder) as temporary:
            folder, name = Path(temporary), revision.package or self._settings.project
            if revision.package:
                python = self.dependencies.bare_python
                declared = self._unpacker.release(name, revision.name, python, folder)[1]
            elif not self._settings.stepwatch.source_dirs:
                declared = [*map(str, self._commit(revision, folder).metadata.requirements or ())]
            else:
                return
        pins = self.dependencies.pins
        self.dependencies.check(self.dependencies.needs_of(revision, name, declared, pins))

    @cached_property
    def _needs_checkout(self) -> bool:
        return self.suite.mentions(_READS_CHECKOUT)

    @cached_property
    def _exporter(self) -> trees.Exporter:
        assert self._repository
        return trees.Exporter(self._repository)

    def _commit(self, revision: Revision, folder: Path) -> CommitSources:
        return CommitSources(self._exporter, revision.id, self._settings.repo_subdir, folder)

    def _check_out(self, revision: Revision, folder: Path) -> Path:
        assert self._repository
        if not folder.exists():
            trees.check_out(self._repository, revision.id, folder)
        return folder

    def _with_packages(self, runnable: Runnable, packages: dict[str, str]) -> Runnable:
        if self._existing or not runnable.paths:
            raise CannotMeasureError(
                "Other packages cannot be tried with --python or with a custom install_command."
            )
        return dataclasses.replace(runnable, python=self.dependencies.exactly(packages))

    def _with_dependencies(
        self, runnable: Runnable, revision: Revision, package: str, declared: Sequence[str]
    ) -> Runnable:
        pins = self.dependencies.pins if revision.package else self.dependencies.build_pins
        needs = self.dependencies.needs_of(revision, package, declared, pins)
        python, preload = self.dependencies.interpreter(needs), []
        torch = python.metadata.get("torch")
        if self._project.is_inferred and torch and "torch" in map(building.package_in, declared):
            # The first optimizer imports it, which takes as long again. Unused, it would slow `gc`.
            trains = (torch.parent / "torch/_dynamo").is_dir() and self.suite.mentions(r"\boptim\b")
            preload = ["torch", *(["torch._dynamo"] if trains else [])]
        return dataclasses.replace(runnable, python=python, preload=tuple(preload))

    def _release(self, revision: Revision, package: str, folder: Path) -> Runnable:
        python = self.dependencies.bare_python
        runnable, declared = self._unpacker.release(package, revision.name, python, folder)
        return self._with_dependencies(runnable, revision, package, declared)

    def _sources(self, revision: Revision, folder: Path) -> Runnable:
        ours, commit = self._settings.stepwatch, self._commit(revision, folder)
        python = self.dependencies.shared(self.dependencies.pins)
        commit.export(ours.sparse or ours.source_dirs)
        runnable = _as_it_is(commit, ours.source_dirs, python, folder)
        if not runnable.modules:
            raise BuildError(f"it has no Python code in source_dirs {ours.source_dirs}")
        return runnable

    def _inferred(self, revision: Revision, folder: Path) -> Runnable | None:
        """None if the commit must be built."""
        commit, python = self._commit(revision, folder), self.dependencies.bare_python
        found, metadata = commit.survey_and_export(self._settings.project), commit.metadata
        declared: Sequence[str] | None = [*map(str, metadata.requirements or ())]
        if found is None and not metadata.text:
            commit.export(["."])
        elif found and found.only_dependencies_are_unknown:
            declared = () if self._existing else self._of_next_release(revision)
        elif found is None or found.why_built:
            declared = None
        if declared is None:
            shutil.rmtree(folder)
            folder.mkdir()
            return None
        runnable = _as_it_is(
            commit, [*dict.fromkeys((found.source_dir if found else ".", "."))], python, folder
        )
        name = metadata.name or self._settings.project
        return self._with_dependencies(runnable, revision, name, declared)

    def _of_next_release(self, revision: Revision) -> Sequence[str] | None:
        """What the first release that holds a commit declares, if that is pure Python."""
        assert self._repository
        if not (package := self._settings.stepwatch.releases.package):
            return None
        name = re.escape(package)
        tags = self._repository.tags_holding(revision.id)
        found = (re.fullmatch(rf"(?:{name}-)?v?(\d+(?:\.\d+)+)", tag) for tag in tags)
        versions = [each[1] for each in found if each]
        return self._unpacker.of_first_pure(package, versions, self.dependencies.bare_python)

    def _built(self, revision: Revision, folder: Path) -> Runnable:
        settings, dependencies = self._settings, self.dependencies
        pins, commands = dependencies.build_pins, settings.install_command
        python = (
            dependencies.bare_python if self._project.is_inferred else dependencies.shared(pins)
        )
        checkout, layer = folder / "checkout", folder / "env"
        source = checkout / settings.repo_subdir
        variables = self._asv_variables(revision) | self._environment.build_variables
        builder = building.Builder(settings, self._uv, source, variables, bool(self._existing))

        def build(wheels: Path) -> None:
            log.info("Building %s", revision.label)
            self._check_out(revision, checkout)
            builder.build(python, layer, wheels)

        recipe = (settings.build_command, settings.repo_subdir, self._environment.build_variables)
        cached = self._project.cache_dir / "wheels" / digest((python.lock, recipe))
        with holding(cached / revision.id, build, building.wheels_are_whole) as shared:
            if not checkout.exists() and not any(shared.iterdir()):
                build(shared)  # It builds in place, and so leaves nothing to cache.
            # A copy, since another command may clear the cache while this one installs.
            wheels = shutil.copytree(shared, folder / "wheels", symlinks=True)
        if settings.build_cache_size is not None:
            keep_last_used(cached, max(1, settings.build_cache_size))

        wheel = building.own_wheel(wheels, settings.project)
        own = building.package_of(wheel) if wheel else canonicalize_name(settings.project)
        runnable = Runnable(python, folder, (), frozenset())
        if commands is None:
            if not wheel:
                raise BuildError("build_command left no wheel in {build_cache_dir}")
            runnable = self._unpacker.wheel(wheel, python, folder)
        if wheel and not any("--no-deps" in command for command in commands or ()):
            declared = building.declared_requirements(building.wheel_metadata(wheel))
            runnable = self._with_dependencies(
                runnable, revision, wheel.name.split("-")[0], declared
            )
        if commands is not None:
            self._check_out(revision, checkout)
            installed = builder.install(runnable.python, layer, wheels, dependencies.pins)
            check_pins(dependencies.pins, installed.lock)
            linked = [p for p in installed.path if p.is_relative_to(checkout) and p.is_dir()]
            modules = {*modules_in(linked), *installed_modules(installed.metadata.get(own, layer))}
            runnable = Runnable(installed, folder, (), frozenset(modules))
        places = {"ASV_BUILD_DIR": str(source), "ASV_BUILD_CACHE_DIR": str(wheels)}
        return dataclasses.replace(runnable, checkout=checkout, variables=places)

    def _guarded_modules(self, revision: Revision, runnable: Runnable) -> frozenset[str]:
        """The modules that must come from the revision, including the project's usual names."""
        name = canonicalize_name(revision.package or self._settings.project)
        modules = {*runnable.modules, name.replace("-", "_")}
        if metadata := runnable.python.metadata.get(name):
            modules |= installed_modules(metadata)
        # The suite is the one in the work tree, whichever the revision brings along.
        users = {*self.suite.packages, "conftest"}
        return frozenset(m for m in modules if m.partition(".")[0] not in users)

    def _asv_variables(self, revision: Revision) -> dict[str, str]:
        return {
            "ASV": "true",
            "ASV_PROJECT": self._settings.project,
            "ASV_CONF_DIR": str(self._project.folder),
            "ASV_ENV_NAME": self._environment.name,
            "ASV_ENV_TYPE": "existing"
            if self._existing
            else matrix.environment_type(self._project),
            "ASV_COMMIT": revision.id,
        }


def _as_it_is(
    commit: CommitSources, source_dirs: Sequence[str], python: Interpreter, folder: Path
) -> Runnable:
    paths = tuple(path for name in source_dirs if (path := commit.top / name).is_dir())
    variables = {"ASV_BUILD_DIR": str(commit.top)}
    modules = frozenset(modules_in(paths))
    return Runnable(python, folder, paths, modules, variables, commit.scripts())
