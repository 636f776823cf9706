"""The uncommitted state of a clone, as a commit in a scratch copy. The clone is only read."""

import shutil
from pathlib import Path

import msgspec

from stepwatch.errors import UsageError
from stepwatch.model.records import Revision
from stepwatch.sources.git.objects import scratch_copy
from stepwatch.sources.git.repository import Repository, commit_index, git


def snapshot(repository: Repository, folder: Path) -> tuple[Repository, Revision]:
    """Commit the work tree, with unignored new files, in a scratch repository at `folder`."""
    top = repository.clone.path
    if not (top / ".git").exists():
        raise UsageError(
            f"{top} has no work tree to compare. Name a second revision, or pass your clone "
            "with --repo PATH."
        )
    head = repository.resolve("HEAD")
    scratch = scratch_copy(repository, folder)
    for name in ("index", "info/exclude"):
        source = repository.clone.own_file(name)
        if source.is_file():
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copy2(source, folder / name)
    copy = (f"--git-dir={folder}", f"--work-tree={top}")
    git(top, *copy, "add", "--all")
    commit = commit_index(top, "Uncommitted changes", *copy, parent=head)
    git(folder, "update-ref", "refs/heads/stepwatch-work-tree", commit)
    return scratch, msgspec.structs.replace(scratch.describe([commit])[0], tags=("work tree",))
