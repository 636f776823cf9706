"""The hunks between two commits, and new commits that have only some of them."""

import io
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from stepwatch.sources.edits.revisions import changed_files
from stepwatch.sources.git.repository import GitError, Repository, commit_index, git
from stepwatch.sources.git.trees import SUBMODULE, Exporter, TrackedFile

_ABSENT, _PLAIN = b"000000", b"100644"
_WITHOUT_CONTEXT = "-U0", "--histogram"
_RANGES = re.compile(rb"(?m)^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")

Part = frozenset["Piece"]


@dataclass(frozen=True)
class Piece:
    """A run of changed lines, as in `git diff -U0`, or a whole file that has no lines to split."""

    file: str
    spans: tuple[range, range]
    """The indices of the lines that it removes from the old file, and of those in the new one."""
    moves_from: str = ""
    """The file's old path, if this piece is just its move. `file` is always the new path."""


class CommitDiff:
    """New commits are written to `repository`, so that must be a scratch copy."""

    def __init__(self, repository: Repository, before: str, after: str) -> None:
        self._repository, self._ends = repository, (before, after)
        (changed,) = changed_files(repository, self._ends)
        self._contents = [self._read(changed, side) for side in (0, 1)]
        # A filtered clone may lack a large file. No revision then has it.
        self._files = {
            path: both
            for path, both in changed.items()
            if all(
                path in known or not _has_content(file)
                for file, known in zip(both, self._contents, strict=True)
            )
        }
        self._join_moved_files()
        self._lines = {
            path: [_lines_in(self.content(path, side)) for side in (0, 1)] for path in self._files
        }
        self.by_file = dict(self._split())
        self.pieces = [piece for pieces in self.by_file.values() for piece in pieces]

    def content(self, file: str, side: int) -> bytes:
        return self._contents[side].get(self.path(file, side), b"")

    def path(self, file: str, side: int) -> str:
        return self._files[file][side].path

    def text(self, piece: Piece, side: int) -> list[bytes]:
        span = piece.spans[side]
        return self._lines[piece.file][side][span.start : span.stop]

    def mixed(self, file: str, part: Collection[Piece]) -> bytes:
        """Return the old file with those of its pieces that are in `part`."""
        lines = self._lines[file][0][:]
        for piece in reversed([each for each in self.by_file[file] if each in part]):
            lines[piece.spans[0].start : piece.spans[0].stop] = self.text(piece, 1)
        return b"".join(lines)

    def commit(self, part: Collection[Piece]) -> str:
        """Return a child of the old commit that has just these pieces."""
        files: dict[str, tuple[bytes, bytes]] = {}
        for path in sorted({piece.file for piece in part}):
            new = self._files[path][1]
            is_whole = len(self.by_file[path]) == 1 or not _has_content(new)
            content = self.content(path, 1) if is_whole else self.mixed(path, part)
            place = self.path(path, 0)
            if any(each.moves_from and each in part for each in self.by_file[path]):
                files[place], place = (_ABSENT, b""), path
            files[place] = new.mode, new.blob if new.mode == SUBMODULE else content
        return _write_commit(self._repository, files, self._ends[0])

    def _read(
        self, changed: Mapping[str, tuple[TrackedFile, TrackedFile]], side: int
    ) -> dict[str, bytes]:
        files = [both[side] for both in changed.values() if _has_content(both[side])]
        found = Exporter(self._repository).contents(self._ends[side], files)
        return {file.path: content for file, content in found}

    def _diff_tree(self, paths: Collection[str], *flags: str) -> bytes:
        query = "--literal-pathspecs", "diff-tree", "-r", *flags, *self._ends, "--", *paths
        return git(self._repository.path, *query) if paths else b""

    def _join_moved_files(self) -> None:
        """Make one entry of a file that was removed and one like it that was added."""
        come_or_gone = [x for x, both in self._files.items() if _ABSENT in (y.mode for y in both)]
        listing = self._diff_tree(come_or_gone, "-z", "-M", "--name-status", "--diff-filter=R")
        names = [*map(os.fsdecode, listing.split(b"\0"))]
        for old, new in zip(names[1::3], names[2::3], strict=True):
            self._files[new] = self._files.pop(old)[0], self._files[new][1]

    def _split(self) -> Iterator[tuple[str, list[Piece]]]:
        plain = {x: both for x, both in self._files.items() if all(map(_is_regular, both))}
        in_place = [path for path, (old, _) in plain.items() if old.path == path]
        patch = self._diff_tree(in_place, "-p", "--no-renames", *_WITHOUT_CONTEXT)
        patches = dict(zip(in_place, re.split(rb"(?m)^diff --git ", patch)[1:], strict=True))
        for path, (old, new) in self._files.items():
            moves = [Piece(path, (range(0), range(0)), old.path)] * (old.path != path)
            if moves and path in plain and old.blob != new.blob:
                blobs = old.blob.decode(), new.blob.decode()
                query = "diff", "--no-ext-diff", "--no-color", "--inter-hunk-context=0"
                patches[path] = git(self._repository.path, *query, *_WITHOUT_CONTEXT, *blobs)
            found = _RANGES.findall(patches.get(path, b""))
            pieces = moves + [Piece(path, (_span(*x[:2]), _span(*x[2:]))) for x in found]
            before, after = (range(len(lines)) for lines in self._lines[path])
            yield path, pieces or [Piece(path, (before, after))]


