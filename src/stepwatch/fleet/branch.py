"""The results branch, read and written as git objects: no work tree, index or HEAD is involved."""

import hashlib
import io
import itertools
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stepwatch.config.project import Project
from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.fleet.layout import MARKER, MARKER_TEXT
from stepwatch.masking import masked
from stepwatch.model.records import digest
from stepwatch.sources.cache import hide_from_git, is_made, make_once
from stepwatch.sources.git.repository import GitError, git
from stepwatch.store.files import locked, signature_of
from stepwatch.store.limits import LARGEST_LOG
from stepwatch.store.logs.cache import LogCache

# Or a connection that stalls would hold up the night for good.
_IMPATIENT = ("-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=120")
_FETCH = (
    *_IMPATIENT,
    *("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-filter"),
    *("--no-recurse-submodules", "--refmap="),
)
_PUSH = (
    *_IMPATIENT,
    *("push", "--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"),
)
# Logs are mostly random digits: on a year of them, deltas took minutes to find and saved nothing.
_NO_DELTAS = ("-c", "core.bigFileThreshold=100k")

PIECE_SIZE = 96 * 2**20
"""GitHub refuses files over 100 MiB, so a larger one goes as NAME, NAME.2, NAME.3 and so on."""
AT_ONCE = 32_000_000
"""How many bytes are read from the branch, or committed to it, in one go."""


class Blob(NamedTuple):
    id: str
    size: int


@dataclass(frozen=True)
class Tip:
    commit: str | None = None
    """None while the branch does not exist."""
    files: dict[str, list[Blob]] = field(default_factory=dict)
    """The pieces of its plain files, by path."""

    def inside(self, folder: str) -> "Tip":
        parts = ((*path.partition("/"), pieces) for path, pieces in self.files.items())
        return Tip(self.commit, {rest: pieces for top, _, rest, pieces in parts if top == folder})

    def has(self, path: str, content: bytes) -> bool:
        return path in self.files and _are_pieces_of(content, self.files[path])

    def has_file(self, path: str, local: Path, cache: LogCache) -> bool:
        """The cache remembers a match, or every night would hash all the logs."""
        if path not in self.files or not local.is_file():
            return False
        signature, pieces = signature_of(local), repr(self.files[path]).encode()
        if cache.read(local, signature, "blobs") == pieces:
            return True
        if found := self.has(path, local.read_bytes()):
            cache.write(local, signature, "blobs", pieces)
        return found


def _are_pieces_of(content: bytes, pieces: Sequence[Blob]) -> bool:
    rest = memoryview(content)
    for blob, size in pieces:
        found = hashlib.new("sha256" if len(blob) == 64 else "sha1", b"blob %d\0" % size)
        found.update(rest[:size])
        if found.hexdigest() != blob:
            return False
        rest = rest[size:]
    return not rest


