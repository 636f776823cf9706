"""The controlling side of the probe's parent and revision processes."""

import json
import os
import select
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from stepwatch.config import asv_api
from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.model import OUTPUT_LIMIT
from stepwatch.sources.commands import inherited_variables

Message = dict[str, Any]

_PROBE = "stepwatch_probe"
_SHUTDOWN_SECONDS = 10
_OUTPUT_BYTES = 1 << 20
_TRIMMING_SECONDS = 0.1


def link_probe(folder: Path) -> Path:
    """A folder that gives any environment the probe and asv_runner, with nothing installed."""
    folder.mkdir()
    (folder / _PROBE).symlink_to(Path(__file__).parent.parent / "probe")
    for package in asv_api.runner_packages():
        (folder / package.name).symlink_to(package)
    return folder


class _Connection:
    """Raises OSError when the other side is gone or too slow."""

    def __init__(self) -> None:
        self._socket, self.far_end = socket.socketpair()
        self._replies = self._socket.makefile("rb")

    def send(self, message: Message, descriptors: Sequence[int] = ()) -> None:
        data = json.dumps(message).encode() + b"\n"
        sent = socket.send_fds(self._socket, [data], descriptors) if descriptors else 0
        if sent < len(data):
            self._socket.sendall(data[sent:])

    def receive(self, timeout: float | None) -> Message:
        self._socket.settimeout(timeout)
        line = self._replies.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError
        reply: Message = json.loads(line)
        return reply

    def greeting(self, timeout: float, output: Path) -> Message:
        """An import that prints without end must not fill the disk meanwhile."""
        deadline = time.monotonic() + timeout
        while not select.select([self._socket], [], [], _TRIMMING_SECONDS)[0]:
            _trim(output)
            if time.monotonic() > deadline:
                raise TimeoutError
        return self.receive(timeout)

    def close(self) -> None:
        for each in (self._replies, self._socket, self.far_end):
            each.close()


class Parent:
    """One interpreter that holds the `preload` imports. It ends all below it when we hang up."""

    def __init__(
        self,
        python: Path,
        preload: Sequence[str],
        variables: Mapping[str, str],
        probe_folder: Path,
        output: Path,
        timeout: float,
    ) -> None:
        self._connection = _Connection()
        self._output = output
        descriptor = self._connection.far_end.fileno()
        with output.open("ab") as file:
            self._process = subprocess.Popen(
                [python, "-m", _PROBE, "parent", str(descriptor), *preload],
                cwd=probe_folder,
                env=_variables(python, probe_folder, variables),
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                pass_fds=[descriptor],
                start_new_session=True,
            )
        self._connection.far_end.close()
        try:
            greeting = self._receive(timeout)
            if greeting:
                raise UsageError(
                    f"`preload` names {greeting['module']}, which {python} cannot import "
                    f"({greeting['failure']['message']}). List only installed dependencies."
                )
        except BaseException:
            self.close()
            raise

    def ask(self, request: Message, descriptors: Sequence[int] = ()) -> Message:
        with suppress(OSError):  # Receiving will tell.
            self._connection.send(request, descriptors)
        return self._receive(None)

    def _receive(self, timeout: float | None) -> Message:
        try:
            if timeout is None:
                return self._connection.receive(None)
            return self._connection.greeting(timeout, self._output)
        except OSError:
            raise CannotMeasureError(
                "The process that holds the `preload` imports stopped answering. Check `preload` "
                f"and the free memory, then run again to resume.\n{_tail(self._output)}".strip()
            ) from None

    def close(self) -> None:
        self._connection.close()
        try:
            self._process.wait(_SHUTDOWN_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


class RevisionProcess:
    """If it dies, the reply is a failure with its cause, and `alive` is false."""

    def __init__(self, parent: Parent, revision: Message, output: Path, *, load: bool) -> None:
        self._parent = parent
        self._output = output
        self._connection = _Connection()
        request = {"revision": revision, "output": str(output), "load": load}
        self._pid = parent.ask(request, [self._connection.far_end.fileno()])["pid"]
        self._connection.far_end.close()
        self.alive = True

    def greeting(self, timeout: float) -> Message:
        reply = self._receive(timeout, importing=True)
        return {"failures": {"": reply["failure"]}} if "failure" in reply else reply

    def perform(self, task: Message, patience: float) -> Message:
        _trim(self._output)
        with suppress(OSError):
            self._connection.send(task)
        return self._receive(patience)

    def _receive(self, timeout: float, *, importing: bool = False) -> Message:
        try:
            if importing:
                return self._connection.greeting(timeout, self._output)
            return self._connection.receive(timeout)
        except OSError as error:
            failure = self.close()
            if isinstance(error, TimeoutError):
                failure = {"cause": "timeout", "message": f"gave no answer in {timeout:g} s"}
            return {"failure": {**failure, "output": _tail(self._output)}}

    def close(self) -> Message:
        if not self.alive:
            return {}
        self.alive = False
        try:
            return self._parent.ask({"close": self._pid})
        finally:
            self._connection.close()

    def abandon(self) -> None:
        """Hang up without a word, which is safe in the middle of a request."""
        self.alive = False
        self._connection.close()


def _variables(python: Path, probe_folder: Path, own: Mapping[str, str]) -> dict[str, str]:
    # One hash seed for all, or sets would order differently and call counts with them.
    variables = {"PYTHONHASHSEED": "0", **inherited_variables(), **own}
    asked = own.get("PYTHONPATH") or variables.pop("ASV_PYTHONPATH", None)
    return variables | {
        "PATH": os.pathsep.join([str(python.parent), variables.get("PATH", os.defpath)]),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(probe_folder), asked])),
        "ASV_ENV_DIR": str(python.parent.parent),
    }


def _trim(path: Path) -> None:
    """Keep the end. Its writers append, so they go on from there."""
    if path.stat().st_size > _OUTPUT_BYTES:
        path.write_bytes(_tail(path).encode())


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - OUTPUT_LIMIT))
        return file.read().decode(errors="replace")
