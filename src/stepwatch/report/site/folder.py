"""Put a new site in the place of the old one, and never of anything else."""

import ctypes
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stepwatch.errors import UsageError
from stepwatch.store.files import locked

_MARKER = ".stepwatch-site"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder that replaces the old site once the block has finished."""
    foreign = folder.exists() and not (folder / _MARKER).exists()
    if foreign and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(
            f"{folder} holds files that stepwatch did not write. Name an empty or new folder "
            "with --out DIR."
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Always the same name, so that the next publish clears what a kill left.
    draft = folder.with_name(f".{folder.name}.part")
    new, old = draft / "new", draft / "old"
    with locked(folder.parent):
        shutil.rmtree(draft, ignore_errors=True)
        try:
            write(new / _MARKER, b"`stepwatch publish` replaces this folder.\n")
            yield new
            if not _exchange(new, folder):
                if folder.exists():
                    folder.rename(old)
                new.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)
            shutil.rmtree(draft, ignore_errors=True)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders atomically, so that a site always exists. False if the system cannot."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    ends = (_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other))
    return rename is not None and not rename(*ends, _RENAME_EXCHANGE)


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
