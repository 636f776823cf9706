"""Writes that a reader never sees half done."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def is_plain_name(name: str) -> bool:
    """Whether it names an ordinary entry of a folder, to the file system and to git."""
    special = re.search(r'[/\\"\x00-\x1f\ud800-\udfff]|^[. ]*$|^(\.git|git~1)[. ]*$', name, re.I)
    return not special and len(name.encode()) <= 255


def replace_file(path: Path, content: bytes) -> None:
    if path.is_file() and path.read_bytes() == content:
        return
    with drafted(path) as draft, draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Not *.json, or stock asv would try to read one that a kill left behind.
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Locks the folder itself, since a lock file would end up in the user's version control."""
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some shared file systems have no locks. A file that loses a race is derived again.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
