"""The environments that a config asks for, and their requirements in pip's terms."""

import re
from collections.abc import Mapping
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from stepwatch.config import asv_api
from stepwatch.config.project import Project
from stepwatch.errors import UsageError
from stepwatch.model.records import Environment

USE_PYTHON = "Create that environment yourself and pass its interpreter with --python PATH."

_CONDA_TYPES = {"conda", "mamba", "rattler"}
_CONDA_RENAMES = {
    "matplotlib-base": "matplotlib",
    "pytables": "tables",
    "python-build": "build",
    "pytorch": "torch",
    "pytorch-cpu": "torch",
}
# Native libraries and switches. What an index holds under these names is something else.
_CONDA_ONLY = re.compile(
    r".*::.*|cpuonly|cudatoolkit|cudnn|pytorch-cuda|nomkl|blas|openblas|hdf5|boost(-cpp)?"
    r"|lib(blas|lapack|openblas|gcc.*|stdcxx.*)|(.*-)?compilers?|g(cc|xx|fortran)(_.*)?"
)


def wants_conda(project: Project) -> bool:
    return project.settings.environment_type in _CONDA_TYPES


def configured_environments(project: Project) -> list[Environment]:
    settings = project.settings
    kind = settings.environment_type or "virtualenv"
    if wants_conda(project):
        _refuse_environment_file(project)
    environments = list(
        asv_api.expand_matrix(
            environment_type=kind,
            # Wheels are not conda's builds, so their results must not continue its series.
            name_prefix="uv" if wants_conda(project) else kind,
            pythons=settings.pythons,
            matrix=settings.matrix,
            include=settings.include,
            exclude=settings.exclude,
        )
    )
    if not environments:
        raise UsageError("`pythons`, `matrix` and `exclude` leave no environment. Allow one.")
    for environment in environments:
        requirement_lines(project, environment.requirements)
    return environments


def _refuse_environment_file(project: Project) -> None:
    file = project.settings.conda_environment_file
    if file is None and project.path("environment.yml").exists():
        file = "environment.yml"
    if file and file != "IGNORE":
        raise UsageError(f"The config needs conda to install {file}; uv cannot. {USE_PYTHON}")


def requirement_lines(project: Project, matrix: Mapping[str, str | None]) -> dict[str, str]:
    """Matrix entries as requirement lines, by package name. `None` takes a package out."""
    lines = {}
    for key, version in matrix.items():
        name, line = _requirement(project, key, (version or "").strip())
        lines[name] = "" if version is None else line
    return lines


def _requirement(project: Project, key: str, version: str) -> tuple[str, str]:
    name = key.removeprefix("pip+")
    if wants_conda(project) and name == key:
        if _CONDA_ONLY.fullmatch(name) or re.search(r"\w[= ]\w", version):
            raise UsageError(f"Only conda can install {key!r} from the matrix. {USE_PYTHON}")
        name = _CONDA_RENAMES.get(name, name)
        if re.fullmatch(r"[\d.]+", version):
            version += ".*"
    if re.match(r"[\w+]+://", name):
        return name, name
    if name.startswith((".", "/", "~")):
        return name, Path(project.path(name)).as_uri()
    if version[:1].isdigit():
        version = "==" + version
    elif "://" in version and not version.startswith("@"):
        version = " @ " + version
    try:
        requirement = Requirement(name + version)
    except InvalidRequirement:
        raise UsageError(
            f"Cannot read the requirement {key!r}: {version!r} in the config. "
            'Write a version ("1.2"), a range (">=1.2") or "" for any.'
        ) from None
    return canonicalize_name(requirement.name), str(requirement)
