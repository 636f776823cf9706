"""A project that has no config. All that is made for it lies outside its work tree."""

import os
import re
from pathlib import Path

import platformdirs

from stepwatch.config.locating import clone_around, project_root
from stepwatch.config.packaging_files import read_metadata
from stepwatch.config.project import Project
from stepwatch.config.settings import ReleaseSettings, Settings, StepwatchSettings
from stepwatch.model.records import digest

_TIMEOUT = 600


def inferred_project(repo: str | None, package: str | None) -> Project:
    """`repo` and `package` may name a project other than the one in this folder."""
    root = project_root()
    if repo and Path(repo).is_dir() and Path(repo).resolve() != clone_around(root):
        root = Path(repo).resolve()
    is_remote = bool(repo and not Path(repo).is_dir())
    own_name = Path(repo or "").stem if is_remote else read_metadata(root).name
    own_name = own_name or root.name.removesuffix(".git")
    top = None if is_remote else root if (root / "objects").is_dir() else clone_around(root)
    if package and not repo and _spelling(package) != _spelling(own_name):
        top = None  # This clone is of something else.
    name, place = package or own_name, repo if is_remote else os.fsencode(top or "").hex()
    home = platformdirs.user_data_path("stepwatch") / f"{_spelling(name)}-{digest(place)[:8]}"
    settings = Settings(
        project=name,
        repo=str(top) if top else repo,
        repo_subdir=str(root.relative_to(top)) if top else ".",
        environment_type="virtualenv",
        default_benchmark_timeout=_TIMEOUT,
        env_dir=str(platformdirs.user_cache_path("stepwatch") / "env"),
        results_dir=str(home / "results"),
        stepwatch=StepwatchSettings(
            site_dir=str(home / "site"), releases=ReleaseSettings(package=package)
        ),
    )
    return Project(settings, root, is_inferred=True)


def is_named(project: Project, package: str) -> bool:
    settings = project.settings
    names = (settings.project, settings.stepwatch.releases.package or "")
    return _spelling(package) in map(_spelling, names)


def _spelling(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name).lower()
