"""The record of what was sent. Each run appends to a file of its own, so git merges them."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from stepwatch.errors import UsageError
from stepwatch.model.records import Record
from stepwatch.store.files import append_line, unique_name
from stepwatch.store.log import read_records

log = logging.getLogger(__name__)

FORMAT = 1
FOLDER = "notified"

Delivery = Literal["sending", "sent", "failed"]
Standing = Literal["open", "fixed", "accepted", "dismissed", "withdrawn", "retired", "silenced"]
"""`withdrawn`: detection no longer finds it. `retired`: its rows are no longer measured.
`silenced`: a person closed or removed its issue."""


class Notice(Record, frozen=True):
    """What a channel was told. It describes the incident, since the store of ids may be lost."""

    project: str
    thread: str
    """Shared by the notices of one incident and of its returns."""
    step: int
    standing: Standing
    id: str
    kind: str
    span: tuple[str, str]
    benchmarks: tuple[str, ...]
    machine: str
    seen_between: tuple[str, str]
    """Where the first benchmark changed on that machine."""
    title: str
    report: str
    """A digest, as is `culprit`."""
    culprit: str = ""
    size: float | None = None
    issue: int | None = None
    url: str = ""
    gradual: bool = False


class _Line(Record, frozen=True):
    format: int
    channel: str
    outcome: Delivery
    notice: Notice


class Ledger:
    def __init__(self, results_dirs: Mapping[str, Path]) -> None:
        # Not *.json, which stock asv would take for a result.
        name = f"{unique_name()}.jsonl"
        self._paths = {project: each / FOLDER / name for project, each in results_dirs.items()}
        self._lines: list[_Line] = []
        for folder in dict.fromkeys(results_dirs.values()):
            for path in sorted(folder.glob(f"{FOLDER}/*.jsonl")):
                # Within a run the last word counts, so no two clocks are ever compared.
                last = {(x.channel, x.notice.thread, x.notice.step): x for x in _read(path)}
                self._lines += last.values()

    def latest(self, channel: str, *outcomes: Delivery) -> list[Notice]:
        """Return the last notice of each thread, as earlier runs left it."""
        lines = (x for x in self._lines if x.channel == channel and x.outcome in outcomes)
        notices = sorted((line.notice for line in lines), key=lambda notice: notice.step)
        return list({notice.thread: notice for notice in notices}.values())

    def append(self, channel: str, outcome: Delivery, notice: Notice) -> None:
        path = self._paths[notice.project]
        path.parent.mkdir(parents=True, exist_ok=True)
        line = msgspec.json.encode(_Line(FORMAT, channel, outcome, notice))
        append_line(path, line + b"\n", durable=True)


def notices_in(results_dir: Path) -> list[Notice]:
    """Return the notices of all channels, oldest first. A newer format stops only the sending."""
    notices: list[Notice] = []
    for path in sorted(results_dir.glob(f"{FOLDER}/*.jsonl")):
        with suppress(UsageError, OSError):
            notices += [line.notice for line in _read(path)]
    return notices


def _read(path: Path) -> list[_Line]:
    """A damaged line is passed over in silence, since it is what a killed writer leaves."""
    try:
        return read_records(path, _Line, FORMAT)[0]
    except ValueError as error:
        log.warning("%s cannot be read (%s), so what it records may be sent again.", path, error)
        return []
