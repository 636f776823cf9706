"""A revision that is ready to be imported, and which modules must come from it."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from stepwatch.sources.environments.interpreters import Interpreter

_NAMESPACE_DEPTH = 2


@dataclass(frozen=True)
class Runnable:
    python: Interpreter
    root: Path
    """The folder that holds all of the revision's code."""
    paths: tuple[Path, ...]
    modules: frozenset[str]
    """Importing any of these from outside `root` would measure the wrong code."""
    variables: dict[str, str] = field(default_factory=dict)
    scripts: dict[str, bytes] = field(default_factory=dict)
    """The text of each of its programs that is not beside its interpreter."""
    checkout: Path | None = None
    preload: tuple[str, ...] = ()
    project_dir: str = "."
    """The project's folder at this revision, relative to the top of the repository."""
    is_export: bool = False
    """Whether its code has the same place under `root` as in the repository."""
    declared: tuple[str, ...] = ()
    """Its requirement lines, the optional ones too."""
    adjustments: int | None = None
    """Those that its dependencies had had by then. None if its packages were dictated."""
    takes_other_packages: bool = False
    host: "Runnable | None" = None
    """The project whose benchmarks run, where this is one of its dependencies."""

    @property
    def with_host(self) -> "tuple[Runnable, ...]":
        return (self, self.host) if self.host else (self,)


class OtherFiles(NamedTuple):
    """What takes the place of some files of a release. None removes one."""

    name: str
    contents: Mapping[str, bytes | None]

    def write(self, folder: Path) -> None:
        for name, content in self.contents.items():
            # An installed file may be a link into uv's cache, which must not change.
            (folder / name).unlink(missing_ok=True)
            if content is not None:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)


def modules_in(folders: Iterable[Path], depth: int = 0) -> Iterator[str]:
    """Yield the modules in these folders. Of a shared namespace package, only its members."""
    for entry in (entry for folder in folders for entry in folder.iterdir()):
        name = entry.name.partition(".")[0]
        if not name.isidentifier() or name == "__pycache__":
            continue
        if entry.suffix in (".py", ".so") or (entry / "__init__.py").is_file():
            yield name
        elif entry.is_dir() and entry.name == name and depth < _NAMESPACE_DEPTH:
            yield from (f"{name}.{member}" for member in modules_in([entry], depth + 1))


def installed_modules(metadata: Path) -> set[str]:
    """The modules of an installed package, by the RECORD in its dist-info folder."""
    try:
        listed = (metadata / "RECORD").read_text(errors="replace").splitlines()
    except OSError:
        return set()
    files = {PurePosixPath(row[0]) for row in csv.reader(listed) if row}
    packages = {file.parent for file in files if file.name == "__init__.py"}
    modules = {
        file.with_name(file.name.partition(".")[0])
        for file in files
        if file.suffix in (".py", ".so") and file.name[0] != "."
    }
    return {
        ".".join(path.parts)
        for path in packages | modules
        if packages.isdisjoint(path.parents) and path.parts and not path.name.startswith("__")
    }
