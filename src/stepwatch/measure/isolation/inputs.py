"""The user's untracked files: small ones are copied for each revision, and large ones are lent."""

import os
import re
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator
from itertools import accumulate, islice
from pathlib import Path

from stepwatch.errors import CannotMeasureError
from stepwatch.measure.isolation.benchmark_files import BenchmarkFiles
from stepwatch.measure.isolation.layout import Copied, Entry, Folder, Lent, Link, is_within
from stepwatch.measure.isolation.lending import covering, scan, ways_out
from stepwatch.sources.git.repository import git

_MB = 1 << 20
# Each revision pays for these, so what the benchmark does not name gets less.
_COPIED_BYTES = {True: 256 * _MB, False: 32 * _MB}
_LISTED_ENTRIES = {True: 50_000, False: 2_000}
_LARGEST_REWRITTEN = 2048 * _MB
_ENTRIES_IF_NEEDED = 250_000
_PARENTS_SEARCHED = 3

_NO_INPUT = re.compile(r"\.git|__pycache__|.*\.egg-info")
_MARKS_OF_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")
_SYSTEM = re.compile(r"/(s?bin|dev|etc|lib\w*|opt|proc|run|sys|usr|var|tmp|home|root)")
_MODULE = (".py", ".pyc", ".so")
_REFUSED_WRITE = re.compile(
    r"(?i)read-?only|permission denied|not permitted|on a symbolic link|cannot be opened"
)


