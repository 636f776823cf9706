"""A revision's process: imports the project and the suite once, and forks its workers."""

from __future__ import annotations

import faulthandler
import os
import sys

from . import counters, failures, forking, heap, tasks
from .channel import Channel, Message, write_message
from .guard import forbid_writes
from .preloading import preloaded
from .proof import activate, prove
from .seeding import Seeding
from .serving import serve_children
from .suites import Suite
from .worker import Worker


def serve_revision(channel: Channel, request: Message) -> None:
    """Serve one revision. Without `load` nothing is imported, and only fresh rounds can start."""
    faulthandler.enable()
    if guard := request["guard"]:
        forbid_writes(guard)
    preloaded.move_home(request["home"])
    launcher = _Launcher(request["revision"])
    channel.send(launcher.load() if request["load"] else {})
    serve_children(channel, lambda own, _: Worker(own, launcher.perform).serve())


class _Launcher:
    def __init__(self, revision: Message) -> None:
        self._revision = revision
        self._suite: Suite | None = None
        self._seeding = Seeding(revision["seed"])
        self._python = sys.executable
        self._first_folder = os.getcwd()
        self._first_variables = dict(os.environ)

    def load(self) -> Message:
        os.chdir(self._revision["cwd"])
        if self._revision["is_renewed"]:
            heap.shift_objects()
        try:
            activate(self._revision)
            with self._seeding:
                self._suite = Suite(self._revision)
            imported = prove(self._revision)
            benchmarks = [found.describe() for found in self._suite.benchmarks.values()]
        except BaseException as error:
            return {"failures": {"": failures.from_exception(error, "import")}}
        counters.reset_peak_memory()  # Or forks would inherit what compiling left with malloc.
        cuda = forking.uses_cuda()
        return {
            "benchmarks": benchmarks,
            "failures": self._suite.failures,
            "imported": imported,
            "cuda": cuda,
            "threads": not cuda and forking.runs_threads(),
            "missed_settings": sorted(preloaded.missed_settings),
        }

    def perform(self, task: Message) -> None:
        """Do a task in the round's process: directly, or by exec of a fresh interpreter."""
        task = {**task, "revision": self._revision}
        if task["launch"] == "fork":
            assert self._suite is not None
            self._seeding.resume()
            tasks.perform(task, self._suite)
            return
        path = os.path.join(task["folder"], "task.json")
        write_message(path, task)
        os.chdir(self._first_folder)
        if "sharing" in task:
            os.set_inheritable(task["sharing"]["descriptor"], True)
        command = [self._python, "-X", "faulthandler", "-m", str(__package__), "task", path]
        os.execve(self._python, command, self._first_variables)
