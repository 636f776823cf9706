"""Where a Python project's code lies, and whether it must be built. Nothing of it is run."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from stepwatch.config.packaging_files import Metadata
from stepwatch.errors import UsageError

_COMPILERS = {
    **dict.fromkeys((".c", ".pyx"), "cc"),
    **dict.fromkeys((".cc", ".cpp", ".cxx"), "c++"),
    **dict.fromkeys((".f", ".f90"), "gfortran"),
    ".cu": "nvcc",
    ".rs": "cargo",
}
_NOT_PROJECT_CODE = re.compile(
    r"tests?|testing|docs?|examples?|benchmarks?|asv_\w+|scripts|tools|setup|conftest|noxfile"
)
_COMPILES = re.compile(
    r"ext[-_]modules|cffi_modules|rust_extensions|maturin|mesonpy|scikit_build|skbuild|mypycify"
)
_GENERATES = re.compile(r"write_to\b|version[-_]file\b|versioningit\.write|hatch\.build.*\.hooks")
_HOLDERS = "src", "lib", "python"
_COMPUTES_DEPENDENCIES = "only a build can tell its dependencies"


@dataclass(frozen=True)
class Survey:
    name: str
    module: str
    """What users import."""
    source_dir: str
    paths: tuple[str, ...]
    """The packages and modules in `source_dir`."""
    requirements: tuple[Requirement, ...]
    why_built: str | None
    """Why each commit must be built. None if the sources run as they are."""
    only_dependencies_are_unknown: bool


def compilers_for(files: Iterable[str]) -> list[str]:
    paths = (PurePosixPath(file.lower()) for file in files)
    own = (path for path in paths if not any(map(_NOT_PROJECT_CODE.fullmatch, path.parts[:-1])))
    return sorted({_COMPILERS[path.suffix] for path in own if path.suffix in _COMPILERS})


def survey(
    metadata: Metadata,
    files: Sequence[str],
    code_in: Callable[[Sequence[str]], str],
    module: str | None,
    hint: str,
) -> Survey:
    """`code_in` gives the text of the Python files under some paths.

    `module` names what users import, if that is ambiguous. `hint` is the name to go by otherwise.
    """
    source_dir, module, paths = _find_code(files, metadata, module, hint)
    own = [file for file in files if any(f"{file}/".startswith(f"{path}/") for path in paths)]
    code, name = code_in(paths), metadata.name or module
    requirements = metadata.requirements or ()
    why_built = _why_built(metadata, name, own, code) if metadata.text else None
    return Survey(
        name,
        module,
        source_dir,
        paths,
        requirements,
        why_built,
        why_built == _COMPUTES_DEPENDENCIES,
    )


def _why_built(metadata: Metadata, name: str, files: Sequence[str], code: str) -> str | None:
    spelled = re.sub(r"[\W_]+", "[-_.]", name)
    lookup = rf"(version|distribution|metadata)\(\s*(__name__|__package__|['\"]{spelled}['\"])"
    if _COMPILES.search(metadata.text) or compilers_for(files):
        return "it has compiled code"
    if _GENERATES.search(metadata.text):
        return "its build generates files"
    if re.search(lookup, code, re.IGNORECASE):
        return "it reads its own installed metadata"
    if metadata.requirements is None:
        return _COMPUTES_DEPENDENCIES
    return None


def _find_code(
    files: Sequence[str], metadata: Metadata, module: str | None, hint: str
) -> tuple[str, str, tuple[str, ...]]:
    """The folder that goes on the path, the main module, and all that the folder offers."""
    places = dict.fromkeys((*metadata.source_dirs, *_HOLDERS, "."))
    offers = {place: _modules_in(place, files) for place in places}
    wanted = canonicalize_name(module or metadata.name or hint)
    choices = [(place, name) for place, offered in offers.items() for name in offered]
    packages = [(place, name) for place, name in choices if offers[place][name][-3:] != ".py"]
    named = [choice for choice in choices if canonicalize_name(choice[1]) == wanted]
    # Some projects import the holder itself, as in `from src.model import Net`.
    for holder in (each for each in _HOLDERS if f"{each}/__init__.py" in files):
        if not named and (wanted == holder or (not module and len(packages) != 1)):
            return ".", holder, (holder,)
    found = named[:1] or ([] if module else packages or choices)
    if len(found) != 1:
        names = ", ".join(name for _, name in found or choices)
        raise UsageError(
            f"Cannot tell which module of {hint} is the project. Give --module one of: {names}."
            if names
            else f"Found no Python package in {hint}. Run init beside the pyproject.toml."
        )
    place, main = found[0]
    kept = (path for name, path in offers[place].items() if name == main or path[-3:] != ".py")
    # At the top of a repository, loose modules are scripts, unless the project is one of them.
    everything = place != "." or offers[place][main].endswith(".py")
    return place, main, tuple(sorted(offers[place].values() if everything else kept))


def _modules_in(place: str, files: Sequence[str]) -> dict[str, str]:
    """Paths by module name. Of a namespace package, the members count."""
    found: dict[str, str] = {}
    inside = (PurePosixPath(file) for file in files if file.endswith(".py"))
    relative = [path.relative_to(place) for path in inside if path.is_relative_to(place)]
    for path in sorted(relative, key=lambda path: len(path.parts)):
        is_package = path.name == "__init__.py" and 1 < len(path.parts) <= 3
        if not is_package and len(path.parts) > 1:
            continue
        unit = path.parent if is_package else path
        parts = unit.with_suffix("").parts
        apart = _NOT_PROJECT_CODE.fullmatch(parts[0]) or parts[0] in (*found, *_HOLDERS, "__init__")
        if not apart and all(part.isidentifier() for part in parts):
            found[".".join(parts)] = str(PurePosixPath(place) / unit)
    return found
