"""Copies of a user's local packages. Building one writes to it, and they may edit theirs."""

import os
import shutil
from pathlib import Path

from stepwatch.model.records import digest
from stepwatch.sources.cache import make_once
from stepwatch.sources.git.checkout import Checkout
from stepwatch.sources.git.objects import borrow
from stepwatch.sources.git.repository import Repository, git

_NO_SOURCES = ("build", "dist", "__pycache__", "node_modules")


def copy_of(path: Path, cache_dir: Path) -> Path:
    """Return a copy of a project's folder, or of a wheel. An edit leads to a new one."""
    top, is_clone = path if path.is_dir() else path.parent, (path / ".git").exists()
    listed = (
        Checkout(top).files(top) if is_clone else _files_in(top) if top == path else [path.name]
    )
    files = {name: (top / name).stat() for name in listed if (top / name).is_file()}
    state = [(ascii(name), each.st_size, each.st_mtime_ns) for name, each in files.items()]

    def copy(folder: Path) -> None:
        for name in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(top / name, folder / name)
        if is_clone and (head := Repository(top).find("HEAD")):  # Its version may come from tags.
            borrow(Repository(top), folder, bare=False)
            git(folder, "update-ref", "--no-deref", "HEAD", head)
            git(folder, "read-tree", head)

    name = f"{path.stem}-{digest((ascii(path), state))[:8]}".replace(".", "_")
    folder = make_once(cache_dir / "copies" / name, copy)
    return folder if top == path else folder / path.name


def _files_in(top: Path) -> list[str]:
    found: list[str] = []
    for folder, inner, names in os.walk(top):
        inner[:] = sorted(each for each in inner if not _is_no_source(Path(folder, each), top))
        found += sorted(os.path.relpath(os.path.join(folder, each), top) for each in names)
    return found


def _is_no_source(folder: Path, top: Path) -> bool:
    is_made = folder.name in _NO_SOURCES and (folder.parent == top or folder.name[0] == "_")
    is_hidden = folder.name.startswith(".") or folder.suffix == ".egg-info"
    return is_made or is_hidden or (folder / "pyvenv.cfg").exists()
