"""Find out whether a script or a command trains, and whether it is too long to be run whole."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import importlib.util
import math
import os
import time
from typing import Callable, Iterator

from ..channel import Message
from ..failures import Failed

FEWEST_STEPS = 10
"""Fewer are mostly warm-up."""

_TURN_SECONDS = 0.05
_LATE_TURNS = 10
_NEARLY_ALL = 0.9
_TRIES_FOR_A_TURN, _SECONDS_BETWEEN_TRIES = 500, 0.002
_RECENT_STEPS = 100
_SECONDS_IF_KNOWN = 5
_SHARE_OF_THE_TIMEOUT = 0.9
_MOST_STEPS_NOTED = 200_000
_SECONDS_TO_GIVE_UP = 5
_WHOLE, _ENDLESS = "whole", "endless"


def may_train() -> bool:
    return importlib.util.find_spec("torch") is not None


def tried(script: Callable[[], Message], name: str, revision: Message) -> Message:
    """Run it once. Returns its answer, the seconds of its `steps`, and whether it `is_endless`.

    The first revision to find out decides for all, so that they offer the same rows.
    """
    from .conductor import Conductor

    length = _note_of_length(name, revision)
    steps: list[float] = []
    with contextlib.closing(Conductor(script)) as conductor:
        deadline = conductor.started + revision["timeout"]
        latest = conductor.started + _SHARE_OF_THE_TIMEOUT * revision["timeout"]
        if conductor.reach_first_step(deadline, all_ranks=False):
            is_known = os.path.islink(length)
            patience = min(revision["patience"], _SECONDS_IF_KNOWN if is_known else math.inf)
            last_report = time.monotonic()
            enough = last_report + patience
            report: Message = {}
            while True:
                with contextlib.nullcontext() if _uses_one_core(report) else _alone(length):
                    reports = conductor.advance({"steps": _next_turn(steps)}, latest)
                if not reports:
                    break
                (report,), last_report = reports.values(), time.monotonic()
                steps += report["steps"][: max(_MOST_STEPS_NOTED - len(steps), 0)]
                is_long = last_report > enough and len(steps) >= FEWEST_STEPS
                if is_long and _decided(length, _ENDLESS) == _ENDLESS:
                    return {"steps": steps, "is_endless": True, "steps_go_on": True}
            if steps and not conductor.ends_by(latest) and _decided(length, _ENDLESS) == _ENDLESS:
                # It may have gone on to something else, such as a long evaluation.
                goes_on = latest - last_report < _LATE_TURNS * max(
                    _TURN_SECONDS, *steps[-_RECENT_STEPS:]
                )
                return {"steps": steps, "is_endless": True, "steps_go_on": goes_on}
            conductor.dismiss()
        answer = conductor.outcome(deadline + _SECONDS_TO_GIVE_UP)
    return {**(answer or {}), "steps": steps, "is_endless": _decided(length, _WHOLE) == _ENDLESS}


def tried_despite_failure(script: Callable[[], Message], name: str, revision: Message) -> Message:
    """Leave its failure for its rows to report. It may be from another revision's trial, though."""
    length = _note_of_length(name, revision)
    with open(f"{length}.lock", "w") as lock:
        for company in (fcntl.LOCK_SH, fcntl.LOCK_EX):
            fcntl.flock(lock, company)
            with contextlib.suppress(Failed):
                return tried(script, name, revision)
    return {"steps": [], "is_endless": os.path.islink(length) and os.readlink(length) == _ENDLESS}


def has_a_step_row(trial: Message) -> bool:
    return bool(trial.get("is_endless")) or len(trial.get("steps", ())) + 1 >= FEWEST_STEPS


def _uses_one_core(report: Message) -> bool:
    if not report or report["has_workers"]:
        return False
    is_busy = report["own_thread"] + report["queued"] > _NEARLY_ALL * sum(report["steps"])
    return bool(is_busy and report["own_thread"] > _NEARLY_ALL * report["all_threads"])


@contextlib.contextmanager
def _alone(length: str) -> Iterator[None]:
    """Take turns with other trials: two pools of threads on the same cores slow down tenfold."""
    with open(f"{length}.turn", "w") as lock:
        # The other may be in a long evaluation.
        for _ in range(_TRIES_FOR_A_TURN):
            time.sleep(_SECONDS_BETWEEN_TRIES)
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
        yield


def _next_turn(steps: list[float]) -> int:
    """At first each step is asked for alone, since those of an unfinished turn are not counted."""
    recent = steps[-_RECENT_STEPS:] or [1]
    fitting = int(_TURN_SECONDS * len(recent) / sum(recent))
    return max(1, min(fitting, len(steps) // FEWEST_STEPS))


def _note_of_length(name: str, revision: Message) -> str:
    return os.path.join(revision["common_notes"], hashlib.sha256(name.encode()).hexdigest())


def _decided(path: str, proposed: str) -> str:
    with contextlib.suppress(FileExistsError):
        os.symlink(proposed, path)
    return os.readlink(path)
