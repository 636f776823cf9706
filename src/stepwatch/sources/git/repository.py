"""Read a git repository. Its work tree, index and refs are never written."""

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.masking import current_masker, masked
from stepwatch.model.records import Revision
from stepwatch.sources.commands import variables_with_secrets

# By itself, git waits for ever on a server that has gone silent.
_PATIENCE = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "300"}
# A clone takes its remote's hash. An older git cannot where another is the default.
_FIXED = {"GIT_TERMINAL_PROMPT": "0", "GIT_DEFAULT_HASH": "sha1"}
UNSHALLOW = "Run `git fetch --unshallow`; in GitHub Actions, check out with `fetch-depth: 0`."


class GitError(CannotMeasureError):
    @property
    def reason(self) -> str:
        return next((x for x in str(self).splitlines() if x.startswith("fatal")), str(self))


def git(folder: Path, *arguments: str | Path, stdin: bytes = b"") -> bytes:
    # This folder is named on purpose, so git's guard against stumbling into a bare one is moot.
    is_bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
    try:
        done = subprocess.run(
            ["git", *("-c", "safe.bareRepository=all") * is_bare, *arguments],
            cwd=folder,
            env=_PATIENCE | variables_with_secrets() | _FIXED,
            input=stdin,
            capture_output=True,
            start_new_session=True,  # With no terminal, ssh cannot prompt either.
        )
    except FileNotFoundError:
        raise CannotMeasureError("git is not on the PATH. Install it.") from None
    if done.returncode:
        raise GitError(masked(done.stderr.decode(errors="replace").strip()))
    return done.stdout


def commit_index(folder: Path, message: str, *options: str, parent: str | None = None) -> str:
    """Commit the index without moving a ref or running the user's hooks."""
    tree = git(folder, *options, "write-tree").decode().strip()
    identity = ("-c", "user.name=stepwatch", "-c", "user.email=stepwatch@example.invalid")
    command = ("commit-tree", "--no-gpg-sign", *(("-p", parent) if parent else ()), "-m", message)
    return git(folder, *options, *identity, *command, tree).decode().strip()


def is_whole(folder: Path) -> bool:
    """Whether a bare repository of ours can still be read."""
    (folder / "refs").mkdir(exist_ok=True)  # Caches and archives drop empty folders.
    try:
        git(folder, "--git-dir=.", "rev-list", "--no-walk", "--all")
    except GitError:
        return False
    return True


