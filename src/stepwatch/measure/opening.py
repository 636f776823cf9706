"""Makes revisions runnable, imports the suite for each, and keeps their processes."""

import itertools
import logging
import secrets
import sys
import tempfile
import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from stepwatch.config.project import Project
from stepwatch.errors import BuildError
from stepwatch.measure import replies
from stepwatch.measure.deadline import Budget
from stepwatch.measure.isolation.checkouts import Checkouts
from stepwatch.measure.isolation.homes import Homes
from stepwatch.measure.layer import make_layer
from stepwatch.measure.open_revision import OpenRevision
from stepwatch.measure.processes import Child, Message, Parent, link_probe, tail
from stepwatch.model.records import Environment, Failure, Revision, digest
from stepwatch.sources.cache import remove_tree, temporary_folder
from stepwatch.sources.extras import lacks_a_package
from stepwatch.sources.git.repository import Repository
from stepwatch.sources.preparing import Preparer
from stepwatch.sources.runnable import OtherFiles, Runnable
from stepwatch.store.log import now

log = logging.getLogger(__name__)

TRANSIENT = {"transient": True}


class Subject(NamedTuple):
    """A revision as it is to be measured."""

    revision: Revision
    packages: dict[str, str] | None = None
    """The exact packages to run with, in place of its usual lock."""
    copy: int = 0
    """Tells copies of one revision apart, so that they share no process."""
    files: OtherFiles | None = None
    title: str = ""
    """What progress calls it, where the revision's label would not tell."""

    @property
    def label(self) -> str:
        return self.title or self.revision.label

    @property
    def key(self) -> str:
        if self.packages is None and not (self.copy or self.files):
            return self.revision.id
        return digest((self.revision.id, self.packages, self.copy, *(self.files or ())[:1]))


