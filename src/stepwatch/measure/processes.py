"""The controlling side of the probe's processes: the parent, its revisions and their workers."""

import json
import os
import selectors
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from stepwatch.config import asv_api
from stepwatch.errors import CannotMeasureError, UsageError
from stepwatch.measure.deadline import Budget
from stepwatch.sources.commands import end_of, inherited_variables
from stepwatch.sources.environments.interpreters import Interpreter

Message = dict[str, Any]
Watch = Callable[[], None]
"""Called every few milliseconds while a reply is awaited."""

PROBE = "stepwatch_probe"
PROBE_FOLDER = Path(__file__).parent.parent / "probe"
_SHUTDOWN_SECONDS = 10
_OUTPUT_BYTES = 1 << 20
_CHECKING_SECONDS = 0.05
_WATCHING_SECONDS = 0.003


def link_probe(parent: Path, python: Interpreter) -> Path:
    """A folder that gives an environment the probe, and the packages that it lacks for it."""
    has = python.lock.packages.keys()
    lent = [
        x for x in asv_api.runner_packages() if x.name != "asv_runner" or "asv-runner" not in has
    ]
    if "pytest" in has and not has & {"pytest-benchmark", "pytest-codspeed"}:
        lent.append(Path(str(distribution("pytest-benchmark").locate_file("pytest_benchmark"))))
    folder = parent / "-".join(["probe", *(package.name for package in lent)])
    if not folder.exists():
        folder.mkdir()
        (folder / PROBE).symlink_to(PROBE_FOLDER)
        for package in lent:
            (folder / package.name).symlink_to(package)
    return folder


def readable(sources: Sequence[Any], seconds: float) -> list[Any]:
    # `select` itself fails on high descriptors, and a dozen revisions have many.
    with selectors.PollSelector() as selector:
        for source in sources:
            selector.register(source, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select(seconds)]


class Connection:
    """A socket of JSON lines. Raises OSError when the other side is gone or too slow."""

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

    def fileno(self) -> int:
        return self._socket.fileno()

    def wait(
        self, timeout: float, output: Path, budget: Budget, watch: Watch | None = None
    ) -> Message:
        """Wait for a reply, trimming `output` meanwhile so that it cannot fill the disk."""
        deadline = time.monotonic() + timeout
        while not readable([self], _WATCHING_SECONDS if watch else _CHECKING_SECONDS):
            if watch:
                watch()
            _trim(output)
            budget.check()
            if time.monotonic() > deadline:
                raise TimeoutError
        return self.receive(_SHUTDOWN_SECONDS)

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
        budget: Budget,
    ) -> None:
        self._connection = Connection()
        self._output = output
        descriptor = self._connection.far_end.fileno()
        with output.open("ab") as file:
            self._process = subprocess.Popen(
                [python, "-m", PROBE, "parent", str(descriptor), *preload],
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
            with self._answering():
                greeting = self._connection.wait(timeout, output, budget)
            if greeting:
                raise UsageError(
                    f"`preload` names {greeting['module']}, which {python} cannot import "
                    f"({greeting['failure']['message']}). List only installed dependencies."
                )
        except BaseException:
            self._process.kill()  # It may be deep in an import, and has no children to end.
            self.close()
            raise

    def ask(self, request: Message, descriptors: Sequence[int] = ()) -> Message:
        with suppress(OSError):  # If it has died, `receive` fails.
            self._connection.send(request, descriptors)
        with self._answering():
            return self._connection.receive(None)

    @contextmanager
    def _answering(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            raise CannotMeasureError(
                "The process that holds the `preload` imports stopped answering. Check `preload` "
                f"and the free memory, then run again to resume.\n{tail(self._output)}".strip()
            ) from None

    def close(self) -> None:
        self._connection.close()
        try:
            self._process.wait(_SHUTDOWN_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


class Child:
    """A revision's process, or a worker of one.

    If it dies, the reply is a failure with its cause, and `alive` is false.
    """

    def __init__(self, parent: "Parent | Child", request: Message, output: Path) -> None:
        self._parent = parent
        self.output = output
        self._connection = Connection()
        self._asking = threading.Lock()
        request = {**request, "output": str(output)}
        self.pid: int = parent.ask(request, [self._connection.far_end.fileno()]).get("pid", 0)
        self._connection.far_end.close()
        self.alive = True

    def fileno(self) -> int:
        return self._connection.fileno()

    def ask(self, request: Message, descriptors: Sequence[int] = ()) -> Message:
        """Ask it to start or end a child of its own. The answer is empty if it has died."""
        with self._asking:
            try:
                self._connection.send(request, descriptors)
                return self._connection.receive(None)
            except OSError:
                return {}

    def has_died(self) -> bool:
        """Whether it has died. Valid only between requests."""
        return not self.alive or bool(readable([self], 0))

    def send(self, task: Message, descriptors: Sequence[int] = ()) -> None:
        _trim(self.output)
        with suppress(OSError):  # If it has died, `receive` fails.
            self._connection.send(task, descriptors)

    def receive(self, timeout: float, budget: Budget, watch: Watch | None = None) -> Message:
        try:
            return self._connection.wait(timeout, self.output, budget, watch)
        except OSError as error:
            failure = self.close() or {"cause": "signal", "message": "its revision's process died"}
            if isinstance(error, TimeoutError):
                failure = {"cause": "timeout", "message": f"gave no answer in {timeout:g} s"}
            return {"failure": {**failure, "output": tail(self.output)}}

    def close(self) -> Message:
        """End the process, and return how it ended."""
        if not self.alive:
            return {}
        self.alive = False
        try:
            return self._parent.ask({"close": self.pid}) if self.pid else {}
        finally:
            self._connection.close()

    def abandon(self) -> None:
        """Close the connection without asking the parent, which is safe in mid-request."""
        self.alive = False
        self._connection.close()


def _variables(python: Path, probe_folder: Path, own: Mapping[str, str]) -> dict[str, str]:
    # One hash seed for all, or sets would order differently and call counts with them.
    variables = {"PYTHONHASHSEED": "0", **inherited_variables(), **own}
    asked = own.get("PYTHONPATH") or variables.pop("ASV_PYTHONPATH", None)
    return variables | {
        "PATH": os.pathsep.join([str(python.parent), variables.get("PATH", os.defpath)]),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(probe_folder), asked])),
    }


def _trim(path: Path) -> None:
    """Cut a long output file to its tail. Its writers append, so they go on from there."""
    if path.stat().st_size > _OUTPUT_BYTES:
        path.write_bytes(tail(path).encode())


def tail(path: Path) -> str:
    with path.open("rb") as file:
        return end_of(file)
