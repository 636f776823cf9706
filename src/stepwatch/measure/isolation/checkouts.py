"""Private checkouts: a revision's tracked files, with the benchmark and the user's inputs."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import permutations
from pathlib import Path

from stepwatch.config.project import Project
from stepwatch.config.suite import SuiteSources
from stepwatch.measure.isolation.benchmark_files import BenchmarkFiles
from stepwatch.measure.isolation.guard import Guard
from stepwatch.measure.isolation.inputs import Inputs
from stepwatch.measure.isolation.layout import Entry, Folder, Layout, Text, is_within
from stepwatch.measure.isolation.private_tree import PrivateTree
from stepwatch.measure.isolation.revision_files import RevisionFiles
from stepwatch.measure.processes import Message
from stepwatch.model.records import Revision
from stepwatch.sources.git.clones import repository_at_hand
from stepwatch.sources.git.repository import Repository


class PrivateCheckout:
    """One revision's. A round has it reset before each call, by `probe/suites/workplace.py`."""

    def __init__(
        self,
        folder: Path,
        benchmark: BenchmarkFiles,
        inputs: Inputs,
        guard: Guard,
        layout: Callable[[], Layout],
    ) -> None:
        self._benchmark = benchmark
        self._inputs = inputs
        self._guard = guard
        self._layout = layout
        self._edition = -1
        self._states: dict[str, Layout] = {}
        """The fresh checkout under "", and what imports have made of it under other names."""
        self._problem: Exception | None = None
        self.root = folder / "files"
        """A path of the user's, put after this one, is its private twin."""
        self._writes = 0
        self._tree = PrivateTree(self.root)
        self._reset("")
        self._requests = folder / "requests"
        os.mkfifo(self._requests)
        self._channel = os.open(self._requests, os.O_RDWR)
        self._server = threading.Thread(target=self._serve, daemon=True)
        self._server.start()

    @property
    def guard(self) -> Message | None:
        return self._guard.against(self._inputs.lenders)

    def twin(self, path: Path | str) -> str:
        return f"{self.root}{path}"

    def describe(self) -> Message:
        """What the probe needs to know of it."""
        return {
            "requests": str(self._requests),
            "cwd": self.twin(self._benchmark.workplace),
            "top": self.twin(self._benchmark.top),
            "benchmark": [*map(self.twin, self._benchmark.own)],
        }

    def count_writes(self) -> int:
        """A number that goes up if anything was written since the last call."""
        with self._inputs.lock:
            differ = any(each is not self._states[""] for each in self._states.values())
            self._writes += self._tree.reset() or differ
            return self._writes

    def may_work_now(self, failure: Message) -> bool:
        """Whether a failed round lacked the right to write to an input, which it now has.

        Raises what went wrong in a reset, since that is no failure of the revision.
        """
        if self._problem:
            raise self._problem
        with self._inputs.lock:
            self._inputs.allow_writing(f"{failure['message']}\n{failure.get('output', '')}")
            return self._edition != self._inputs.edition

    def close(self) -> None:
        os.write(self._channel, b"\n")
        self._server.join()
        self._tree.close()

    def _serve(self) -> None:
        with open(self._channel, "rb") as requests:
            for name, action, state in map(json.loads, iter(requests.readline, b"\n")):
                try:
                    with self._inputs.lock:
                        (self._keep if action == "keep" else self._reset)(state)
                except Exception as error:
                    self._problem = error
                with suppress(OSError):  # The round may have been ended.
                    reply = os.open(f"{self._requests}-{name}", os.O_WRONLY | os.O_NONBLOCK)
                    with open(reply, "wb") as file:
                        file.write(b"n" if self._problem else b"y")

    def _reset(self, state: str) -> None:
        if self._edition != self._inputs.edition:
            self._edition, fresh, old = self._inputs.edition, self._layout(), self._states.get("")
            kept = {name: each for name, each in self._states.items() if each is not old}
            self._states = {name: x.with_copies_from(fresh) for name, x in kept.items()}
            self._states[""] = fresh
        wanted = self._states.get(state, self._states[""])
        if wanted is self._tree.layout:
            self._writes += self._tree.reset()
        else:
            self._tree.lay_out(wanted, self._guard.view if self._inputs.lenders else "")

    def _keep(self, state: str) -> None:
        self._states[state] = self._tree.snapshot(self.root.with_name("kept"))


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
        self._guard = Guard(work / "guard", [work, scratch, project.cache_dir])
        self._inputs: dict[Path | None, Inputs] = {}
        self._benchmark = BenchmarkFiles(suite)

    def make(self, revision: Revision, project_dir: str, folder: Path) -> PrivateCheckout:
        """`project_dir` is where the project lay in the repository at that revision."""
        commit = self._commit_of(revision)
        clone = self._clone if commit else None
        if clone not in self._inputs:
            self._inputs[clone] = Inputs(
                self._benchmark, clone, self._ours, lambda: bool(self._guard.method)
            )
        inputs = self._inputs[clone]
        files = list(self._files.of(commit)) if commit else []
        if commit:
            files.append((".git", Text(self._files.git_folder(commit, folder / "git"))))

        def layout() -> Layout:
            found = Layout()
            found.add(str(self._suite.workplace), Folder())
            for path, entry in self._placed(files, project_dir, inputs):
                if not is_within(path, self._benchmark.own):
                    found.add(path, inputs.stand_in(path, entry))
            for path, entry in list(inputs.entries.items()):
                found.add(path, entry)
            return found

        return PrivateCheckout(folder, self._benchmark, inputs, self._guard, layout)

    def _placed(
        self, files: Sequence[tuple[str, Entry]], project_dir: str, inputs: Inputs
    ) -> Iterator[tuple[str, Entry]]:
        """Yield a revision's files at their place in the clone, or else among the user's."""
        today = os.path.normpath(self._project.settings.repo_subdir)
        clone, here = self._clone, self._suite.workplace
        is_in_clone = bool(clone and here.is_relative_to(clone))
        theirs = set() if is_in_clone else {x.partition(".")[0] or x for x in os.listdir(here)}
        for name, entry in files:
            inner = os.path.relpath(name, project_dir) if project_dir != "." else name
            is_inside = name != ".git" and not inner.startswith("../")
            if clone and (is_in_clone or inputs.shows(str(clone))):
                # A project that has moved since is put where the benchmark looks for it.
                moved = os.path.join(today, inner) if is_inside else name
                yield os.path.normpath(os.path.join(clone, moved)), entry
            first = inner.partition("/")[0]
            if not is_in_clone and is_inside and (first.partition(".")[0] or first) not in theirs:
                yield os.path.join(here, inner), entry

    def _commit_of(self, revision: Revision) -> str | None:
        """A release has the files of its tag. Without one, the work tree's count as inputs."""
        if not revision.package:
            return revision.id
        repository = self._repository
        return repository.tag_of(revision.package, revision.name) if repository else None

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
