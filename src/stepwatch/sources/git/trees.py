"""A commit's files, written to a folder of ours."""

import io
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stepwatch.errors import BuildError, CannotMeasureError
from stepwatch.sources.git.objects import borrow, fetch_missing, home_of
from stepwatch.sources.git.repository import GitError, Repository, git
from stepwatch.sources.infrastructure_errors import blame_the_machine

# Python trusts bytecode whose source has the size and date that it recorded. Any date will do.
_SOURCE_DATE = 1_000_000_000
LINK, SUBMODULE = b"120000", b"160000"
_CURE = "If it is a partial clone, check its remote and the network. Or else clone it anew."


class TrackedFile(NamedTuple):
    path: str
    mode: bytes
    blob: bytes


class Exporter:
    """Writes commits' files byte for byte, where `git archive` would obey `export-ignore`.

    Neighbouring commits share most files, so each takes over the bytecode of the one before.
    """

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._previous: tuple[Path, set[TrackedFile]] | None = None

    def blobs(self, commit: str) -> tuple[dict[str, str], set[str]]:
        """The id of what each path holds, and the paths that are submodules."""
        files = self.files(commit, ["."])
        submodules = {file.path for file in files if file.mode == SUBMODULE}
        return {file.path: file.blob.decode() for file in files}, submodules

    def read(self, commit: str, folder: str, names: Sequence[str]) -> dict[str, bytes]:
        """Those of the named files that the commit has."""
        paths = {os.path.normpath(f"{folder}/{name}"): name for name in names}
        files = [x for x in self.files(commit, [*paths]) if x.path in paths] if paths else []
        return {paths[file.path]: content for file, content in self.contents(commit, files)}

    def export(self, commit: str, paths: Sequence[str], folder: Path) -> None:
        listed = self.files(commit, paths)
        files = [file for file in listed if file.mode != SUBMODULE]
        _write(self.contents(commit, files), folder)
        if submodules := [file.path for file in listed if file.mode == SUBMODULE]:
            with tempfile.TemporaryDirectory(dir=folder) as temporary:
                check_out(self._repository, commit, Path(temporary), submodules)
                for path in submodules:
                    (folder / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(Path(temporary, path), folder / path)
        if self._previous:
            carry_bytecode(self._previous[1].intersection(files), self._previous[0], folder)
        self._previous = folder, set(files)

    def files(self, commit: str, paths: Sequence[str]) -> list[TrackedFile]:
        repository, files = home_of(self._repository, commit), []
        try:
            listing = git(repository.path, "ls-tree", "-r", "-z", commit, "--", *paths)
        except GitError as error:
            raise _unreadable(repository, commit, error) from None
        for entry in listing.split(b"\0")[:-1]:
            details, _, name = entry.partition(b"\t")
            mode, _, blob = details.split()
            if not {b"", b".."}.isdisjoint(name.split(b"/")):
                raise BuildError(f"the commit holds a path that leaves its folder: {name!r}")
            files.append(TrackedFile(os.fsdecode(name), mode, blob))
        return files

    def contents(
        self, commit: str, files: Sequence[TrackedFile]
    ) -> Iterator[tuple[TrackedFile, bytes]]:
        if not files:
            return
        repository = home_of(self._repository, commit)
        try:
            fetch_missing(repository, commit, {file.blob for file in files})
            wanted = b"".join(file.blob + b"\n" for file in files)
            contents = io.BytesIO(git(repository.path, "cat-file", "--batch", stdin=wanted))
        except GitError as error:
            raise _unreadable(repository, commit, error) from None
        for file in files:
            size = contents.readline().split()[-1]
            if size != b"missing":  # Filtered clones leave out large files, which are seldom code.
                yield file, contents.read(int(size) + 1)[:-1]
            elif file.path.endswith(".py"):
                raise CannotMeasureError(f"The clone lacks the contents of {file.path}. {_CURE}")


def _write(files: Iterable[tuple[TrackedFile, bytes]], folder: Path) -> None:
    links, made = {}, set()
    for file, content in files:
        target = folder / file.path
        if target.parent not in made:
            target.parent.mkdir(parents=True, exist_ok=True)
            made.add(target.parent)
        if file.mode == LINK:
            links[target] = os.fsdecode(content)
        else:
            write_file(file, content, target)
    # Last, so that nothing is written through a link.
    for link, destination in links.items():
        link.symlink_to(destination)


def write_file(file: TrackedFile, content: bytes, target: Path) -> None:
    target.write_bytes(content)
    os.utime(target, (_SOURCE_DATE, _SOURCE_DATE))
    if file.mode == b"100755":
        target.chmod(0o755)


def is_as_exported(path: str) -> bool:
    """Whether a file of an exported commit is the commit's, and not one that a build added."""
    return os.lstat(path).st_mtime == _SOURCE_DATE


def carry_bytecode(unchanged: set[TrackedFile], old: Path, new: Path) -> None:
    # A link is the same blob even when what it points to has changed.
    sources = {file.path for file in unchanged if file.mode != LINK}
    for parent in {os.path.dirname(path) for path in sources if path.endswith(".py")}:
        with suppress(OSError):  # It only saves time.
            for name in os.listdir(old / parent / "__pycache__"):
                if os.path.join(parent, name.rsplit(".", 2)[0] + ".py") in sources:
                    (new / parent / "__pycache__").mkdir(exist_ok=True)
                    os.link(
                        old / parent / "__pycache__" / name, new / parent / "__pycache__" / name
                    )


def check_out(
    repository: Repository, commit: str, folder: Path, submodules: Sequence[str] = ()
) -> None:
    """A real clone, for builds that ask git for their version. With all submodules, or these."""
    home = home_of(repository, commit)
    try:
        fetch_missing(home, commit)
        borrow(repository, folder, bare=False)
    except GitError as error:
        raise _unreadable(home, commit, error) from None
    try:
        git(folder, "checkout", "--force", "--detach", commit)
        if (folder / ".gitmodules").exists():
            _take_over_origin(repository, folder)
            update = ("submodule", "update", "--init", "--recursive", "--", *submodules)
            git(folder, "-c", "protocol.file.allow=always", *update)
    except GitError as error:
        blame_the_machine(str(error))
        raise BuildError("git cannot check the commit out", str(error)) from None


def _unreadable(repository: Repository, commit: str, error: GitError) -> CannotMeasureError:
    return CannotMeasureError(
        f"git cannot read the files of {commit[:10]} in {repository.path} ({error.reason}). {_CURE}"
    )


def _take_over_origin(repository: Repository, folder: Path) -> None:
    """Copy the origin's address to `folder`, since submodule addresses may be relative to it."""
    while repository.lender:
        repository = repository.lender
    query = ("config", "--default", "", "--get", "remote.origin.url")
    if origin := os.fsdecode(git(repository.path, *query)).strip():
        git(folder, "config", "--", "remote.origin.url", origin)
