"""Replace asv's files, setting aside any that cannot be read."""

import json
import logging
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from stepwatch.store.asv import asv_files
from stepwatch.store.asv.asv_files import ResultFile
from stepwatch.store.files import replace_file
from stepwatch.store.log import AsvRow, now

log = logging.getLogger(__name__)

_T = TypeVar("_T")
_STATISTICS = ("ci_99_a", "ci_99_b", "q_25", "q_75", "number", "repeat")
COLUMNS = [
    *("result", "params", "version", "started_at", "duration"),
    *(f"stats_{name}" for name in _STATISTICS),
    *("samples", "profile"),
]


def encode_results(file: ResultFile, rows: Iterable[AsvRow] = ()) -> bytes:
    """The file with these rows of stock asv. Runners compare its bytes, so they must not change."""
    results = dict(sorted({row.benchmark: as_list(row.columns) for row in rows}.items()))
    return json.dumps(asdict(replace(file, result_columns=COLUMNS, results=results))).encode()


def encode_derived(
    file: ResultFile, rows: Iterable[AsvRow], derived: Mapping[str, list[Any]]
) -> bytes:
    """The rows of stock asv go before any derived ones of the same name."""
    # Only the standard encoder writes their NaN as asv does, and only msgspec is quick.
    theirs = {row.benchmark: msgspec.Raw(json.dumps(as_list(row.columns))) for row in rows}
    results = dict(sorted({**derived, **theirs}.items()))
    return msgspec.json.encode(replace(file, result_columns=COLUMNS, results=results))


def as_list(columns: dict[str, Any]) -> list[Any]:
    cells = [columns.get(name) for name in COLUMNS]
    cells = [
        None if isinstance(c, list) and c and not any(x is not None for x in c) else c
        for c in cells
    ]
    while cells and cells[-1] is None:
        cells.pop()
    return cells


def encode_object(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document, indent=4, sort_keys=True).encode()


def write_object(path: Path, document: Mapping[str, Any]) -> None:
    replace_file(path, encode_object(document))


def existing_object(path: Path) -> dict[str, Any]:
    return _existing(path, dict) or {}


def existing_results(path: Path) -> ResultFile | None:
    return _existing(path, asv_files.as_result_file)


def _existing(path: Path, convert: Callable[[dict[str, Any]], _T]) -> _T | None:
    """Return None for a file that is missing, or that cannot be read and is now set aside."""
    try:
        return convert(asv_files.read_object(path))
    except FileNotFoundError:
        return None
    except ValueError as error:
        kept = path.replace(path.with_suffix(f".{now()}.damaged"))
        log.warning(
            "%s cannot be read (%s). It is kept as %s and written anew.", path, error, kept.name
        )
        return None
