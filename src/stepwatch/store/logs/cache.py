"""Keeps what was derived from each log, in the user's cache. Any of it may be deleted at any time.

An entry counts only for the very file that it came from, and for the code that wrote it.
"""

import hashlib
import os
import shutil
import struct
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

from stepwatch.store.files import Signature, drafted, remove_abandoned_drafts

_PART = struct.Struct("<QI")
"""The length and the checksum that go before each part of an entry."""
_OWNER = "results-folder"
WORTH_CACHING = 10_000
"""Bytes of log. A smaller one is read about as quickly as its entry would be."""


class LogCache:
    def __init__(self, results_dir: Path, kind: str = "columns") -> None:
        """A log may have one entry of each kind."""
        self._owner, self._kind = os.fsencode(results_dir.resolve()), kind
        self._folder = platformdirs.user_cache_path("stepwatch") / "logs" / _name(self._owner)

    def read(self, log: Path, signature: Signature, part: int) -> bytes | None:
        """None if the entry is missing, stale, damaged or another user's."""
        with suppress(OSError, struct.error), self._entry(log).open("rb") as file:
            status = os.fstat(file.fileno())
            length = 0
            for _ in range(part + 1):
                file.seek(min(length, status.st_size), os.SEEK_CUR)
                length, checksum = _PART.unpack(file.read(_PART.size))
            content = file.read(min(length, status.st_size))
            is_ours = os.name == "nt" or status.st_uid == os.getuid()
            if is_ours and checksum == _checksum(content, signature, part):
                return content
        return None

    def write(self, log: Path, signature: Signature, *parts: bytes) -> bool:
        """False where the cache is read-only or full."""
        with suppress(OSError), drafted(self._entry(log)) as draft, draft.open("wb") as file:
            (self._folder / _OWNER).write_bytes(self._owner)
            for part, content in enumerate(parts):
                file.write(_PART.pack(len(content), _checksum(content, signature, part)) + content)
            file.flush()
            return True
        return False

    def tidy(self, logs: list[Path]) -> None:
        """Remove the entries of logs and of results folders that are gone."""
        with suppress(OSError):
            remove_abandoned_drafts(self._folder)
            kept = {self._entry(log).stem for log in logs}
            for entry in self._folder.glob("[!.]*.*"):
                if entry.stem not in kept:
                    entry.unlink()
            for owner in self._folder.parent.glob(f"*/{_OWNER}"):
                if (name := owner.read_bytes()) and not os.path.isdir(name):
                    shutil.rmtree(owner.parent)

    def _entry(self, log: Path) -> Path:
        return self._folder / f"{_name(os.fsencode('/'.join(log.parts[-3:])))}.{self._kind}"


def _name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _checksum(content: bytes, signature: Signature, part: int) -> int:
    return zlib.crc32(content, zlib.crc32(repr((signature, part)).encode(), _code_checksum()))


@cache
def _code_checksum() -> int:
    package = Path(__file__).parents[2]
    sources = sorted([*package.glob("store/**/*.py"), *package.glob("model/*.py")])
    return zlib.crc32(b"".join(map(Path.read_bytes, sources)))
