"""The result of `import`: what each file added, and the files that could not be used."""

from dataclasses import dataclass, field
from pathlib import Path

from stepwatch.store.history import SkippedFile


@dataclass(frozen=True)
class ImportedFile:
    path: str
    kind: str
    machines: list[str]
    added: int
    """Values, each of one row at one revision, with its counters."""
    rows: int
    revisions: int
    """This and `rows` count those that got a value."""
    already_stored: int
    superseded: int
    notes: list[str]


@dataclass
class Imported:
    results_dir: Path
    files: list[ImportedFile] = field(default_factory=list)
    skipped_files: list[SkippedFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
