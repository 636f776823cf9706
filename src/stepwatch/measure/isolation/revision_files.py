"""The files that a commit tracks, as a fresh clone of it would have them."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from stepwatch.measure.isolation.layout import Copied, Entry, Folder, Link, Tracked
from stepwatch.sources.git.objects import borrow
from stepwatch.sources.git.repository import Repository, git
from stepwatch.sources.git.trees import LINK, SUBMODULE, Exporter, TrackedFile

_LFS_POINTER = re.compile(rb"version \S+git-lfs\S+\r?\n.*?oid sha256:((\w\w)(\w\w)\w{60})", re.S)


class RevisionFiles:
    """`clone` is the user's, with its submodules and large files. Git's data go in `folder`."""

    def __init__(self, repository: Repository, clone: Path | None, folder: Path) -> None:
        self._repository = repository
        self._clone = clone
        self._folder = folder
        self._exporter = Exporter(repository)

    def of(self, commit: str) -> Iterator[tuple[str, Entry]]:
        """Yield each file, by its path in the repository."""
        exporter, files = self._exporter, self._exporter.files(commit, ["."])
        links = dict(exporter.contents(commit, [each for each in files if each.mode == LINK]))
        large = self._large_files(commit, files)
        for file in files:
            if file.mode == SUBMODULE:
                yield file.path, Folder()
                yield from self._of_submodule(file)
            elif file in links:
                yield file.path, Link(os.fsdecode(links[file]))
            else:
                yield file.path, large.get(file) or Tracked(exporter, commit, file)

    def git_folder(self, commit: str, folder: Path) -> str:
        """Make the git folder of a work tree at `commit`, and return the text that points to it."""
        folder.mkdir()
        (folder / "commondir").write_bytes(os.fsencode(self._borrowed.path))
        (folder / "HEAD").write_text(f"{commit}\n")
        git(folder, "--git-dir=.", "read-tree", commit)
        return f"gitdir: {folder}\n"

    @cached_property
    def _borrowed(self) -> Repository:
        borrowed = borrow(self._repository, self._folder, bare=True)
        # Its origin is the user's repository, which a benchmark must not push to.
        git(self._folder, "config", "remote.origin.pushurl", os.devnull)
        return borrowed

    def _of_submodule(self, file: TrackedFile) -> Iterator[tuple[str, Entry]]:
        """One that the user has not fetched stays empty, as it does by hand."""
        if self._clone and (self._clone / file.path / ".git").exists():
            inner = Repository(self._clone / file.path)
            if commit := inner.find(file.blob.decode()):
                for path, entry in RevisionFiles(inner, inner.path, self._folder).of(commit):
                    yield f"{file.path}/{path}", entry

    def _large_files(self, commit: str, files: list[TrackedFile]) -> dict[TrackedFile, Entry]:
        """The contents that Git LFS has fetched for the commit's pointers."""
        store, found = self._lfs_store, dict[TrackedFile, Entry]()
        plain = [each for each in files if each.mode != SUBMODULE] if store else []
        for file, content in self._exporter.contents(commit, plain):
            if pointer := _LFS_POINTER.match(content[:1024]):
                source = os.path.join(store, *map(bytes.decode, pointer.group(2, 3, 1)))
                if os.path.isfile(source):
                    found[file] = Copied(source)
        return found

    @cached_property
    def _lfs_store(self) -> str:
        if not self._clone:
            return ""
        common = os.fsdecode(git(self._clone, "rev-parse", "--git-common-dir")[:-1])
        store = (self._clone / common / "lfs/objects").resolve()
        return str(store) if store.is_dir() else ""
