"""Take an observer along into each Python process that a benchmark starts, by any method."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
from typing import Any

_VARIABLE = "STEPWATCH_PROFILING"
_ALIVE = ".alive"
_STARTUP = os.path.join(os.path.dirname(__file__), "startup")


class Observer:
    """Each process has one. They meet through files in the task's folder."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings

    def enter_child(self) -> None:
        """Runs in a new process, before its own code."""
        raise NotImplementedError

    def path(self, name: str) -> str:
        return os.path.join(self.settings["folder"], name)

    def files(self, suffix: str) -> list[str]:
        names = sorted(os.listdir(self.settings["folder"]))
        return [self.path(name) for name in names if name.endswith(suffix)]

    def touch(self, name: str) -> None:
        open(self.path(name), "w").close()

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.remove(self.path(name))

    def children(self) -> list[int]:
        """The descendants that have joined, and are still there."""
        found = []
        for file in self.files(_ALIVE):
            with contextlib.suppress(OSError):
                pid = int(os.path.basename(file)[: -len(_ALIVE)])
                os.kill(pid, 0)
                found.append(pid)
        return found

    def leave(self, pid: int) -> None:
        self.remove(f"{pid}{_ALIVE}")


def lead(observer: Observer) -> None:
    kind = type(observer)
    os.environ[_VARIABLE] = json.dumps([kind.__module__, kind.__name__, observer.settings])
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, os.environ["PYTHONPATH"]])
    os.register_at_fork(after_in_child=lambda: _enter(observer))


def stop_leading() -> None:
    """New interpreters no longer join. Forks still do, so their observer must let them be."""
    if os.environ.pop(_VARIABLE, None):
        paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        os.environ["PYTHONPATH"] = os.pathsep.join(each for each in paths if each != _STARTUP)


def join() -> None:
    if _VARIABLE in os.environ:
        module, name, settings = json.loads(os.environ[_VARIABLE])
        observer = getattr(importlib.import_module(module), name)(settings)
        os.register_at_fork(after_in_child=lambda: _enter(observer))
        _enter(observer)


def _enter(observer: Observer) -> None:
    with contextlib.suppress(OSError):  # It may have outlived the task, or lack the rights.
        observer.enter_child()
        observer.touch(f"{os.getpid()}{_ALIVE}")
