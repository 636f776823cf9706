"""A worker: starts one round of its revision at a time, and ends all that the round leaves."""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import time
from typing import Callable

from . import failures, processes, tasks
from .channel import Channel, Message, read_message

_OUTPUT_BYTES = 16384
_COUNTING_SLOWDOWN = 3  # The profiler's cost, for which a benchmark's timeout does not allow.


class Worker:
    def __init__(self, channel: Channel, perform: Callable[[Message], None]) -> None:
        self._channel = channel
        self._perform = perform

    def serve(self) -> None:
        for task in iter(self._channel.receive, None):
            if "sharing" in task:
                task["sharing"]["descriptor"] = self._channel.descriptors.pop()
            reply = self._run(task)
            processes.end_children()
            self._channel.send(reply)

    def _run(self, task: Message) -> Message:
        oom_kills = failures.oom_kills()
        reader, writer = os.pipe()
        pid = processes.fork(lambda: self._run_round(task, reader), writer)
        os.close(writer)
        if "sharing" in task:
            os.close(task["sharing"]["descriptor"])
        result_file = os.path.join(task["folder"], tasks.RESULT)
        monitor = _ProcessMonitor(pid, reader, self._channel)
        status = monitor.wait(task["timeout"])
        if status is None and os.path.exists(result_file):
            status = monitor.wait(task["timeout"] * _COUNTING_SLOWDOWN if task.get("count") else 1)
        output = monitor.finish()

        reply = read_message(os.path.join(task["folder"], tasks.COUNTERS))
        result = read_message(result_file)
        if not result and status is None:
            message = f"took longer than its timeout of {task['timeout']:g} s"
            result = {"failure": {"cause": "timeout", "message": message}}
        elif not result and status is not None:
            result = {"failure": failures.from_status(status, oom_kills)}
        elif result.get("counts") and not reply:
            ending = {} if status is None else failures.from_status(status, oom_kills)
            reply = {"uncounted": ending.get("message", "it took too long")}
        if result.get("skipped") == "":
            # asv_runner only prints why a setup skipped.
            reason = re.search(r"^asv: skipped: \w+\(['\"](.*)['\"]\)", output, re.MULTILINE)
            result["skipped"] = reason[1] if reason else "marked as skipped"
        if "failure" in result:
            result["failure"]["output"] = output + result["failure"].get("output", "")
        return {
            **result,
            **({} if "failure" in result else reply),
            "counters": {**result.get("counters", {}), **reply.get("counters", {})},
            "imported": reply.get("imported") or result.get("imported"),
        }

    def _run_round(self, task: Message, reader: int) -> None:
        os.close(reader)
        # A group, and no session: if the worker dies, the kernel hangs up on a stopped group.
        os.setpgid(0, 0)
        processes.die_with_parent()
        processes.volunteer_for_oom_kill()
        self._perform(task)


class _ProcessMonitor:
    """Waits for a process, keeping the end of its output. A daemon may hold the pipe for ever."""

    def __init__(self, pid: int, pipe: int, channel: Channel) -> None:
        self._pid = pid
        self._pipe = pipe
        self._channel = channel
        self._pipe_open = True
        self._ended = False
        self._output = b""

    def wait(self, seconds: float) -> int | None:
        """The process's status, or None if it is still running after `seconds`."""
        deadline = time.monotonic() + seconds
        pause = 0.0005
        while time.monotonic() < deadline:
            if self._pipe_open:
                self._listen(0.1)
            else:
                # The pipe closes just before the process ends, unless the benchmark closed it.
                self._listen(pause)
                pause = min(0.1, pause * 1.3)
            ended, status = os.waitpid(self._pid, os.WNOHANG)
            if ended:
                self._ended = True
                return status
        return None

    def finish(self) -> str:
        if self._ended:
            with contextlib.suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
        else:
            processes.end(self._pid)
        self._listen(0)
        os.close(self._pipe)
        return self._output.decode(errors="replace")

    def _listen(self, seconds: float) -> None:
        sources = [self._channel.socket.fileno(), *([self._pipe] if self._pipe_open else [])]
        ready = select.select(sources, [], [], seconds)[0]
        if self._pipe in ready:
            chunk = os.read(self._pipe, 1 << 16)
            self._pipe_open = bool(chunk)
            self._output = (self._output + chunk)[-_OUTPUT_BYTES:]
        if sources[0] in ready:  # The controlling process has gone.
            if not self._ended:
                processes.end(self._pid)
            processes.end_children()
            os._exit(1)
