"""Get at the objects of a clone, which may be shallow or partial."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from stepwatch.sources.git.repository import GitError, Repository, git


def borrow(repository: Repository, folder: Path, *, bare: bool) -> Repository:
    """Like `git clone --shared`, which takes from a shallow clone only its own branches."""
    hashing = git(repository.path, "rev-parse", "--show-object-format").decode().strip()
    flags = ["--bare"] if bare else []
    git(folder.parent, "init", *flags, f"--object-format={hashing}", "--", folder)
    own = folder if bare else folder / ".git"
    lent = repository.own_file("objects").absolute()
    (own / "objects/info/alternates").write_bytes(os.fsencode(lent) + b"\n")
    if repository.cut_off:
        shutil.copyfile(repository.own_file("shallow"), own / "shallow")
    layout = "--format=create %(refname) %(objectname)"
    refs = git(repository.path, "for-each-ref", layout, "refs/heads", "refs/tags")
    if not bare:
        refs = refs.replace(b"create refs/heads/", b"create refs/remotes/origin/")
    git(own, "--git-dir=.", "update-ref", "--stdin", stdin=refs)
    git(own, "--git-dir=.", "remote", "add", "--", "origin", repository.path)
    return Repository(folder, lender=repository)


def home_of(repository: Repository, commit: str) -> Repository:
    """The repository to fetch a commit's missing objects in: the lender, if it has the commit."""
    lender = repository.lender
    return lender if lender and commit in lender.first_parents([commit]) else repository


def fetch_missing(
    repository: Repository, commit: str, only: Collection[bytes] | None = None
) -> None:
    """Fetch in bulk what a partial clone lacks of a commit. git would go file by file."""
    remote = _promisor(repository)
    asked: set[bytes] = set()
    while remote:  # A missing tree hides the files in it.
        query = ("rev-list", "--objects", "--no-walk", "--missing=print", "--quiet", commit)
        missing = {line[1:] for line in git(repository.path, *query).split()} - asked
        if only is not None:
            missing.intersection_update(only)
        if not missing:
            return
        asked |= missing
        fetch = ("-c", "fetch.negotiationAlgorithm=noop", "fetch", "--no-tags", "--stdin")
        quietly = ("--no-write-fetch-head", "--recurse-submodules=no", "--filter=blob:none")
        git(repository.path, *fetch, *quietly, "--", remote, stdin=b"\n".join(missing) + b"\n")


def _promisor(repository: Repository) -> str | None:
    query = ("config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$")
    try:
        key, _, value = os.fsdecode(git(repository.path, *query)).splitlines()[0].partition(" ")
    except GitError:
        return None
    return key.removeprefix("remote.").removesuffix(".promisor") if key[0] == "r" else value