class Opener:
    def __init__(
        self,
        project: Project,
        environment: Environment,
        preparer: Preparer,
        repository: Repository | None,
        scratch: Path,
        budget: Budget,
        timeout: float,
        patience: float,
    ) -> None:
        """`timeout` is for a script's trial run, which may train for `patience` seconds."""
        self._patience = min(patience, timeout)
        self._timeout = float(timeout)
        self._project = project
        self._settings = project.settings
        self._environment = environment
        self._preparer = preparer
        self._budget = budget
        self._scratch = Path(tempfile.mkdtemp(dir=scratch))
        # Benchmarks work in the system's temporary folder, as they do under asv.
        self._work = temporary_folder(scratch)
        self._numbers = itertools.count()
        self._homes = Homes(project)
        self._checkouts = None
        if (suite := preparer.suite).scripts or suite.commands or suite.tests:
            self._checkouts = Checkouts(project, suite, repository, self._work, scratch)
        self._parents: dict[tuple[Path, tuple[str, ...]], Parent] = {}
        self._seed = secrets.token_hex(8)
        self._chosen_tests: list[str] = []
        self._fail_alone: set[str] = set()
        self.opened: dict[str, OpenRevision] = {}
        self.load = 0
        """Incrementing it makes each revision be imported anew when it is next opened."""
        self.load_seconds = 0.0
        """The time that the imports of this load have taken."""
        method = self._settings.launch_method
        self.forks = method == "forkserver" or (method != "spawn" and sys.platform == "linux")

    def open(self, subjects: Sequence[Subject], at_once: int) -> list[OpenRevision]:
        importing: deque[tuple[OpenRevision, float]] = deque()
        doubtful: list[OpenRevision] = []

        def finish(leaving: int) -> None:
            while len(importing) > leaving:
                opened, start = importing.popleft()
                if self._finish_import(opened, start) and len(self.opened) > 1:
                    doubtful.append(opened)

        self._close({s.key for s in subjects if self._is_outdated(s.key)})
        lacking = {s.key: s for s in subjects if not self._is_ready(s.key)}
        began, building = time.monotonic(), self._budget.building
        for key, subject in lacking.items():
            opened = self.opened.get(key) or self._prepare(subject)
            if opened.runnable:
                finish(leaving=at_once - 1)
                importing.append((opened, self._start_import(opened)))
        finish(leaving=0)
        # Two imports may have clashed over a file or port, so retry alone and with another seed.
        for opened in doubtful:
            if not opened.failures.keys() <= self._fail_alone:
                opened.failures, opened.benchmarks = {}, {}
                opened.own_seed = secrets.token_hex(8)
                self._fail_alone |= self._finish_import(opened, self._start_import(opened))
        self.load_seconds += time.monotonic() - began - (self._budget.building - building)
        if self.try_other_packages({key: self.opened[key].failures.values() for key in lacking}):
            return self.open(subjects, at_once)
        return [self.opened[subject.key] for subject in subjects]

    def try_other_packages(self, failures: Mapping[str, Collection[Failure]]) -> bool:
        """Close those that other packages may mend, by key. True if any should be opened again."""
        again = {
            key
            for key, each in failures.items()
            if (runnable := (opened := self.opened[key]).runnable)
            and self._preparer.try_other_packages(opened.revision, runnable, each)
        }
        for key in sorted(again)[:1]:
            log.info("Trying other dependencies for %s", self.opened[key].revision.label)
        self._close(again)
        return bool(again)

    def add_tests(self, nodes: Sequence[str]) -> None:
        """Make benchmarks of these ordinary tests, from the next import on."""
        self._chosen_tests += nodes
        self.load += 1
        for opened in self.opened.values():
            opened.benchmarks = {}

    def with_cure(self, failure: Failure) -> Failure:
        if not (self._project.given_in and lacks_a_package(failure)):
            return failure
        cure = "If it lacks another package, add that with --with."
        return msgspec.structs.replace(failure, message=f"{failure.message.rstrip('.')}. {cure}")

    def keep_only(self, keys: Collection[str]) -> None:
        """Close all other revisions, and the parent processes that are no longer needed."""
        for key in [key for key in self.opened if key not in keys]:
            self.opened.pop(key).close()
        in_use = {o.runnable.python.executable for o in self.opened.values() if o.runnable}
        for python, preload in [each for each in self._parents if each[0] not in in_use]:
            if len(self._parents) > 1 or not python.exists():
                self._parents.pop((python, preload)).close()

    def close(self) -> None:
        for opened in self.opened.values():
            for child in filter(None, (*opened.workers.values(), opened.process)):
                child.abandon()
        for parent in self._parents.values():
            parent.close()
        for checkout in filter(None, (each.checkout for each in self.opened.values())):
            checkout.close()
        remove_tree(self._work)

    def _close(self, keys: set[str]) -> None:
        if keys:
            self.keep_only(self.opened.keys() - keys)

    def _is_outdated(self, key: str) -> bool:
        runnable = self.opened[key].runnable if key in self.opened else None
        return bool(runnable and self._preparer.is_outdated(runnable))

    def _is_ready(self, key: str) -> bool:
        opened = self.opened.get(key)
        if opened is None or "" in opened.failures:
            return opened is not None
        return opened.load == self.load and bool(opened.process and not opened.process.has_died())

    def _prepare(self, subject: Subject) -> OpenRevision:
        log.info("Preparing %s", subject.label, extra=TRANSIENT)
        key, start = subject.key, time.monotonic()
        private = self._private_folder()
        opened = OpenRevision(subject.revision, self._scratch / key, private / "work", now())
        self.opened[key] = opened
        try:
            runnable = self._preparer.prepare(subject.revision, opened.folder, subject.packages)
            if subject.files:
                subject.files.write(runnable.paths[0])
            opened.home = self._homes.make(private, runnable.modules)
            work_tree = None
            if self._checkouts:
                opened.checkout, runnable = self._checkouts.make(
                    subject.revision, runnable, private
                )
                work_tree = self._checkouts.work_tree(opened.checkout, runnable)
            probe, suite = link_probe(self._scratch, runnable.python), self._preparer.suite
            packages = {name: Path(opened.twin(place)) for name, place in suite.packages.items()}
            packages |= {each.name: each.parent for each in suite.folders[:1]}
            opened.layer = make_layer(
                opened.folder / ".stepwatch-env",
                runnable,
                packages,
                suite.folders,
                probe,
                work_tree,
            )
            opened.runnable = runnable
        except BuildError as error:
            reply = {"cause": "build", "message": str(error), "output": error.output}
            opened.failures = {"": replies.failure_from(reply)}
        opened.duration = time.monotonic() - start
        self._budget.building += opened.duration
        return opened

    def _private_folder(self) -> Path:
        """Its name is short, since the path of a socket in it may have only 100 characters."""
        folder = self._work / f"{next(self._numbers):03}"
        folder.mkdir()
        return folder

    def _start_import(self, opened: OpenRevision) -> float:
        start = time.monotonic()
        opened.end_processes()
        if opened.load != self.load:
            # `setup_cache` may draw random data, so it is redone with each import.
            opened.caches.clear()
            remove_tree(opened.work)
        opened.load = None
        self._start_process(opened, load=self.forks or not opened.benchmarks)
        return start

    def _start_process(self, opened: OpenRevision, *, load: bool) -> None:
        runnable, layer, suite = opened.runnable, opened.layer, self._preparer.suite
        assert runnable
        assert layer
        assert opened.home
        checkout = opened.checkout
        # What the config's matrix sets is meant for every revision.
        variables = opened.home.variables | runnable.variables
        opened.work.mkdir(exist_ok=True)
        described = {
            "root": str(runnable.root.resolve()),
            "is_export": runnable.is_export,
            "paths": [str(path) for each in runnable.with_host for path in each.paths],
            "modules": sorted(runnable.modules),
            "variables": variables | {"ASV_ENV_DIR": str(layer.folder)},
            "python": str(layer.python),
            "pinning": layer.pinning,
            "suite": {
                "folders": [*map(str, suite.folders)],
                "scripts": {name: opened.twin(path) for name, path in suite.scripts.items()},
                "script_details": suite.script_details(),
                "commands": suite.commands,
                "uses_pytest": bool(suite.tests),
                "tests": [opened.twin(x) for x in suite.tests if x not in suite.ordinary_tests],
                "chosen_tests": self._chosen_tests,
            },
            "checkout": checkout and checkout.describe(),
            "suite_packages": [*suite.packages],
            "notes": str(layer.folder),
            "common_notes": str(self._scratch),
            "timeout": self._timeout,
            "patience": self._patience,
            "cwd": str(opened.work),
            "seed": f"{opened.own_seed or self._seed}.{self.load}",
            "is_renewed": bool(self.load),
        }
        request = {"revision": described, "load": load, "home": str(opened.home.folder)}
        request["guard"] = checkout and checkout.guard
        opened.process = Child(self._parent(runnable), request, opened.work / "output.txt")

    def _finish_import(self, opened: OpenRevision, start: float) -> set[str]:
        """Wait for an import. Returns the modules that failed, other than by a timeout."""
        greeting = self._greeting(opened)
        while opened.may_work_now(greeting.get("failures", {}).values()):
            self._start_import(opened)
            greeting = self._greeting(opened)
        if not (opened.benchmarks or opened.failures):
            opened.importing = time.monotonic() - start
            opened.duration += opened.importing
        opened.load = self.load
        if "failures" not in greeting:
            return set()
        opened.benchmarks, failures = replies.suite_from(greeting)
        opened.failures = {module: self.with_cure(each) for module, each in failures.items()}
        opened.imported |= bool(greeting.get("imported"))
        self._check_forking(opened, greeting)
        if not self.forks and "" not in opened.failures:
            opened.end_processes()  # What it imported is of no more use, and may hold a GPU.
            self._start_process(opened, load=False)
            self._greeting(opened)
        return {module for module, each in opened.failures.items() if each.cause != "timeout"}

    def _greeting(self, opened: OpenRevision) -> Message:
        assert opened.process
        suite = self._preparer.suite
        trials = self._timeout * (len(suite.scripts) + len(suite.commands))
        reply = opened.process.receive(self._settings.install_timeout + trials, self._budget)
        greeting = {"failures": {"": reply["failure"]}} if "failure" in reply else reply
        for failure in greeting.get("failures", {}).values():
            failure["output"] = failure.get("output") or tail(opened.work / "output.txt")
        return opened.in_users_terms(greeting)

    def _parent(self, runnable: Runnable) -> Parent:
        python = runnable.python
        if (key := (python.executable, runnable.preload)) not in self._parents:
            start, home = time.monotonic(), self._homes.make(self._private_folder())
            self._parents[key] = Parent(
                python.executable,
                [*self._settings.stepwatch.preload, *runnable.preload] if self.forks else [],
                python.variables | home.variables | self._environment.variables,
                link_probe(self._scratch, python),
                Path(tempfile.mkdtemp(dir=self._scratch), "parent.txt"),
                self._settings.install_timeout,
                self._budget,
            )
            self.load_seconds -= time.monotonic() - start  # No later load pays for it.
        return self._parents[key]

    def _check_forking(self, opened: OpenRevision, greeting: Message) -> None:
        """If one revision is unsafe to fork, fork none: the launch method shifts results."""
        settings = ", ".join(map(replies.clean, greeting.get("missed_settings", ())))
        reasons = {
            "starts CUDA": greeting.get("cuda"),
            "starts threads": greeting.get("threads")
            and self._settings.launch_method != "forkserver",
            f"sets {settings} too late for `preload` (set it in `matrix`)": settings,
        }
        if self.forks and (reason := next((k for k, holds in reasons.items() if holds), None)):
            self.forks = False
            label = opened.revision.label
            log.info("Importing %s %s, so each round gets a fresh process", label, reason)
