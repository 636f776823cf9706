"""The parent: pays for the `preload` imports once, and forks a child for each revision."""

from __future__ import annotations

import contextlib
import gc
import os
from typing import Sequence

from . import failures, processes
from .channel import Channel, Message
from .preloading import preloaded
from .revision import serve_revision
from .serving import serve_children


def serve_revisions(descriptor: int, preload: Sequence[str]) -> None:
    channel = Channel(descriptor)
    processes.adopt_orphans()
    with contextlib.suppress(ConnectionError):
        channel.send(_preload(preload))
    serve_children(channel, serve_revision)
    os._exit(0)  # Unloading torch in good order takes half a second.


def _preload(modules: Sequence[str]) -> Message:
    for module in modules:
        try:
            preloaded.load(module)
        except BaseException as error:
            return {"module": module, "failure": failures.from_exception(error, "import")}
    preloaded.hide()
    gc.collect()  # Or a full collection that is nearly due would be paid in every fork.
    return {}
