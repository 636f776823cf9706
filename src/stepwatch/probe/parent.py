"""The parent: pays for the `preload` imports once, and forks a child for each revision."""

from __future__ import annotations

import functools
import gc
import importlib
import os
from typing import Sequence

from . import failures, processes
from .channel import Channel, Message
from .revision import serve_rounds


def serve_revisions(descriptor: int, preload: Sequence[str]) -> None:
    channel = Channel(descriptor)
    processes.adopt_orphans()
    try:
        channel.send(_preload(preload))
        _serve(channel)
    except ConnectionError:
        pass
    finally:
        processes.end_children()
    os._exit(0)  # Unloading torch in good order takes half a second.


def _preload(modules: Sequence[str]) -> Message:
    for module in modules:
        try:
            importlib.import_module(module)
        except BaseException as error:
            return {"module": module, "failure": failures.from_exception(error, "import")}
    # The collector would write to every preloaded object, and so copy its page in each fork.
    gc.freeze()
    return {}


def _serve(channel: Channel) -> None:
    preloaded = processes.children()
    oom_kills_at_start: dict[int, int] = {}
    try:
        for request in iter(channel.receive, None):
            if "close" in request:
                status = processes.end(request["close"])
                before = oom_kills_at_start.pop(request["close"])
                processes.end_children(spared=preloaded | oom_kills_at_start.keys())
                channel.send(failures.from_status(status, before))
            else:
                pid = _open(channel, request)
                oom_kills_at_start[pid] = failures.oom_kills()
                channel.send({"pid": pid})
    finally:
        for pid in oom_kills_at_start:
            processes.end(pid)


def _open(channel: Channel, request: Message) -> int:
    descriptor = channel.descriptors.pop()
    with open(request["output"], "ab") as output:
        work = functools.partial(_become_revision, descriptor, request)
        pid = processes.fork(work, output.fileno())
    os.close(descriptor)
    return pid


def _become_revision(descriptor: int, request: Message) -> None:
    serve_rounds(Channel(descriptor), request["revision"], request["load"])
