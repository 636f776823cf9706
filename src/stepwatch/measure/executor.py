"""Runs single jobs of the probe in open revisions, and turns their replies into rounds."""

import functools
import json
import logging
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stepwatch.config.project import Project
from stepwatch.measure import replies
from stepwatch.measure.deadline import Budget
from stepwatch.measure.open_revision import OpenRevision
from stepwatch.measure.opening import Opener
from stepwatch.measure.options import Options
from stepwatch.measure.phases import with_whole_phases
from stepwatch.measure.processes import Child, Message, Watch
from stepwatch.measure.slicing import SlicedRound, run_in_slices
from stepwatch.measure.training.script import LiveScript
from stepwatch.measure.usable_card import card_problem
from stepwatch.measure.watching import FamilyWatch
from stepwatch.model.masked import masked_record
from stepwatch.model.records import Benchmark, Failure, Launch, Round, Row
from stepwatch.sources import gpus
from stepwatch.store.log import now

log = logging.getLogger(__name__)

_LANE_OF_SCRIPTS = -1
_PROFILING_SLOWDOWN = 8
_PROFILERS_SECONDS = 30
_LAST_TESTS_SECONDS = 40
_CUDA_PARAMETER = re.compile(r"'cuda(:\d+)?'|device\(type='cuda'.*")


@dataclass(frozen=True, eq=False)
class Task:
    """A job of the probe, for one row at one revision."""

    opened: OpenRevision
    row: Row
    job: Message

    @property
    def benchmark(self) -> Benchmark:
        return self.opened.benchmarks[self.row.benchmark]


def has_cuda_param(row: Row) -> bool:
    return any(map(_CUDA_PARAMETER.fullmatch, row.params))


