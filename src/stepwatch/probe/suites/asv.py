"""The probe's only use of asv_runner: discovery, and the meaning of each benchmark attribute."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import importlib.machinery as machinery
import math
import os
import pkgutil
import re
import sys
import textwrap
from time import perf_counter
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Callable, Iterator

from .. import failures, gpu
from ..channel import Message
from ..single_calls import SingleCalls
from ..sizing import lazy_pympler
from ..sliced_timing import SlicedTiming
from ..stopwatch import Stopwatch
from .awaiting import awaited

if TYPE_CHECKING:
    from ..profiling.views import Subject

with lazy_pympler():
    from asv_runner._aux import update_sys_path
    from asv_runner.benchmarks import time as asv_timing
    from asv_runner.benchmarks._base import _get_first_attr
    from asv_runner.benchmarks.mark import SkipNotImplemented
    from asv_runner.benchmarks.timeraw import TimerawBenchmark
    from asv_runner.discovery import disc_benchmarks, get_benchmark_from_name

Skip = SkipNotImplemented

# These also go into benchmarks.json, since they decide how stored results are read.
_FOR_READERS = ("higher_is_better", "size_param", "size_bytes")
_OUR_ATTRIBUTES = (
    *_FOR_READERS,
    *("max_rounds", "fresh_process", "share_core", "expected_failure"),
)
_RESERVED = ("", "value", "growth")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]{6,}| id='\d{8,}'")


class Benchmark:
    """One of asv_runner's benchmark objects. The other kinds of suite make theirs with `timed`."""

    once = False
    """Whether a process can make only one call that counts."""
    counts_apart = False
    """Whether the counted call must leave no trace in the process."""
    works_in_children = False
    collects = False
    """Whether it is timed with the garbage collector on."""
    is_self_contained = False
    """Whether all that a call works on comes from the suite's modules and its own setup."""

    def __init__(self, asv: Any) -> None:
        self._asv = asv
        self.name: str = asv.name
        self.type: str = asv.type
        # Chosen here, since every further call within `call` would show in the counts.
        self._arguments = getattr(asv, "_build_params", lambda: asv._current_params)
        self.timeraw = isinstance(asv, TimerawBenchmark)
        asv.params = [_without_addresses(*axis) for axis in zip(asv.params, asv._params)]
        asv.func, asv._setup_cache = awaited(asv.func), awaited(asv._setup_cache)
        asv._setups = [awaited(each) for each in asv._setups]
        asv._teardowns = [awaited(each) for each in asv._teardowns]

    def host(self, task: Message, work: Callable[[Benchmark, Message], None]) -> None:
        """Do `work` where the row can be called. A pytest test can be only while it runs."""
        work(self, task)

    def describe(self) -> Message:
        entry = {
            key: value
            for key, value in vars(self._asv).items()
            if not key.startswith("_") and _is_plain(value)
        }
        description = {**entry, "timeraw": self.timeraw, "once": self.once}
        for name in _OUR_ATTRIBUTES:
            value = _get_first_attr(self._asv._attr_sources, name, None)
            if value is not None:
                description[name] = value if _is_plain(value) else repr(value)
        if self.has_own_clock:
            description["share_core"] = False
        rounds = _get_first_attr(self._asv._attr_sources, "rounds", None)
        if self.type == "track" and isinstance(rounds, int):  # asv reads it for timings only.
            description["rounds"] = int(rounds)
        entry.update((name, description[name]) for name in _FOR_READERS if name in description)
        return {**description, "asv": entry}

    def select(self, row_index: int, attributes: dict[str, Any], cache: object) -> None:
        self._asv.set_param_idx(row_index)
        # The project may have made what `setup_cache` returns, unless that only names a file.
        is_plain = cache is None or isinstance(cache, (str, os.PathLike))
        self.is_self_contained = type(self) is Benchmark and is_plain
        if hasattr(self._asv, "set_cache"):
            self._asv.set_cache(cache)
        elif cache is not None:  # Before asv_runner 0.3.
            self._asv.insert_param(cache)
        self._asv._attr_sources.insert(0, type("Overrides", (), attributes))

    @property
    def is_timed_singly(self) -> bool:
        """Whether asv_runner runs `setup` before each call, and reads the clock around each."""
        isolates = getattr(self._asv, "_setup_isolates_timed_calls", False)
        return bool(isolates and self._asv._setups and not self.has_own_clock)

    @property
    def has_own_clock(self) -> bool:
        return getattr(self._asv, "timer", perf_counter) not in (
            perf_counter,
            asv_timing.wall_timer,
        )

    @property
    def has_own_counters(self) -> bool:
        return bool(_get_first_attr(self._asv._attr_sources, "own_counters", None))

    @property
    def measures_first_call(self) -> bool:
        return bool(self.type != "time" or self._asv.warmup_time == 0)

    def make_cache(self) -> object:
        return self._asv.do_setup_cache()

    def set_up(self) -> None:
        if self._asv.do_setup():
            raise Skip("")

    def tear_down(self) -> None:
        self._asv.do_teardown()

    @contextlib.contextmanager
    def prepared(self) -> Iterator[None]:
        self.set_up()
        try:
            yield
        finally:
            self.tear_down()

    def keep_collecting(self) -> None:
        """Time with the garbage collector on. `timeit` turns it off just before the setup."""
        self.collects, set_up = True, self._asv.redo_setup

        def set_up_collecting() -> None:
            gc.enable()
            set_up()

        self._asv.redo_setup = set_up_collecting

    def time_in_slices(self, stopwatch: Stopwatch) -> None:
        asv = self._asv

        def warms_as_needed() -> bool:
            # A `setup` may set the attribute, and other Pythons compile as they go.
            return bool(asv.warmup_time < 0 and sys.implementation.name == "cpython")

        # Own counters are of the last call, and one more setup would wipe them.
        rules = warms_as_needed, not self.has_own_counters
        timing = SlicedTiming(
            stopwatch, getattr(asv, "benchmark_timing", id), asv.redo_setup, *rules
        )
        if self.type != "time":
            asv.run = functools.partial(timing.tracked, asv.run)
            return
        if self.timeraw:
            plain_timer = asv._get_timer
            asv._get_timer = lambda *params: timing.raw_timer(plain_timer(*params))
        asv.benchmark_timing, asv.redo_setup = timing.take_samples, timing.set_up_again
        asv_timing.wall_timer = stopwatch.now

    def measure(self) -> object:
        asv = self._asv
        if self.is_timed_singly:
            asv._get_timer = asv._get_interleaved_timer = self._single_calls
        if self.type == "time" and not self.timeraw:
            asv.timer = gpu.synchronised(asv.timer)  # The call itself may be the first to use one.
        return asv.do_run()

    def _single_calls(self, *params: object) -> SingleCalls:
        asv = self._asv
        call = functools.partial(asv.func, *params)
        return SingleCalls(call, asv.redo_setup, asv.timer, may_add_calls=not asv.number)

    def own_counters(self) -> dict[str, float]:
        report = _get_first_attr(self._asv._attr_sources, "own_counters", None)
        counted = report(*self._arguments()) if report else {}
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            numbers = {name: float(value) for name, value in counted.items()}
            if all(name.isprintable() and math.isfinite(n) for name, n in numbers.items()):
                return {name: number for name, number in numbers.items() if name not in _RESERVED}
        raise TypeError(
            f"own_counters must return finite numbers by name, but gave {counted!r:.200}"
        )

    def call(self) -> Any:
        return self._asv.func(*self._arguments())

    def subject(self, task: Message) -> Subject:
        """What a profile is taken of."""
        from ..profiling.views import Subject

        return Subject(self.call, self.prepared, task)

    def raw_source(self) -> tuple[str, str, dict[str, str]]:
        """A `timeraw_` benchmark's statement, setup and environment variables."""
        source = self.call()
        statement, setup = source if isinstance(source, tuple) else (source, "")
        variables = getattr(self._asv, "_timeraw_env", None) or {}
        return textwrap.dedent(statement), textwrap.dedent(setup), variables


