"""The environments that a config asks for, and their requirements in pip's terms."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from stepwatch.config import asv_api
from stepwatch.config.environment_file import environment_file
from stepwatch.config.project import Project
from stepwatch.errors import UsageError
from stepwatch.masking import current_masker, remember
from stepwatch.masking.requirements import with_variables_for_secrets
from stepwatch.model.masked import RecordMasker, secrets_of_environment
from stepwatch.model.records import Environment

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


def environment_type(project: Project) -> str:
    return (project.settings.environment_type or "").partition(":")[0] or "virtualenv"


def wants_conda(project: Project) -> bool:
    return environment_type(project) in _CONDA_TYPES


def is_conda(environment: Environment) -> bool:
    return environment.name.partition("-")[0] in _CONDA_TYPES


def existing_python(project: Project) -> str | None:
    """The interpreter that the config names in place of a matrix."""
    named = _named_python(project)
    if environment_type(project) == "existing":
        return named or "same"
    return "same" if named == "same" or project.settings.pythons == ["same"] else None


def configured_environments(project: Project, *, on_wheels: bool = True) -> list[Environment]:
    """A conda config's cells are served by wheels, unless they name what only conda has."""
    real = _cells(project, environment_type(project))
    if not real:
        raise UsageError("`pythons`, `matrix` and `exclude` leave no environment. Allow one.")
    environments = real
    if wants_conda(project) and on_wheels and not _needs_conda(project, real):
        # Wheels are not conda's builds, so their results must not continue its series.
        environments = _cells(project, "uv")
    for environment in environments:
        pins_of(project, environment)
    return environments


def _named_python(project: Project) -> str:
    return (project.settings.environment_type or "").partition(":")[2]


def _cells(project: Project, name_prefix: str) -> list[Environment]:
    settings, named = project.settings, _named_python(project)
    added = dict(_matrix_entry(project, each) for each in settings.stepwatch.with_)
    replaced = set(map(_package_of, added))

    def with_added(entries: dict[str, str]) -> dict[str, str]:
        return {k: v for k, v in entries.items() if _package_of(k) not in replaced} | added

    cells = asv_api.expand_matrix(
        environment_type=environment_type(project),
        name_prefix=name_prefix,
        pythons=[named] if named else settings.pythons,
        matrix=settings.matrix,
        include=settings.include,
        exclude=settings.exclude,
        is_explicit=bool(named),
        adjust=with_added,
    )
    distinct = list({cell.name: cell for cell in cells}.values())
    remember(secret for cell in distinct for secret in secrets_of_environment(cell))
    # Only their names lose the secrets, since builds and benchmarks need them.
    masker = RecordMasker(current_masker(), [distinct])
    return [replace(cell, name=masker.env(cell.name)) for cell in distinct]


def _matrix_entry(project: Project, line: str) -> tuple[str, str]:
    prefix = "pip+" if wants_conda(project) else ""
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return prefix + line, ""  # A path or an address.
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    version = requirement.url or re.sub(r"^==(?=\d)", "", str(requirement.specifier))
    return prefix + canonicalize_name(requirement.name) + extras, version


def _package_of(key: str) -> str:
    name = re.split(r"[\[<>=!~ ]", key.removeprefix("pip+"))[0] or key
    return canonicalize_name(_CONDA_RENAMES.get(name, name))


def _needs_conda(project: Project, cells: list[Environment]) -> bool:
    entries = (entry for cell in cells for entry in conda_entries(cell).items())
    only_conda = any(_CONDA_ONLY.fullmatch(k) or re.search(r"\w[= ]\w", v) for k, v in entries)
    return only_conda or project.settings.stepwatch.conda or bool(environment_file(project))


def conda_entries(environment: Environment) -> dict[str, str]:
    return {k: v.strip() for k, v in environment.requirements.items() if not k.startswith("pip+")}


def pins_of(project: Project, environment: Environment) -> dict[str, str]:
    """What uv is to install into the environment."""
    entries = environment.requirements
    if is_conda(environment):
        file = environment_file(project)
        entries = {key: version for key, version in entries.items() if key.startswith("pip+")}
        entries = {f"pip+{line}": "" for line in (file.pip if file else ())} | entries
    return requirement_lines(project, entries)


def requirement_lines(project: Project, matrix: Mapping[str, str | None]) -> dict[str, str]:
    """Matrix entries as requirement lines, by package name. `None` takes a package out."""
    lines = {}
    for key, version in matrix.items():
        name, line = _requirement(project, key, (version or "").strip())
        lines[with_variables_for_secrets(name)] = (
            "" if version is None else with_variables_for_secrets(line)
        )
    return lines


def _requirement(project: Project, key: str, version: str) -> tuple[str, str]:
    name = key.removeprefix("pip+")
    if wants_conda(project) and name == key:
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
