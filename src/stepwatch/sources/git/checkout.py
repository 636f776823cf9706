"""A clone that someone works in: its files, its default branch and where it is hosted."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from stepwatch.errors import UsageError
from stepwatch.sources.git.repository import GitError, Repository, git

_ADDRESS = re.compile(
    r"(?:(?P<scheme>https?)://(?:[^/]*@)?(?P<web_host>[^/]+)/"
    r"|(?:ssh|git)://(?:[^/]*@)?(?P<ssh_host>[^/:]+)(?::\d+)?/"
    r"|[^/@]+@(?P<scp_host>[^/:]+):/?)(?P<path>.+?)(?:\.git)?/?"
)


@dataclass(frozen=True)
class Checkout:
    top: Path

    @classmethod
    def around(cls, folder: Path) -> Self:
        try:
            top = git(folder, "rev-parse", "--show-toplevel")
        except GitError as error:
            raise UsageError(
                f"{folder} is in no git clone ({error}). Go to the project's, or run `git init`."
            ) from None
        return cls(Path(os.fsdecode(top).rstrip("\n")).resolve())

    def ask(self, *arguments: str | Path) -> str:
        """Run git and return its output, or "" if it fails."""
        try:
            return os.fsdecode(git(self.top, *arguments)).strip()
        except GitError:
            return ""

    def files(self, folder: Path) -> list[str]:
        """The tracked and the unignored files, relative to `folder`."""
        listing = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return sorted(set(os.fsdecode(listing).split("\0")[:-1]))

    def minds(self, folder: Path) -> bool:
        """Whether a folder in the clone is neither ignored nor holds tracked files."""
        return folder.is_relative_to(self.top) and not (
            self.ask("check-ignore", "--", folder / "file") or self.ask("ls-files", "--", folder)
        )

    @property
    def remote(self) -> str | None:
        names = self.ask("remote").split()
        return "origin" if "origin" in names else next(iter(names), None)

    @property
    def address(self) -> str | None:
        """The address of the repository's web page."""
        return self.remote and web_address(self.ask("config", f"remote.{self.remote}.url"))

    @property
    def default_branch(self) -> str:
        prefix = f"refs/remotes/{self.remote}/"
        if named := self.ask("symbolic-ref", f"{prefix}HEAD"):
            return named.removeprefix(prefix)
        usual = filter(Repository(self.top).is_branch, ("main", "master", "trunk"))
        return next(usual, None) or self.ask("branch", "--show-current") or "HEAD"


def web_address(remote: str) -> str | None:
    """A remote's web address, without any password. None for a path."""
    found = _ADDRESS.fullmatch(remote)
    if not found:
        return None
    host = found["web_host"] or found["ssh_host"] or found["scp_host"]
    return f"{found['scheme'] or 'https'}://{host}/{found['path']}"


def commit_url(address: str) -> str:
    host = address.split("/")[2]
    page = "-/commit" if "gitlab" in host else "commits" if "bitbucket" in host else "commit"
    return f"{address}/{page}/"