def timed(name: str, function: Callable[..., object], code: str, **attributes: Any) -> Any:
    """asv_runner's object for a `time_` benchmark with these attributes."""
    asv = asv_timing.TimeBenchmark(name, _placeholder, [SimpleNamespace(**attributes)])
    asv.func, asv.code = function, code
    return asv


def _placeholder() -> None:
    """asv_runner reads a function's source, which a built-in one has not."""


def discover(
    folders: list[str], wanted: str | None, failed: dict[str, Message]
) -> Iterator[Benchmark]:
    """Import the suite, or only the module of the `wanted` benchmark if that will do."""
    for each in folders:
        _load_no_bytecode_in(each)
    folder = folders[0]  # The others only hold files that it uses.
    update_sys_path(folder)
    if wanted:
        found = None
        with contextlib.suppress(Exception, SystemExit):
            found = get_benchmark_from_name(folder, wanted)
        if found and found.name == wanted:
            yield Benchmark(found)
            return
    _import(os.path.basename(folder), failed)
    if "" not in failed:
        yield from map(Benchmark, disc_benchmarks(folder, ignore_import_errors=True))


def _import(name: str, failed: dict[str, Message]) -> None:
    try:
        module = importlib.import_module(name)
    except BaseException as error:
        failed[name.partition(".")[2]] = failures.from_exception(error, "import")
        return
    for child in pkgutil.iter_modules(getattr(module, "__path__", []), name + "."):
        _import(child.name, failed)


def _without_addresses(labels: list[str], values: list[object]) -> list[str]:
    """asv drops only an address that ends a repr. Twins are numbered as it numbers them."""
    plain = [x if isinstance(v, str) else _ADDRESS.sub("", x) for x, v in zip(labels, values)]
    return (
        [
            f"{label} ({plain[:i].count(label)})" if plain.count(label) > 1 else label
            for i, label in enumerate(plain)
        ]
        if plain != labels
        else labels
    )


def _is_plain(value: object) -> bool:
    if isinstance(value, list):
        return all(map(_is_plain_item, value))
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_plain_item(item) for key, item in value.items())
    return isinstance(value, (str, int, float))


def _is_plain_item(item: object) -> bool:
    return item is None or _is_plain(list(item) if isinstance(item, tuple) else item)


class _SourceOnlyLoader(machinery.SourceFileLoader):
    def get_code(self, fullname: str) -> Any:
        return self.source_to_code(self.get_data(self.path), self.path)


def _load_no_bytecode_in(folder: str) -> None:
    """Bytecode in the work tree may be of an edit in the same second, and none is put there."""
    parent = os.path.dirname(folder)
    finder = machinery.FileFinder.path_hook(
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_SourceOnlyLoader, machinery.SOURCE_SUFFIXES),
    )

    def hook(path: str) -> Any:
        if path == parent or os.path.join(path, "").startswith(os.path.join(folder, "")):
            return finder(path)
        raise ImportError

    sys.path_hooks.insert(0, hook)
    sys.path_importer_cache.pop(parent, None)
