"""Give a benchmark that times itself other clocks than the system's."""

from __future__ import annotations

import contextlib
import gc
import time
import timeit
from time import perf_counter
from typing import Any, Callable, Iterator

_CLOCKS = ("perf_counter", "monotonic", "time")
_WITH_A_DEFAULT_CLOCK = (timeit.timeit, timeit.repeat, timeit.Timer.__init__)


class _Clock:
    """Its methods are bound already, so they work as attributes of a class, as built-ins do."""

    def __init__(self, original: Callable[[], float], source: Callable[[], float]) -> None:
        self._source = source
        self._offset = original() - source()

    def seconds(self) -> float:
        return self._source() + self._offset

    def nanoseconds(self) -> int:
        return int(self._source() * 1e9) + int(self._offset * 1e9)


@contextlib.contextmanager
def following(source: Callable[[], float]) -> Iterator[None]:
    """Make the clocks of `time` and `timeit` move as `source` does, wherever they were imported.

    The probe's own modules keep the system's clocks.
    """
    stand_ins: dict[Any, Any] = {}
    for name in _CLOCKS:
        clock = _Clock(getattr(time, name), source)
        stand_ins[getattr(time, name)] = clock.seconds
        stand_ins[getattr(time, f"{name}_ns")] = clock.nanoseconds
    modules = (x for x in gc.get_referrers(*stand_ins) if type(x) is dict and "__spec__" in x)
    others = (x for x in modules if not str(x.get("__name__")).startswith(str(__package__)))
    namespaces = [vars(time), vars(timeit), *others]
    _replace(namespaces, stand_ins)
    try:
        yield
    finally:
        _replace(namespaces, {new: old for old, new in stand_ins.items()})


def sped_up(factor: float) -> Callable[[], float]:
    return lambda: perf_counter() * factor


def _replace(namespaces: list[dict[str, Any]], replacements: dict[Any, Any]) -> None:
    by_id = {id(old): new for old, new in replacements.items()}
    for names in namespaces:
        names.update({name: by_id[id(old)] for name, old in names.items() if id(old) in by_id})
    for function in _WITH_A_DEFAULT_CLOCK:
        function.__defaults__ = tuple(by_id.get(id(x), x) for x in function.__defaults__ or ())
