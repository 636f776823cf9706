"""Find a project's repository: a local clone, or a copy of a URL in the cache."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path

from stepwatch.config.project import Project
from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.model.records import digest
from stepwatch.sources.cache import hide_from_git, holding, is_made
from stepwatch.sources.commands import without_credentials
from stepwatch.sources.git.checkout import Checkout, web_address
from stepwatch.sources.git.repository import GitError, Repository, git

log = logging.getLogger(__name__)

_URL = re.compile(r"[\w+]+://|[^/]+@[^/]+:")


def open_repository(project: Project, override: str | None, *, must_be_fresh: bool) -> Repository:
    """A local clone as it is, or for a URL a copy in the cache, brought up to date."""
    location = override or project.settings.repo
    if not location:
        raise UsageError('The config has no "repo". Add one, or pass --repo PATH or --releases.')
    if not _URL.match(location):
        return local_repository(Path(override).resolve() if override else project.path(location))
    mirror = _mirror_folder(project, location)
    shown, address = without_credentials(location), _reachable_address(project, location)
    hide_from_git(project.cache_dir)
    cloned = False

    def clone(folder: Path) -> None:
        nonlocal cloned
        log.info("Cloning %s", shown)
        git(folder, "clone", "--bare", "--", address, ".")
        if without_credentials(address) != address:
            git(folder, "config", "--", "remote.origin.url", location)
        cloned = True

    try:
        with holding(mirror, clone, _is_repository):
            if not cloned:
                log.info("Fetching %s", shown)
                _update(mirror, address)
    except GitError as error:
        if must_be_fresh or not is_made(mirror):
            raise CannotMeasureError(
                f"Cannot fetch {shown} ({error.reason}). "
                "Check the address and the network, or pass a local clone with --repo PATH."
            ) from None
        log.warning("Cannot fetch %s (%s). Using the copy fetched earlier.", shown, error.reason)
    return Repository(mirror)


def _reachable_address(project: Project, location: str) -> str:
    """If the config lies in a clone of it, that clone's. CI has no key for an SSH address."""
    with suppress(UsageError):
        checkout = Checkout.around(project.folder)
        if checkout.address and checkout.address.lower() == (web_address(location) or "").lower():
            return checkout.ask("config", f"remote.{checkout.remote}.url")
    return location


def _is_repository(mirror: Path) -> bool:
    (mirror / "refs").mkdir(exist_ok=True)  # Caches and archives drop empty folders.
    try:
        git(mirror, "--git-dir=.", "rev-list", "--no-walk", "--all")
    except GitError:
        return False
    return True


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


def repository_at_hand(project: Project) -> Repository | None:
    """The project's repository if it is on this machine. Nothing is fetched."""
    location = project.settings.repo
    if not location:
        return None
    path = _mirror_folder(project, location) if _URL.match(location) else project.path(location)
    if _URL.match(location) and not is_made(path):
        return None
    try:
        return local_repository(path)
    except (UsageError, CannotMeasureError):
        return None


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


def _mirror_folder(project: Project, url: str) -> Path:
    return project.cache_dir / "repositories" / digest(url)
