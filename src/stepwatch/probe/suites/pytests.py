"""Tests written for pytest-benchmark or pytest-codspeed, run by the environment's own pytest.

A round runs one test, and does its job at the moment that the test calls `benchmark`.
"""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import os
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Mapping

import pytest

from ..channel import Message
from ..failures import Failed
from . import workplace
from .asv import Benchmark, Skip, timed
from .pytest_plugin import OneTest, Session, Stragglers, dotted, is_benchmark
from .timing_loops import Clock, TimingLoop
from .written_tests import written_in

_ENOUGH = "the job is done"
_COLLECTED = "tests collected"
_NOT_A_TEST = "pytest does not collect it, so check its name and any condition around it"
_IGNORED = "a conftest.py or a plugin ignores its file"
_NOT_THE_USERS = ("-packages/", "/stepwatch_probe/", "/pytest_benchmark/plugin.py")


def discover(revision: Message, failed: dict[str, Message]) -> Iterator[Benchmark]:
    """A benchmark for every one that is written. Those that pytest will not run are skipped."""
    workplace.enter(revision)
    paths, folder = revision["suite"]["tests"], revision["cwd"]
    session = Session(paths, folder)
    session.run("--collect-only")
    lacking = _uncollected(session, paths)
    unseen = {file for name, file in lacking.items() if not _above(name, session.skips)}
    if unseen := unseen - session.files:
        second = Stragglers(paths, folder, unseen)
        second.run("--collect-only", f"--rootdir={session.root}")
        session.items += [each for each in second.items if each.path in unseen]
        session.files |= second.files
        session.skips.update(second.skips)
        session.failures.update(second.failures)
        lacking = _uncollected(session, paths)
    workplace.keep(revision, _COLLECTED)
    failed.update(session.failures)

    cases = _by_name(filter(is_benchmark, session.items))
    found: list[Benchmark] = [_Test(*each, revision, session.root) for each in cases.items()]
    for name, file in lacking.items():
        reason = _NOT_A_TEST if file in session.files else _IGNORED
        found.append(_LeftOut(name, _above(name, session.skips) or reason))
    return iter(found)


def discover_chosen(revision: Message, failed: dict[str, Message]) -> Iterator[Benchmark]:
    """A benchmark for each of the ordinary tests that were chosen, which times the whole test."""
    workplace.enter(revision)
    nodes, top = revision["suite"]["chosen_tests"], revision["checkout"]["top"]
    files = {os.path.join(top, node.partition("::")[0]) for node in nodes}
    session = Session(sorted(files), revision["cwd"], is_ordinary=True)
    session.run("--collect-only", f"--rootdir={top}")
    workplace.keep(revision, _COLLECTED)
    failed.update(session.failures)
    cases = _by_name(each for each in session.items if each.nodeid in nodes)
    return iter([_Test(*each, revision, top, is_ordinary=True) for each in cases.items()])


def _by_name(items: Iterable[Any]) -> dict[str, list[Any]]:
    cases: dict[str, list[Any]] = {}
    for item in items:
        cases.setdefault(dotted(item.nodeid), []).append(item)
    return cases


def _uncollected(session: Session, paths: list[str]) -> dict[str, Path]:
    """The file of each written benchmark of which pytest made neither a test nor a failure."""
    collected = {(item.path, dotted(item.nodeid.partition("::")[2])) for item in session.items}
    inherited = {
        (item.function.__module__.rpartition(".")[2], item.function.__qualname__)
        for item in session.items
        if getattr(item, "cls", None) and item.originalname not in vars(item.cls)
    }
    files = {
        dotted(f"{os.path.relpath(file, session.root or os.curdir)}::{test}"): file
        for file, test in written_in(paths, session.function_patterns)
        if (file, test) not in collected and (file.stem, test) not in inherited
    }
    return {name: file for name, file in files.items() if not _above(name, session.failures)}


def _above(name: str, by_module: Mapping[str, Any]) -> Any:
    """The entry of a folder, module or class that holds this benchmark."""
    return next((x for key, x in by_module.items() if not key or name.startswith(f"{key}.")), None)


class _LeftOut(Benchmark):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(timed(name, print, ""))
        self._reason = reason

    def host(self, task: Message, work: Callable[[Benchmark, Message], None]) -> None:
        raise Skip(self._reason)


class _Test(Benchmark):
    def __init__(
        self, name: str, items: list[Any], revision: Message, root: str, is_ordinary: bool = False
    ) -> None:
        self._revision, self._root, self._is_ordinary = revision, root, is_ordinary
        self._nodes = [(item.nodeid, str(item.path)) for item in items]
        cases = [item.callspec.id for item in items if hasattr(item, "callspec")]
        params = {"params": [cases], "param_names": ["case"]} if cases else {}
        code, clocks = _source(items[0]), sorted({str(Clock.of(item)) for item in items})
        version = hashlib.sha256("".join([code, *clocks]).encode()).hexdigest()
        super().__init__(timed(name, print, code, version=version, **params))

    def describe(self) -> Message:
        return {**super().describe(), "is_ordinary_test": self._is_ordinary}

    def host(self, task: Message, work: Callable[[Benchmark, Message], None]) -> None:
        def job(target: Benchmark) -> None:
            work(target, {**task, "row_index": 0})
            if task["job"] != "sample":  # The test's checks count on calls in this process.
                pytest.skip(_ENOUGH)

        node, file = self._nodes[task["row_index"]]
        loop = TimingLoop(self.name, job)
        session = OneTest(file, task["folder"], node, loop, self._is_ordinary)
        workplace.enter(self._revision, _COLLECTED)
        session.run(f"--rootdir={self._root}")
        for failure in session.failures.values():
            raise Failed(failure)
        reason = next(iter(session.skips.values()), loop.why_untimed)
        if reason not in ("", _ENOUGH):
            raise Skip(reason)


def _source(item: Any) -> str:
    """The test with the user's fixtures, as asv takes a benchmark with its setup."""
    definitions = (each[-1] for each in item._fixtureinfo.name2fixturedefs.values())
    sources = []
    for function in (item.function, *(each.func for each in definitions)):
        with contextlib.suppress(OSError, TypeError):
            file = inspect.getsourcefile(inspect.unwrap(function)) or ""
            if not any(part in file for part in _NOT_THE_USERS):
                sources.append(inspect.getsource(function))
    return "\n".join(sources)
