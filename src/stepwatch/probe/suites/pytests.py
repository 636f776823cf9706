"""Tests written for pytest-benchmark or pytest-codspeed, run by the environment's own pytest.

A round runs one test, and does its job at the moment that the test calls `benchmark`.
"""

from __future__ import annotations

import contextlib
import hashlib
import inspect
from typing import Any, Callable, Iterator

import pytest

from ..channel import Message
from ..failures import Failed
from . import workplace
from .asv import Benchmark, Skip, timed
from .benchmark_fixture import BenchmarkFixture
from .pytest_plugin import Session, dotted

_ENOUGH = "the job is done"
_COLLECTED = "tests collected"


def discover(revision: Message, failed: dict[str, Message]) -> Iterator[Benchmark]:
    workplace.enter(revision)
    session = Session(revision["suite"]["tests"])
    session.run(revision["cwd"], "--collect-only")
    workplace.keep(revision, _COLLECTED)
    failed.update(session.failures)
    cases: dict[str, list[Any]] = {}
    for item in session.items:
        cases.setdefault(dotted(item.nodeid), []).append(item)
    return (_Test(name, items, revision, session.root) for name, items in cases.items())


class _Test(Benchmark):
    def __init__(self, name: str, items: list[Any], revision: Message, root: str) -> None:
        self._revision, self._root = revision, root
        self._nodes = [(item.nodeid, str(item.path)) for item in items]
        cases = [item.callspec.id for item in items if hasattr(item, "callspec")]
        params = {"params": [cases], "param_names": ["case"]} if cases else {}
        code = _source(items[0])
        version = hashlib.sha256(code.encode()).hexdigest()
        super().__init__(timed(name, print, code, version=version, **params))

    def host(self, task: Message, work: Callable[[Benchmark, Message], None]) -> None:
        def job(target: Benchmark) -> None:
            work(target, {**task, "row_index": 0})
            if task["job"] != "sample":  # The test's checks count on calls in this process.
                pytest.skip(_ENOUGH)

        node, file = self._nodes[task["row_index"]]
        fixture = BenchmarkFixture(self.name, job)
        session = Session([file], node, fixture)
        workplace.enter(self._revision, _COLLECTED)
        session.run(task["folder"], f"--rootdir={self._root}")
        for failure in session.failures.values():
            raise Failed(failure)
        if session.skipped != _ENOUGH and (session.skipped or not fixture.was_used):
            raise Skip(session.skipped or "the test does not call `benchmark`")


def _source(item: Any) -> str:
    """The test with the user's fixtures, as asv takes a benchmark with its setup."""
    definitions = (each[-1] for each in item._fixtureinfo.name2fixturedefs.values())
    sources = []
    for function in (item.function, *(each.func for each in definitions)):
        with contextlib.suppress(OSError, TypeError):
            file = inspect.getsourcefile(inspect.unwrap(function)) or ""
            if not any(part in file for part in ("-packages/", "/stepwatch_probe/")):
                sources.append(inspect.getsource(function))
    return "\n".join(sources)
