"""The keys of a config: asv's own, and ours under "stepwatch"."""

import re
import shlex
import sys
from datetime import date
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeFloat

from stepwatch.config.notifying import NotifySettings


def _inside_repository(folder: str) -> str:
    path = PurePosixPath(folder)
    if path.is_absolute() or ".." in path.parts:
        raise ValueError("must be a path inside the repository, such as 'src'")
    return str(path)


def _specifier(text: str) -> str:
    SpecifierSet(text)
    return text


def _requirement(text: str) -> str:
    if not (text.startswith((".", "/", "~")) or re.match(r"[\w+]+://", text)):
        try:
            Requirement(text)
        except InvalidRequirement:
            raise ValueError("is no requirement, such as rich or rich==13.9.4") from None
    return text


def script_and_arguments(text: str) -> tuple[str, list[str]]:
    """Those of "train.py -- --steps 5". A path may hold spaces, and needs no quotes."""
    path, _, arguments = f"{text} ".partition(" -- ")
    try:
        return path.rstrip(), shlex.split(arguments)
    except ValueError:
        raise ValueError("has a quote in its arguments that is not closed") from None


def _script(text: str) -> str:
    script_and_arguments(text)
    return text


def _regex(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"is no regular expression: {error}") from None
    return text


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _strings_only(value: object) -> object:
    if isinstance(value, dict):
        for item in value.values():
            _strings_only(item)
    elif isinstance(value, list):
        for item in value:
            _strings_only(item)
    elif not isinstance(value, str | None):
        raise ValueError(f'write {value} in quotes: "{value}"')
    return value


RepositoryPath = Annotated[str, AfterValidator(_inside_repository)]
Commands = Annotated[list[str] | None, BeforeValidator(_as_list)]
Matrix = Annotated[dict[str, Any], AfterValidator(_strings_only)]
Texts = Annotated[list[Annotated[str, Field(pattern=r"\S")]], BeforeValidator(_as_list)]
Scripts = Annotated[
    list[Annotated[str, Field(pattern=r"\S"), AfterValidator(_script)]], BeforeValidator(_as_list)
]
Requirements = Annotated[
    list[Annotated[str, AfterValidator(_requirement)]], BeforeValidator(_as_list)
]


class _Ours(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class DependencyRule(_Ours):
    """How the releases in a range of versions get their dependencies."""

    versions: Annotated[str, AfterValidator(_specifier)] = ""
    req: dict[str, str | None] = {}
    no_deps: bool | None = None
    as_of: Literal["release"] | date | None = None


class ReleaseSettings(_Ours):
    package: str | None = None
    dependencies: list[DependencyRule] = []


class NightlySettings(_Ours):
    enabled: bool = True
    """If false, the project is measured only when `--project` names it."""
    commits: bool = True
    releases: bool = False
    dependencies: bool = False
    """Resolve unpinned packages anew each night."""
    since: str | None = None
    """The oldest commit that gaps are filled back to."""
    bench: list[Annotated[str, AfterValidator(_regex)]] = []


class StepwatchSettings(_Ours):
    source_dirs: list[RepositoryPath] = []
    sparse: list[RepositoryPath] = []
    preload: list[str] = []
    script: Scripts = []
    command: Texts = []
    pytest: Texts = []
    with_: Requirements = Field(default=[], alias="with")
    memory: bool = True
    """Whether a higher peak of memory is a regression, in rows that measure something else."""
    conda: bool = False
    """Build real conda environments even where wheels would do."""
    projects: dict[str, str] = {}
    releases: ReleaseSettings = ReleaseSettings()
    site_dir: str = "stepwatch-site"
    downloads: list[Annotated[str, Field(pattern=r"^~/[^/]")]] = []
    """Folders in the home folder that all revisions share."""
    suite_dirs: list[str] = []
    suite_variables: list[str] = []
    results_branch: str | None = None
    nightly: NightlySettings = NightlySettings()
    notify: NotifySettings = NotifySettings()


class Settings(BaseModel):
    """asv's keys, with asv's defaults. Plugins may add others, so unknown ones are let through."""

    model_config = ConfigDict(extra="allow", frozen=True)

    version: Literal[1] = 1
    project: str = "project"
    project_url: str = ""
    show_commit_url: str = ""
    repo: str | None = None
    repo_subdir: RepositoryPath = "."
    dvcs: Literal["git"] | None = None
    branches: Annotated[list[str | None], Field(min_length=1)] = [None]
    environment_type: str | None = None
    pythons: list[str] = [f"{sys.version_info.major}.{sys.version_info.minor}"]
    matrix: Matrix = {}
    include: list[Matrix] = []
    exclude: list[Matrix] = []
    conda_channels: list[str] = []
    conda_environment_file: str | None = None
    build_command: Commands = None
    install_command: Commands = None
    install_timeout: float = 600
    build_cache_size: int | None = None
    default_benchmark_timeout: float = 60
    launch_method: Literal["auto", "spawn", "forkserver"] | None = None
    benchmark_dir: str = "benchmarks"
    env_dir: str = "env"
    results_dir: str = "results"
    regressions_thresholds: dict[Annotated[str, AfterValidator(_regex)], NonNegativeFloat] = {}
    regressions_first_commits: dict[Annotated[str, AfterValidator(_regex)], str | None] = {}
    stepwatch: StepwatchSettings = StepwatchSettings()


UNUSED_ASV_KEYS = frozenset(
    {"hash_length", "html_dir", "plugins", "uninstall_command", "wheel_cache_size"}
)
