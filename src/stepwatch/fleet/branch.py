"""The results branch, read and written as git objects: no work tree, index or HEAD is involved."""

import hashlib
import io
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from stepwatch.config.project import Project
from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.fleet.layout import MARKER, MARKER_TEXT
from stepwatch.model.records import digest
from stepwatch.sources.cache import hide_from_git, make_once
from stepwatch.sources.commands import without_credentials
from stepwatch.sources.git.repository import GitError, git
from stepwatch.store.files import locked
from stepwatch.store.limits import LARGEST_LOG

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


@dataclass(frozen=True)
class Tip:
    commit: str | None = None
    """None while the branch does not exist."""
    blobs: dict[str, str] = field(default_factory=dict)
    """The ids of its plain files, by path."""

    def inside(self, folder: str) -> "Tip":
        parts = ((*path.partition("/"), blob) for path, blob in self.blobs.items())
        return Tip(self.commit, {rest: blob for top, _, rest, blob in parts if top == folder})

    def has(self, path: str, content: bytes) -> bool:
        blob = self.blobs.get(path, "")
        algorithm = "sha256" if len(blob) == 64 else "sha1"
        return blob == hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest()


class ResultsBranch:
    """On `origin`, the config's own clone does the work, since it has the credentials."""

    def __init__(self, root: Project, setting: str) -> None:
        # A branch's name may have a "#", but never a ":".
        url, _, name = setting.rpartition("#") if ":" in setting else ("", "", setting)
        self._remote, self._ref = url or "origin", f"refs/heads/{name}"
        self._private = f"refs/stepwatch/{digest(setting)}"
        self.label = f"the branch {name} of {without_credentials(self._remote)}"
        try:
            git(root.folder, "check-ref-format", self._ref)
        except (GitError, ValueError):
            name = ""
        if not name or name == "HEAD" or "-" in (name[0], self._remote[0]):
            raise UsageError(
                f"`results_branch` {without_credentials(setting)!r} is no name for a branch. "
                'Write "stepwatch-results", or "URL#BRANCH" for another repository.'
            )
        self._folder = _bare_repository(root) if url else _clone_with_origin(root.folder)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Commands that share a clone also share its private refs."""
        common = git(self._folder, "rev-parse", "--git-common-dir").decode().rstrip("\n")
        with locked(self._folder / common):
            yield

    def fetch(self) -> Tip:
        listed = git(self._folder, *_IMPATIENT, "ls-remote", "--", self._remote, self._ref)
        if self._ref.encode() in listed.split():
            git(self._folder, *_FETCH, "--", self._remote, f"+{self._ref}:{self._private}/fetched")
        else:
            git(self._folder, "update-ref", "-d", f"{self._private}/fetched")
        return self.last_fetched()

    def last_fetched(self) -> Tip:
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
            if size.isdigit() and int(size) > LARGEST_LOG:
                raise UsageError(
                    f"{path!r} on {self.label} is over {LARGEST_LOG:,} bytes. Remove it there."
                )
            blobs[path] = blob
        if blobs and MARKER not in blobs:
            raise UsageError(
                f"Results cannot be kept on {self.label}: it holds other files, and no {MARKER}. "
                "Give `results_branch` the name of a branch that does not exist yet."
            )
        return Tip(commit, blobs)

    def read(self, blobs: Iterable[str]) -> list[bytes]:
        wanted = "".join(f"{blob}\n" for blob in blobs).encode()
        output = io.BytesIO(git(self._folder, "cat-file", "--batch=%(objectsize)", stdin=wanted))
        return [output.read(int(size) + 1)[:-1] for size in iter(output.readline, b"")]

    def push(self, tip: Tip, files: Mapping[str, bytes], message: str) -> None:
        """Add a commit to `tip`. It is refused if the branch has moved since."""
        draft = f"{self._private}/draft"
        committer = f"stepwatch <> {int(time.time())} +0000"
        stream = [f"commit {draft}\ncommitter {committer}\n".encode(), _data(message.encode())]
        if tip.commit:
            stream.append(f"from {tip.commit}\n".encode())
        for path, content in {MARKER: MARKER_TEXT, **files}.items():
            stream += [f"M 100644 inline {path}\n".encode(), _data(content)]
        commands = b"".join([*stream, b"done\n"])
        git(self._folder, "fast-import", "--quiet", "--force", "--done", stdin=commands)
        git(self._folder, *_PUSH, "--", self._remote, f"{draft}:{self._ref}")
        git(self._folder, "update-ref", f"{self._private}/fetched", draft)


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


def _bare_repository(root: Project) -> Path:
    hide_from_git(root.cache_dir)
    return make_once(root.cache_dir / "results.git", lambda new: git(new, "init", "--bare"))
