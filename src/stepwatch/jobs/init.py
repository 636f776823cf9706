"""`stepwatch init`: write what a project lacks, and leave alone what it has."""

import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from stepwatch.config.given import located_script
from stepwatch.config.locating import find_config, project_root
from stepwatch.config.matrix import configured_environments
from stepwatch.config.packaging_files import read_metadata, text_of
from stepwatch.config.project import Project, load_project
from stepwatch.errors import UsageError
from stepwatch.job_results.init import InitResult
from stepwatch.scaffold import starter, workflows
from stepwatch.scaffold.finding_tests import PlacesOfTests, find_tests
from stepwatch.scaffold.own_source import INSTALL_CURE, as_package, own_source
from stepwatch.scaffold.preloads import worth_preloading
from stepwatch.sources.git.checkout import Checkout, web_address
from stepwatch.sources.unbuilt import modules_among

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_BENCHMARK = re.compile(rb"def (time|timeraw|mem|peakmem|track)_")


@dataclass(frozen=True)
class InitRequest:
    config: Path | None = None
    project: str | None = None
    module: str | None = None
    install: str | None = None
    workflows: bool = True
    scripts: Sequence[str] = ()
    """Each a path, which may go on with ` -- ` and its arguments."""
    tests: Sequence[str] = ()
    """Of pytest benchmarks. With none, they are looked for."""


def init(request: InitRequest) -> InitResult:
    checkout = Checkout.around(Path.cwd())
    source = own_source(request.install) if request.workflows else None
    root = project_root()
    config = request.config or find_config() or root / "asv.conf.json"
    config = config.absolute().parent.resolve() / config.name
    if not config.is_relative_to(checkout.top):
        raise UsageError(f"{config} lies outside {checkout.top}. Run init in the clone it is in.")
    initialiser = _Initialiser(checkout, root, config, request)
    project = initialiser.add_config()
    initialiser.add_suite(project)
    initialiser.add_ignore_entries(project)
    if request.workflows:
        initialiser.add_workflows(project, source)
    if not checkout.ask("rev-parse", "--verify", "HEAD"):
        initialiser.result.advice.append("Commit the project first: stepwatch measures commits.")
    return initialiser.result


def _holds_benchmarks(folder: Path) -> bool:
    return any(
        _BENCHMARK.search(path.read_bytes()) for path in folder.rglob("*.py") if path.exists()
    )


