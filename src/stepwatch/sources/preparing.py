"""Make a revision runnable in one environment, by the cheapest way that its config allows."""

import dataclasses
import logging
import re
import shutil
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from stepwatch.config import matrix
from stepwatch.config.packaging_files import read_metadata
from stepwatch.config.project import Project
from stepwatch.config.suite import SuiteSources
from stepwatch.errors import BuildError, CannotMeasureError
from stepwatch.model.records import Environment, Failure, Revision, digest
from stepwatch.sources import extras, unbuilt
from stepwatch.sources.cache import holding, keep_last_used
from stepwatch.sources.commit_sources import CommitSources, joined
from stepwatch.sources.dependencies import Dependencies
from stepwatch.sources.distribution import lay_out
from stepwatch.sources.environments import building
from stepwatch.sources.environments.cache import check_pins
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.git import trees
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.installing import Installer, with_siblings
from stepwatch.sources.releases.unpacking import Unpacker
from stepwatch.sources.requirements import (
    applies,
    extras_named,
    needed,
    package_in,
    requires_dist,
    without_marker,
)
from stepwatch.sources.runnable import Runnable, installed_modules, modules_in

log = logging.getLogger(__name__)

_READS_CHECKOUT = r"ASV_(BUILD|ENV)_DIR"
_OF_A_DEPENDENCY = re.compile(r"-packages/|^<frozen importlib")
_WRONG_VERSIONS = re.compile(r"ImportError|ModuleNotFoundError: .*'\w+\.|AttributeError: module")


class Host(NamedTuple):
    """What stays the same while the revisions of one dependency are tried."""

    packages: Mapping[str, str]
    runnable: Runnable


