"""Command lines, as rows of one benchmark. Those that train are rows of a second one too."""

from __future__ import annotations

import functools
import os
import subprocess
from typing import Callable, Iterator

from ..channel import Message, read_message, write_message
from ..failures import Failed, from_status, oom_kills
from ..training import trial
from . import workplace
from .asv import Benchmark, timed
from .steps import StepRow

_KILLED = 128


class _Commands(Benchmark):
    works_in_children = True

    def __init__(self, revision: Message, commands: list[str]) -> None:
        self._revision, self._commands = revision, commands
        super().__init__(
            timed(
                "command.time_command",
                _run,
                "The command line that is its parameter, run by /bin/sh.",
                version="1",
                params=[commands],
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
                refuse_own_length(self._commands[task["row_index"]])
                self.call()
            open(warm, "w").close()
        work(self, task)


def discover(revision: Message) -> Iterator[Benchmark]:
    commands = revision["suite"]["commands"]
    trials = {
        x: _tried(revision, i, x) if trial.may_train() else {} for i, x in enumerate(commands)
    }
    if whole := [each for each in commands if not trials[each].get("is_endless")]:
        yield _Commands(revision, whole)
    if training := [each for each in commands if trial.has_a_step_row(trials[each])]:
        yield StepRow(
            "command.time_step",
            "An optimizer step of the command line that is its parameter.",
            [(functools.partial(_run_afresh, revision, x), trials[x]) for x in training],
            version="1",
            params=[training],
            param_names=["command"],
        )


def _tried(revision: Message, number: int, command: str) -> Message:
    def run() -> Message:
        _run_afresh(revision, command)
        return {"ended": True}

    notes = os.path.join(revision["notes"], f"command-{number}.json")
    if not os.path.exists(notes):
        write_message(notes, trial.tried_despite_failure(run, command, revision))
    return read_message(notes)


def _run_afresh(revision: Message, command: str) -> None:
    workplace.enter(revision)
    _run(command)


def _run(command: str) -> None:
    status = subprocess.call(command, shell=True)
    if status < 0 or status == _KILLED + 9:
        raise Failed(from_status(-status if status < 0 else 9, oom_kills()))
    if status:
        raise Failed({"cause": "exception", "message": f"exited with status {status}"})
