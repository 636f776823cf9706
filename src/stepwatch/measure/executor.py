"""Keeps revisions open in their processes, and takes single rounds in them."""

import functools
import logging
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from stepwatch.config.project import Project
from stepwatch.errors import BuildError
from stepwatch.measure import gpus, replies
from stepwatch.measure.options import Options
from stepwatch.measure.processes import Message, Parent, RevisionProcess, link_probe
from stepwatch.measure.schedule import Task
from stepwatch.model import Benchmark, Environment, Failure, Launch, Revision, Round, Row
from stepwatch.sources.cache import temporary_folder
from stepwatch.sources.preparing import Preparer
from stepwatch.sources.runnable import Runnable
from stepwatch.store.log import now

log = logging.getLogger(__name__)

_PROFILING_SLOWDOWN = 8
_LINUX_COUNTERS = ("peak_memory", "bytes_read", "bytes_written")
_CUDA_PARAMETER = re.compile(r"'cuda(:\d+)?'|device\(type='cuda'.*")


@dataclass
class OpenRevision:
    revision: Revision
    key: str
    folder: Path
    started: int
    duration: float = 0.0
    runnable: Runnable | None = None
    process: RevisionProcess | None = None
    benchmarks: dict[str, Benchmark] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    imported: bool = False
    """Whether any of the revision's code was seen in use."""
    caches: dict[str, Path | Failure] = field(default_factory=dict)


