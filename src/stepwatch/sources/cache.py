"""Folders that are made once and then shared, and scratch folders that clean up after a kill."""

import logging
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)

_Make = Callable[[Path], object]
_Check = Callable[[Path], bool]

_OUTSIDE = "stepwatch-"


def _beside(folder: Path, suffix: str) -> Path:
    return folder.with_name(folder.name + suffix)


def is_made(folder: Path) -> bool:
    return _beside(folder, ".done").exists() and folder.is_dir()


@contextmanager
def holding(folder: Path, make: _Make, is_whole: _Check = Path.is_dir) -> Iterator[Path]:
    """Call `make` unless it has finished before. No other command has the folder meanwhile.

    It works in place, as a venv cannot be moved. A power cut or a CI cache can damage what was
    finished, which `is_whole` is to notice.
    """
    done, lock = _beside(folder, ".done"), FileLock(_beside(folder, ".lock"))
    folder.parent.mkdir(parents=True, exist_ok=True)
    try:
        acquired = lock.acquire(timeout=1)
    except Timeout:
        log.info("Waiting for another stepwatch command that is working on %s", folder)
        acquired = lock.acquire()
    with acquired:
        if is_made(folder) and not is_whole(folder):
            log.warning("%s is damaged, and is made anew.", folder)
            done.unlink()
        if not is_made(folder):
            done.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
        done.touch()
        yield folder


def make_once(folder: Path, make: _Make, is_whole: _Check = Path.is_dir) -> Path:
    with holding(folder, make, is_whole):
        return folder


def last_used_first(parent: Path) -> list[Path]:
    """The folders that `make_once` made."""
    marks = sorted(parent.glob("*.done"), key=_last_used, reverse=True)
    return [done.with_suffix("") for done in marks]


def keep_last_used(parent: Path, count: int) -> None:
    for folder in last_used_first(parent)[count:]:
        _unmake(_beside(folder, ".done"))


def remove_unused(parent: Path, seconds: float) -> None:
    for done in parent.glob("*.done"):
        if time.time() - _last_used(done) > seconds:
            _unmake(done)


def remove_broken(parent: Path, is_whole: _Check) -> None:
    for done in parent.glob("*.done"):
        if not is_whole(done.with_suffix("")):
            _unmake(done)


def _last_used(done: Path) -> float:
    try:
        return done.stat().st_mtime
    except FileNotFoundError:  # Another command is removing it too.
        return 0


def _unmake(done: Path) -> None:
    with suppress(Timeout), FileLock(done.with_suffix(".lock"), timeout=0):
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


def temporary_folder(scratch: Path) -> Path:
    """Make a folder in the system's temp folder, removed with `scratch` even after a kill."""
    folder = Path(tempfile.gettempdir()).resolve() / (_OUTSIDE + uuid.uuid4().hex[:12])
    (scratch / folder.name).symlink_to(folder)  # First, so that no kill can orphan it.
    folder.mkdir(0o700)
    return folder


def remove_tree(path: Path) -> None:
    """Remove a file or a folder, even one that a benchmark has made read-only."""
    with suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
            return
        shutil.rmtree(path, ignore_errors=True)
        path.chmod(0o700)
        for each in path.iterdir():
            remove_tree(each)
        path.rmdir()


def _remove(folder: Path) -> None:
    for link in folder.glob(f"{_OUTSIDE}*"):
        if link.is_symlink() and link.readlink().name == link.name:
            remove_tree(link.readlink())
    shutil.rmtree(folder, ignore_errors=True)
    _beside(folder, ".lock").unlink(missing_ok=True)