class Repository:
    def __init__(self, path: Path, *lenders: "Repository") -> None:
        self.path = path
        self.lenders = lenders
        """The repositories whose objects this one borrows."""
        self.lender = next(iter(lenders), None)
        self.clone: Repository = self
        """The one that the user knows it by, and that has the work tree if there is one."""
        self._parents: dict[str, str | None] = {}

    def _text(self, *arguments: str, stdin: Iterable[str] = ()) -> list[str]:
        lines = "".join(f"{line}\n" for line in stdin).encode()
        output = git(self.path, *arguments, stdin=lines).decode(errors="replace")
        return output.split("\n")[:-1]

    def own_file(self, name: str) -> Path:
        """The path of a file in the git folder, such as "index"."""
        return self.path / os.fsdecode(git(self.path, "rev-parse", "--git-path", name)[:-1])

    @cached_property
    def cut_off(self) -> frozenset[str]:
        """The commits at which a shallow clone ends."""
        file = self.own_file("shallow")
        return frozenset(file.read_text().split() if file.exists() else ())

    def find(self, name: str) -> str | None:
        """The commit that a name stands for. A clone may have a branch only as origin's."""
        return self.find_exactly(name) or self.find_exactly(f"origin/{name}")

    def find_exactly(self, name: str) -> str | None:
        if "\0" in name:
            return None
        try:
            found = self._text("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")[0]
        except GitError:
            return None
        return None if found.startswith("^") else found

    def tip(self, branch: str) -> str | None:
        """The newest commit of a branch that the config watches."""
        return self.find(branch)

    def tip_with_own_commits(self, branch: str) -> str | None:
        """As `tip`, but with what the user has committed to that branch and not pushed."""
        return self.find(branch)

    def refs(self, *folders: str) -> dict[str, str]:
        """The hash of each ref in these folders, such as refs/tags."""
        listing = git(self.path, "for-each-ref", "--format=%(refname) %(objectname)", *folders)
        return dict(os.fsdecode(line).rsplit(" ", 1) for line in listing.splitlines())

    def resolve(self, name: str) -> str:
        if found := self.find(name):
            return found
        if self.cut_off:
            raise UsageError(
                f"Unknown revision {name!r} in the shallow clone {self.clone.path}. {UNSHALLOW}"
            )
        raise UsageError(
            f"Unknown revision {name!r} in the repository {self.clone.path}. Check its spelling, "
            "fetch it, or add --releases if it is a published version."
        )

    def first_parent_line(self, tip: str, excluded: Sequence[str] = ()) -> list[str]:
        """The commits that lead to `tip` and not to any in `excluded`, oldest first."""
        limits = [tip, *(f"^{commit}" for commit in excluded)]
        return self._text("rev-list", "--first-parent", "--reverse", "--stdin", stdin=limits)

    def first_parents(self, commits: Iterable[str]) -> dict[str, str | None]:
        """The first parent of each of these commits that is known, and of their ancestors."""
        unknown = [c for c in commits if c not in self._parents and re.fullmatch(r"[0-9a-f]+", c)]
        if unknown:
            query = ("rev-list", "--first-parent", "--parents", "--ignore-missing", "--stdin")
            # Or a partial clone would ask its remote for each commit that it lacks.
            for line in self._text(*query, "--missing=allow-any", stdin=unknown):
                commit, *parents = line.split()
                self._parents[commit] = parents[0] if parents else None
        return self._parents

    def is_branch(self, name: str) -> bool:
        return (
            any(
                self.find(f"refs/{where}/{name}")
                for where in ("heads", "remotes", "remotes/origin")
            )
            and not re.search(r"[~^@]", name)
            and name != "HEAD"
        )

    def tag_of(self, package: str, version: str) -> str | None:
        """The commit of a release, by the usual ways of naming its tag."""
        # A post-release has its release's code, and seldom a tag.
        versions = dict.fromkeys((version, version.partition(".post")[0]))
        names = (x + each for each in versions for x in ("", "v", f"{package}-", f"{package}-v"))
        return next(filter(None, (self.find(f"refs/tags/{name}") for name in names)), None)

    def tags_holding(self, commit: str) -> list[str]:
        return self._text("tag", "--contains", commit)

    def nearest_tag(self, commit: str, patterns: Sequence[str]) -> tuple[str, int] | None:
        """The last matching tag that leads to a commit, and the number of commits since."""
        matching = (f"--match={pattern}" for pattern in patterns)
        try:
            (described,) = self._text("describe", "--tags", "--long", *matching, commit)
        except GitError:
            return None
        tag, distance, _ = described.rsplit("-", 2)
        return tag, int(distance)

    def before_removal(self, commit: str, paths: Sequence[str]) -> str | None:
        """The last ancestor that had one of these files, none of which the commit has."""
        removals = self._text("rev-list", "--first-parent", "-1", commit, "--", *paths)
        return next(iter(self.parents(removals[0])), None) if removals else None

    def merge_base(self, one: str, other: str) -> str | None:
        try:
            return self._text("merge-base", "--end-of-options", one, other)[0]
        except GitError:
            return None

    def path_between(self, ancestor: str, tip: str) -> list[str]:
        """The commits from `ancestor` to `tip`, following first parents where possible."""
        query = ("rev-list", "--ancestry-path", "--parents", "--stdin")
        lines = self._text(*query, stdin=[tip, f"^{ancestor}"])
        parents = {commit: rest for commit, *rest in map(str.split, lines)}
        path = [tip]
        while path[-1] != ancestor:
            path.append(next(p for p in parents[path[-1]] if p in parents or p == ancestor))
        return path[::-1]

    def parents(self, commit: str) -> list[str]:
        lines = self._text("rev-list", "--no-walk", "--parents", "--stdin", stdin=[commit])
        return lines[0].split()[1:]

    def ancestors(self, commit: str) -> set[str]:
        """The commit and all its ancestors, through every parent."""
        return set(self._text("rev-list", "--stdin", stdin=[commit]))

    def unreachable(self, commits: Sequence[str]) -> set[str]:
        """Those of the commits that no ref leads to, and some of their ancestors."""
        return set(self._text("rev-list", "--stdin", "--not", "--all", stdin=commits))

    def only_behind(self, tips: Iterable[str], others: Iterable[str]) -> set[str]:
        """The commits that lead to one of `tips` and to none of `others`."""
        limits = [*tips, *(f"^{commit}" for commit in others)]
        return set(self._text("rev-list", "--stdin", stdin=limits))

    def describe(self, commits: Sequence[str]) -> list[Revision]:
        if not commits:
            return []
        depths = _depths(self.first_parents(commits), commits)
        query = ("log", "--no-walk=unsorted", "--no-show-signature", "--encoding=UTF-8", "--stdin")
        layout = (
            "--decorate=short",
            "--decorate-refs=refs/tags",
            "--format=%H%x00%ct%x00%at%x00%D%x00%s",
        )
        revisions, masker = [], current_masker()
        for line in self._text(*query, *layout, stdin=commits):
            commit, committed, authored, names, subject = line.split("\0", 4)
            revisions.append(
                Revision(
                    id=commit,
                    date=int(committed) * 1000,
                    authored=int(authored) * 1000,
                    depth=depths[commit],
                    subject=masker.text(subject),
                    tags=tuple(n[5:] for n in names.split(", ") if n.startswith("tag: ")),
                )
            )
        return revisions


def _depths(parents: dict[str, str | None], commits: Iterable[str]) -> dict[str, int]:
    depths: dict[str, int] = {}
    for start in commits:
        trail = []
        commit: str | None = start
        while commit is not None and commit not in depths:
            trail.append(commit)
            commit = parents.get(commit)
        first = 0 if commit is None else depths[commit] + 1
        depths.update((each, depth) for depth, each in enumerate(reversed(trail), start=first))
    return depths
