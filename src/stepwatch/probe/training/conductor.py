"""Start a training script, and let all its ranks go on by some steps at a time."""

from __future__ import annotations

import contextlib
import math
import os
import select
import shutil
import socket
import tempfile
import time
from typing import Callable

from .. import forking, processes
from ..channel import Channel, Message
from . import joining
from .stepping import address_in

_LISTENING_SECONDS = 0.02
_SECONDS_FOR_LATE_RANKS = 10


class Conductor:
    """The script runs in a copy of this process. All that it starts ends with `close`."""

    def __init__(self, script: Callable[[], Message]) -> None:
        self._folder = tempfile.mkdtemp()
        self._listener = socket.socket(socket.AF_UNIX)
        with address_in(self._folder) as address:
            self._listener.bind(address)
        self._listener.listen()
        self._ranks: dict[int, Channel] = {}
        self.pids: dict[int, int] = {}
        """Of each rank."""
        self._earlier_children = processes.children()

        def followed() -> Message:
            self._listener.close()
            os.environ[joining.VARIABLE] = self._folder
            joining.join()
            return script()

        self.started = time.monotonic()
        self._copy = forking.Copy(followed)

    def reach_first_step(self, deadline: float = math.inf, *, all_ranks: bool = True) -> bool:
        """False if the script ended without one, or the `time.monotonic` deadline came first."""
        wanted = 1
        while len(self._ranks) < wanted and self._await(self._listener, deadline):
            channel = Channel(self._listener.accept()[0].detach())
            if hello := channel.receive():
                self._ranks[hello["rank"]], self.pids[hello["rank"]] = channel, hello["pid"]
                wanted = hello["ranks"] if all_ranks else 1
                deadline = min(deadline, time.monotonic() + _SECONDS_FOR_LATE_RANKS)
        return bool(self._ranks)

    def advance(self, request: Message, deadline: float = math.inf) -> dict[int, Message] | None:
        """Each rank's report of the `steps` that were asked for. None if they did not all come."""
        reports = {}
        with contextlib.suppress(ConnectionError):
            for channel in self._ranks.values():
                channel.send(request if len(self._ranks) == 1 else {**request, "core": None})
            for rank, channel in self._ranks.items():
                if not (self._await(channel.socket, deadline) and (report := channel.receive())):
                    return None
                reports[rank] = report
            return reports
        return None

    def dismiss(self) -> None:
        """Let it run to its end, also if it is in mid-turn."""
        for channel in self._ranks.values():
            with contextlib.suppress(ConnectionError):
                channel.send({"steps": 0})

    def ends_by(self, deadline: float) -> bool:
        self._await(None, deadline)
        return self._copy.has_ended()

    def outcome(self, deadline: float) -> Message | None:
        """What the script returns, or None if it outlasts the deadline. Its failure is raised."""
        return self._copy.answer() if self.ends_by(deadline) else None

    def close(self) -> None:
        self._copy.end()
        processes.end_children(spared=self._earlier_children)
        for each in (self._listener, *(channel.socket for channel in self._ranks.values())):
            each.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _await(self, source: socket.socket | None, deadline: float) -> bool:
        """Whether it has something to read. Other processes that step are left to themselves."""
        sources = [each for each in {source, self._listener} if each]
        while not self._copy.has_ended() and time.monotonic() < deadline:
            ready = select.select(sources, [], [], _LISTENING_SECONDS)[0]
            if source in ready:
                return True
            if ready:
                stranger = Channel(self._listener.accept()[0].detach())
                with contextlib.suppress(ConnectionError), stranger.socket:
                    stranger.receive()
                    stranger.send({"steps": 0})
        return False
