"""Make a subject of any part of a change, be that between commits or between releases."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from stepwatch.measure.comparing import Sides
from stepwatch.measure.opening import Subject
from stepwatch.measure.sampler import Sampler
from stepwatch.model.records import Revision
from stepwatch.sources.edits.revisions import changed_files, edits_of_releases, installed_files
from stepwatch.sources.git.repository import Repository, git
from stepwatch.sources.git.trees import Exporter
from stepwatch.sources.hunks.diff import commit_of_files
from stepwatch.sources.runnable import OtherFiles, Runnable

_LARGEST_CHANGE = 50_000_000
"""In bytes. Releases that differ by more are mostly compiled code, which has no lines."""


class Versions(Protocol):
    """Translates between subjects and the commits of a scratch repository."""

    repository: Repository

    def commit_of(self, subject: Subject) -> str: ...

    def variant(self, base: Subject, commit: str, title: str) -> Subject:
        """Return `base` with the files of that commit."""


class _Commits:
    def __init__(self, repository: Repository) -> None:
        self.repository = repository

    def commit_of(self, subject: Subject) -> str:
        return subject.revision.id

    def variant(self, base: Subject, commit: str, title: str) -> Subject:
        return Subject(Revision(commit, base.revision.date, tags=(title,)), base.packages)


class _Releases:
    """A release's commit has only the files that the change edits."""

    def __init__(self, sampler: Sampler, files: list[str], folder: Path) -> None:
        git(folder.parent, "init", "--bare", "--", folder)
        self.repository = Repository(folder)
        self._sampler, self._files = sampler, files
        self._commits: dict[str, str] = {}

    def commit_of(self, subject: Subject) -> str:
        if (release := subject.revision.id) not in self._commits:
            runnable = self._sampler.open(subject)[0].runnable
            paths = installed_files(runnable) if runnable else {}
            contents = {name: paths[name].read_bytes() for name in self._files if name in paths}
            self._commits[release] = commit_of_files(self.repository, contents)
        return self._commits[release]

    def variant(self, base: Subject, commit: str, title: str) -> Subject:
        (changed,) = changed_files(self.repository, [self.commit_of(base), commit])
        present = [new for _, new in changed.values() if new.mode.startswith(b"100")]
        found = {x.path: text for x, text in Exporter(self.repository).contents(commit, present)}
        files = OtherFiles(commit, {path: found.get(path) for path in changed})
        return base._replace(files=files, title=title)


def versions_of(
    sampler: Sampler, sides: Sides, repository: Repository | None, scratch: Path
) -> Versions | None:
    """Return None where the sides differ in no files that could be mixed."""
    before, after = (side.revision for side in sides)
    if before.id == after.id or before.package != after.package:
        return None
    if not after.package:
        return _Commits(repository) if repository else None
    old, new = (each.runnable for each in sampler.open(*sides))
    if not (old and new and old.paths and new.paths):
        return None
    differing = edits_of_releases(old, new).files
    files = [x for x in differing if ".dist-info/" not in x and not x.startswith("bin/")]
    paths = installed_files(new)
    if sum(paths[name].stat().st_size for name in files if name in paths) > _LARGEST_CHANGE:
        return None
    return _Releases(sampler, files, scratch / f"releases-{after.id}.git")


def with_packages_of(base: Subject, sampler: Sampler, *sides: Subject) -> Subject:
    """Return `base` with all packages of these sides, since a part may need any of them.

    Of two versions, that of the later side wins. Where packages cannot be chosen, it is unchanged.
    """
    packages: dict[str, str] = {}
    for opened in sampler.open(*sides):
        if (own := _replaceable_packages(opened.runnable)) is None:
            return base
        packages |= own
    return base._replace(packages=packages)


def _replaceable_packages(runnable: Runnable | None) -> Mapping[str, str] | None:
    return runnable.python.lock.packages if runnable and runnable.takes_other_packages else None