class Executor:
    def __init__(
        self,
        project: Project,
        environment: Environment,
        preparer: Preparer,
        options: Options,
        scratch: Path,
    ) -> None:
        self._project = project
        self._settings = project.settings
        self._environment = environment
        self._preparer = preparer
        self._options = options
        self._scratch = Path(tempfile.mkdtemp(dir=scratch))
        self._probe_folder = link_probe(self._scratch / "probe")
        # Benchmarks work in the system's temporary folder, as they do under asv.
        self._work = temporary_folder(scratch)
        self._parents: dict[Path, Parent] = {}
        self.opened: dict[str, OpenRevision] = {}
        self._unskipped: set[Row] = set()
        self._warned_of_sharing = False
        method = self._settings.launch_method
        self._forks = method == "forkserver" or (method != "spawn" and sys.platform == "linux")

    def open(
        self, revision: Revision, key: str | None = None, packages: dict[str, str] | None = None
    ) -> OpenRevision:
        """Tasks name it by `key`, which is its id unless it is open in several ways."""
        key = key or revision.id
        if key in self.opened:
            return self.opened[key]
        opened = self.opened[key] = OpenRevision(revision, key, self._scratch / key, now())
        start = time.monotonic()
        try:
            opened.runnable = self._preparer.prepare(revision, opened.folder, packages)
        except BuildError as error:
            reply = {"cause": "build", "message": str(error), "output": error.output}
            opened.failures = {"": replies.failure_from(reply)}
        else:
            greeting = self._start(opened, load=True)
            opened.benchmarks, opened.failures = replies.suite_from(greeting)
            opened.imported = bool(greeting.get("imported"))
            self._check_forking(opened, greeting)
        opened.duration = time.monotonic() - start
        return opened

    def take(self, task: Task) -> Round:
        opened = self.opened[task.revision]
        benchmark = opened.benchmarks[task.row.benchmark]
        cuda = any(map(_CUDA_PARAMETER.fullmatch, task.row.params))
        if cuda and self._forks and task.row not in self._unskipped and not gpus.describe_gpus():
            # With no card in sight the row will most likely skip, which a fork finds out sooner.
            round = self._take(task, "fork", cuda)
            if round.skipped is not None:
                return round
            self._unskipped.add(task.row)
        return self._take(task, self._launch(benchmark, cuda), cuda)

    def _take(self, task: Task, launch: Launch, cuda: bool) -> Round:
        opened = self.opened[task.revision]
        benchmark = opened.benchmarks[task.row.benchmark]
        assert opened.runnable
        others_on_gpu = self._others_on_gpu() if cuda else 0
        cache = self._cache(opened, benchmark)
        started, start = now(), time.monotonic()
        reply: Message = {}
        if not isinstance(cache, Failure):
            job = {
                "job": "sample",
                "row_index": list(benchmark.rows()).index(task.row),
                "attributes": self._options.attributes | task.attributes,
                "count": task.count,
                "cuda": cuda,
                "cached": cache is not None,
            }
            reply = self._perform(opened, benchmark, job, launch, self._timeout(benchmark), cache)
        if "uncounted" in reply:
            reason = replies.clean(reply["uncounted"])
            log.warning("%s has no counters: the extra call failed (%s)", task.row.label, reason)
        elif reply.get("counts"):
            _note_missing(tuple(name for name in _LINUX_COUNTERS if name not in reply["counters"]))
        return Round(
            revision=opened.revision.id,
            env=self._environment.name,
            row=task.row,
            started=started,
            launch="fresh" if benchmark.timeraw else launch,
            lock=opened.runnable.python.lock.id,
            turn=task.turn,
            index=task.index,
            anchor=task.anchor,
            duration=round(time.monotonic() - start, 4),
            sampling=round(reply.get("sampling", 0), 4),
            counting=round(reply.get("counting", 0), 4),
            samples=tuple(reply.get("samples", ())),
            number=reply.get("number"),
            counters={} if "failure" in reply else reply.get("counters", {}),
            skipped=replies.clean(reply["skipped"]) if "skipped" in reply else None,
            failure=cache if isinstance(cache, Failure) else _failure(reply, benchmark),
            others_on_gpu=others_on_gpu,
        )

    def _others_on_gpu(self) -> int:
        others = gpus.processes_on_gpus()
        if others and not self._warned_of_sharing:
            self._warned_of_sharing = True
            log.warning(
                "The GPU is in use by %d other %s, which may slow these rounds or take their "
                "memory. `nvidia-smi` lists them; CUDA_VISIBLE_DEVICES picks another card.",
                others,
                "process" if others == 1 else "processes",
            )
        return others

    def profile(self, key: str, row: Row, pstats_file: Path) -> Message:
        opened = self.opened[key]
        benchmark = opened.benchmarks[row.benchmark]
        cache = self._cache(opened, benchmark)
        if isinstance(cache, Failure):
            return {"failure": {"message": cache.message}}
        job = {
            "job": "profile",
            "row_index": list(benchmark.rows()).index(row),
            "attributes": {},
            "cached": cache is not None,
            "pstats_file": str(pstats_file),
        }
        launch = self._launch(benchmark, any(map(_CUDA_PARAMETER.fullmatch, row.params)))
        timeout = self._timeout(benchmark) * _PROFILING_SLOWDOWN
        return self._perform(opened, benchmark, job, launch, timeout, cache)

    def close_revisions(self, keep: Collection[str] = ()) -> None:
        """End the others, and the parents that have nothing left to do."""
        for name in [name for name in self.opened if name not in keep]:
            opened = self.opened.pop(name)
            if opened.process:
                opened.process.close()
            for folder in (opened.folder, self._work / name):
                shutil.rmtree(folder, ignore_errors=True)
        in_use = {o.runnable.python.executable for o in self.opened.values() if o.runnable}
        for python in self._parents.keys() - in_use:
            if len(self._parents) > 1 or not python.exists():
                self._parents.pop(python).close()

    def close(self) -> None:
        for opened in self.opened.values():
            if opened.process:
                opened.process.abandon()
        for parent in self._parents.values():
            parent.close()
        shutil.rmtree(self._work, ignore_errors=True)

    def _parent(self, python: Path) -> Parent:
        if python not in self._parents:
            self._parents[python] = Parent(
                python,
                self._settings.stepwatch.preload if self._forks else [],
                self._environment.variables,
                self._probe_folder,
                Path(tempfile.mkdtemp(dir=self._scratch), "parent.txt"),
                self._settings.install_timeout,
            )
        return self._parents[python]

    def _start(self, opened: OpenRevision, *, load: bool) -> Message:
        runnable = opened.runnable
        assert runnable
        work = self._work / opened.key
        work.mkdir(exist_ok=True)
        described = {
            "root": str(runnable.root.resolve()),
            "paths": [str(path) for path in runnable.paths],
            "modules": sorted(runnable.modules),
            "variables": runnable.variables,
            "suite": str(self._project.benchmark_dir),
            "cwd": str(work),
        }
        parent = self._parent(runnable.python.executable)
        opened.process = RevisionProcess(parent, described, work / "output.txt", load=load)
        return opened.process.greeting(self._settings.install_timeout)

    def _check_forking(self, opened: OpenRevision, greeting: Message) -> None:
        """The way of launching shifts results, so one unsafe revision decides for all."""
        threads = greeting.get("threads") and self._settings.launch_method != "forkserver"
        if self._forks and (threads or greeting.get("cuda")):
            self._forks = False
            log.info(
                "Importing %s starts %s, so each round gets a fresh process",
                opened.revision.label,
                "threads" if threads else "CUDA",
            )
        if not self._forks and opened.process:
            opened.process.close()  # What it imported is of no more use, and may hold a GPU.

    def _launch(self, benchmark: Benchmark, cuda: bool) -> Launch:
        return "fork" if self._forks and not (cuda or benchmark.fresh_process) else "fresh"

    def _timeout(self, benchmark: Benchmark) -> float:
        own = benchmark.timeout or self._settings.default_benchmark_timeout
        return float(self._options.attributes.get("timeout", own))

    def _cache(self, opened: OpenRevision, benchmark: Benchmark) -> Path | Failure | None:
        """The folder in which `setup_cache` ran, once for each revision."""
        key = benchmark.setup_cache_key
        if key is not None and key not in opened.caches:
            users = [each for each in opened.benchmarks.values() if each.setup_cache_key == key]
            timeout = max(each.setup_cache_timeout or self._timeout(each) for each in users)
            folder = Path(tempfile.mkdtemp(dir=self._work / opened.key))
            cuda = any(_CUDA_PARAMETER.fullmatch(v) for axis in benchmark.params for v in axis)
            launch = self._launch(benchmark, cuda)
            reply = self._perform(opened, benchmark, {"job": "cache"}, launch, timeout, folder)
            if failure := reply.get("failure"):
                failure["message"] = f"setup_cache: {failure['message']}"
            opened.caches[key] = _failure(reply, benchmark) or folder
        return None if key is None else opened.caches[key]

    def _perform(
        self,
        opened: OpenRevision,
        benchmark: Benchmark,
        job: Message,
        launch: Launch,
        timeout: float,
        cwd: Path | None,
    ) -> Message:
        if not (opened.process and opened.process.alive):
            failure = self._start(opened, load=self._forks).get("failures", {}).get("")
            if failure:
                return {"failure": failure}
        assert opened.process
        folder = Path(tempfile.mkdtemp(dir=self._work / opened.key))
        (folder / "work").mkdir()
        task = job | {
            "benchmark": benchmark.name,
            "launch": launch,
            "timeout": timeout,
            "folder": str(folder),
            "cwd": str(cwd or folder / "work"),
        }
        # The revision's process enforces the timeout. This wait only guards against its own hang.
        reply = opened.process.perform(task, patience=min(10 * timeout + 60, 1e8))
        shutil.rmtree(folder, ignore_errors=True)
        opened.imported |= bool(reply.get("imported"))
        return reply


@functools.cache
def _note_missing(counters: tuple[str, ...]) -> None:
    if counters:
        log.info("Left out, since only Linux's /proc offers them: %s", ", ".join(counters))


def _failure(reply: Message, benchmark: Benchmark) -> Failure | None:
    if "failure" not in reply:
        return None
    return replies.failure_from(reply["failure"], benchmark.expected_failure)
