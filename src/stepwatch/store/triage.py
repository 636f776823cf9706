"""What people decided about incidents. Each decision has a file of its own, so git merges them."""

from pathlib import Path
from typing import Literal

import msgspec

from stepwatch.model.masked import masked_record
from stepwatch.model.records import Moment, Record
from stepwatch.store.files import as_text, replace_file, unique_name
from stepwatch.store.history import SkippedFile
from stepwatch.store.limits import UNDECODABLE, read_bounded
from stepwatch.store.log import refuse_newer_format

FORMAT = 1
_FOLDER = "triage"

DecidedState = Literal["open", "accepted", "dismissed"]


class Decision(Record, frozen=True):
    """It describes the incident as it was then, so that it can be found after it has moved."""

    format: int
    id: str
    state: DecidedState
    decided: Moment
    kind: str
    span: tuple[str, str]
    benchmarks: tuple[str, ...]
    size: float | None = None
    note: str = ""
    given: Moment = 0
    """When its id was given out, which tells apart what two clones have meant by one id."""


def write_decision(results_dir: Path, decision: Decision) -> None:
    # Not *.json, which stock asv would take for a result.
    path = results_dir / _FOLDER / f"{unique_name(decision.decided / 1000)}.jsonl"
    replace_file(path, msgspec.json.encode(decision) + b"\n")


def read_decisions(results_dir: Path) -> tuple[list[Decision], list[SkippedFile]]:
    """The oldest first."""
    decisions, skipped = [], []
    for path in sorted(results_dir.glob(f"{_FOLDER}/*.jsonl")):
        try:
            content = read_bounded(path)
            refuse_newer_format(path, content, FORMAT)
            decisions.append(msgspec.json.decode(content, type=Decision))
        except (OSError, *UNDECODABLE) as error:
            skipped.append(SkippedFile(as_text(path), str(error)))
    return sorted(masked_record(decisions), key=lambda each: each.decided), skipped
