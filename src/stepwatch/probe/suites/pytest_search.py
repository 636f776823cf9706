"""Run a project's ordinary tests once each, to see which of them spend time in some functions."""

from __future__ import annotations

import contextlib
import cProfile
import inspect
import re
import signal
import time
from collections import Counter
from typing import Any, Callable, Generator, Iterator

import pytest

from .. import counters, failures
from ..channel import Message, write_message
from ..footprints.naming import ProjectFiles, function_of, places_of
from . import workplace
from .pytest_plugin import Session, intercept, is_benchmark

_LONGEST_TEST = 10.0
_SHARE_OF_A_FILE = 0.25
_GOOD_SHARE, _ENOUGH_GOOD_TESTS = 0.5, 4


def search(task: Message) -> None:
    """Try the task's `files` in order, or only its `nodes` in them, until its `seconds` are over.

    A file is given as a list: of its path, or of the single tests that the user has named in it.
    What was seen so far is kept in the file `report`, since any test may end the process.
    """
    revision, end = task["revision"], time.monotonic() + task["seconds"]
    found = _Found(task)
    for targets, depth in zip(task["files"], task["depths"]):
        if found.is_enough or time.monotonic() > end:
            break
        found.begin(file := targets[0].partition("::")[0])
        workplace.enter(revision)
        is_last = targets is task["files"][-1] or task["nodes"]
        share = task["seconds"] * (1 if is_last else _SHARE_OF_A_FILE)
        session = _Trial(targets, depth, task, found, min(end, time.monotonic() + share))
        session.run(f"--rootdir={revision['checkout']['top']}")
        if session.failures and not session.items:
            found.report["unimportable"][file] = next(iter(session.failures.values()))["message"]
        found.save()


class _Found:
    def __init__(self, task: Message) -> None:
        self._task = task
        self._project = ProjectFiles(places_of(task["revision"]))
        self._numbers: dict[str, list[tuple[str, int]]] = {}
        for number, (file, function) in enumerate(task["functions"]):
            self._numbers.setdefault(function, []).append((f"/{file}", number))
        self._good: Counter[int] = Counter()
        self.report: Message = {"begun": [], "tried": 0, "tests": [], "unimportable": {}}

    @property
    def is_enough(self) -> bool:
        served = sum(count >= _ENOUGH_GOOD_TESTS for count in self._good.values())
        return not self._task["nodes"] and served == len(self._task["functions"])

    def begin(self, file: str) -> None:
        self.report["begun"].append(file)
        self.save()

    def shares_in(self, profile: cProfile.Profile, seconds: float) -> dict[int, float]:
        """Return the share of the time that each function took, by its number in the task."""
        shares: dict[int, float] = {}
        for entry in profile.getstats():
            if not isinstance(code := entry.code, str) and (
                file := self._project.name_of(code.co_filename)
            ):
                for path, number in self._numbers.get(function_of(code), ()):
                    if path.endswith(f"/{file}"):
                        shares[number] = max(shares.get(number, 0), entry.totaltime / seconds)
        return shares

    def add(self, test: Message) -> None:
        self.report["tried"] += 1
        if test["shares"] or self._task["nodes"]:
            self.report["tests"].append(test)
            good = (number for number, share in test["shares"].items() if share > _GOOD_SHARE)
            self._good.update(() if test["problem"] else good)
            self.save()

    def save(self) -> None:
        write_message(self._task["report"], self.report)


class _Trial(Session):
    """Runs the tests of one file, the likeliest first."""

    def __init__(
        self, targets: list[str], depth: int, task: Message, found: _Found, end: float
    ) -> None:
        super().__init__(targets, task["folder"], is_ordinary=True)
        self._depth, self._task, self._found, self._end = depth, task, found, end
        self._test: Message = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        """pytest would collect any file that is named, though the project's settings ignore it."""
        if isinstance(collector, pytest.Module):
            for path in (collector.path, *collector.path.parents)[: self._depth]:
                hooks = collector.session.gethookproxy(path.parent)
                if hooks.pytest_ignore_collect(collection_path=path, config=collector.config):
                    return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, Any, None]:
        yield
        nodes = self._task["nodes"]
        usable = (x for x in items if hasattr(x, "function") and not is_benchmark(x))
        items[:] = self._ordered([x for x in usable if not nodes or x.nodeid in nodes])

    def _ordered(self, items: list[Any]) -> list[Any]:
        """Every test's first case comes before any test's second, unless it is far likelier."""
        weights: dict[str, float] = {}
        cases: Counter[str] = Counter()
        ranks = []
        for item in items:
            name, _, case = item.nodeid.partition("[")
            if name not in weights:
                with contextlib.suppress(OSError, TypeError):
                    weights[name] = self._weight_of(name + inspect.getsource(item.function))
            cases[name] += 1
            ranks.append(cases[name] / (0.01 + weights.get(name, 0) + self._weight_of(case)))
        return [items[number] for number in sorted(range(len(items)), key=ranks.__getitem__)]

    def _weight_of(self, text: str) -> float:
        return float(sum(self._task["words"].get(x, 0) for x in {*re.findall(r"\w+", text)}))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Generator[None, Any, None]:
        self._test = {"node": item.nodeid, "shares": {}, "seconds": 0, "calls": [], "problem": ""}
        self.failures.clear()
        with _limited_to(_LONGEST_TEST * self._task["calls"]):
            yield
        for failure in self.failures.values():
            self._test["problem"] = failure["message"]
        self._found.add(self._test)
        if time.monotonic() > self._end or self._found.is_enough:
            item.session.shouldstop = "the search is over"

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.skipped:  # Or expected to fail. Nobody would miss it among the rows.
            self._test.update(shares={}, problem="it is skipped")

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Generator[None, Any, None]:
        intercept(item, self._watch)
        yield

    def _watch(self, call: Callable[[], object]) -> None:
        """Call a test again if it runs the functions, since a first call fills caches."""
        for _ in range(self._task["calls"]):
            profile, start = counters.call_counter(), time.perf_counter()
            try:
                profile.runcall(call)
            finally:
                seconds = time.perf_counter() - start
                shares = self._found.shares_in(profile, seconds)
                self._test["shares"] = shares or dict.fromkeys(self._test["shares"], 0)
            self._test["seconds"] = seconds
            self._test["calls"].append(counters.calls_in(profile))
            if not (self._test["shares"] or self._task["nodes"]):
                return


@contextlib.contextmanager
def _limited_to(seconds: float) -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise failures.Failed({"cause": "timeout", "message": f"took over {seconds:g} s"})

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
