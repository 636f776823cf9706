"""Benchmarks and packages that flags name, in place of a config's."""

import dataclasses
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from stepwatch.config.inferring import inferred_project, is_named
from stepwatch.config.locating import find_config
from stepwatch.config.project import Project, load_project
from stepwatch.config.settings import Requirements, script_and_arguments
from stepwatch.errors import UsageError


@dataclass(frozen=True)
class Given:
    scripts: Sequence[str] = ()
    """Each a path, which may go on with ` -- ` and its arguments."""
    commands: Sequence[str] = ()
    tests: Sequence[str] = ()
    requirements: Sequence[str] = ()
    ordinary_tests: Sequence[str] = ()
    """They add to a config's benchmarks, and need none."""

    @property
    def names_benchmarks(self) -> bool:
        return bool(self.scripts or self.commands or self.tests)

    @property
    def flags(self) -> tuple[str, ...]:
        """To repeat them. A requirement's address is left out, since it may hold a password."""
        packages = [each for each in self.requirements if "://" not in each]
        named = {"--script": self.scripts, "--command": self.commands, "--pytest": self.tests}
        pairs = ((flag, x) for flag, each in (named | {"--with": packages}).items() for x in each)
        return tuple(word for pair in pairs for word in pair)


def project_with(
    given: Given,
    config: Path | None,
    name: str | None,
    repo: str | None,
    package: str | None,
    python: str | None,
) -> Project:
    """The config's project with what is given. Given benchmarks need no config."""
    if given.requirements and python:
        raise UsageError("--python installs nothing, so --with cannot add to it. Leave one out.")
    project = None
    if config or not (given.names_benchmarks or given.ordinary_tests) or find_config():
        project = load_project(config, name)
    # A config that was only found must not lend its packages to another project.
    elsewhere = given.names_benchmarks and not (config or name)
    if project is None or (elsewhere and package and not is_named(project, package)):
        project = inferred_project(repo, package or name)
    if not all(map(str.strip, given.commands)):
        raise UsageError("--command is empty. Give it a command line.")
    ours = project.settings.stepwatch
    changes: dict[str, object] = {"with_": [*ours.with_, *map(_checked, given.requirements)]}
    ordinary = tuple(map(_located_tests, given.ordinary_tests))
    project = dataclasses.replace(project, ordinary_tests=ordinary)
    if given.names_benchmarks or project.is_inferred:
        project = dataclasses.replace(
            project, given_in=Path.cwd().resolve(), given_flags=given.flags
        )
        changes["script"] = [*map(located_script, given.scripts)]
        changes["pytest"] = [os.path.join(os.getcwd(), each) for each in given.tests]
        changes["command"] = list(given.commands)
    settings = project.settings.model_copy(update={"stepwatch": ours.model_copy(update=changes)})
    return dataclasses.replace(project, settings=settings)


def located_script(script: str) -> str:
    try:
        path, arguments = script_and_arguments(script)
    except ValueError as error:
        raise UsageError(f"--script {script!r} {error}. Close it.") from None
    return os.path.abspath(path) + f" -- {shlex.join(arguments)}" * bool(arguments)


def _located_tests(tests: str) -> str:
    path, colons, name = tests.partition("::")
    return f"{Path(path).resolve()}{colons}{name}"


def _checked(requirement: str) -> str:
    try:
        TypeAdapter(Requirements).validate_python(requirement)
    except ValidationError:
        raise UsageError(
            f"--with {requirement!r} is no requirement. Write rich, or rich==13.9.4."
        ) from None
    return os.path.abspath(requirement) if requirement.startswith(".") else requirement
