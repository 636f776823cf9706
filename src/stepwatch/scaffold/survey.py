"""What a checkout says about the Python project in it. Nothing of the project is run."""

import ast
import configparser
import os
import re
import tomllib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from stepwatch.errors import UsageError
from stepwatch.sources.git.checkout import Checkout

PACKAGING_FILES = ("pyproject.toml", "setup.cfg", "setup.py")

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
# Slow to import, and safe to fork after. By the name that each is published under.
_HEAVY = {"scikit-learn": "sklearn"} | {
    name: name
    for name in ("matplotlib", "networkx", "numpy", "pandas", "scipy", "sympy", "torch", "xarray")
}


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
    heavy_imports: tuple[str, ...]


@dataclass(frozen=True)
class _Metadata:
    name: str | None
    requirements: tuple[Requirement, ...] | None
    """None if only a build can tell."""
    source_dirs: tuple[str, ...]
    text: str
    """The text of the packaging files. Empty if they describe no build."""


def declared_name(folder: Path) -> str | None:
    return _metadata(folder).name


def compilers_for(files: Iterable[str]) -> list[str]:
    paths = (PurePosixPath(file.lower()) for file in files)
    own = (path for path in paths if not any(map(_NOT_PROJECT_CODE.fullmatch, path.parts[:-1])))
    return sorted({_COMPILERS[path.suffix] for path in own if path.suffix in _COMPILERS})


def survey(checkout: Checkout, folder: Path, module: str | None) -> Survey:
    """Inspect the project in `folder`. `module` names what users import, if that is ambiguous."""
    metadata, files = _metadata(folder), checkout.files(folder)
    source_dir, module, paths = _find_code(folder, files, metadata, module)
    own = [file for file in files if any(f"{file}/".startswith(f"{path}/") for path in paths)]
    code = "\n".join(_text(folder / file) for file in own if file.endswith(".py"))
    name = metadata.name or module
    requirements = metadata.requirements or ()
    imported = set(re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE))
    heavy = {_HEAVY.get(canonicalize_name(each.name), "") for each in requirements}
    why_built = _why_built(metadata, name, own, code) if metadata.text else None
    return Survey(
        name, module, source_dir, paths, requirements, why_built, tuple(sorted(heavy & imported))
    )


def _why_built(metadata: _Metadata, name: str, files: Sequence[str], code: str) -> str | None:
    spelled = re.sub(r"[\W_]+", "[-_.]", name)
    lookup = rf"(version|distribution|metadata)\(\s*(__name__|__package__|['\"]{spelled}['\"])"
    if _COMPILES.search(metadata.text) or compilers_for(files):
        return "it has compiled code"
    if _GENERATES.search(metadata.text):
        return "its build generates files"
    if re.search(lookup, code, re.IGNORECASE):
        return "it reads its own installed metadata"
    if metadata.requirements is None:
        return "only a build can tell its dependencies"
    return None


def _find_code(
    folder: Path, files: Sequence[str], metadata: _Metadata, module: str | None
) -> tuple[str, str, tuple[str, ...]]:
    """The folder that goes on the path, the main module, and all that the folder offers."""
    places = dict.fromkeys((*metadata.source_dirs, "src", "lib", "python", "."))
    offers = {place: _modules_in(place, files) for place in places}
    wanted = canonicalize_name(module or metadata.name or folder.name)
    choices = [(place, name) for place, offered in offers.items() for name in offered]
    packages = [(place, name) for place, name in choices if offers[place][name][-3:] != ".py"]
    named = [choice for choice in choices if canonicalize_name(choice[1]) == wanted]
    found = named[:1] or ([] if module else packages or choices)
    if len(found) != 1:
        names = ", ".join(name for _, name in found or choices)
        raise UsageError(
            f"Cannot tell which module in {folder} is the project. Give --module one of: {names}."
            if names
            else f"Found no Python package in {folder}. Run init beside the pyproject.toml."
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
        apart = _NOT_PROJECT_CODE.fullmatch(parts[0]) or parts[0] in (
            *found,
            "src",
            "lib",
            "python",
        )
        if not apart and all(part.isidentifier() for part in parts):
            found[".".join(parts)] = str(PurePosixPath(place) / unit)
    return found


def _metadata(folder: Path) -> _Metadata:
    texts = [_text(folder / name) for name in PACKAGING_FILES]
    try:
        pyproject = tomllib.loads(texts[0])
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{folder / 'pyproject.toml'} is not valid: {error}. Correct it."
        ) from None
    project, tool = pyproject.get("project", {}), pyproject.get("tool", {})
    setup = _setup_cfg(texts[1]) | _setup_py(texts[2])
    name = project.get("name") or tool.get("poetry", {}).get("name") or setup.get("name")
    can_be_built = bool(name or texts[2] or "build-system" in pyproject)
    lines = setup["install_requires"]
    if project:
        dynamic = "dependencies" in project.get("dynamic", ())
        lines = None if dynamic else project.get("dependencies", [])
    elif {"poetry", "flit"} & tool.keys() or "pbr" in setup or None in setup:
        lines = None
    elif not can_be_built:
        lines = _text(folder / "requirements.txt")
    setuptools = tool.get("setuptools", {})
    package_dirs = setuptools.get("package-dir") or setup.get("package_dir")
    source_dirs = [package_dirs.get("", ".")] if isinstance(package_dirs, dict) else []
    if isinstance(packages := setuptools.get("packages"), dict):
        source_dirs += packages.get("find", {}).get("where", [])
    places = tuple(os.path.normpath(place) for place in source_dirs if place not in ("", "."))
    return _Metadata(name, _requirements(lines), places, "".join(texts) if can_be_built else "")


def _requirements(lines: str | Sequence[str] | None) -> tuple[Requirement, ...] | None:
    """Parse the requirements that apply here. None if one does not fit into a matrix."""
    if lines is None:
        return None
    listed = lines.splitlines() if isinstance(lines, str) else lines
    bare = (re.sub(r"(^|\s)#.*", "", line).strip() for line in listed)
    try:
        parsed = [Requirement(line) for line in bare if line]
    except InvalidRequirement:
        return None
    applying = tuple(each for each in parsed if not each.marker or each.marker.evaluate())
    return None if any(each.url for each in applying) else applying


def _setup_cfg(text: str) -> dict[str | None, Any]:
    parser = configparser.ConfigParser(interpolation=None)
    with suppress(configparser.Error):
        parser.read_string(text)
    return {
        "name": parser.get("metadata", "name", fallback=None),
        "install_requires": parser.get("options", "install_requires", fallback=""),
    }


def _setup_py(text: str) -> dict[str | None, Any]:
    """The keywords of `setup()`. One that is computed has the value None, and `**` the key None."""
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except SyntaxError:
        return {None: None}
    keywords: dict[str | None, Any] = {}
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        if ast.unparse(call.func).rpartition(".")[2] == "setup":
            for keyword in call.keywords:
                keywords[keyword.arg] = None
                with suppress(ValueError, TypeError):
                    keywords[keyword.arg] = ast.literal_eval(keyword.value)
    return keywords


def _text(path: Path) -> str:
    return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
