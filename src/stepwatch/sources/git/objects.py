"""Get at the objects of a clone, which may be shallow or partial."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from stepwatch.sources.git.repository import GitError, Repository, git


def borrow(repository: Repository, folder: Path, *, bare: bool) -> Repository:
    """Like `git clone --shared`, which takes from a shallow clone only its own branches."""
    refs = repository.refs("refs/heads", "refs/tags")
    if not bare:
        refs = {re.sub("^refs/heads/", "refs/remotes/origin/", x): refs[x] for x in refs}
    make_borrower(folder, [repository], refs, repository.cut_off, repository.path, bare=bare)
    borrower = Repository(folder, repository)
    borrower.clone = repository.clone
    return borrower


def scratch_copy(repository: Repository, folder: Path) -> Repository:
    """Return a repository with the same commits and HEAD, to which new commits may be added."""
    copy = borrow(repository, folder, bare=True)
    if head := repository.find("HEAD"):
        git(folder, "update-ref", "--no-deref", "HEAD", head)
    return copy


def make_borrower(
    folder: Path,
    lenders: Sequence[Repository],
    refs: Mapping[str, str],
    cut_off: Collection[str],
    origin: str | Path,
    *,
    bare: bool,
) -> None:
    """Make a repository that has these refs, and no objects but its lenders'."""
    hashing = git(lenders[0].path, "rev-parse", "--show-object-format").decode().strip()
    flags = ["--bare"] if bare else []
    git(folder.parent, "init", *flags, f"--object-format={hashing}", "--", folder)
    own = folder if bare else folder / ".git"
    lent = (each.own_file("objects").absolute() for each in lenders)
    (own / "objects/info/alternates").write_bytes(_lines(lent))
    if cut_off:
        (own / "shallow").write_bytes(_lines(cut_off))
    commands = _lines(f"create {name} {target}" for name, target in refs.items())
    git(own, "--git-dir=.", "update-ref", "--stdin", stdin=commands)
    git(own, "--git-dir=.", "remote", "add", "--", "origin", origin)


def _lines(texts: Iterable[str | Path]) -> bytes:
    return b"".join(os.fsencode(text) + b"\n" for text in texts)


def home_of(repository: Repository, commit: str) -> Repository:
    """The repository to fetch a commit's missing objects in: the first lender that has it."""
    having = (each for each in repository.lenders if commit in each.first_parents([commit]))
    return home_of(lender, commit) if (lender := next(having, None)) else repository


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
