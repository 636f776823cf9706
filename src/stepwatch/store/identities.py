"""The ids that were given out. Each command adds a file of its own, so git merges them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec
import platformdirs
from msgspec.structs import replace

from stepwatch.model.records import Moment, Record, digest
from stepwatch.store.files import as_text, replace_file, unique_name
from stepwatch.store.history import SkippedFile
from stepwatch.store.limits import UNDECODABLE
from stepwatch.store.log import read_records

FORMAT = 1
FOLDER = "incidents"

Fate = Literal["merged", "removed", "withdrawn"]
"""It became part of another incident, its commits left the branch, or it is no longer found."""


class Identity(Record, frozen=True):
    """What an id stood for when it was last recorded, so that it is found after it has moved."""

    format: int
    id: str
    kind: str
    span: tuple[str, str]
    benchmarks: tuple[str, ...]
    size: float | None = None
    lead: str = ""
    """The label of its first row."""
    gradual: bool = False
    artefact: bool = False
    """Whether it was the runner's or the suite's."""
    given: Moment = 0
    recorded: Moment = 0
    alarmed: bool = False
    """Whether it was a confirmed alarm."""
    traced: bool = False
    """Whether its culprit was known."""
    split_from: str = ""
    fate: Fate | None = None
    successors: tuple[str, ...] = ()


def write_identities(results_dir: Path, identities: Iterable[Identity]) -> None:
    # Not *.json, which stock asv would take for a result.
    path = results_dir / FOLDER / f"{unique_name()}.jsonl"
    replace_file(path, msgspec.json.Encoder().encode_lines(identities))


def write_private_identities(results_dir: Path, identities: Iterable[Identity]) -> None:
    """For a folder that is not ours to write to. It replaces what was there."""
    path = _private_folder(results_dir) / FOLDER / "all.jsonl"
    replace_file(path, msgspec.json.Encoder().encode_lines(identities))


def read_private_identities(results_dir: Path) -> list[Identity]:
    """They count as unrecorded, so that they go into the store once that may be written to."""
    return [replace(each, recorded=0) for each in read_identities(_private_folder(results_dir))[0]]


def _private_folder(results_dir: Path) -> Path:
    return platformdirs.user_state_path("stepwatch") / digest(as_text(results_dir.resolve()))


def read_identities(results_dir: Path) -> tuple[list[Identity], list[SkippedFile]]:
    """The latest record of each id. Of two clones that gave out one id, the first keeps it."""
    found, skipped = [], []
    for path in sorted(results_dir.glob(f"{FOLDER}/*.jsonl")):
        try:
            records, damage = read_records(path, Identity, FORMAT)
        except (OSError, *UNDECODABLE) as error:
            records, damage = [], str(error)
        found += records
        if damage:
            skipped.append(SkippedFile(as_text(path), damage))
    found.sort(key=lambda each: (-each.given, each.recorded))
    return list({each.id: each for each in found}.values()), skipped
