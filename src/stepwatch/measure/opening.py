"""Makes revisions runnable, imports the suite for each, and keeps their processes."""

import logging
import re
import secrets
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stepwatch.config.project import Project
from stepwatch.errors import BuildError
from stepwatch.measure import replies
from stepwatch.measure.deadline import Budget
from stepwatch.measure.layer import Layer, make_layer
from stepwatch.measure.processes import Child, Message, Parent, link_probe, tail
from stepwatch.model.records import Benchmark, Environment, Failure, Revision, digest
from stepwatch.sources.cache import temporary_folder
from stepwatch.sources.preparing import Preparer
from stepwatch.sources.runnable import Runnable
from stepwatch.store.log import now

log = logging.getLogger(__name__)

TRANSIENT = {"transient": True}
_LACKS_A_PACKAGE = re.compile(r"ModuleNotFoundError: No module named '\w+'")
_WRONG_VERSIONS = re.compile(r"ImportError|ModuleNotFoundError: .*'\w+\.|AttributeError: module")


class Subject(NamedTuple):
    """A revision as it is to be measured."""

    revision: Revision
    packages: dict[str, str] | None = None
    """The exact packages to run with, in place of its usual lock."""
    copy: int = 0
    """Tells copies of one revision apart, so that they share no process."""

    @property
    def key(self) -> str:
        plain = self.packages is None and not self.copy
        return self.revision.id if plain else digest((self.revision.id, self.packages, self.copy))


@dataclass(eq=False)
class OpenRevision:
    revision: Revision
    folder: Path
    work: Path
    started: int
    duration: float = 0.0
    """The seconds that building and the first import took."""
    runnable: Runnable | None = None
    layer: Layer | None = None
    benchmarks: dict[str, Benchmark] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    imported: bool = False
    """Whether any of the revision's code was seen in use."""
    load: int | None = None
    """The number of the load that its process holds. None while it is importing."""
    own_seed: str = ""
    """Replaces the random seed that all revisions share while they are imported."""
    process: Child | None = None
    workers: dict[int, Child] = field(default_factory=dict)
    caches: dict[str, Path | Failure] = field(default_factory=dict)

    def worker(self, lane: int) -> Child:
        """The lane's own worker, started if needed, so that lanes can run at the same time."""
        assert self.process
        if lane not in self.workers or not self.workers[lane].alive:
            self.workers[lane] = Child(self.process, {}, self.work / "output.txt")
        return self.workers[lane]

    def end_processes(self) -> None:
        while self.workers:
            self.workers.popitem()[1].abandon()
        if self.process:
            self.process.close()