def commit_of_files(repository: Repository, files: Mapping[str, bytes]) -> str:
    """Return a commit with no parent that has just these files."""
    return _write_commit(repository, {path: (_PLAIN, x) for path, x in files.items()}, None)


def patch_between(repository: Repository, before: str, after: str) -> bytes:
    return git(repository.path, "diff-tree", "-r", "-p", "--binary", "--full-index", before, after)


def commit_with_patch(repository: Repository, commit: str, patch: bytes) -> str | None:
    """Return a child of the commit that has the patch. None if the patch does not apply."""
    git(repository.path, "read-tree", commit)
    for flags in ((), ("--3way",)):
        try:
            git(repository.path, "apply", "--cached", "--whitespace=nowarn", *flags, stdin=patch)
            return commit_index(repository.path, "Without the costly lines", parent=commit)
        except GitError:
            continue
    return None


def _write_commit(
    repository: Repository, files: Mapping[str, tuple[bytes, bytes]], parent: str | None
) -> str:
    """Each file has its mode and content. The same ones always give the same commit."""
    stream = [b"commit refs/stepwatch/part\nmark :1\n"]
    stream.append(b"committer stepwatch <stepwatch@example.invalid> 0 +0000\ndata 0\n")
    stream += [f"from {parent}\n".encode()] if parent else []
    for path, (mode, content) in sorted(files.items(), key=lambda each: each[1][0] != _ABSENT):
        name = b'"%b"' % re.sub(rb'["\\\n]', lambda x: b"\\%03o" % x[0][0], os.fsencode(path))
        if mode == _ABSENT:
            stream.append(b"D %b\n" % name)
        elif mode == SUBMODULE:
            stream.append(b"M %b %b %b\n" % (mode, content, name))
        else:
            stream.append(b"M %b inline %b\ndata %d\n%b\n" % (mode, name, len(content), content))
    commands = b"".join(stream) + b"\nget-mark :1\n"
    return (
        git(repository.path, "fast-import", "--quiet", "--force", stdin=commands).decode().strip()
    )


def _is_regular(file: TrackedFile) -> bool:
    return file.mode.startswith(b"100")


def _has_content(file: TrackedFile) -> bool:
    return file.mode not in (_ABSENT, SUBMODULE)


def _lines_in(content: bytes) -> list[bytes]:
    """Split as git does, at line feeds alone."""
    return io.BytesIO(content).readlines()


def _span(first: bytes, count: bytes) -> range:
    length = int(count or 1)
    start = int(first) - bool(length)  # git names the line before an empty range.
    return range(start, start + length)
