"""Tell a file's format from its content, and read it. Nothing in it is executed."""

import re
from pathlib import Path

from stepwatch.store.asv.asv_files import decode_object
from stepwatch.store.files import is_plain_name
from stepwatch.store.importers.action_data import read_action_data
from stepwatch.store.importers.exported_csv import RevisionNamed, read_exported_csv
from stepwatch.store.importers.pytest_benchmark import read_pytest_benchmark
from stepwatch.store.importers.records import FileHistory
from stepwatch.store.limits import LARGEST_LOG, read_bounded

_ASSIGNMENT = re.compile(rb"\s*window\.BENCHMARK_DATA\s*=")


def read_history(path: Path, commit: str | None, revision_named: RevisionNamed) -> FileHistory:
    """Raises ValueError or OSError for a file that cannot be used."""
    content = read_bounded(path, LARGEST_LOG)
    if not content.strip():
        raise ValueError("it is empty")
    if assignment := _ASSIGNMENT.match(content):
        literal = content[assignment.end() :].rstrip().removesuffix(b";")
        history = read_action_data(decode_object(literal, LARGEST_LOG))
    elif content.lstrip().startswith((b"{", b"[")):
        history = _read_json(content, commit)
    else:
        history = read_exported_csv(_decoded(content), revision_named)
    for name in (name for name in history.revisions if not is_plain_name(name)):
        raise ValueError(f"{name[:60]!r} is no revision")
    return history


def _read_json(content: bytes, commit: str | None) -> FileHistory:
    document = decode_object(content, LARGEST_LOG)
    if "benchmarks" in document:
        return read_pytest_benchmark(document, commit)
    if "entries" in document:  # The action's `external-data-json-path`.
        return read_action_data(document)
    if "commit_hash" in document:
        raise ValueError("it is asv's, and needs no import. Name its results folder with --results")
    raise ValueError(
        "it is JSON without pytest-benchmark's `benchmarks` or github-action-benchmark's `entries`"
    )


def _decoded(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text. Save it as CSV in UTF-8") from None