class ResultsBranch:
    """On `origin`, the config's own clone does the work, since it has the credentials."""

    def __init__(self, root: Project, setting: str) -> None:
        url, name = _address_and_name(root, setting)
        self._remote, self._ref = url or "origin", f"refs/heads/{name}"
        self._private = f"refs/stepwatch/{digest(setting)}"
        self.label = f"the branch {name} of {masked(self._remote)}"
        try:
            git(root.folder, "check-ref-format", self._ref)
        except (GitError, ValueError):
            name = ""
        if not name or name == "HEAD" or "-" in (name[0], self._remote[0]):
            raise UsageError(
                f"`results_branch` {masked(setting)!r} is no name for a branch. "
                'Write "stepwatch-results", or "URL#BRANCH" for another repository.'
            )
        self._is_ours = bool(url)
        own = root.cache_dir / "results" / digest(url)
        self._folder = own if url else _clone_with_origin(root.folder)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Commands that share a clone also share its private refs."""
        if self._is_ours:
            hide_from_git(self._folder.parent.parent)
            make_once(self._folder, self._create)
        common = git(self._folder, "rev-parse", "--git-common-dir").decode().rstrip("\n")
        with locked(self._folder / common):
            yield

    def _create(self, folder: Path) -> None:
        """With the remote's kind of hash. An empty remote tells that only to a clone."""
        if listed := git(folder, *_IMPATIENT, "ls-remote", "--", self._remote).split():
            hashing = "sha256" if len(listed[0]) == 64 else "sha1"
            git(folder, "init", "--bare", f"--object-format={hashing}")
        else:
            git(folder, *_IMPATIENT, "clone", "--bare", "--", self._remote, ".")
            git(folder, "remote", "remove", "origin")  # Its address may hold a token.

    def fetch(self) -> Tip:
        listed = git(self._folder, *_IMPATIENT, "ls-remote", "--", self._remote, self._ref)
        if self._ref.encode() in listed.split():
            git(self._folder, *_FETCH, "--", self._remote, f"+{self._ref}:{self._private}/fetched")
        else:
            git(self._folder, "update-ref", "-d", f"{self._private}/fetched")
        return self.last_fetched()

    def last_fetched(self) -> Tip:
        if self._is_ours and not is_made(self._folder):
            return Tip()
        query = ("for-each-ref", "--format=%(objectname)", f"{self._private}/fetched")
        commit = git(self._folder, *query).decode().strip()
        if not commit:
            return Tip()
        blobs = {}
        listing = git(self._folder, "ls-tree", "-r", "-l", "-z", "--full-tree", commit)
        for entry in listing.decode(errors="surrogateescape").split("\0")[:-1]:
            described, _, path = entry.partition("\t")
            mode, _, blob, size = described.split()
            if not mode.startswith("100"):  # A link or a submodule.
                continue
            blobs[path] = Blob(blob, int(size) if size.isdigit() else 0)
        if blobs and MARKER not in blobs:
            raise UsageError(
                f"Results cannot be kept on {self.label}: it holds other files, and no {MARKER}. "
                "Give `results_branch` the name of a branch that does not exist yet."
            )
        return Tip(commit, {path: self._pieces(path, blobs) for path in blobs})

    def _pieces(self, path: str, blobs: Mapping[str, Blob]) -> list[Blob]:
        pieces = [blobs[path]]
        while pieces[-1].size == PIECE_SIZE and (
            following := blobs.get(f"{path}.{len(pieces) + 1}")
        ):
            pieces.append(following)
        if sum(piece.size for piece in pieces) > LARGEST_LOG:
            raise UsageError(
                f"{path!r} on {self.label} is over {LARGEST_LOG:,} bytes. Remove it there."
            )
        return pieces

    def read(self, files: Sequence[Sequence[Blob]]) -> Iterator[bytes]:
        """The content of each, with only a few in memory at a time."""
        ends = itertools.accumulate(sum(piece.size for piece in pieces) for pieces in files)
        for _, together in itertools.groupby(
            zip(ends, files, strict=True), lambda x: x[0] // AT_ONCE
        ):
            group = [pieces for _, pieces in together]
            wanted = "".join(f"{piece.id}\n" for pieces in group for piece in pieces).encode()
            output = io.BytesIO(
                git(self._folder, "cat-file", "--batch=%(objectsize)", stdin=wanted)
            )
            for pieces in group:
                yield b"".join(output.read(int(output.readline()) + 1)[:-1] for _ in pieces)

    def commit(self, parent: str | None, files: Mapping[str, bytes], message: str) -> str:
        """Make a commit that adds these files to `parent`, and return it."""
        draft = f"{self._private}/draft"
        committer = f"stepwatch <> {int(time.time())} +0000"
        stream = [f"commit {draft}\ncommitter {committer}\n".encode(), _data(message.encode())]
        if parent:
            stream.append(f"from {parent}\n".encode())
        for path, content in {MARKER: MARKER_TEXT, **files}.items():
            for number, start in enumerate(range(0, len(content) + 1, PIECE_SIZE), start=1):
                name = f"{path}.{number}" if start else path
                piece = content[start : start + PIECE_SIZE]
                stream += [f"M 100644 inline {name}\n".encode(), _data(piece)]
        commands = b"".join([*stream, b"done\n"])
        git(
            self._folder, *_NO_DELTAS, "fast-import", "--quiet", "--force", "--done", stdin=commands
        )
        return git(self._folder, "rev-parse", draft).decode().strip()

    def push(self, commit: str) -> None:
        """It is refused if the branch has moved on meanwhile."""
        git(self._folder, *_NO_DELTAS, *_PUSH, "--", self._remote, f"{commit}:{self._ref}")
        git(self._folder, "update-ref", f"{self._private}/fetched", commit)


def results_branch(root: Project) -> ResultsBranch | None:
    """The variable serves a CI job, where the key would make every clone's night push."""
    setting = root.settings.stepwatch.results_branch or os.environ.get("STEPWATCH_RESULTS_BRANCH")
    return ResultsBranch(root, setting) if setting else None


def _data(content: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(content), content)


def _clone_with_origin(folder: Path) -> Path:
    try:
        git(folder, "remote", "get-url", "origin")
        # A remote's relative path counts from here.
        return folder / git(folder, "rev-parse", "--show-cdup").decode().rstrip("\n")
    except GitError as error:
        raise CannotMeasureError(
            f"`results_branch` needs {folder} to be in a git clone with a remote named origin "
            f'({error}). Add one, or write "URL#BRANCH".'
        ) from None


def _address_and_name(root: Project, setting: str) -> tuple[str, str]:
    """A branch's name may have a "#", but no ":", and it does not begin as a path does."""
    address, _, name = setting.rpartition("#")
    if ":" in setting:
        return address, name
    is_path = address.startswith(("/", ".", "~")) or (address and root.path(address).is_dir())
    return (str(root.path(address)), name) if is_path else ("", setting)
