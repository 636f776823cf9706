"""A description of a tree of files: what lies at each path, and where its content comes from."""

import os
from collections.abc import Container, Iterator
from dataclasses import dataclass

from stepwatch.sources.git.trees import Exporter, TrackedFile


@dataclass(frozen=True)
class Folder:
    pass


@dataclass(frozen=True)
class Copied:
    source: str


@dataclass(frozen=True)
class Lent:
    """A file or folder that is too large to copy. Rounds get a link that they cannot write to."""

    source: str


@dataclass(frozen=True)
class Link:
    target: str
    """An absolute target means that path within the private tree."""


@dataclass(frozen=True)
class Tracked:
    exporter: Exporter
    commit: str
    file: TrackedFile


@dataclass(frozen=True)
class Text:
    content: str


Entry = Folder | Copied | Lent | Link | Tracked | Text


class Layout:
    """Entries under the absolute paths that the user knows. The first to claim a path keeps it."""

    def __init__(self) -> None:
        self.folders: dict[str, dict[str, Entry]] = {os.sep: {}}

    def add(self, path: str, entry: Entry) -> None:
        parent, name = os.path.split(path)
        if not name:
            return
        if parent not in self.folders:
            self.add(parent, Folder())
        if parent not in self.folders:
            return  # A file or a link has that name.
        if isinstance(self.folders[parent].setdefault(name, entry), Folder):
            self.folders.setdefault(path, {})
            if isinstance(entry, Lent) and os.path.isdir(entry.source):
                for each in os.listdir(entry.source):
                    self.add(os.path.join(path, each), Lent(os.path.join(entry.source, each)))

    def with_copies_from(self, other: "Layout") -> "Layout":
        """This layout, except that what it lends is as the other has it."""
        merged, lent = Layout(), set()
        for path, entry in self._entries():
            if isinstance(entry, Lent):
                lent.add(path)
            else:
                merged.add(path, entry)
        for path, entry in other._entries():
            if is_within(path, lent):
                merged.add(path, entry)
        return merged

    def _entries(self) -> Iterator[tuple[str, Entry]]:
        for folder, entries in self.folders.items():
            yield from ((os.path.join(folder, name), each) for name, each in entries.items())


def is_within(path: str, folders: Container[str]) -> bool:
    """Whether an absolute path is one of these, or lies in one."""
    while path and path not in folders:
        path = path.rpartition(os.sep)[0]
    return bool(path) or os.sep in folders
