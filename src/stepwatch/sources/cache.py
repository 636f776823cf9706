"""Folders that are made once and then shared, and scratch folders that clean up after a kill."""

import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout


def _beside(folder: Path, suffix: str) -> Path:
    return folder.with_name(folder.name + suffix)


def make_once(folder: Path, make: Callable[[Path], object]) -> Path:
    """Call `make` unless it has finished before. It works in place: a venv cannot be moved."""
    done = _beside(folder, ".done")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(_beside(folder, ".lock")):
        if not (done.exists() and folder.is_dir()):
            done.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
        done.touch()
    return folder


def keep_last_used(parent: Path, count: int) -> None:
    """Remove all but the most recently used of the folders that `make_once` made."""
    by_use = sorted(parent.glob("*.done"), key=lambda done: done.stat().st_mtime, reverse=True)
    for done in by_use[count:]:
        _unmake(done)


def remove_unused(parent: Path, seconds: float) -> None:
    for done in parent.glob("*.done"):
        if time.time() - done.stat().st_mtime > seconds:
            _unmake(done)


def _unmake(done: Path) -> None:
    with FileLock(done.with_suffix(".lock")):
        done.unlink(missing_ok=True)
        shutil.rmtree(done.with_suffix(""), ignore_errors=True)


def hide_from_git(cache_dir: Path) -> None:
    cache_dir.mkdir(parents=True, exist_ok=True)
    (cache_dir / ".gitignore").write_text("*\n")


@contextmanager
def scratch_folder(cache_dir: Path) -> Iterator[Path]:
    hide_from_git(cache_dir)
    parent = cache_dir / "scratch"
    parent.mkdir(exist_ok=True)
    for abandoned in [path for path in parent.iterdir() if path.is_dir()]:
        with suppress(Timeout), FileLock(_beside(abandoned, ".lock"), timeout=0):
            _remove(abandoned)
    folder = parent / uuid.uuid4().hex[:12]
    with FileLock(_beside(folder, ".lock")):
        folder.mkdir()
        try:
            yield folder
        finally:
            _remove(folder)


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    _beside(folder, ".lock").unlink(missing_ok=True)