class _Initialiser:
    def __init__(self, checkout: Checkout, root: Path, config: Path, request: InitRequest) -> None:
        self._checkout = checkout
        self._root = root
        self._config = config
        self._request = request
        self.result = InitResult(os.path.relpath(config), request.project)

    def _write(self, path: Path, content: str | bytes) -> None:
        if os.path.lexists(path):
            self.result.kept.append(os.path.relpath(path))
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
        self.result.written.append(os.path.relpath(path))

    @cached_property
    def _files(self) -> list[str]:
        return self._checkout.files(self._root)

    def _code_in(self, paths: Sequence[str]) -> str:
        own = (x for x in self._files if any(f"{x}/".startswith(f"{path}/") for path in paths))
        return "\n".join(text_of(self._root / file) for file in own if file.endswith(".py"))

    @cached_property
    def _module(self) -> tuple[str, str]:
        """What the first benchmark imports, and its path."""
        root, given = self._root, self._request.module
        found = modules_among(self._files, given or read_metadata(root).name or root.name)
        if given:  # The wheel may install it from a folder of another name.
            return given, found.get(given, given.replace(".", "/"))
        if len(found) != 1:
            raise UsageError(
                f"Cannot tell which module of {root.name} is the project. "
                f"Give --module one of: {', '.join(found)}."
                if found
                else f"Found no Python package in {root.name}. Run init beside the pyproject.toml."
            )
        return found.popitem()

    @cached_property
    def _tests(self) -> PlacesOfTests:
        return find_tests(self._root, self._files)

    def _pytest_benchmarks(self) -> list[str]:
        found = [str(self._root / each) for each in self._tests.benchmarks]
        parts = (each.partition("::") for each in self._request.tests or found)
        return [self._from_config(path) + colons + name for path, colons, name in parts]

    def _scripts(self) -> list[str]:
        parts = (each.partition(" -- ") for each in map(located_script, self._request.scripts))
        return [self._from_config(path) + dashes + arguments for path, dashes, arguments in parts]

    def _from_config(self, name: str) -> str:
        path = Path(name).resolve()
        if not path.exists():
            raise UsageError(f"{name} does not exist.")
        if not path.is_relative_to(self._checkout.top):
            raise UsageError(f"{name} lies outside the clone, so CI would not have it. Move it in.")
        return os.path.relpath(path, self._config.parent)

    def add_config(self) -> Project:
        if os.path.lexists(self._config):
            return self._keep_config()
        checkout, folder = self._checkout, self._config.parent
        metadata, (module, source) = read_metadata(self._root), self._module
        name = self._request.project or metadata.name or module
        suite = folder / "benchmarks"
        if suite.exists() and any(suite.iterdir()) and not _holds_benchmarks(suite):
            # Nest it: setuptools would take another top-level package for the project's.
            suite /= "asv_suite"
        text = starter.first_config(
            name,
            repo=os.path.relpath(checkout.top, folder),
            subdir=os.path.relpath(self._root, checkout.top),
            branch=checkout.default_branch,
            address=checkout.address,
            suite=os.path.relpath(suite, folder),
            python=_PYTHON,
            tests=(tests := self._pytest_benchmarks()),
            scripts=self._scripts(),
            preload=worth_preloading(module, source, metadata.requirements, self._code_in),
        )
        self._write(self._config, text)
        self.result.project = None
        self.result.found = f"Adopted {name} (import {module}), on {checkout.default_branch}."
        if tests:
            self.result.found += f" Its pytest benchmarks are in {', '.join(tests)}."
        return load_project(self._config)

    def _keep_config(self) -> Project:
        project, result = load_project(self._config, self._request.project), self.result
        result.kept.append(result.config)
        result.found = f"Adopted {project.settings.project}, with the asv config that it has."
        ours = project.settings.stepwatch
        tests = self._pytest_benchmarks() if self._request.tests or not ours.pytest else []
        for what, key, known, wanted in (
            ("its pytest benchmarks", "pytest", ours.pytest, tests),
            ("the script", "script", ours.script, self._scripts()),
        ):
            if new := [each for each in wanted if each not in known]:
                entry = f'"{key}": {json.dumps([*known, *new])}'
                result.advice.append(f'To measure {what}, add {entry} under "stepwatch".')
        try:
            configured_environments(project)
        except UsageError as error:
            result.advice.append(str(error))
        return project

    def add_suite(self, project: Project) -> None:
        suite = project.benchmark_dir
        if _holds_benchmarks(suite):
            self.result.kept.append(os.path.relpath(suite) + os.sep)
        else:
            self._write(suite / "importing.py", starter.first_benchmark(self._module[0]))
        if not (suite / "__init__.py").exists():
            self._write(suite / "__init__.py", "")

    def add_ignore_entries(self, project: Project) -> None:
        folder, output = project.folder, project.folder / starter.OUTPUT_FOLDER
        made = (project.path(project.settings.env_dir), project.results_dir, project.site_dir)
        exposed = list(filter(self._checkout.minds, made))
        if not exposed:
            return
        if all(path.is_relative_to(output) for path in exposed):
            file, entries = output / ".gitignore", ["*", "!.gitignore"]
        else:
            folder = (
                folder if all(p.is_relative_to(folder) for p in exposed) else self._checkout.top
            )
            file, entries = folder / ".gitignore", [f"/{p.relative_to(folder)}/" for p in exposed]
        if os.path.lexists(file):
            lines = "".join(f"\n    {entry}" for entry in entries)
            self.result.advice.append(f"Add to {os.path.relpath(file)}:{lines}")
        self._write(file, "".join(f"{entry}\n" for entry in entries))

    def add_workflows(self, project: Project, source: str | Path | None) -> None:
        top, result = self._checkout.top, self.result
        paths = [top / workflows.FOLDER / name for name in workflows.workflow_names()]
        if all(map(os.path.lexists, paths)):
            result.kept += map(os.path.relpath, paths)
            return
        if "gitlab" in (self._checkout.address or "//").split("/")[2]:
            result.advice.append("For GitLab CI, copy the recipe in stepwatch's docs/ci.md.")
            return
        if source is None:
            result.advice.append(
                "No workflows were written, since it is unknown where this copy of stepwatch came "
                f"from. {INSTALL_CURE}"
            )
            return
        result.install = source if isinstance(source, str) else self._install_spec(source)
        wanted = [each for each in project.settings.pythons if re.fullmatch(r"3\.\d+", each)]
        # A config that names no Python measures with stepwatch's, which must then not vary.
        pythons = (*(each for each in wanted if each != _PYTHON), _PYTHON)
        is_watched = self._is_watched_repository(project)
        tests = ((self._root / x).relative_to(top).as_posix() for x in self._tests.ordinary)
        files = workflows.Workflows(
            result.install,
            pythons,
            self._config.relative_to(top).as_posix(),
            result.project,
            None if is_watched else project.branches[0],
            tuple(tests) if is_watched else (),
        ).files()
        for name, text in files.items():
            self._write(top / name, text)

    def _install_spec(self, source: Path) -> str:
        """The path that workflows install from. A copy outside the repository is copied into it."""
        top = self._checkout.top
        if not source.is_relative_to(top) or self._checkout.ask("check-ignore", "--", source):
            name, content = as_package(source)
            source = top / ".github" / "stepwatch" / name
            self._write(source, content)
            if self._checkout.ask("check-ignore", "--", source):
                self.result.advice.append(
                    f"git ignores {os.path.relpath(source)}, which the workflows install. "
                    "Add it with `git add --force`."
                )
        return f"./{source.relative_to(top)}".removesuffix("/.")

    def _is_watched_repository(self, project: Project) -> bool:
        """Whether this repository is the one that the config watches, or a fork of it."""
        repo, settings = project.settings.repo or ".", project.settings
        if not (address := web_address(repo)):
            return project.path(repo) == self._checkout.top
        name = read_metadata(self._root).name or ""
        same_name = canonicalize_name(name) == canonicalize_name(settings.project)
        return same_name or address == self._checkout.address
