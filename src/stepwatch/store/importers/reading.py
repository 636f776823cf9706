"""Tell a file's format from its content, and read it. Nothing in it is executed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from stepwatch.store.asv.asv_files import decode_object
from stepwatch.store.files import is_plain_name
from stepwatch.store.importers import pytest_codspeed
from stepwatch.store.importers.action_data import read_action_data
from stepwatch.store.importers.exported_csv import RevisionNamed, read_exported_csv
from stepwatch.store.importers.foreign import ForeignFileError, refuse_by_beginning, refuse_by_keys
from stepwatch.store.importers.pytest_benchmark import read_pytest_benchmark
from stepwatch.store.importers.records import FileHistory
from stepwatch.store.limits import LARGEST_LOG, read_bounded

_ASSIGNMENT = re.compile(rb"\s*window\.BENCHMARK_DATA\s*=")
_SUFFIXES = (".json", ".js", ".csv", ".tsv")
_NOT_SEARCHED = (".git", "__MACOSX", "node_modules", "site-packages")


def files_in(folder: Path) -> Iterator[Path]:
    """The files at any depth whose names are like those of results. Raises OSError."""

    def fail(error: OSError) -> NoReturn:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(set(folders).difference(_NOT_SEARCHED))
        # macOS leaves a file's attributes beside it, under its name with "._" in front.
        chosen = (x for x in names if x.lower().endswith(_SUFFIXES) and not x.startswith("._"))
        yield from (Path(parent, name) for name in sorted(chosen))


def read_history(path: Path, commit: str | None, revision_named: RevisionNamed) -> FileHistory:
    """Raises ValueError or OSError for a file that cannot be used."""
    content = read_bounded(path, LARGEST_LOG)
    if not content.strip():
        raise ValueError("it is empty")
    refuse_by_beginning(content)
    if assignment := _ASSIGNMENT.match(content):
        literal = content[assignment.end() :].rstrip().removesuffix(b";")
        history = read_action_data(decode_object(literal, LARGEST_LOG))
    elif content.lstrip().startswith(b"{"):
        history = _read_json(decode_object(content, LARGEST_LOG), path, commit)
    elif content.lstrip().startswith(b"["):
        raise ForeignFileError("JMH's JSON" if b'"primaryMetric"' in content else "a JSON list")
    else:
        history = read_exported_csv(_decoded(content), revision_named)
    for name in (name for name in history.revisions if not is_plain_name(name)):
        raise ValueError(f"{name[:60]!r} is no revision")
    return history


def _read_json(document: dict[str, Any], path: Path, commit: str | None) -> FileHistory:
    creator = document.get("creator")
    if isinstance(creator, dict) and creator.get("name") == pytest_codspeed.NAME:
        return pytest_codspeed.read_pytest_codspeed(document, path, commit)
    if "benchmarks" in document and document.keys() & {"machine_info", "commit_info", "datetime"}:
        return read_pytest_benchmark(document, commit)
    if isinstance(document.get("entries"), dict):  # The action's `external-data-json-path`.
        return read_action_data(document)
    refuse_by_keys(document)
    raise ForeignFileError("JSON of an unknown kind")


def _decoded(content: bytes) -> str:
    if b"\0" in content:
        raise ForeignFileError("binary data of an unknown kind")
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text. Save it as CSV in UTF-8") from None
