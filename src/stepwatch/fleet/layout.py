"""Stores in transit. A pack and the results branch hold a marker, and a folder for each project."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from stepwatch.store.asv.asv_files import BENCHMARKS_FILE
from stepwatch.store.files import is_plain_name
from stepwatch.store.limits import LARGEST_LOG

log = logging.getLogger(__name__)

MARKER = "stepwatch-results.txt"
MARKER_TEXT = b"Benchmark results, a folder for each project. `stepwatch merge` reads them.\n"

_SUFFIXES = (".json", ".jsonl")
_DEEPEST = 3


def project_folder(name: str) -> str:
    folder = quote(name, safe="")
    return folder.replace(".", "%2E") if folder.startswith(".") else folder or "%"


def is_log(name: str) -> bool:
    """Triage decisions and the records of notifications travel as logs do."""
    return name.endswith(".jsonl")


def belongs_in_store(name: str) -> bool:
    *folders, file = name.split("/")
    if not all(map(is_plain_name, (*folders, file))) or any(f.endswith(_SUFFIXES) for f in folders):
        return False
    if is_log(name):
        return len(folders) < _DEEPEST
    return name == BENCHMARKS_FILE or (file.endswith(".json") and len(folders) == 1)


def store_files(folder: Path, prefix: str = "") -> Iterator[tuple[str, Path]]:
    """Each with its name inside the store. Links are never followed."""
    for entry in _entries(folder):
        name = prefix + entry.name
        if entry.is_symlink():
            log.warning("%r is a symbolic link, and is left out.", entry.path)
        elif entry.is_dir() and name.count("/") + 1 < _DEEPEST:
            yield from store_files(Path(entry), f"{name}/")
        elif entry.is_file() and belongs_in_store(name):
            if entry.stat().st_size > LARGEST_LOG:
                log.warning("%r is over %d bytes, and is left out.", entry.path, LARGEST_LOG)
            else:
                yield name, Path(entry)


def subfolders(folder: Path) -> list[Path]:
    entries = (each for each in _entries(folder) if is_plain_name(each.name))
    return [Path(each) for each in entries if each.is_dir(follow_symlinks=False)]


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    return sorted(os.scandir(folder), key=lambda entry: entry.name) if folder.is_dir() else []
