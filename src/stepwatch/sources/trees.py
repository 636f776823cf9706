"""A commit's files, written to a folder of ours."""

import io
import logging
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from stepwatch.errors import BuildError
from stepwatch.sources.git import GitError, Repository, git

log = logging.getLogger(__name__)


def export(repository: Repository, commit: str, paths: Sequence[str], folder: Path) -> None:
    """Only what lies under `paths`, byte for byte: `git archive` would obey `export-ignore`."""
    try:
        listing = git(repository.path, "ls-tree", "-r", "-z", commit, "--", *paths)
        files = []
        for entry in listing.split(b"\0")[:-1]:
            details, _, name = entry.partition(b"\t")
            mode, kind, blob = details.split()
            if kind == b"blob":
                files.append((mode, blob, PurePosixPath(os.fsdecode(name))))
        wanted = b"".join(blob + b"\n" for _, blob, _ in files)
        contents = io.BytesIO(git(repository.path, "cat-file", "--batch", stdin=wanted))
    except GitError as error:
        raise BuildError("git cannot read the commit's files", str(error)) from None
    links = {}
    for mode, _, path in files:
        size = contents.readline().split()[-1]
        if path.is_absolute() or ".." in path.parts:
            raise BuildError(f"the commit holds a path that leaves its folder: {path}")
        if size == b"missing":
            if path.suffix == ".py":
                raise BuildError(f"the clone lacks the contents of {path}; fetch it in full")
            log.debug("The clone lacks %s", path)
            continue
        content = contents.read(int(size) + 1)[:-1]
        target = folder / path
        target.parent.mkdir(parents=True, exist_ok=True)
        if mode == b"120000":
            links[target] = os.fsdecode(content)
            continue
        target.write_bytes(content)
        if mode == b"100755":
            target.chmod(0o755)
    # Last, so that nothing is written through a link.
    for link, destination in links.items():
        link.symlink_to(destination)


def check_out(repository: Repository, commit: str, folder: Path) -> None:
    """A real clone with its submodules, for builds that ask git for their version."""
    try:
        git(folder.parent, "clone", "--shared", "--no-checkout", "--", repository.path, folder)
        git(folder, "checkout", "--force", "--detach", commit)
        if (folder / ".gitmodules").exists():
            _take_over_origin(repository, folder)
            update = ("submodule", "update", "--init", "--recursive")
            git(folder, "-c", "protocol.file.allow=always", *update)
    except GitError as error:
        raise BuildError("git cannot check the commit out", str(error)) from None


def _take_over_origin(repository: Repository, folder: Path) -> None:
    """Submodules may have addresses relative to where the repository came from."""
    query = ("config", "--default", "", "--get", "remote.origin.url")
    if origin := os.fsdecode(git(repository.path, *query)).strip():
        git(folder, "config", "--", "remote.origin.url", origin)
