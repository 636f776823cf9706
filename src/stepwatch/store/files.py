"""Writes that a reader never sees half done, and names that are safe to write to."""

import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from stepwatch.errors import CannotMeasureError

_SPECIAL = re.compile(r'[/\\"\x00-\x1f\ud800-\udfff]|^[. ]*$|^(\.git|git~1)[. ]*$', re.I)
_SPECIAL_ON_WINDOWS = re.compile(r"[<>:|?*]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.I)
_DRAFTS = f".{'[0-9a-f]' * 32}.part"


class Signature(NamedTuple):
    """Tells a file from what it was before any change, and from every copy of it."""

    size: int = 0
    inode: int = 0
    modified: int = 0
    changed: int = 0


def signature_of(path: Path) -> Signature:
    """All zero for a file that is gone. Whoever reads it will say why."""
    try:
        status = path.stat()
    except OSError:
        return Signature()
    return Signature(status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)


def is_plain_name(name: str) -> bool:
    """Whether it names an ordinary entry of a folder, to the file system and to git."""
    special = _SPECIAL.search(name) or (os.name == "nt" and _SPECIAL_ON_WINDOWS.search(name))
    return not special and len(name.encode()) <= 255


def unique_name(seconds: float | None = None) -> str:
    """It sorts by its time, by default now, and collides with no other machine's."""
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(seconds))}-{uuid.uuid4().hex[:12]}"


def as_text(path: str | Path) -> str:
    """The same in every locale, and fit for JSON."""
    try:
        return os.fsencode(path).decode()
    except UnicodeDecodeError:
        return os.fsencode(path).decode("latin-1")


def check_writable(*folders: Path) -> None:
    """Each, or the folder that it would be made in."""
    for folder in folders:
        nearest = next(each for each in (folder, *folder.parents) if each.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise CannotMeasureError(
                f"No result could be kept, since {nearest} is read-only or is not a folder. "
                "Make it writable, or point `results_dir` elsewhere."
            )


def replace_file(path: Path, content: bytes) -> None:
    if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
        return
    with drafted(path) as draft, draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def append_line(path: Path, line: bytes, *, durable: bool) -> None:
    """Whole or not at all, or the next line would be lost with the torn one."""
    with _naming(path), path.open("ab", buffering=0) as file:
        end = file.tell()
        try:
            while line:
                line = line[file.write(line) :]
        except BaseException:
            file.truncate(end)
            raise
        if durable:
            os.fsync(file.fileno())


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not *.json, or stock asv would try to read one that a kill left behind.
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    with _naming(path):
        try:
            with locked(draft, os.O_CREAT):
                yield draft
                draft.replace(path)
        finally:
            with suppress(OSError):
                draft.unlink()


def remove_abandoned_drafts(folder: Path, within: str = "") -> None:
    """A draft is locked for as long as its writer lives."""
    for draft in folder.glob(within + _DRAFTS):
        with suppress(OSError), locked(draft, wait=False) as held:
            if held:
                draft.unlink()


@contextmanager
def locked(path: Path, flags: int = 0, *, wait: bool = True) -> Iterator[bool]:
    """Lock a folder or a file itself, and yield whether the lock is held.

    A `FileLock` needs a file of its own, which would end up in the user's version control. Windows
    and some shared file systems have no such lock. A file that loses a race is derived again.
    """
    import filelock

    if not filelock.has_fcntl:
        yield False
        return
    descriptor, held = os.open(path, os.O_RDONLY | os.O_NONBLOCK | flags, 0o666), False
    try:
        with suppress(OSError):
            held = filelock.lock_descriptor(descriptor, blocking=wait)
        yield held
    finally:
        os.close(descriptor)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A full disk raises an error that names no file."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise
