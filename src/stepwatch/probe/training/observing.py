"""Instruments that watch one turn from inside a rank. A timed turn has none."""

from __future__ import annotations

import contextlib
import sys
from collections import Counter
from time import thread_time
from typing import Iterator

from ..channel import Message
from ..counters import call_counter
from ..footprints.naming import ProjectFiles, function_of
from ..profiling.operators import profiled_operators
from ..proof import imported_files
from . import waits


@contextlib.contextmanager
def footprint(request: Message, report: Message) -> Iterator[None]:
    """It is partial, since what ran before these steps may decide how long they take."""
    with call_counter() as profile:
        yield
    project = ProjectFiles(request["places"])
    functions: dict[str, Counter[str]] = {}
    for entry in profile.getstats():
        if not isinstance(entry.code, str) and (file := project.name_of(entry.code.co_filename)):
            functions.setdefault(file, Counter())[function_of(entry.code)] += entry.callcount
    imported = {project.name_of(file) for _, file in imported_files()} - {""}
    report["footprint"] = {"functions": functions, "imported": sorted(imported), "partial": True}


@contextlib.contextmanager
def own_work(request: Message, report: Message) -> Iterator[None]:
    """The seconds that this rank did not spend waiting for the others, or for a core."""
    torch, for_others = sys.modules["torch"], waits.Total(waits.blocked_seconds)
    for_others.include(torch.autograd, "backward")  # It waits for their gradients.
    for_others.include(torch.distributed.Work, "wait")
    for_others.include(torch.distributed, "_broadcast_coalesced")
    start = thread_time() + waits.blocked_seconds()
    yield
    report["own_work"] = thread_time() + waits.blocked_seconds() - start - for_others.seconds


@contextlib.contextmanager
def operators(request: Message, report: Message) -> Iterator[None]:
    with profiled_operators() as report["operators"]:
        yield


INSTRUMENTS = {"footprint": footprint, "own_work": own_work, "operators": operators}
