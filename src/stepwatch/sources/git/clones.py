"""Find a project's repository: a local clone, or a copy of a URL in the cache."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path

import platformdirs

from stepwatch.config.project import Project
from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.masking import masked, without_login
from stepwatch.model.records import digest
from stepwatch.sources.cache import hide_from_git, holding, is_made
from stepwatch.sources.git.own_clone import (
    OwnClone,
    clones_around,
    joined,
    loose_ends,
    remote_for,
    shares_history,
)
from stepwatch.sources.git.repository import GitError, Repository, git, is_whole

log = logging.getLogger(__name__)

_URL = re.compile(r"[\w+]+://|[^/]+@[^/]+:")


def open_repository(
    project: Project | None, override: str | None, *, must_be_fresh: bool
) -> Repository:
    """A local clone as it is, or for a URL a copy in the cache, brought up to date."""
    location = _location(project, override)
    if not location:
        raise UsageError('The config has no "repo". Add one, or pass --repo PATH or --releases.')
    if isinstance(location, Path):
        return local_repository(location)
    hosted, shown = _Hosted(location, project), masked(location)
    try:
        hosted.fetch()
    except GitError as error:
        if must_be_fresh or not (repository := hosted.at_hand()):
            raise CannotMeasureError(
                f"Cannot fetch {shown} ({error.reason}). "
                "Check the address and the network, or pass a local clone with --repo PATH."
            ) from None
        log.warning("Cannot fetch %s (%s). Using what was fetched earlier.", shown, error.reason)
        return repository
    return hosted.with_own_clone(Repository(hosted.mirror))


def repository_at_hand(project: Project | None, override: str | None = None) -> Repository | None:
    """The project's repository if it is on this machine. Nothing is fetched."""
    location = _location(project, override)
    if override and isinstance(location, Path):
        return local_repository(location)
    with suppress(UsageError, CannotMeasureError, OSError):
        if isinstance(location, Path):
            return local_repository(location)
        if location:
            return _Hosted(location, project).at_hand()
    return None


def _location(project: Project | None, override: str | None) -> str | Path | None:
    """A URL as text, or else a path."""
    if override:
        return override if _URL.match(override) else Path(override).resolve()
    if project and (named := project.settings.repo):
        return named if _URL.match(named) else project.path(named)
    return None


class _Hosted:
    """A repository that is named by its URL."""

    def __init__(self, url: str, project: Project | None) -> None:
        self._url = url
        self._cache = project.cache_dir if project else platformdirs.user_cache_path("stepwatch")
        self.mirror = self._cache / "repositories" / digest(without_login(url))
        around = [*clones_around([Path.cwd(), *([project.folder] if project else [])], url)]
        named = [(clone, remote) for clone in around if (remote := remote_for(clone, url))]
        # CI has no key for an SSH address, but the address that it cloned from works.
        self._address = named[0][1].address if named else url
        self._around = [clone for clone in around if clone.find_exactly("HEAD")]
        self._own = next((each for each in named if each[0] in self._around), None)

    def fetch(self) -> None:
        hide_from_git(self._cache)
        address, cloned = self._address, False

        def clone(folder: Path) -> None:
            nonlocal cloned
            log.info("Cloning %s", masked(self._url))
            git(folder, "clone", "--bare", "--", address, ".")
            git(folder, "config", "--", "remote.origin.url", without_login(address))
            cloned = True

        with holding(self.mirror, clone, is_whole):
            if not cloned:
                log.info("Fetching %s", masked(self._url))
                _update(self.mirror, address)
            # A merge request's commits may be on no branch. A host need not hand them out.
            if self._own and (ends := loose_ends(self._own[0], Repository(self.mirror))):
                with suppress(GitError):
                    git(self.mirror, "--git-dir=.", "fetch", "--", address, *ends)

    def at_hand(self) -> Repository | None:
        if is_made(self.mirror) and is_whole(self.mirror):
            return self.with_own_clone(Repository(self.mirror))
        return OwnClone(self._own[0].path, *self._own, None) if self._own else None

    def with_own_clone(self, mirror: Repository) -> Repository:
        if self._own:
            return joined(*self._own, mirror)
        fork = next((each for each in self._around if shares_history(each, mirror)), None)
        return joined(fork, None, mirror) if fork else mirror


def _update(mirror: Path, address: str) -> None:
    # No other command is fetching, so these are what a killed one left.
    for lock in (*mirror.glob("*.lock"), *mirror.glob("refs/**/*.lock")):
        lock.unlink(missing_ok=True)
    refs = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
    git(mirror, "--git-dir=.", "fetch", "--prune", "--", address, *refs)
    if not Repository(mirror).find("HEAD"):  # The default branch has a new name.
        listing = git(mirror, "ls-remote", "--symref", "--", address, "HEAD")
        if named := re.match(rb"ref: (refs/heads/\S+)", listing):
            git(mirror, "symbolic-ref", "HEAD", os.fsdecode(named[1]))


def local_repository(path: Path) -> Repository:
    cure = 'Point "repo" in the config, or --repo, at the top of a clone or at a URL.'
    if not ((path / ".git").exists() or (path / "objects").is_dir()):
        raise UsageError(f"{path} is not a git repository. {cure}")
    try:
        # Named, or git would pass over a damaged one and take a repository above it.
        git(path, f"--git-dir={'.git' if (path / '.git').exists() else '.'}", "rev-parse")
        git(path, "rev-parse")  # Only now does git check who owns it.
    except GitError as error:
        raise UsageError(f"git cannot read {path} ({error}). {cure}") from None
    return Repository(path)
