"""What people decided about incidents. Each decision has a file of its own, so git merges them."""

import time
import uuid
from pathlib import Path
from typing import Literal

import msgspec

from stepwatch.errors import UsageError
from stepwatch.model import Record
from stepwatch.store.files import replace_file
from stepwatch.store.history import SkippedFile

FORMAT = 1
_FOLDER = "triage"

DecidedState = Literal["open", "accepted", "dismissed"]


class Decision(Record, frozen=True):
    """It describes the incident as it was then, so that it can be found after it has moved."""

    format: int
    id: str
    state: DecidedState
    decided: int
    kind: str
    span: tuple[str, str]
    benchmarks: tuple[str, ...]
    size: float | None = None
    note: str = ""


class _Header(msgspec.Struct):
    format: int


def write_decision(results_dir: Path, decision: Decision) -> Path:
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(decision.decided / 1000))
    # Not *.json, which stock asv would take for a result.
    path = results_dir / _FOLDER / f"{moment}-{uuid.uuid4().hex[:12]}.jsonl"
    replace_file(path, msgspec.json.encode(decision) + b"\n")
    return path


def read_decisions(results_dir: Path) -> tuple[list[Decision], list[SkippedFile]]:
    """The latest decision for each id."""
    decisions, skipped = [], []
    for path in sorted(results_dir.glob(f"{_FOLDER}/*.jsonl")):
        try:
            content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
            if msgspec.json.decode(content, type=_Header).format > FORMAT:
                raise UsageError(f"{path} was written by a newer stepwatch. Upgrade stepwatch.")
            decisions.append(msgspec.json.decode(content, type=Decision))
        except (OSError, ValueError) as error:
            skipped.append(SkippedFile(str(path), str(error)))
    latest = {each.id: each for each in sorted(decisions, key=lambda each: each.decided)}
    return list(latest.values()), skipped
