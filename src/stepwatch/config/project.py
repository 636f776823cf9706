"""Find and read a config, and resolve a project's paths and thresholds."""

import difflib
import logging
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

import json5
from pydantic import BaseModel, ValidationError

from stepwatch.config.locating import CONFIG_NAMES, clone_around, find_config
from stepwatch.config.settings import UNUSED_ASV_KEYS, Settings
from stepwatch.errors import UsageError

log = logging.getLogger(__name__)

_T = TypeVar("_T")

DEFAULT_THRESHOLD = 0.05


@dataclass(frozen=True)
class Project:
    """The software being watched."""

    settings: Settings
    folder: Path
    is_inferred: bool = False
    """Whether it has no config, so that each commit must say how it runs."""
    given_in: Path | None = None
    """Where flags named the benchmarks, which then replace the config's."""
    given_flags: tuple[str, ...] = ()
    ordinary_tests: tuple[str, ...] = ()
    """Where `compare` is to look for tests that can serve as benchmarks."""
    has_code: bool = True
    """False where two environments are compared, and their packages are all that runs."""

    def path(self, setting: str) -> Path:
        # The config is UTF-8, and so are the names on disk, whatever the locale says.
        name = os.fsdecode(setting.encode(errors="surrogateescape"))
        return (self.folder / os.path.expanduser(name)).resolve()

    @property
    def results_dir(self) -> Path:
        return self.path(self.settings.results_dir)

    @property
    def benchmark_dir(self) -> Path:
        return self.path(self.settings.benchmark_dir)

    @property
    def work_tree(self) -> Path:
        """Where the user has the project's packaging files, as far as that is known."""
        clone = self.path(self.settings.repo or ".")
        top = clone if clone.is_dir() else clone_around(self.folder) or self.folder
        return top / self.settings.repo_subdir

    @property
    def cache_dir(self) -> Path:
        return self.path(self.settings.env_dir) / "stepwatch"

    @property
    def profiles_dir(self) -> Path:
        return self.cache_dir / "profiles"

    @property
    def site_dir(self) -> Path:
        return self.path(self.settings.stepwatch.site_dir)

    @property
    def branches(self) -> list[str]:
        return [branch or "HEAD" for branch in self.settings.branches]

    def threshold(self, label: str, branch: str | None = None) -> float:
        """The smallest relative change of a row that is worth an alarm, by asv's rule."""
        rules = self.settings.regressions_thresholds
        return max(_matching(rules, label, branch), default=DEFAULT_THRESHOLD)

    def first_commits(self, label: str, branch: str | None) -> list[str | None]:
        """The revisions up to which a row's changes are left out. None stands for all."""
        return _matching(self.settings.regressions_first_commits, label, branch)


def _matching(rules: Mapping[str, _T], label: str, branch: str | None) -> list[_T]:
    names = (label, f"{label}@{branch}") if branch else (label,)
    return [rule for regex, rule in rules.items() if any(re.match(regex, name) for name in names)]


def load_project(config: Path | None, name: str | None = None) -> Project:
    project = _read(config or find_config() or Path(CONFIG_NAMES[0]))
    listed = project.settings.stepwatch.projects
    if name in listed:
        return _read(project.path(listed[name]))
    if name is None or name == project.settings.project:
        return project
    known = ", ".join([project.settings.project, *listed])
    raise UsageError(f"The config lists no project {name!r}. Give --project one of: {known}.")


def load_projects(config: Path | None, name: str | None = None) -> dict[str, Project]:
    """Load the named project, or else the config's own and then all that it lists."""
    if name:
        return {name: load_project(config, name)}
    root = load_project(config)
    listed = root.settings.stepwatch.projects
    return {root.settings.project: root} | {n: _read(root.path(p)) for n, p in listed.items()}


def _read(path: Path) -> Project:
    document = _parse(path)
    try:
        settings = Settings.model_validate(document)
    except ValidationError as error:
        problems = "; ".join(_explain(problem) for problem in error.errors())
        raise UsageError(f"{path}: {problems}") from None
    known = Settings.model_fields.keys() | UNUSED_ASV_KEYS
    for key in sorted(document.keys() - known):
        if close := difflib.get_close_matches(key, known, n=1, cutoff=0.8):
            log.warning("%s: the key %r is ignored. Did you mean %r?", path, key, close[0])
    return Project(settings, path.absolute().parent.resolve())


def _parse(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(
            f"Cannot read the config {path}: {error.strerror}. "
            "Name one with --config FILE, or write one with `stepwatch init`. "
            "Measuring needs none with --script, --command or --pytest."
        ) from None
    encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    try:
        document = json5.loads(content.decode(encoding))
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be a config. Correct it.") from None
    except ValueError as error:
        where = str(error).replace("<string>:", "line ")
        raise UsageError(f"{path} is not valid JSON ({where}). Correct it there.") from None
    if not isinstance(document, dict):
        raise UsageError(f"{path} must hold one JSON object, as an asv config does.")
    return document


def _explain(problem: Mapping[str, Any]) -> str:
    location = problem["loc"]
    key = ".".join(str(part) for part in location if part != "[key]")
    if problem["type"] != "extra_forbidden":
        reason = problem["msg"].removeprefix("Value error, ")
        return f"`{key}`: {reason} (it is {str(problem['input'])[:60]!r})"
    allowed = _keys_at(location[:-1])
    close = difflib.get_close_matches(location[-1], allowed, n=1)
    cure = f"Did you mean `{close[0]}`?" if close else f"The keys there are: {', '.join(allowed)}."
    return f"unknown key `{key}`. {cure}"


def _keys_at(location: Iterable[str | int]) -> list[str]:
    model: Any = Settings
    for part in location:
        model = get_args(model)[0] if isinstance(part, int) else model.model_fields[part].annotation
    assert issubclass(model, BaseModel)
    return [field.alias or name for name, field in model.model_fields.items()]
