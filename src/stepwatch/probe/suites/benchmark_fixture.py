"""The `benchmark` fixture: hands what a test wants timed to the round's job."""

from __future__ import annotations

import functools
import statistics
from typing import Any, Callable, Mapping, Sequence

from .asv import Benchmark, timed
from .awaiting import awaited


class _Statistics(dict):  # type: ignore[type-arg]
    """Tests read them as `stats["mean"]`, and as `stats.stats.mean`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self if name == "stats" else self[name]
        except KeyError:
            raise AttributeError(name) from None


class _Target(Benchmark):
    samples: Sequence[float] = ()

    @property
    def is_timed_singly(self) -> bool:
        return False  # Only where the test asks for it.

    def measure(self) -> object:
        result: Any = super().measure()
        self.samples = result["samples"]
        return result


class BenchmarkFixture:
    disabled, enabled, group = False, True, None

    def __init__(self, name: str, job: Callable[[Benchmark], None]) -> None:
        self.name = self.fullname = name
        self.extra_info: dict[str, Any] = {}
        self.stats: _Statistics | None = None
        self.was_used = False
        self._job = job

    def __call__(self, target: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        call = functools.partial(awaited(target), *args, **kwargs)
        self._measure(_Target(timed(self.name, call, "", version="")))
        return call()

    def pedantic(
        self,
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
        target, result, named = awaited(target), None, kwargs or {}

        def set_up() -> None:
            nonlocal args, named
            args, named = (setup and setup()) or (args, named)

        def call() -> None:
            nonlocal result
            result = target(*args, **named)

        hooks = {"setup": setup and set_up}
        hooks["teardown"] = teardown and (lambda: teardown(*args, **named))
        counts = {"number": iterations, "repeat": rounds, "min_run_count": 1, "warmup_time": 0}
        benchmark = _Target(timed(self.name, call, "", version="", **hooks, **counts))
        benchmark.counts_apart = True
        benchmark.once = rounds * iterations + warmup_rounds == 1
        for _ in range(warmup_rounds):
            with benchmark.prepared():
                for _ in range(iterations):
                    call()
        self._measure(benchmark)
        return result

    def _measure(self, benchmark: _Target) -> None:
        if self.was_used:
            raise RuntimeError("the benchmark fixture can be used only once in a test")
        self.was_used = True
        self._job(benchmark)
        data = list(benchmark.samples)
        mean = statistics.mean(data)
        self.stats = _Statistics(
            data=data,
            rounds=len(data),
            min=min(data),
            max=max(data),
            mean=mean,
            median=statistics.median(data),
            stddev=statistics.stdev(data) if len(data) > 1 else 0,
            total=sum(data),
            ops=mean and 1 / mean,
        )