class Opener:
    def __init__(
        self,
        project: Project,
        environment: Environment,
        preparer: Preparer,
        scratch: Path,
        budget: Budget,
        timeout: float,
    ) -> None:
        """`timeout` is for the trial run of a script."""
        self._timeout = timeout
        self._project = project
        self._settings = project.settings
        self._environment = environment
        self._preparer = preparer
        self._budget = budget
        self._scratch = Path(tempfile.mkdtemp(dir=scratch))
        # Benchmarks work in the system's temporary folder, as they do under asv.
        self._work = temporary_folder(scratch)
        self._parents: dict[tuple[Path, tuple[str, ...]], Parent] = {}
        self._seed = secrets.token_hex(8)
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
        if again := [s for s in lacking.values() if self._may_import_with_others(s)]:
            log.info("Trying other dependencies for %s", again[0].revision.label)
            self.keep_only(self.opened.keys() - {subject.key for subject in again})
            self.open(again, at_once)
        return [self.opened[subject.key] for subject in subjects]

    def keep_only(self, keys: Collection[str]) -> None:
        """Close all other revisions, and the parent processes that are no longer needed."""
        for key in [key for key in self.opened if key not in keys]:
            opened = self.opened.pop(key)
            opened.end_processes()
            for folder in (opened.folder, opened.work):
                shutil.rmtree(folder, ignore_errors=True)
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
        shutil.rmtree(self._work, ignore_errors=True)

    def _may_import_with_others(self, subject: Subject) -> bool:
        failures = self.opened[subject.key].failures.values()
        return (
            subject.packages is None
            and any(_WRONG_VERSIONS.match(each.message) for each in failures)
            and self._preparer.dependencies.try_another_day(subject.revision)
        )

    def _is_ready(self, key: str) -> bool:
        opened = self.opened.get(key)
        if opened is None or "" in opened.failures:
            return opened is not None
        return opened.load == self.load and bool(opened.process and not opened.process.has_died())

    def _prepare(self, subject: Subject) -> OpenRevision:
        log.info("Preparing %s", subject.revision.label, extra=TRANSIENT)
        key, start = subject.key, time.monotonic()
        opened = OpenRevision(subject.revision, self._scratch / key, self._work / key, now())
        self.opened[key] = opened
        try:
            runnable = self._preparer.prepare(subject.revision, opened.folder, subject.packages)
            probe, suite = link_probe(self._scratch, runnable.python), self._preparer.suite
            opened.layer = make_layer(opened.folder / ".env", runnable, self._project, suite, probe)
            opened.runnable = runnable
        except BuildError as error:
            reply = {"cause": "build", "message": str(error), "output": error.output}
            opened.failures = {"": replies.failure_from(reply)}
        opened.duration = time.monotonic() - start
        self._budget.building += opened.duration
        return opened

    def _start_import(self, opened: OpenRevision) -> float:
        start = time.monotonic()
        opened.end_processes()
        if opened.load != self.load:
            # `setup_cache` may draw random data, so it is redone with each import.
            opened.caches.clear()
            shutil.rmtree(opened.work, ignore_errors=True)
        opened.load = None
        self._start_process(opened, load=self.forks or not opened.benchmarks)
        return start

    def _start_process(self, opened: OpenRevision, *, load: bool) -> None:
        runnable, layer, suite = opened.runnable, opened.layer, self._preparer.suite
        assert runnable
        assert layer
        opened.work.mkdir(exist_ok=True)
        described = {
            "root": str(runnable.root.resolve()),
            "paths": [str(path) for path in runnable.paths],
            "modules": sorted(runnable.modules),
            "variables": runnable.variables | {"ASV_ENV_DIR": str(layer.folder)},
            "python": str(layer.python),
            "pinning": layer.pinning,
            "suite": {
                "folders": [*map(str, suite.folders)],
                "scripts": {name: str(path) for name, path in suite.scripts.items()},
                "script_details": suite.script_details(),
                "commands": suite.commands,
                "tests": suite.tests,
                "workplace": [str(suite.workplace), layer.stand_ins],
            },
            "suite_packages": [*suite.packages],
            "notes": str(layer.folder),
            "timeout": self._timeout,
            "cwd": str(opened.work),
            "seed": f"{opened.own_seed or self._seed}.{self.load}",
            "is_renewed": bool(self.load),
        }
        request = {"revision": described, "load": load}
        opened.process = Child(self._parent(runnable), request, opened.work / "output.txt")

    def _finish_import(self, opened: OpenRevision, start: float) -> set[str]:
        """Wait for an import. Returns the modules that failed, other than by a timeout."""
        greeting = self._greeting(opened)
        if not (opened.benchmarks or opened.failures):
            opened.duration += time.monotonic() - start
        opened.load = self.load
        if "failures" not in greeting:
            return set()
        for failure in greeting["failures"].values():
            failure["output"] = failure.get("output") or tail(opened.work / "output.txt")
            if self._project.given_in and _LACKS_A_PACKAGE.fullmatch(failure["message"]):
                failure["message"] += ". If it is another package, add that with --with."
        opened.benchmarks, opened.failures = replies.suite_from(greeting)
        opened.imported |= bool(greeting.get("imported"))
        self._check_forking(opened, greeting)
        if not self.forks and "" not in opened.failures:
            opened.end_processes()  # What it imported is of no more use, and may hold a GPU.
            self._start_process(opened, load=False)
            self._greeting(opened)
        return {module for module, each in opened.failures.items() if each.cause != "timeout"}

    def _greeting(self, opened: OpenRevision) -> Message:
        assert opened.process
        trials = self._timeout * len(self._preparer.suite.scripts)
        reply = opened.process.receive(self._settings.install_timeout + trials, self._budget)
        return {"failures": {"": reply["failure"]}} if "failure" in reply else reply

    def _parent(self, runnable: Runnable) -> Parent:
        python = runnable.python
        if (key := (python.executable, runnable.preload)) not in self._parents:
            start = time.monotonic()
            self._parents[key] = Parent(
                python.executable,
                [*self._settings.stepwatch.preload, *runnable.preload] if self.forks else [],
                python.variables | self._environment.variables,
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