class Inputs:
    """`clone` is the work tree whose tracked files give way to a revision's, if there is one."""

    def __init__(
        self,
        benchmark: BenchmarkFiles,
        clone: Path | None,
        ours: Collection[str],
        can_lend: Callable[[], bool],
    ) -> None:
        self._benchmark = benchmark
        self._ours = ours
        self._can_lend = can_lend
        listing = os.fsdecode(git(clone, "ls-files", "-z")).split("\0")[:-1] if clone else []
        self._tracked = {os.path.join(clone or "", each) for each in listing}
        self._packages = {os.path.dirname(x) for x in self._tracked if x.endswith("/__init__.py")}
        self._packages.discard(str(clone))
        self._tracked_folders = _parents_of(self._tracked)
        self._always_listed = self._tracked_folders | _parents_of(benchmark.own)
        self._always_listed |= {*benchmark.folders, *_parents_of(benchmark.folders)}
        self._bytes_left, self._entries_left = dict(_COPIED_BYTES), dict(_LISTED_ENTRIES)
        self._sizes: dict[str, int] = {}
        """Of the files that are still to be either copied or lent."""
        self._roots: set[str] = set()
        self._linked: set[str] = set()
        self._listed: set[str] = set()
        self.entries: dict[str, Entry] = {}
        self.lock = threading.Lock()
        """The checkouts that share these inputs hold it while they use them."""
        self.edition = 0
        """Goes up whenever something that was lent becomes writable."""
        for folder in benchmark.folders:
            self._show_around(folder)
        for path in sorted(benchmark.own):
            self._show_root(path)
        self._settle()

    @property
    def lenders(self) -> list[str]:
        """The outermost paths that hold what is lent, which rounds must not write to."""
        lent = [each.source for each in self.entries.values() if isinstance(each, Lent)]
        return covering(self._roots & {*lent, *_parents_of(lent)} | self._linked)

    @property
    def linked(self) -> list[str]:
        """What links in the lent folders lead to, which rounds reach by its own path."""
        return covering(self._linked)

    def shows(self, folder: str) -> bool:
        return folder in self._listed

    def stand_in(self, path: str, entry: Entry) -> Entry:
        """What to put in place of a revision's entry, if that leads to the user's files."""
        if isinstance(entry, Link) and ".git/" in entry.target:  # As git-annex keeps large files.
            stored = os.path.normpath(os.path.join(os.path.dirname(path), entry.target))
            entry = Copied(os.path.realpath(stored)) if os.path.isfile(stored) else entry
        if isinstance(entry, Copied):
            self._show_root(entry.source)
            self._settle()
            return self.entries[entry.source]
        if isinstance(entry, Link):
            entry = self._link(path, entry.target)
            self._settle()
        return entry

    def allow_writing(self, failure: str) -> None:
        """Copy what is lent, if a failure reads as if the benchmark had tried to write to it."""
        if not _REFUSED_WRITE.search(failure):
            return
        lent = [path for path, each in self.entries.items() if each == Lent(path)]
        parts = {*re.split(r"""[/"':\n]""", failure), *re.split(r"""[/"':\s]""", failure)}
        blamed = [path for path in lent if os.path.basename(path) in parts]
        likely = (x for x in lent if os.path.isdir(x) or self._benchmark.names(os.path.basename(x)))
        for path in blamed or likely:
            if self._make_writable(path):
                self.edition += 1
            elif blamed:
                raise CannotMeasureError(
                    f"The benchmark writes to {path}, which is too large to copy for every round. "
                    "It is unchanged. Have the benchmark write somewhere else."
                )

    def _make_writable(self, path: str) -> bool:
        if os.path.isdir(path):
            if self._list(path, _ENTRIES_IF_NEEDED) is None:
                return False
            self._settle()
        elif os.path.getsize(path) <= _LARGEST_REWRITTEN:
            self.entries[path] = Copied(path)
        else:
            return False
        return True

    def _show_around(self, folder: str) -> None:
        """Show a folder, and what is named above it. Few files in a home folder are inputs."""
        crowded = {os.path.realpath(x) for x in (Path.home(), tempfile.gettempdir())}
        is_clone = os.path.exists(f"{folder}/.git")
        if folder in (crowded if is_clone else crowded | _parents_of(crowded)):
            self.entries[folder] = Folder()
            for found in scan(folder):
                if found.name.endswith(".py") or self._benchmark.names(found.name):
                    self._show_neighbour(found.path)
        else:
            self._show_root(folder)
        for parent in Path(folder).parents[:_PARENTS_SEARCHED]:
            for found in scan(str(parent)):
                if self._benchmark.names_above(found.name):
                    self._show_neighbour(found.path)

    def _show_neighbour(self, path: str) -> None:
        if not self._is_too_wide(path):
            self._show_root(path)

    def _is_too_wide(self, path: str) -> bool:
        held = self._benchmark.folders
        return bool(_SYSTEM.fullmatch(path)) or any(is_within(each, [path]) for each in held)

    def _show_root(self, path: str) -> None:
        if os.path.lexists(path) and path not in self._roots:
            self._roots.add(path)
            self._show(path)

    def _show(self, path: str) -> None:
        is_shown = path in self.entries or path in self._sizes or path in self._listed
        if is_shown or not self._is_input(path):
            return
        if os.path.islink(path) or not os.path.isdir(path):
            self._show_file(path)
        elif path in self._always_listed:
            self._listed.add(path)
            if path not in self._tracked_folders:  # Or a revision that lacks it would have it.
                self.entries[path] = Folder()
            for found in scan(path):
                self._show(found.path)
        else:
            named = self._is_named(path)
            count = self._list(path, self._entries_left[named])
            if count is None and not named and not self._can_lend():
                count = self._list(path, self._entries_left[named := True])
            self._entries_left[named] -= count or 0
            # A walk through the folder that holds it would pass over a link.
            if count is None and self._may_be_walked(os.path.dirname(path)):
                count = self._list(path, _ENTRIES_IF_NEEDED)
            if count is None:
                self._lend(path)

    def _may_be_walked(self, folder: str) -> bool:
        is_inner = folder in self._listed and folder not in self._benchmark.folders
        return is_inner and self._is_named(folder)

    def _list(self, folder: str, most: int) -> int | None:
        """Show a folder file by file, and return their number. None if it has more than `most`."""
        paths = list(islice(self._walk(folder), most + 1))
        if len(paths) > most:
            return None
        self.entries[folder] = Folder()
        for found in paths:
            if found.is_dir(follow_symlinks=False):
                self.entries[found.path] = Folder()
            else:
                self._show_file(found.path)
        return len(paths)

    def _walk(self, folder: str) -> Iterator[os.DirEntry[str]]:
        for found in scan(folder):
            if self._is_input(found.path, found.is_dir(follow_symlinks=False)):
                yield found
                if found.is_dir(follow_symlinks=False):
                    yield from self._walk(found.path)

    def _show_file(self, path: str) -> None:
        if os.path.islink(path):
            self.entries[path] = Link(".")  # First, since its target may lead back here.
            self.entries[path] = self._link(path, os.readlink(path))
        elif os.path.isfile(path):
            self._sizes[path] = os.path.getsize(path)

    def _link(self, path: str, target: str) -> Link:
        """A link that stays in the private tree, where its target is shown too."""
        place = os.path.normpath(os.path.join(os.path.dirname(path), target))
        if is_within(place, self._benchmark.folders[:1]):
            return Link(target)
        self._show_neighbour(real := os.path.realpath(place))
        return Link(real)

    def _is_input(self, path: str, may_be_folder: bool = True) -> bool:
        if _NO_INPUT.fullmatch(os.path.basename(path)) or path in self._ours:
            return False
        is_code = path.endswith(_MODULE) and is_within(path, self._packages)
        if is_code or path in self._tracked:
            return is_within(path, self._benchmark.own)
        if not may_be_folder or path in self._always_listed:
            return True
        is_cache = os.path.exists(f"{path}/CACHEDIR.TAG")
        if is_cache and not self._benchmark.names(os.path.basename(path)):
            return False
        return not any(os.path.exists(f"{path}/{each}") for each in _MARKS_OF_ENVIRONMENTS)

    def _is_named(self, path: str) -> bool:
        above = accumulate(path.split(os.sep), lambda folder, name: f"{folder}/{name}")
        root = next((each for each in above if each in self._roots), path)
        parts = path.removeprefix(root).split(os.sep)[1:]
        is_own = is_within(path, self._benchmark.own) or root not in self._benchmark.folders
        return is_own or any(map(self._benchmark.names, parts))

    def _settle(self) -> None:
        """Copy the smallest of the files that were found, and lend the others."""
        sizes, self._sizes = self._sizes, {}
        for path in sorted(sizes, key=sizes.__getitem__):
            named = self._is_named(path)
            if sizes[path] > self._bytes_left[named] and not self._can_lend():
                named = True
            if sizes[path] <= self._bytes_left[named] or path.endswith(".py"):
                self._bytes_left[named] -= sizes[path]
                self.entries[path] = Copied(path)
            else:
                self._lend(path)

    def _lend(self, path: str) -> None:
        if not self._can_lend():
            shown = next(
                (x for x in map(str, reversed(Path(path).parents)) if self._is_data(x)), path
            )
            raise CannotMeasureError(
                f"{shown} is too large to copy for each revision, and this system offers no way to "
                "keep a benchmark from writing to it. Move it out of the project, and have the "
                "benchmark read it by its absolute path."
            )
        self.entries[path] = Lent(path)
        self._linked.update(each for each in ways_out(path) if not self._is_too_wide(each))

    def _is_data(self, folder: str) -> bool:
        return is_within(folder, self._roots) and folder not in self._always_listed


def _parents_of(paths: Collection[str]) -> set[str]:
    return {str(each) for x in set(map(os.path.dirname, paths)) for each in (x, *Path(x).parents)}
