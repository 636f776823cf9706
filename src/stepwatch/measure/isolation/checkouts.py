"""Lays out private checkouts: a revision's files, with the benchmark and the user's inputs."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import permutations
from pathlib import Path

from stepwatch.config.project import Project
from stepwatch.config.suite import SuiteSources
from stepwatch.measure.isolation.benchmark_files import BenchmarkFiles
from stepwatch.measure.isolation.guard import Guard
from stepwatch.measure.isolation.inputs import Inputs
from stepwatch.measure.isolation.layout import (
    Copied,
    Entry,
    Folder,
    Layout,
    Link,
    Text,
    Tracked,
    is_within,
)
from stepwatch.measure.isolation.private_checkout import PrivateCheckout
from stepwatch.measure.isolation.revision_files import RevisionFiles
from stepwatch.measure.layer import WorkTree
from stepwatch.model.records import Revision
from stepwatch.sources.distribution import SITE
from stepwatch.sources.git.clones import repository_at_hand
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.git.trees import TrackedFile, carry_bytecode, is_as_exported
from stepwatch.sources.runnable import Runnable


class Checkouts:
    """Makes them for one command, whose own files lie in `work` and `scratch`."""

    def __init__(
        self,
        project: Project,
        suite: SuiteSources,
        repository: Repository | None,
        work: Path,
        scratch: Path,
    ) -> None:
        self._project = project
        self._suite = suite
        self._repository = repository or repository_at_hand(project)
        self._work = work
        self._writable = [work, scratch, project.cache_dir]
        self._guard = Guard(work / "guard", self._writable)
        self._inputs: dict[Path | None, Inputs] = {}
        self._benchmark = BenchmarkFiles(suite)
        self._previous: tuple[Path, set[TrackedFile]] | None = None

    def make(
        self, revision: Revision, runnable: Runnable, folder: Path
    ) -> tuple[PrivateCheckout, Runnable]:
        """A checkout, and the runnable that imports from it as a plain process would."""
        commit = self._commit_of(revision)
        inputs = self._inputs_for(self._clone if commit else None)
        files = list(self._files.of(commit)) if commit else []
        if commit:
            files.append((".git", Text(self._files.git_folder(commit, folder / "git"))))
        place = self._placer(runnable.project_dir, inputs)
        holds_the_code = runnable.is_export and self._shows_clone(inputs)
        built = [*_built_files(runnable, dict(files))] if holds_the_code else []

        def layout() -> Layout:
            found = Layout()
            found.add(str(self._suite.workplace), Folder())
            for name, entry in built:
                found.add(next(place(name)), entry)
            for name, entry in files:
                for path in place(name):
                    if not is_within(path, self._benchmark.own):
                        found.add(path, inputs.stand_in(path, entry))
            for path, entry in list(inputs.entries.items()):
                found.add(path, entry)
            return found

        checkout = PrivateCheckout(folder, self._benchmark, inputs, self._guard, layout)
        if not holds_the_code:
            return checkout, runnable

        def in_checkout(path: Path) -> Path:
            name = str(path.relative_to(runnable.root))
            return path if name == SITE else Path(checkout.twin(next(place(name))))

        for link, source in _renamed(runnable):
            link.unlink()
            link.symlink_to(in_checkout(source))
        self._carry_bytecode(files, Path(checkout.twin(self._clone or "")))
        return checkout, dataclasses.replace(runnable, paths=(*map(in_checkout, runnable.paths),))

    def work_tree(self, checkout: PrivateCheckout, runnable: Runnable) -> WorkTree | None:
        """What a process needs to import from the checkout in place of the user's clone."""
        if not (clone := self._clone):
            return None
        python = runnable.python
        others = (python.prefix, python.program.parents[1], *python.site_folders, runnable.root)
        kept = (x for x in (*others, *self._writable, *self._suite.folders) if clone in x.parents)
        return str(clone), str(checkout.root), [*map(str, kept)]

    def _inputs_for(self, clone: Path | None) -> Inputs:
        if clone not in self._inputs:
            self._inputs[clone] = Inputs(
                self._benchmark, clone, self._ours, lambda: bool(self._guard.method)
            )
        return self._inputs[clone]

    def _shows_clone(self, inputs: Inputs) -> bool:
        return bool(self._clone and inputs.shows(str(self._clone))) or self._is_in_clone

    def _placer(self, project_dir: str, inputs: Inputs) -> Callable[[str], Iterator[str]]:
        """Where a file of the repository goes: into the clone, or else among the user's files."""
        today, here = self._project.settings.repo_subdir, self._suite.workplace
        clone, is_in_clone = self._shows_clone(inputs) and self._clone, self._is_in_clone
        theirs = set() if is_in_clone else set(map(_stem, os.listdir(here)))

        def place(name: str) -> Iterator[str]:
            inner = os.path.relpath(name, project_dir) if project_dir != "." else name
            is_inside = name != ".git" and inner.partition("/")[0] != os.pardir
            if clone:
                # A project that has moved since is put where the benchmark looks for it.
                moved = os.path.join(today, inner) if is_inside else name
                yield os.path.normpath(os.path.join(clone, moved))
            if not is_in_clone and is_inside and _stem(inner.partition("/")[0]) not in theirs:
                yield os.path.join(here, inner)

        return place

    def _carry_bytecode(self, files: Sequence[tuple[str, Entry]], top: Path) -> None:
        tracked = {x.file for name, x in files if isinstance(x, Tracked) and x.file.path == name}
        if self._previous:
            carry_bytecode(tracked & self._previous[1], self._previous[0], top)
        self._previous = top, tracked

    @property
    def _is_in_clone(self) -> bool:
        return bool(self._clone and self._suite.workplace.is_relative_to(self._clone))

    def _commit_of(self, revision: Revision) -> str | None:
        """A release has the files of its tag. Without one, the work tree's count as inputs."""
        if not (repository := self._repository):
            return None
        return (
            repository.tag_of(revision.package, revision.name) if revision.package else revision.id
        )

    @cached_property
    def _files(self) -> RevisionFiles:
        assert self._repository
        return RevisionFiles(self._repository, self._clone, self._work / "git")

    @cached_property
    def _clone(self) -> Path | None:
        """The user's work tree of the project: the one that they are in, or the one they named."""
        if not self._repository:
            return None
        if ((top := self._benchmark.top) / ".git").exists():
            here = Repository(top)
            heads = (
                (one.find("HEAD"), other) for one, other in permutations((here, self._repository))
            )
            if any(head and other.find(head) for head, other in heads):
                return top
        named = (each.clone.path for each in (self._repository, *self._repository.lenders))
        return next((each.resolve() for each in named if (each / ".git").exists()), None)

    @property
    def _ours(self) -> set[str]:
        project, settings = self._project, self._project.settings
        made = (project.path(settings.env_dir), project.results_dir, project.site_dir, self._work)
        return set(map(str, made))