class Executor:
    """Runs tasks. After `ready`, they may run in several threads, each with its own `lane`."""

    def __init__(
        self, project: Project, env: str, opener: Opener, options: Options, budget: Budget
    ) -> None:
        self._settings = project.settings
        self._env = env
        self._opener = opener
        self._options = options
        self._budget = budget
        self._unskipped: set[Row] = set()
        self._warned_of_sharing = False
        self._fresh_rows: set[Row] = set()

    def ready(self, opened: OpenRevision, benchmark: Benchmark) -> Failure | None:
        """Run the benchmark's `setup_cache` once per import, and return its failure if any."""
        key = benchmark.setup_cache_key
        if key is not None and key not in opened.caches:
            users = [each for each in opened.benchmarks.values() if each.setup_cache_key == key]
            timeout = max(each.setup_cache_timeout or self._timeout(each) for each in users)
            folder = Path(tempfile.mkdtemp(dir=opened.work))
            cuda = any(_CUDA_PARAMETER.fullmatch(v) for axis in benchmark.params for v in axis)
            job = {"job": "cache", "launch": self._launch(benchmark, cuda), "cwd": str(folder)}
            reply = self._run(opened, job | {"benchmark": benchmark.name, "timeout": timeout}, 0)
            if failure := reply.get("failure"):
                failure["message"] = f"setup_cache: {failure['message']}"
            opened.caches[key] = _failure(reply, benchmark) or folder
        cache = opened.caches.get(key or "")
        return cache if isinstance(cache, Failure) else None

    def perform(self, task: Task, lane: int = 0) -> Message:
        message = self._message(task)
        if not message["cuda"]:
            return self._run(task.opened, message, lane)
        if self._opener.forks and task.row not in self._unskipped and not gpus.has_gpu():
            # With no card in sight the row will most likely skip, which a fork finds out sooner.
            reply = self._run(task.opened, message | {"launch": "fork"}, lane)
            if "skipped" in reply:
                return reply
            self._unskipped.add(task.row)
        reply = {"others_on_gpu": self._others_on_gpu(task)} | self._run(task.opened, message, lane)
        assert task.opened.runnable
        if reply.keys() & {"skipped", "failure"} and (
            problem := card_problem(task.opened.runnable)
        ):
            reply.pop("failure", None)  # It is the machine's, and not the revision's.
            reply["skipped"] = problem
        return reply

    def perform_in_slices(
        self, tasks: Sequence[Task], lane: int, patience: float
    ) -> list[Message] | None:
        """Run tasks in slices. None if one failed, or was blocked for longer than `patience`."""
        messages = [_with_folder(task.opened, self._message(task)) for task in tasks]
        rounds: list[SlicedRound] = []
        started, answers = now(), None
        try:
            for task, message in zip(tasks, messages, strict=True):
                rounds.append(SlicedRound(task.opened.worker(lane), message))
            answers = run_in_slices(rounds, patience, self._budget)
        finally:
            for round in rounds:
                round.close(give_up=answers is None and not self._budget.cancelled)
            for message in messages:
                shutil.rmtree(message["folder"], ignore_errors=True)
        return answers and [
            answer | {"started": started, "launch": message["launch"]}
            for answer, message in zip(answers, messages, strict=True)
        ]

    def start_script(self, task: Task, *, plain: bool) -> LiveScript:
        """Unless it is to be `plain`, it may be forked from the imports that it needs."""
        message = _with_folder(task.opened, self._message(task))
        message |= {"launch": "fresh"} if plain else {}
        return LiveScript(task.opened.worker(_LANE_OF_SCRIPTS), message, self._budget)

    def needs_fresh_process(self, row: Row, replies: Sequence[Message]) -> bool:
        """Whether `preload` changed these replies. From then on the row is not forked."""
        shows = any(each.get("preload_shows") and each["launch"] == "fork" for each in replies)
        if shows and row not in self._fresh_rows:
            log.info("`preload` would change %s, so its rounds get fresh processes", row.label)
            self._fresh_rows.add(row)
        return shows

    def profile(self, opened: OpenRevision, row: Row, view: Message) -> Message:
        benchmark = opened.benchmarks[row.benchmark]
        timeout = self._timeout(benchmark) * _PROFILING_SLOWDOWN
        job = {"job": "profile", "timeout": timeout + _PROFILERS_SECONDS, **view}
        return self._run(opened, self._message(Task(opened, row, job)), 0)

    def try_tests(self, opened: OpenRevision, files: Sequence[list[str]], job: Message) -> Message:
        """Return what the search has reported, with its `failure` if it did not end well."""
        report = opened.work / "search.json"
        report.write_text("{}")
        message = job | {
            "job": "search",
            "benchmark": None,
            "files": [[*map(opened.twin, targets)] for targets in files],
            "report": str(report),
            "launch": "fork" if self._opener.forks else "fresh",
            "timeout": job["seconds"] + _LAST_TESTS_SECONDS,
        }
        return self._run(opened, message, 0) | opened.in_users_terms(json.loads(report.read_text()))

    def as_round(self, task: Task, reply: Message) -> Round:
        opened, benchmark = task.opened, task.benchmark
        assert opened.runnable
        opened.imported |= bool(reply.get("imported"))
        if "uncounted" in reply and benchmark.type == "time":
            reason = replies.clean(reply["uncounted"])
            log.warning("%s has no counters: the extra call failed (%s)", task.row.label, reason)
        _note_missing(tuple(reply.get("unreported", ())))
        failure = _failure(reply, benchmark)
        measured = Round(
            revision=opened.revision.id,
            env=self._env,
            row=task.row,
            started=reply["started"],
            launch="fresh" if benchmark.timeraw else reply["launch"],
            lock=opened.runnable.python.lock.id,
            duration=round(reply["duration"], 4),
            sampling=round(reply.get("sampling", 0), 4),
            counting=round(reply.get("counting", 0), 4),
            samples=tuple(reply.get("samples", ())),
            number=reply.get("number"),
            counters={} if "failure" in reply else masked_record(reply.get("counters", {})),
            skipped=replies.clean(reply["skipped"]) if "skipped" in reply else None,
            failure=failure and self._opener.with_cure(failure),
            others_on_gpu=reply.get("others_on_gpu", 0),
        )
        return with_whole_phases(measured) if benchmark.type == "time" else measured

    def _message(self, task: Task) -> Message:
        benchmark, cuda = task.benchmark, has_cuda_param(task.row)
        cache = task.opened.caches.get(benchmark.setup_cache_key or "")
        defaults = {
            "benchmark": benchmark.name,
            "row_index": list(benchmark.rows()).index(task.row),
            "launch": self._launch(benchmark, cuda or task.row in self._fresh_rows),
            "timeout": self._timeout(benchmark),
            "cuda": cuda,
            "cached": cache is not None,
            **({"cwd": str(cache)} if cache else {}),
        }
        attributes = self._options.attributes | task.job.get("attributes", {})
        return defaults | task.job | {"attributes": attributes}

    def _run(self, opened: OpenRevision, message: Message, lane: int) -> Message:
        checkout = opened.checkout if message["job"] == "look" else None
        writes = checkout and checkout.count_writes()
        reply = self._run_once(opened, message, lane)
        while "failure" in reply and opened.may_work_now([reply["failure"]]):
            reply = self._run_once(opened, message, lane)
        if checkout and checkout.count_writes() != writes:
            # The rows of a revision share its checkout, so one that writes there runs alone.
            reply["claims"] = [*reply.get("claims", ()), str(checkout.root)]
        for key in reply.keys() & {"failure", "skipped", "uncounted"}:
            reply |= opened.in_users_terms({key: reply[key]})
        return reply

    def _run_once(self, opened: OpenRevision, message: Message, lane: int) -> Message:
        self._budget.check()
        message = _with_folder(opened, message)
        worker, started, start = opened.worker(lane), now(), time.monotonic()
        worker.send(message)
        if message["job"] == "look":
            watch = FamilyWatch(worker.pid, opened.work)
            reply = watch.added_to(self._reply_of(worker, message["timeout"], watch.glance))
        else:
            reply = self._reply_of(worker, message["timeout"])
        shutil.rmtree(message["folder"], ignore_errors=True)
        duration = time.monotonic() - start
        return reply | {"started": started, "duration": duration, "launch": message["launch"]}

    def _reply_of(self, worker: Child, timeout: float, watch: Watch | None = None) -> Message:
        try:
            # The worker enforces the timeout. This wait only guards against its own hang.
            return worker.receive(10 * timeout + 60, self._budget, watch)
        except BaseException:
            worker.abandon()  # It ends its round when we hang up.
            raise

    def _others_on_gpu(self, task: Task) -> int:
        assert task.opened.runnable
        named = next(filter(_CUDA_PARAMETER.fullmatch, task.row.params))
        index = int(next(iter(re.findall(r"\d+", named)), 0))
        others = gpus.processes_on_gpu(index, task.opened.runnable.variables)
        if others and not self._warned_of_sharing:
            self._warned_of_sharing = True
            log.warning(
                "The GPU is in use by %d other %s, which may slow these rounds or take their "
                "memory. `nvidia-smi` lists them; CUDA_VISIBLE_DEVICES picks another card.",
                others,
                "process" if others == 1 else "processes",
            )
        return others

    def _launch(self, benchmark: Benchmark, fresh: bool) -> Launch:
        return "fork" if self._opener.forks and not (fresh or benchmark.fresh_process) else "fresh"

    def _timeout(self, benchmark: Benchmark) -> float:
        own = benchmark.timeout or self._settings.default_benchmark_timeout
        return float(self._options.attributes.get("timeout", own))


def _with_folder(opened: OpenRevision, message: Message) -> Message:
    folder = Path(tempfile.mkdtemp(dir=opened.work))
    (folder / "work").mkdir()
    return {"cwd": str(folder / "work"), **message, "folder": str(folder)}


@functools.cache
def _note_missing(counters: tuple[str, ...]) -> None:
    if counters:
        log.info("Left out, since this system does not report them: %s", ", ".join(counters))


def _failure(reply: Message, benchmark: Benchmark) -> Failure | None:
    if "failure" not in reply:
        return None
    return replies.failure_from(reply["failure"], benchmark.expected_failure)