class Preparer:
    def __init__(
        self,
        project: Project,
        environment: Environment,
        uv: Uv,
        repository: Repository | None,
        existing: Interpreter | None,
        installed: Revision | None = None,
        host: Host | None = None,
    ) -> None:
        self._host = host
        self._project = project
        self._settings = project.settings
        self._environment = environment
        self._uv = uv
        self._repository = repository
        self._existing = existing
        self._installed = installed
        self._unpacker = Unpacker(uv, environment.build_variables, self._settings.install_timeout)
        self.suite = SuiteSources.of(project)
        self.dependencies = Dependencies(project, environment, uv, existing, self._local_packages)

    def prepare(
        self, revision: Revision, folder: Path, packages: dict[str, str] | None = None
    ) -> Runnable:
        """Make a revision runnable, or raise BuildError. `packages` replace its own lock."""
        folder.mkdir(parents=True)
        if self._existing and self._installed and revision.id == self._installed.id:
            metadata = self._existing.metadata[revision.package or ""]
            modules = frozenset(installed_modules(metadata))
            runnable = Runnable(self._existing, metadata.parent, (), modules)
        elif not self._project.has_code:
            empty = Runnable(self.dependencies.bare_python, folder, (), frozenset())
            runnable = self._with_dependencies(empty, revision, "", (), {}, packages or {})
        elif revision.package:
            runnable = self._release(revision, revision.package, folder, packages)
        elif self._settings.stepwatch.source_dirs:
            runnable = self._sources(revision, folder)
        elif self._needs_its_own_build:
            runnable = self._built(revision, folder)
        else:
            runnable = self._laid_out(revision, folder, packages)
        is_flexible = not self._existing and bool(runnable.paths or not self._project.has_code)
        if packages is not None:
            if not is_flexible:
                raise CannotMeasureError(
                    "Other packages cannot be tried with --python or with a custom install_command."
                )
            runnable = dataclasses.replace(runnable, python=self.dependencies.exactly(packages))
        if self._repository and not (revision.package or self._host) and self._needs_checkout:
            checkout = self._check_out(revision, runnable.checkout or folder / ".checkout")
            variables = {"ASV_BUILD_DIR": str(checkout / runnable.project_dir)}
            runnable = dataclasses.replace(
                runnable, checkout=checkout, variables=runnable.variables | variables
            )
        return dataclasses.replace(
            runnable,
            adjustments=None
            if packages is not None or self._host
            else self.dependencies.adjustments,
            takes_other_packages=is_flexible,
            host=self._host.runnable if self._host else None,
            modules=self._guarded_modules(revision, runnable),
            variables=self._asv_variables
            | {"ASV_COMMIT": revision.id}
            | self._environment.variables
            | runnable.variables
            | (self._host.runnable.variables if self._host else {}),
        )

    def try_other_packages(
        self, revision: Revision, runnable: Runnable, failures: Collection[Failure]
    ) -> bool:
        """Whether a revision that failed would get other packages if it were prepared again.

        A package that is added for one revision is added for all, which `is_outdated` then says.
        """
        if self._existing or not failures or runnable.adjustments is None:
            return False
        if self.is_outdated(runnable) or self._add_optional_package(revision, runnable, failures):
            return True
        is_a_mismatch = any(_WRONG_VERSIONS.match(each.message) for each in failures)
        if is_a_mismatch and self.dependencies.try_another_day(revision):
            return True
        last_frames = (re.findall(r'File "(.*?)"', each.output)[-1:] for each in failures)
        is_foreign = any(_OF_A_DEPENDENCY.search(x) for frames in last_frames for x in frames)
        return is_foreign and self.dependencies.try_a_day_of_this_python(revision)

    def is_outdated(self, runnable: Runnable) -> bool:
        return runnable.adjustments not in (None, self.dependencies.adjustments)

    def rehearse(self, revision: Revision) -> None:
        """Raise BuildError if its dependencies are known not to resolve. Nothing is built."""
        if self._existing or matrix.is_conda(self._environment):
            return
        with tempfile.TemporaryDirectory(dir=self._uv.folder) as temporary:
            folder, name = Path(temporary), revision.package or self._settings.project
            pins = self.dependencies.pins
            if revision.package:
                python = self.dependencies.bare_python
                declared = self._unpacker.release(name, revision.name, python, folder)[1]
            elif not self._settings.stepwatch.source_dirs:
                commit = self._commit(revision.id)
                pins = self.dependencies.pins_beside(commit.projects)
                declared = self._stated_requirements(commit)
            else:
                return
        self.dependencies.check(self.dependencies.needs_of(revision, name, declared, pins))

    def _local_packages(self) -> Collection[str]:
        head = self._repository and self._repository.find("HEAD")
        return self._commit(head).projects if head else ()

    def _stated_requirements(self, commit: CommitSources) -> list[str]:
        def stated(folder: str) -> list[str]:
            return [*map(str, commit.metadata(folder).requirements or ())]

        def sibling(name: str) -> list[str] | None:
            return stated(commit.projects[name]) if name in commit.projects else None

        folder = commit.project_dir(self._settings.project, self._settings.repo_subdir)
        return with_siblings(stated(folder), self.dependencies.bare_python, sibling)

    def _add_optional_package(
        self, revision: Revision, runnable: Runnable, failures: Collection[Failure]
    ) -> bool:
        """An asv suite gets what its matrix says, and no more."""
        suite, dependencies = self.suite, self.dependencies
        if not (suite.scripts or suite.tests or suite.commands):
            return False
        own = package_in(revision.package or self._settings.project)
        present = {own, *runnable.python.metadata, *dependencies.pins}
        in_work_tree = map(str, read_metadata(self._project.work_tree).optional)
        lacking = [
            line
            for line in (*runnable.declared, *in_work_tree)
            if package_in(line) not in present
            and applies(line, dependencies.bare_python, extras_named(line))
        ]
        for line in map(without_marker, extras.asked_for(failures, lacking, own)):
            if dependencies.add(line):
                log.info("Adding %s, which is among the project's extras", line)
                return True
        return False

    @cached_property
    def _needs_checkout(self) -> bool:
        return self.suite.mentions(_READS_CHECKOUT)

    @cached_property
    def _needs_its_own_build(self) -> bool:
        commands = self._settings.build_command, self._settings.install_command
        return commands != (None, None) or self.suite.mentions("ASV_BUILD_CACHE_DIR")

    @cached_property
    def _exporter(self) -> trees.Exporter:
        assert self._repository
        return trees.Exporter(self._repository)

    @cached_property
    def _installer(self) -> Installer:
        tools = self.dependencies.bare_python, self._uv, self._unpacker
        return Installer(self._project, *tools, self._build_variables, offline=bool(self._existing))

    def _commit(self, commit: str) -> CommitSources:
        assert self._repository
        return CommitSources(self._repository, self._exporter, commit)

    def _check_out(self, revision: Revision, folder: Path) -> Path:
        assert self._repository
        if not folder.exists():
            trees.check_out(self._repository, revision.id, folder)
        return folder

    def _with_dependencies(
        self,
        runnable: Runnable,
        revision: Revision,
        package: str,
        declared: Sequence[str],
        pins: dict[str, str],
        packages: Mapping[str, str] | None = None,
    ) -> Runnable:
        dependencies, preload = self.dependencies, []
        if packages is not None:
            python = dependencies.exactly(packages)
        elif self._host:
            python = dependencies.nearest(self._host.packages, package, declared)
        else:
            python = dependencies.interpreter(
                dependencies.needs_of(revision, package, declared, pins)
            )
        torch = python.metadata.get("torch")
        required = map(package_in, needed(declared, python)) if package else self.suite.imports()
        if self._project.is_inferred and torch and "torch" in required:
            # The first optimizer imports it, which takes as long again. Unused, it would slow `gc`.
            trains = (torch.parent / "torch/_dynamo").is_dir() and self.suite.mentions(r"\boptim\b")
            preload = ["torch", *(["torch._dynamo"] if trains else [])]
        return dataclasses.replace(
            runnable, python=python, preload=tuple(preload), declared=tuple(declared)
        )

    def _release(
        self, revision: Revision, package: str, folder: Path, packages: Mapping[str, str] | None
    ) -> Runnable:
        python = self.dependencies.bare_python
        runnable, declared = self._unpacker.release(package, revision.name, python, folder)
        pins = self.dependencies.pins
        return self._with_dependencies(runnable, revision, package, declared, pins, packages)

    def _sources(self, revision: Revision, folder: Path) -> Runnable:
        ours, subdir = self._settings.stepwatch, self._settings.repo_subdir
        commit, python = self._commit(revision.id), self.dependencies.shared(self.dependencies.pins)
        commit.export((joined(subdir, path) for path in ours.sparse or ours.source_dirs), folder)
        paths = tuple(x for name in ours.source_dirs if (x := folder / subdir / name).is_dir())
        if not (modules := frozenset(modules_in(paths))):
            raise BuildError(f"it has no Python code in source_dirs {ours.source_dirs}")
        variables, scripts = {"ASV_BUILD_DIR": str(folder / subdir)}, {}
        with suppress(BuildError):  # Its sources may run all the same.
            scripts = unbuilt.scripts_of(commit, subdir)
        return Runnable(
            python, folder, paths, modules, variables, scripts, project_dir=subdir, is_export=True
        )

    def _laid_out(
        self, revision: Revision, folder: Path, packages: Mapping[str, str] | None
    ) -> Runnable:
        commit, dependencies = self._commit(revision.id), self.dependencies
        parts, lines = self._installer.distributions(
            *(
                revision,
                commit,
                dependencies.extras,
                dependencies.pins.values(),
                dependencies.pinned,
            ),
            has_packages=packages is not None or bool(self._host),
        )
        runnable = lay_out(parts, commit, dependencies.bare_python, folder)
        pins = dependencies.pins_beside({package_in(part.name) for part in parts})
        own = parts[0]
        runnable = self._with_dependencies(runnable, revision, own.name, lines, pins, packages)
        groups = map(str, commit.metadata(own.folder).optional)
        return dataclasses.replace(runnable, declared=(*own.requirements, *groups))

    def _built(self, revision: Revision, folder: Path) -> Runnable:
        settings, dependencies = self._settings, self.dependencies
        pins, commands = dependencies.build_pins, settings.install_command
        python = dependencies.shared(pins)
        checkout, layer = folder / "checkout", folder / "env"
        source = checkout / settings.repo_subdir
        variables = self._build_variables | {"ASV_COMMIT": revision.id}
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
            declared = requires_dist(building.wheel_metadata(wheel))
            package = wheel.name.split("-")[0]
            runnable = self._with_dependencies(runnable, revision, package, declared, pins)
        if commands is not None:
            self._check_out(revision, checkout)
            installed = builder.install(runnable.python, layer, wheels, dependencies.pins)
            check_pins(dependencies.pins, installed.lock)
            linked = [p for p in installed.path if p.is_relative_to(checkout) and p.is_dir()]
            modules = {*modules_in(linked), *installed_modules(installed.metadata.get(own, layer))}
            runnable = Runnable(installed, folder, (), frozenset(modules))
        places = {"ASV_BUILD_DIR": str(source), "ASV_BUILD_CACHE_DIR": str(wheels)}
        return dataclasses.replace(
            runnable, checkout=checkout, variables=places, project_dir=settings.repo_subdir
        )

    def _guarded_modules(self, revision: Revision, runnable: Runnable) -> frozenset[str]:
        """The modules that must come from the revision, including the project's usual names."""
        if not self._project.has_code:
            return frozenset()
        name = canonicalize_name(revision.package or self._settings.project)
        modules = {*runnable.modules, name.replace("-", "_")}
        if metadata := runnable.python.metadata.get(name):
            modules |= installed_modules(metadata)
        # The suite is the one in the work tree, whichever the revision brings along.
        users = {*self.suite.packages, "conftest"}
        return frozenset(m for m in modules if m.partition(".")[0] not in users)

    @property
    def _build_variables(self) -> dict[str, str]:
        return self._asv_variables | self._environment.build_variables

    @property
    def _asv_variables(self) -> dict[str, str]:
        return {
            "ASV": "true",
            "ASV_PROJECT": self._settings.project,
            "ASV_CONF_DIR": str(self._project.folder),
            "ASV_ENV_NAME": self._environment.name,
            "ASV_ENV_TYPE": "existing"
            if self._existing
            else matrix.environment_type(self._project),
        }
