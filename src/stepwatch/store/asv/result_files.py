"""The result files of a folder, each read once for as long as it stays the same."""

import re
import zlib
from collections.abc import Container, Sequence
from pathlib import Path
from typing import NamedTuple

from stepwatch.model.records import digest
from stepwatch.parallel import map_in_parallel
from stepwatch.store.asv.asv_files import MACHINE_FILE
from stepwatch.store.asv.file_cells import FileCells, read_cells
from stepwatch.store.coverage import Coverage
from stepwatch.store.files import Signature, as_text, signature_of
from stepwatch.store.history import Setting
from stepwatch.store.limits import UNUSABLE, read_bounded

_BYTES_PER_WORKER = 30_000_000  # With fewer, a fork costs more than it saves.
_SEALED = re.compile(rb'\{"stepwatch": "(\w{16})-(\w{16})-([0-9a-f]{8})", ')


class Seal(NamedTuple):
    """The first key of a derived file that holds nothing but what the logs do. asv ignores it."""

    rounds: str
    """Stands for the rounds that the file was derived from."""
    description: str
    """Stands for all else that went into it."""

    @staticmethod
    def for_rounds(setting: Setting, revision: str, coverage: Coverage) -> str:
        return digest((setting, revision, coverage.checksum))

    def put_on(self, content: bytes) -> bytes:
        rest = content.removeprefix(b"{")
        return f'{{"stepwatch": "{"-".join(self)}-{zlib.crc32(rest):08x}", '.encode() + rest


Content = Seal | FileCells | str
"""A string says why the file cannot be used."""


class ResultFiles:
    def __init__(self, results_dir: Path, workers: int = 1) -> None:
        self._results_dir, self._workers = results_dir, workers
        self._read: dict[Path, tuple[Signature, Content]] = {}

    def paths(self, machine: str | None = None) -> list[Path]:
        files = (path for path in self._results_dir.glob("*/*.json") if path.name != MACHINE_FILE)
        return sorted((p for p in files if machine in (None, as_text(p.parent.name))), key=str)

    def read(self, paths: Sequence[Path], current: Container[tuple[str, str]]) -> list[Content]:
        """A sealed file is not decoded if its machine and `Seal.rounds` are among `current`."""

        def is_current(path: Path, seal: Seal) -> bool:
            return (as_text(path.parent.name), seal.rounds) in current

        def content_of(path: Path) -> Content:
            try:
                content = read_bounded(path)
                seal = _seal_on(content)
                if seal and is_current(path, seal):
                    return seal
                return read_cells(content, path)
            except UNUSABLE as error:
                return str(error)

        def is_known(path: Path, signature: Signature) -> bool:
            seen, content = self._read.get(path, (None, ""))
            return seen == signature and (
                not isinstance(content, Seal) or is_current(path, content)
            )

        changed = {path: now for path in paths if not is_known(path, now := signature_of(path))}
        size = sum(signature.size for signature in changed.values())
        workers = min(self._workers, size // _BYTES_PER_WORKER)
        contents = map_in_parallel(content_of, [*changed], workers)
        self._read.update(zip(changed, zip(changed.values(), contents, strict=True), strict=True))
        return [self._read[path][1] for path in paths]


def _seal_on(content: bytes) -> Seal | None:
    found = _SEALED.match(content)
    if found and zlib.crc32(memoryview(content)[found.end() :]) == int(found[3], 16):
        return Seal(found[1].decode(), found[2].decode())
    return None
