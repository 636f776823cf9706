"""A project that has no wheel to tell what it is: it has no packaging files, or does not build."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name

from stepwatch.config.packaging_files import Metadata
from stepwatch.sources.commit_sources import USERS_OWN, CommitSources, inside, joined
from stepwatch.sources.compiled import NOT_PROJECT_CODE, compilers_for
from stepwatch.sources.distribution import Distribution, launchers

_HOLDERS = "src", "lib", "python"
_MAKES_FILES = re.compile(
    r"ext[-_]modules|cffi_modules|rust_extensions|maturin|mesonpy|scikit_build|skbuild|mypycify"
    r"|write_to\b|version[-_]file\b|'hooks'"
)


def modules_among(files: Sequence[str], name: str) -> dict[str, str]:
    """The path of each module that seems to be the project's. Just one, if it has that name."""
    paths = [PurePosixPath(file) for file in files if file.endswith(".py")]
    packages = {path.parent for path in paths if path.name == "__init__.py"} - {PurePosixPath()}
    wanted, found = canonicalize_name(name), dict[str, str]()
    for unit in sorted({*packages, *paths}, key=lambda path: (len(path.parts), path)):
        parts = unit.with_suffix("").parts
        holder = int(len(parts) > 1 and parts[0] in _HOLDERS)
        module, is_package = parts[holder:], unit in packages
        is_inner = not packages.isdisjoint(unit.parents[: len(module) - 1])
        if is_inner or NOT_PROJECT_CODE.fullmatch(module[0]) or module[-1] == "__init__":
            continue
        if canonicalize_name(".".join(module)) == wanted:
            return {".".join(module): str(unit)}
        if is_package and canonicalize_name(parts[-1]) == wanted and not holder:
            return {parts[-1]: str(unit)}
        if len(module) <= 1 + is_package and all(map(str.isidentifier, module)):
            found.setdefault(".".join(module), str(unit))
    own = {module: path for module, path in found.items() if not path.endswith(".py")}
    # Some projects import the holder itself, as in `from src.model import Net`.
    members = {module: path for module, path in own.items() if module not in _HOLDERS}
    return members if len(members) == 1 else own or found


def scripts_of(commit: CommitSources, folder: str) -> dict[str, bytes]:
    """What the packaging files say that installing would put on the PATH."""
    metadata = commit.metadata(folder)
    files = commit.read(folder, metadata.script_files)
    scripts = {PurePosixPath(name).name: text for name, text in files.items()}
    return scripts | launchers(metadata.entry_points["console_scripts"])


def runs_unbuilt(commit: CommitSources, folder: str, name: str) -> bool:
    files = commit.files_in(folder)
    modules = modules_among(files, name).values()
    own = (file for file in files if any(inside(file, module) for module in modules))
    makes_files = _MAKES_FILES.search(commit.metadata(folder).text) or compilers_for(own)
    return bool(modules) and not makes_files


def unbuilt(
    commit: CommitSources, folder: str, name: str, requirements: Sequence[str]
) -> Distribution:
    metadata, files = commit.metadata(folder), commit.files_in(folder)
    # Without packaging files all code is the project's. Beside them lie scripts and tools.
    links, holders = {}, [] if metadata.text else [folder]
    for module, path in modules_among(files, name).items():
        parts = PurePosixPath(folder, path).parts
        *above, top = parts[: len(parts) - module.count(".")]
        links[top] = joined(*above, top)
        holders += {joined(*above)} - {folder}
    for holder in holders:
        tops = {file.partition("/")[0] for file in commit.files_in(holder) if file.endswith(".py")}
        for top in filterfalse(USERS_OWN.fullmatch, tops - {"__init__.py"}):
            links.setdefault(top, joined(holder, top))
    info = _dist_info(metadata) if metadata.name else {}
    return Distribution(name, folder, links, requirements, info, scripts=scripts_of(commit, folder))


def _dist_info(metadata: Metadata) -> dict[str, bytes]:
    name, version = metadata.name or "", metadata.version or "0"
    folder = re.sub(r"\W+", "_", name) + ".dist-info"
    groups = (
        f"[{group}]\n" + "".join(f"{key} = {target}\n" for key, target in entries.items())
        for group, entries in metadata.entry_points.items()
    )
    return {
        f"{folder}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".encode(),
        f"{folder}/entry_points.txt": "".join(groups).encode(),
    }
