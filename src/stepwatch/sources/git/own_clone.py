"""The user's clone of a project that is named by its URL, read together with that URL's copy.

What the user types, such as HEAD or a branch, means what it means to git in the clone. The branches
that a config watches are the URL's, since nobody pulls in the clone that a night runs in.
"""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from stepwatch.errors import CannotMeasureError
from stepwatch.model.records import digest
from stepwatch.sources.cache import make_once, remove_unused
from stepwatch.sources.git.checkout import Checkout, web_address
from stepwatch.sources.git.objects import make_borrower
from stepwatch.sources.git.repository import GitError, Repository, git, is_whole

_KEPT_SECONDS = 7 * 86_400


class Remote(NamedTuple):
    name: str
    address: str
    """It may hold a token."""


class OwnClone(Repository):
    def __init__(
        self, path: Path, clone: Repository, remote: Remote | None, mirror: Repository | None
    ) -> None:
        super().__init__(path, *([mirror, clone] if mirror else []))
        self.clone = clone
        self._mirror = mirror
        self._remote = remote.name if remote else "origin"

    def find(self, name: str) -> str | None:
        # The clone may be too shallow for the steps back in a name such as HEAD~3.
        start = re.split(r"[~^]", name)[0]
        published = re.sub(rf"^(refs/remotes/)?{re.escape(self._remote)}/", "", start)
        commit = (
            self.clone.find_exactly(start)
            or (self._mirror and self._mirror.find(published))
            or self.clone.find(f"{self._remote}/{start}")
            or self.clone.find(start)
        )
        return self.find_exactly(commit + name[len(start) :]) if commit else None

    def tip(self, branch: str) -> str | None:
        published = self._mirror.find(branch) if self._mirror else self._last_pulled(branch)
        return published or self.find(branch)

    def tip_with_own_commits(self, branch: str) -> str | None:
        own, tip = self.find(branch), self.tip(branch)
        # What the clone once pulled is not its own, even if a force-push has since dropped it.
        pulled = filter(None, [tip, self._last_pulled(branch)])
        return own if own and self.only_behind([own], pulled) else tip

    def _last_pulled(self, branch: str) -> str | None:
        return self.clone.find_exactly(f"refs/remotes/{self._remote}/{branch}")


def clones_around(folders: Iterable[Path], url: str) -> Iterator[Repository]:
    """The clones that hold these folders and that git reads, the innermost first."""
    for folder in dict.fromkeys(x for each in folders for x in (each, *each.parents)):
        if not os.path.exists(folder / ".git"):
            continue
        try:
            git(folder, "rev-parse")
        except GitError as error:
            # If it is one of this URL, the URL's HEAD must not pass for its own.
            query = ("config", "--file", ".git/config", "--get-regexp", r"^remote\..*\.url$")
            remotes = Checkout(folder).ask(*query).splitlines()
            if _place(url, folder) in (_place(x.partition(" ")[2], folder) for x in remotes):
                raise CannotMeasureError(f"git cannot read the clone {folder}: {error}") from None
        else:
            yield Repository(folder)


def remote_for(clone: Repository, url: str) -> Remote | None:
    """The clone's remote that is this repository, by whatever protocol and login."""
    checkout = Checkout(clone.path)
    for name in sorted(checkout.ask("remote").split(), key="origin".__ne__):
        written = checkout.ask("config", f"remote.{name}.url")
        address = checkout.ask("remote", "get-url", "--", name)  # After any `insteadOf`.
        if _place(url, clone.path) in (_place(written, clone.path), _place(address, clone.path)):
            return Remote(name, next(filter(web_address, (address, written)), url))
    return None


def _place(address: str, folder: Path) -> str:
    if web := web_address(address):
        return web.partition("://")[2].lower()
    return os.path.realpath(folder / unquote(address.removeprefix("file://"))).removesuffix("/.git")


def shares_history(clone: Repository, mirror: Repository) -> bool:
    """Whether it is a clone of the same project, as one of a fork or of a former address is."""
    first = git(clone.path, "rev-list", "--first-parent", "--max-parents=0", "HEAD", "--")
    commits = [root := first.decode().strip(), *_recorded_parents(clone, root)]
    return not mirror.first_parents(commits).keys().isdisjoint(commits)


def loose_ends(clone: Repository, mirror: Repository) -> list[str]:
    """The commits at which a shallow clone ends, and the mirror does not go on."""
    ends = []
    for commit in sorted(clone.cut_off - mirror.first_parents(clone.cut_off).keys()):
        parents = _recorded_parents(clone, commit)
        if not mirror.first_parents(parents).keys() >= set(parents):
            ends.append(commit)
    return ends


def _recorded_parents(clone: Repository, commit: str) -> list[str]:
    """Also those that a shallow clone hides."""
    header = git(clone.path, "cat-file", "commit", commit).partition(b"\n\n")[0]
    return [each.decode() for each in re.findall(rb"^parent (\w+)$", header, re.MULTILINE)]


def joined(clone: Repository, remote: Remote | None, mirror: Repository) -> OwnClone:
    """A repository beside the mirror that borrows from both, and writes to neither.

    It is named by its content, so a command that is running never sees it change.
    """
    refs = mirror.refs("refs/heads", "refs/tags") | clone.refs("refs/tags")
    # These only say which of the clone's commits are still wanted.
    held = [clone.resolve("HEAD"), *clone.refs("refs/heads", "refs/remotes").values()]
    refs |= {f"refs/clone/{commit}": commit for commit in held}
    ends = loose_ends(clone, mirror)
    head = Checkout(mirror.path).ask("symbolic-ref", "HEAD")
    origin = Checkout(mirror.path).ask("config", "remote.origin.url")

    def make(folder: Path) -> None:
        make_borrower(folder, [mirror, clone], refs, ends, origin, bare=True)
        git(folder, "symbolic-ref", "HEAD", head)
        git(folder, "pack-refs", "--all")

    parent = mirror.path.with_suffix(".joined")
    content = [head, *ends, *map(ascii, (mirror.path, clone.path, refs))]
    folder = make_once(parent / digest(content), make, is_whole)
    remove_unused(parent, _KEPT_SECONDS)
    return OwnClone(folder, clone, remote, mirror)
