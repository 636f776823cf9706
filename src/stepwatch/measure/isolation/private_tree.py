"""A tree of real files that is put back to its layout whenever a round asks."""

import os
import shutil
import stat
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from stepwatch.measure.isolation.layout import (
    Copied,
    Entry,
    Folder,
    Layout,
    Lent,
    Link,
    Text,
    Tracked,
)
from stepwatch.sources.cache import remove_tree
from stepwatch.sources.git.trees import Exporter, TrackedFile, write_file

_BYTECODE = "__pycache__"


class PrivateTree:
    """Holds each absolute path of a layout under `root`, so that `..` means the same there."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self.layout = Layout()
        self._view = ""
        self._made: dict[str, tuple[Entry, tuple[int, ...]]] = {}
        self._watcher = _Watcher()

    def lay_out(self, layout: Layout, view: str) -> None:
        """`view` is the folder under which rounds can read the user's files."""
        self.layout, self._view = layout, view
        self._restore(layout.folders)

    def reset(self) -> bool:
        """Undo all that was written. Returns whether there was anything."""
        changed = self._watcher.changed_folders()
        return self._restore(self.layout.folders if changed is None else changed) or bool(changed)

    def snapshot(self, folder: Path) -> Layout:
        """The layout of the tree as it is. What has been written is copied into `folder`."""
        if self._watcher.changed_folders() == set():
            return self.layout
        layout, paths = Layout(), [""]
        for parent in paths:
            for found in os.scandir(self._root + parent):
                path = f"{parent}/{found.name}"
                entry, signature = self._made.get(path, (Folder(), ()))
                if found.name == _BYTECODE:
                    continue
                if found.is_dir(follow_symlinks=False):
                    entry = Folder()
                    paths.append(path)
                elif signature != _signature(found.stat(follow_symlinks=False)):
                    folder.mkdir(exist_ok=True)
                    copy = shutil.copy2(found, folder / uuid.uuid4().hex, follow_symlinks=False)
                    entry = Copied(str(copy))
                layout.add(path, entry)
        if layout.folders != self.layout.folders:
            self.layout = layout
        self._restore(self.layout.folders)
        return self.layout

    def close(self) -> None:
        self._watcher.close()

    def _restore(self, folders: Iterable[str]) -> bool:
        missing: dict[str, Entry] = {}
        # Parents go first, so that a link in a folder's place is gone before anything follows it.
        pending, removed = sorted(self.layout.folders.keys() & folders, reverse=True), False
        if not pending:
            return False
        os.makedirs(self._root, exist_ok=True)
        done = set()
        while pending:
            if (folder := pending.pop()) not in done:
                done.add(folder)
                removed |= self._clear(folder)
                for name, entry in self.layout.folders[folder].items():
                    if (path := os.path.join(folder, name)) in self._made:
                        continue
                    if isinstance(entry, Folder):
                        os.mkdir(self._root + path)
                        self._note(path, entry)
                        pending.append(path)
                    else:
                        missing[path] = entry
        self._write(missing)
        self._watcher.watch(self._root, done)
        return removed or bool(missing)

    def _clear(self, folder: str) -> bool:
        """Remove from one folder what is not as it was made. Returns whether there was any."""
        wanted, intact, removed = self.layout.folders[folder], set(), False
        os.chmod(self._root + folder, 0o755)
        for found in list(os.scandir(self._root + folder)):
            now = wanted.get(found.name), _signature(found.stat(follow_symlinks=False))
            if self._made.get(os.path.join(folder, found.name)) == now:
                intact.add(found.name)
            elif found.name != _BYTECODE:  # A plain process would find that too.
                remove_tree(Path(found.path))
                removed = True
        for name in wanted.keys() - intact:
            self._made.pop(os.path.join(folder, name), None)
        return removed

    def _write(self, entries: dict[str, Entry]) -> None:
        tracked: dict[tuple[Exporter, str], dict[TrackedFile, list[str]]] = defaultdict(dict)
        for path, entry in entries.items():
            place = self._root + path
            match entry:
                case Tracked(exporter, commit, file):
                    tracked[exporter, commit].setdefault(file, []).append(place)
                case Copied(source):
                    with suppress(FileNotFoundError, PermissionError):  # As if it were not there.
                        shutil.copy2(source, place, follow_symlinks=False)
                case Lent(source):
                    os.symlink(self._view + source, place)
                case Link(target):
                    os.symlink(self._root * os.path.isabs(target) + target, place)
                case Text(text):
                    Path(place).write_bytes(os.fsencode(text))
        for (exporter, commit), places in tracked.items():
            for file, content in exporter.contents(commit, [*places]):
                for place in places[file]:
                    write_file(file, content, Path(place))
        for path, entry in entries.items():
            with suppress(FileNotFoundError):
                self._note(path, entry)

    def _note(self, path: str, entry: Entry) -> None:
        self._made[path] = entry, _signature(os.lstat(self._root + path))


def _signature(found: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(found.st_mode):
        return (found.st_ino,)
    return found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class _Watcher:
    """Has Linux say which folders were written to, so that a large tree is not searched."""

    def __init__(self) -> None:
        self._folders: dict[int, str] = {}
        self._inotify: Any = None
        if sys.platform == "linux":
            from inotify_simple import INotify, flags

            self._writes = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.CREATE
            self._writes |= flags.DELETE | flags.DELETE_SELF | flags.MOVED_FROM | flags.MOVED_TO
            with suppress(OSError):  # The user may have no instance to spare.
                self._inotify = INotify()

    def watch(self, root: str, folders: Iterable[str]) -> None:
        """Watch these too, and forget all writes so far."""
        try:
            for folder in folders if self._inotify else ():
                self._folders[self._inotify.add_watch(root + folder, self._writes)] = folder
        except OSError:  # Or no watch to spare.
            self.close()
        self.changed_folders()

    def changed_folders(self) -> set[str] | None:
        """Those written to since the last call. None if that is not known."""
        if not self._inotify:
            return None
        watches = {each.wd for each in self._inotify.read(timeout=0) if each.name != _BYTECODE}
        # An overflow of the queue comes under a number that is no watch.
        return (
            {self._folders[each] for each in watches} if watches <= self._folders.keys() else None
        )

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
            self._inotify = None
