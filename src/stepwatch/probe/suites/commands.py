"""Command lines, as rows of one benchmark."""

from __future__ import annotations

import os
import subprocess
from typing import Callable, Iterator

from ..channel import Message
from ..failures import Failed, from_status, oom_kills
from . import workplace
from .asv import Benchmark, timed

_KILLED = 128


class _Commands(Benchmark):
    works_in_children = True

    def __init__(self, revision: Message) -> None:
        self._revision = revision
        super().__init__(
            timed(
                "command.time_command",
                _run,
                "The command line that is its parameter, run by /bin/sh.",
                version="1",
                params=[revision["suite"]["commands"]],
                param_names=["command"],
                setup=lambda _: workplace.enter(revision),
                number=1,
                repeat=(1, 5, 0.5),
                min_run_count=1,
                warmup_time=0,
                rounds=4,
                fresh_process=True,  # A child would count a large parent's memory as its own.
            )
        )

    @property
    def is_timed_singly(self) -> bool:
        return False

    def host(self, task: Message, work: Callable[[Benchmark, Message], None]) -> None:
        warm = os.path.join(self._revision["notes"], f"command-{task['row_index']}")
        if not os.path.exists(warm):  # The first run compiles the revision's bytecode.
            from .pacing import refuse_own_length

            self.select(task["row_index"], {}, None)
            with self.prepared():
                refuse_own_length(self._revision["suite"]["commands"][task["row_index"]])
                self.call()
            open(warm, "w").close()
        work(self, task)


def discover(revision: Message) -> Iterator[Benchmark]:
    yield _Commands(revision)


def _run(command: str) -> None:
    status = subprocess.call(command, shell=True)
    if status < 0 or status == _KILLED + 9:
        raise Failed(from_status(-status if status < 0 else 9, oom_kills()))
    if status:
        raise Failed({"cause": "exception", "message": f"exited with status {status}"})
