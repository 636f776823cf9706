"""Keeps what was derived from a store, in the user's cache. Any of it may be deleted at any time.

An entry counts only for the very files that it came from, and for the code that wrote it.
"""

import hashlib
import os
import shutil
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Literal

import platformdirs

from stepwatch.store.files import Signature, drafted, remove_abandoned_drafts

Part = Literal["summary", "columns", "blobs"]
"""The last says which blobs of the results branch the log was found to equal."""
_OWNER = "results-folder"
WORTH_CACHING = 10_000
"""Bytes of log. A smaller one is read about as quickly as its entry would be."""


class LogCache:
    def __init__(self, results_dir: Path) -> None:
        self._owner = os.fsencode(results_dir.resolve())
        self._folder = platformdirs.user_cache_path("stepwatch") / "logs" / _name(self._owner)

    def read(self, log: Path, signature: Signature, part: Part) -> bytes | None:
        return self.read_entry(f"{_stem(log)}.{part}", repr((signature, part)))

    def write(self, log: Path, signature: Signature, part: Part, content: bytes) -> bool:
        """False where the log is not worth it, or the cache cannot take it."""
        name, stamp = f"{_stem(log)}.{part}", repr((signature, part))
        return signature.size >= WORTH_CACHING and self.write_entry(name, stamp, content)

    def read_entry(self, name: str, stamp: str) -> bytes | None:
        """None if the entry is missing, damaged, another user's, or has another stamp."""
        with suppress(OSError), (self._folder / name).open("rb", 0) as file:
            is_ours = not hasattr(os, "getuid") or os.fstat(file.fileno()).st_uid == os.getuid()
            checksum, content = file.read(4), file.read()
            if is_ours and checksum == _checksum(content, stamp):
                return content
        return None

    def write_entry(self, name: str, stamp: str, content: bytes) -> bool:
        """False where the cache is read-only or full."""
        with suppress(OSError), drafted(self._folder / name) as draft:
            (self._folder / _OWNER).write_bytes(self._owner)
            draft.write_bytes(_checksum(content, stamp) + content)
            return True
        return False

    def tidy(self, logs: list[Path]) -> None:
        """Remove all entries but these logs', and those of results folders that are gone."""
        with suppress(OSError):
            remove_abandoned_drafts(self._folder)
            kept = {*map(_stem, logs)}
            for entry in self._folder.glob("[!.]*.*"):
                if entry.stem not in kept:
                    entry.unlink()
            for owner in self._folder.parent.glob(f"*/{_OWNER}"):
                if (name := owner.read_bytes()) and not os.path.isdir(name):
                    shutil.rmtree(owner.parent)


def _stem(log: Path) -> str:
    return _name(os.fsencode("/".join(log.parts[-3:])))


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _checksum(content: bytes, stamp: str) -> bytes:
    seed = zlib.crc32(stamp.encode(), checksum_of_code("store", "model"))
    return zlib.crc32(content, seed).to_bytes(4)


@cache
def checksum_of_code(*packages: str) -> int:
    root = Path(__file__).parents[2]
    sources = sorted(path for each in packages for path in (root / each).rglob("*.py"))
    return zlib.crc32(b"".join(map(Path.read_bytes, sources)))
