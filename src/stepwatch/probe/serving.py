"""Fork children when the controlling process asks, and end them with all that they started."""

from __future__ import annotations

import functools
import os
from typing import Callable

from . import failures, processes
from .channel import Channel, Message

Child = Callable[[Channel, Message], None]
"""A child's main function. It gets its own channel and the request that it was forked for."""


def serve_children(channel: Channel, child: Child) -> None:
    started_by_imports = processes.children()
    oom_kills_at_start: dict[int, int] = {}
    try:
        for request in iter(channel.receive, None):
            if "close" in request:
                status = processes.end(request["close"])
                before = oom_kills_at_start.pop(request["close"])
                processes.end_children(spared=started_by_imports | oom_kills_at_start.keys())
                channel.send(failures.from_status(status, before))
            else:
                pid = _open(channel.descriptors.pop(), request, child)
                oom_kills_at_start[pid] = failures.oom_kills()
                channel.send({"pid": pid})
    except ConnectionError:
        pass
    finally:
        for pid in oom_kills_at_start:
            processes.end(pid)
        processes.end_children()


def _open(descriptor: int, request: Message, child: Child) -> int:
    with open(request["output"], "ab") as output:
        work = functools.partial(_run_child, child, descriptor, request)
        pid = processes.fork(work, output.fileno())
    os.close(descriptor)
    return pid


def _run_child(child: Child, descriptor: int, request: Message) -> None:
    os.setsid()
    processes.adopt_orphans()
    child(Channel(descriptor), request)