def _built_files(runnable: Runnable, tracked: dict[str, Entry]) -> Iterator[tuple[str, Entry]]:
    """What installing has added to the commit's packages, such as a version file or a library."""
    tops = {name.partition(".")[0] for name in runnable.modules}
    holders = (each for each in runnable.paths if each.name != SITE)
    in_place = (x for holder in holders for x in holder.iterdir() if x.name in tops)
    for package in (*in_place, *(source for _, source in _renamed(runnable))):
        for folder, folders, names in os.walk(package):
            folders[:] = [each for each in folders if each != "__pycache__"]
            linked = (each for each in folders if os.path.islink(os.path.join(folder, each)))
            for path in (os.path.join(folder, each) for each in (*names, *linked)):
                if not is_as_exported(path):
                    name = os.path.relpath(path, runnable.root)
                    if not isinstance(tracked.get(name), Link):
                        yield name, Copied(path)


def _renamed(runnable: Runnable) -> list[tuple[Path, Path]]:
    """The link and the source of each module that is installed under another name."""
    links = (each for each in (runnable.root / SITE).rglob("*") if each.is_symlink())
    return [(link, link.readlink()) for link in links]


def _stem(name: str) -> str:
    """A folder and a module of one name would hide each other."""
    return name.partition(".")[0] or name
