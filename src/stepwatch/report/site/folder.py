"""Put a new site in the place of the old one, and never of anything else."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stepwatch.errors import UsageError

_MARKER = ".stepwatch-site"


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """An empty folder to write in. The old site stays until the new one is whole."""
    foreign = folder.exists() and not (folder / _MARKER).exists()
    if foreign and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(
            f"{folder} holds files that stepwatch did not write. Name an empty or new folder "
            "with --out DIR."
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-") as temporary:
        new, old = Path(temporary, "new"), Path(temporary, "old")
        write(new / _MARKER, b"`stepwatch publish` replaces this folder.\n")
        yield new
        try:
            if folder.exists():
                folder.rename(old)
            new.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
