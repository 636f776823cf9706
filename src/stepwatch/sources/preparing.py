"""Make a revision runnable in one environment, by the cheapest way that its config allows."""

import dataclasses
import logging
import shutil
import textwrap
import tomllib
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from stepwatch.config import matrix
from stepwatch.config.project import Project
from stepwatch.errors import BuildError, CannotMeasureError, UsageError
from stepwatch.model.records import Environment, Revision, digest
from stepwatch.sources.cache import holding, keep_last_used
from stepwatch.sources.environments import building
from stepwatch.sources.environments.cache import EnvironmentCache, check_pins
from stepwatch.sources.environments.interpreters import Interpreter
from stepwatch.sources.environments.resolving import Needs
from stepwatch.sources.environments.uv import Uv
from stepwatch.sources.git import trees
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.runnable import Runnable, installed_modules, modules_in

log = logging.getLogger(__name__)


class Preparer:
    """Makes revisions runnable. An `existing` interpreter runs them all, and is never changed."""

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
        self._cache: EnvironmentCache | None = None
        self._exporter: trees.Exporter | None = None
        self._pins = matrix.requirement_lines(project, environment.requirements)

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
        elif self._settings.stepwatch.source_dirs:
            runnable = self._sources(revision, folder)
        else:
            runnable = self._built(revision, folder)
        if packages is not None:
            runnable = self._with_packages(runnable, packages)
        return dataclasses.replace(
            runnable,
            modules=self._guarded_modules(revision, runnable),
            variables=self._asv_variables(revision)
            | self._environment.variables
            | runnable.variables,
        )

    def _with_packages(self, runnable: Runnable, packages: dict[str, str]) -> Runnable:
        if self._existing or not runnable.paths:
            raise CannotMeasureError(
                "Other packages cannot be tried with --python or with a custom install_command."
            )
        return dataclasses.replace(runnable, python=self._environments().interpreter_with(packages))

    def _sources(self, revision: Revision, folder: Path) -> Runnable:
        assert self._repository
        ours = self._settings.stepwatch
        subdir = PurePosixPath(self._settings.repo_subdir)
        python = self._base_interpreter(self._pins)
        if self._exporter is None:
            wanted = [str(subdir / path) for path in ours.sparse or ours.source_dirs]
            self._exporter = trees.Exporter(self._repository, wanted)
        self._exporter.export(revision.id, folder)
        paths = tuple(p for name in ours.source_dirs if (p := folder / subdir / name).is_dir())
        modules = frozenset(modules_in(paths))
        if not modules:
            raise BuildError(f"it has no Python code in source_dirs {ours.source_dirs}")
        return Runnable(python, folder, paths, modules, {"ASV_BUILD_DIR": str(folder / subdir)})

    def _built(self, revision: Revision, folder: Path) -> Runnable:
        settings = self._settings
        pins = self._command_tools() | self._pins
        python = self._base_interpreter(pins)
        checkout, layer = folder / "checkout", folder / "env"
        source = checkout / settings.repo_subdir
        variables = self._asv_variables(revision) | self._environment.build_variables
        builder = building.Builder(settings, self._uv, source, variables, bool(self._existing))

        def check_out() -> None:
            assert self._repository
            if not checkout.exists():
                trees.check_out(self._repository, revision.id, checkout)

        def build(wheels: Path) -> None:
            log.info("Building %s", revision.label)
            check_out()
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

        wheel = building.only_wheel(wheels)
        commands = settings.install_command
        if wheel and not any("--no-deps" in command for command in commands or ()):
            declared = building.declared_requirements(building.wheel_metadata(wheel))
            python = self._interpreter(Needs(pins, declared, left_out=wheel.name.split("-")[0]))
        if commands is None:
            if not wheel:
                raise BuildError("build_command left no wheel in {build_cache_dir}")
            return self._unpack(wheel, python, folder)

        check_out()
        installed = builder.install(python, layer, wheels, self._pins)
        check_pins(self._pins, installed.lock)
        own = canonicalize_name(wheel.name.split("-")[0] if wheel else settings.project)
        linked = [p for p in installed.path if p.is_relative_to(checkout) and p.is_dir()]
        modules = {*modules_in(linked), *installed_modules(installed.metadata.get(own, layer))}
        return Runnable(installed, folder, (), frozenset(modules), {"ASV_BUILD_DIR": str(source)})

    def _release(self, revision: Revision, package: str, folder: Path) -> Runnable:
        pins, no_deps, as_of = dict(self._pins), False, None
        for rule in self._settings.stepwatch.releases.dependencies:
            if SpecifierSet(rule.versions).contains(revision.name, prereleases=True):
                pins |= matrix.requirement_lines(self._project, rule.req)
                no_deps = no_deps if rule.no_deps is None else rule.no_deps
                as_of = rule.as_of or as_of
        pins = {name: line for name, line in pins.items() if line}
        cutoff = _upload_time(revision) if as_of == "release" else as_of and f"{as_of}T23:59:59Z"

        base = self._existing or self._environments().base_python
        runnable = self._unpack(f"{package}=={revision.version}", base, folder)
        metadata = next(runnable.paths[0].glob("*.dist-info/METADATA")).read_bytes()
        declared = () if no_deps else building.declared_requirements(metadata)
        python = self._interpreter(Needs(pins, declared, cutoff, left_out=package))
        return dataclasses.replace(runnable, python=python)

    def _unpack(self, what: str | Path, python: Interpreter, folder: Path) -> Runnable:
        """Install a requirement or a local wheel into `folder`, without its dependencies."""
        target, is_here = folder / "packages", isinstance(what, Path)
        run = self._uv.run_or_raise if is_here else self._uv.run_with_index
        run(
            f"{Path(what).name} cannot be installed",
            *("pip", "install", "--quiet", "--no-deps", "--python", python.executable),
            *("--target", target, what),
            *(["--offline"] if is_here else []),
            variables=self._environment.build_variables,
            timeout=self._settings.install_timeout,
        )
        return Runnable(python, folder, (target,), frozenset(modules_in([target])))

    def _environments(self) -> EnvironmentCache:
        if self._cache is None:
            self._cache = EnvironmentCache(self._project, self._uv, self._environment)
        return self._cache

    def _interpreter(self, needs: Needs) -> Interpreter:
        if self._existing:
            return self._existing
        try:
            return self._environments().interpreter_for(needs)
        except BuildError:
            self._base_interpreter(self._pins)  # Raises if the matrix itself is to blame.
            raise

    def _base_interpreter(self, pins: dict[str, str]) -> Interpreter:
        """An environment that every revision needs: if it fails, no revision is to blame."""
        try:
            return self._existing or self._environments().interpreter_for(Needs(pins))
        except BuildError as error:
            conda = matrix.wants_conda(self._project)
            cure = f"It may need conda. {matrix.USE_PYTHON}" if conda else "Correct the matrix."
            reason = textwrap.indent(error.output.strip() or str(error), "    | ")
            raise CannotMeasureError(
                f"uv cannot make the environment {self._environment.name}. {cure}\n{reason}"
            ) from None

    def _command_tools(self) -> dict[str, str]:
        """What asv puts into an environment, and so what a config's commands take for granted."""
        if not (self._settings.build_command or self._settings.install_command):
            return {}
        tools = ["pip", "build", "wheel", "setuptools"]
        try:
            pyproject = tomllib.loads(self._project.path("pyproject.toml").read_text("utf-8"))
            tools += pyproject["build-system"]["requires"]
        except (OSError, ValueError, KeyError):
            pass
        return matrix.requirement_lines(self._project, {f"pip+{tool}": "" for tool in tools})

    def _guarded_modules(self, revision: Revision, runnable: Runnable) -> frozenset[str]:
        """The modules that must come from the revision, including the project's usual names."""
        name = canonicalize_name(revision.package or self._settings.project)
        modules = {*runnable.modules, name.replace("-", "_")}
        if metadata := runnable.python.metadata.get(name):
            modules |= installed_modules(metadata)
        # The suite is the one in the work tree, whichever the revision brings along.
        suite = self._project.benchmark_dir.name
        return frozenset(m for m in modules if m.partition(".")[0] != suite)

    def _asv_variables(self, revision: Revision) -> dict[str, str]:
        kind = "existing" if self._existing else self._settings.environment_type or "virtualenv"
        return {
            "ASV": "true",
            "ASV_PROJECT": self._settings.project,
            "ASV_CONF_DIR": str(self._project.folder),
            "ASV_ENV_NAME": self._environment.name,
            "ASV_ENV_TYPE": kind,
            "ASV_COMMIT": revision.id,
        }


def _upload_time(release: Revision) -> str:
    if not release.date:
        raise UsageError(
            f'The index gives no upload date for {release.name}, which `"as_of": "release"` needs. '
            "Give `as_of` a date."
        )
    return f"{datetime.fromtimestamp(release.date / 1000, UTC):%Y-%m-%d}T23:59:59Z"
