"""Replaces the timing loops of pytest-benchmark and pytest-codspeed by the round's job.

All else is the plugins' own: their fixtures, markers, options and statistics.
"""

from __future__ import annotations

import functools
import gc
import inspect
import random
import sys
import timeit
from typing import Any, Callable, Mapping, NamedTuple, Sequence

import pytest

from .. import heap
from .asv import Benchmark, timed
from .awaiting import awaited

FIXTURES = frozenset({"benchmark", "codspeed_benchmark"})
"""The markers have the same names."""


class Clock(NamedTuple):
    """How a plugin times a call. The defaults are pytest-codspeed's."""

    collects: bool = False
    """Whether the garbage collector stays as the test has it. If not, it is off."""
    timer: Callable[[], float] = timeit.default_timer

    @classmethod
    def of(cls, item: Any) -> Clock:
        """What a test's marker and the settings ask for, as far as is known before it runs."""
        session = getattr(item.config, "_benchmarksession", None)
        if not session or FIXTURES.intersection(item.fixturenames) != {"benchmark"}:
            return cls()
        marker = item.get_closest_marker("benchmark")
        options = {**session.options, **(marker.kwargs if marker else {})}
        return cls(not options["disable_gc"], getattr(options["timer"], "target", options["timer"]))

    def __str__(self) -> str:
        """Empty for the defaults. It is part of a benchmark's version."""
        timer = getattr(self.timer, "__qualname__", type(self.timer).__name__)
        return "" if self == Clock() else f"collects={self.collects} timer={timer}"


class _Target(Benchmark):
    samples: Sequence[float] = ()
    number = 1

    @property
    def is_timed_singly(self) -> bool:
        return False  # Only where the test asks for it.

    def measure(self) -> object:
        result: Any = super().measure()
        self.samples, self.number = result["samples"], result["number"]
        return result


class TimingLoop:
    """Hands what one test wants timed to the job."""

    def __init__(self, name: str, job: Callable[[Benchmark], None]) -> None:
        self._name, self._job = name, job
        self._target: _Target | None = None
        self.why_untimed = "the test does not call `benchmark`"
        """Empty once the job is done."""

    def take_over(self) -> None:
        """Patch the plugins that are loaded. A round's process runs only this one test."""
        if plugin := sys.modules.get("pytest_benchmark.fixture"):
            plugin.BenchmarkFixture._raw = self._for_pytest_benchmark(self.repeated)
            plugin.BenchmarkFixture._raw_pedantic = self._for_pytest_benchmark(self.pedantic)
        if plugin := sys.modules.get("pytest_codspeed.plugin"):
            # Its private loops differ in every major version, and these two only lead to them.
            plugin.BenchmarkFixture.__call__ = staticmethod(self.as_codspeed)
            plugin.BenchmarkFixture.pedantic = staticmethod(self._pedantic_as_codspeed)

    def _for_pytest_benchmark(self, loop: Callable[..., Any]) -> Callable[..., Any]:
        def replacement(fixture: Any, /, *args: Any, **kwargs: Any) -> Any:
            result = loop(Clock(not fixture._disable_gc, fixture._timer), *args, **kwargs)
            assert self._target
            statistics = fixture._make_stats(self._target.number)
            for seconds in self._target.samples:
                statistics.update(seconds * self._target.number)
            return result

        return replacement

    def as_codspeed(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        random.seed(0)
        return self.repeated(Clock(), target, *args, **kwargs)

    def as_a_whole_test(self, call: Callable[[], object]) -> None:
        random.seed(0)
        self._run(self._prepare(call, Clock()))

    def _pedantic_as_codspeed(
        self,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[..., Any] | None = None,
        *more: Any,
        **named: Any,
    ) -> Any:
        random.seed(0)
        setup = setup and functools.partial(setup, *args, **(kwargs or {}))
        return self.pedantic(Clock(), target, args, kwargs, setup, *more, **named)

    def repeated(
        self, clock: Clock, target: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        call = functools.partial(_to_its_end(target), *args, **kwargs)
        self._run(self._prepare(call, clock))
        return call()

    def pedantic(
        self,
        clock: Clock,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        """The test's process makes just the calls that it asks for."""
        target, result, named = _to_its_end(target), None, kwargs or {}

        def set_up() -> None:
            nonlocal args, named
            args, named = (setup and setup()) or (args, named)

        def call() -> None:
            nonlocal result
            result = target(*args, **named)

        hooks = {"setup": setup and set_up}
        hooks["teardown"] = teardown and (lambda: teardown(*args, **named))
        counts = {"number": iterations, "repeat": rounds, "min_run_count": 1, "warmup_time": 0}
        benchmark = self._prepare(call, clock, **hooks, **counts)
        benchmark.counts_apart = True
        benchmark.once = rounds * iterations + warmup_rounds == 1
        for _ in range(warmup_rounds):
            with benchmark.prepared():
                for _ in range(iterations):
                    call()
        self._run(benchmark)
        return result

    def _prepare(self, call: Callable[[], Any], clock: Clock, **attributes: Any) -> _Target:
        if self._target:
            raise RuntimeError("the benchmark fixture can be used only once in a test")
        self.why_untimed = "the test catches an exception of the call that it wants timed"
        self._target = _Target(timed(self._name, call, "", timer=clock.timer, **attributes))
        if clock.collects and gc.isenabled():
            self._target.keep_collecting()
            heap.copy_shared_pages()
        return self._target

    def _run(self, benchmark: _Target) -> None:
        self._job(benchmark)
        self.why_untimed = ""


def _to_its_end(target: Callable[..., Any]) -> Any:
    """The plugins would time only the making of a coroutine, which no commit changes."""
    asyncio = sys.modules.get("asyncio")
    if inspect.iscoroutinefunction(target) and asyncio and asyncio._get_running_loop():
        pytest.skip("an async test cannot time an async target, so make the test a plain function")
    return awaited(target)
