"""Time one pass of a script that sets its own length, and not the whole of it.

Each loop or call that `clock_flow` finds becomes a stretch that counts its passes. A stretch
within another lends it its passes, so that a calibration counts as one however long it goes on.
The number of outer stretches is then the same at any speed, and each weighs the same.

The script calls this module as `__pacing__`.
"""

from __future__ import annotations

import ast
import contextlib
import contextvars
import itertools
import math
import mmap
import operator
import os
import re
import shlex
import sys
import threading
import time
import timeit
import tokenize
from typing import Any, Callable, Iterable, Iterator

from .asv import Skip
from .clock_flow import ClockFlow

OWN_LENGTH = "it sets its own length"
"""How the reason begins where the work cannot be counted. `measure/sharing.py` has it too."""

_SHORTEST_REST = 0.05
"""Seconds. Less is mostly the summing up of the passes, which takes longer where they are many."""
_UNEVEN = 10
_MOST_OF_THE_WORK, _TELLING_SECONDS = 0.4, 0.02

_enclosing: contextvars.ContextVar[Stretch | None] = contextvars.ContextVar("stretch", default=None)


class Tally:
    """What the stretches of one run have done."""

    current: Tally

    def __init__(self) -> None:
        self.costs: list[float] = []
        """The seconds of a pass in each outer stretch."""
        self.passes = 0
        self.rest = 0.0
        """The seconds that the script's own thread spent outside the stretches."""
        self.uneven_line = 0
        self.has_loops = False
        self._open = 0
        self._since = time.perf_counter()
        self._process, self._thread = os.getpid(), threading.get_ident()
        self._in_a_child = mmap.mmap(-1, 1)

    @property
    def has_stretches(self) -> bool:
        return bool(self.costs or self.has_loops or self._in_a_child[0])

    def one_pass(self) -> float:
        """The geometric mean of the costs. Raises Skip where that would not tell the work done."""
        cure = "Give it a fixed amount of work."
        if self._in_a_child[0]:
            raise Skip(f"{OWN_LENGTH} in another process. {cure}")
        if self.uneven_line:
            raise Skip(f"{OWN_LENGTH}, with passes that grow (line {self.uneven_line}). {cure}")
        if not self.costs:
            raise Skip(f"{OWN_LENGTH}, and made no pass. {cure}")
        return math.exp(math.fsum(map(math.log, self.costs)) / len(self.costs))

    def enter(self) -> None:
        if os.getpid() != self._process:
            self._in_a_child[0] = 1
        if threading.get_ident() == self._thread:
            self.rest += 0 if self._open else time.perf_counter() - self._since
            self._open += 1

    def leave(self) -> None:
        if threading.get_ident() == self._thread:
            self._open -= 1
            self._since = time.perf_counter()


class Stretch:
    def __init__(self, line: int = 0, is_a_loop: bool = True) -> None:
        Tally.current.has_loops |= is_a_loop  # Another tool's `autorange` may time nothing.
        self.passes = self.inner_passes = 0
        self.left_out = 0.0
        self._line = line
        self._marks: list[tuple[int, float]] = []
        """The passes made and the CPU time used, each time that the passes have doubled."""

    def __enter__(self) -> Stretch:
        self._outer = _enclosing.get()
        _enclosing.set(self)
        Tally.current.enter()
        self._start = time.perf_counter()
        return self

    def count(self) -> None:
        made = self.passes
        self.passes = made + 1
        if not made & (made + 1):
            self._marks.append((made, time.process_time()))

    def ran_out(self) -> None:
        """The loop did all that it had to, so it does not matter if its passes differ."""
        self._marks.clear()

    def __exit__(self, *_: object) -> None:
        seconds, tally = time.perf_counter() - self._start - self.left_out, Tally.current
        _enclosing.set(self._outer)
        tally.leave()
        if not self.inner_passes and self._has_grown():
            tally.uneven_line = self._line
        passes = self.inner_passes or self.passes
        if self._outer:
            self._outer.inner_passes += passes
            self._outer.left_out += self.left_out
        elif passes:
            tally.costs.append(max(seconds, 1e-9) / passes)
            tally.passes += passes

    def _has_grown(self) -> bool:
        if len(self._marks) < 2:
            return False
        (_, start), now = self._marks[0], time.process_time()
        (early, until), (late, since) = self._marks[1:][-2:][0], self._marks[-1]
        is_telling = now - since > max(_MOST_OF_THE_WORK * (now - start), _TELLING_SECONDS)
        return (
            is_telling and (now - since) / (self.passes - late) > _UNEVEN * (until - start) / early
        )


def counted(items: Iterable[Any]) -> Iterator[Any]:
    """The same items, as a stretch. Counting each of them would slow the briefest passes."""

    def stretch() -> Iterator[None]:
        with Stretch() as own:
            try:
                yield
            finally:  # It is also reached when a loop that was left drops its iterator.
                own.passes = length - (operator.length_hint(rest) if length else 0)

    length, rest = operator.length_hint(items), iter(items)
    if not length:
        return _counted_singly(rest)
    next(end := stretch())
    return itertools.chain(rest, end)


def _counted_singly(items: Iterator[Any]) -> Iterator[Any]:
    with Stretch() as own:
        for own.passes, item in enumerate(items, 1):
            yield item


def calibrating(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **named: Any) -> Any:
        with Stretch(is_a_loop=False):
            return function(*arguments, **named)

    return call


def by_pyperf(method: Callable[..., Any]) -> Callable[..., Any]:
    """pyperf works in processes of its own, and returns what a pass took there."""

    def call(*arguments: Any, **named: Any) -> Any:
        with Stretch(is_a_loop=False):
            result = method(*arguments, **named)
        if hasattr(result, "get_nvalue") and result.get_nvalue():
            Tally.current.costs.append(result.median())
            Tally.current.passes += result.get_total_loops()
        return result

    return call


class Pacing:
    """Makes a script's trees count their passes, if it sets its own length."""

    def __init__(self, trees: dict[str, ast.AST]) -> None:
        """`trees` are by the name of their file."""
        self._flow = ClockFlow([*trees.values()])
        self.is_needed = self._flow.found_any
        self._frames: set[str] = set()
        for file, tree in trees.items() if self.is_needed else ():
            self._frames.update(f"({file}:{line})" for line in self._flow.lines_in(tree))
            ast.fix_missing_locations(_Counting(self._flow).visit(tree))

    @property
    def tally(self) -> Tally:
        """What the last run got done."""
        return Tally.current

    def is_in_a_stretch(self, stack: str) -> bool:
        """Whether a stack, as py-spy writes it, belongs to a pass."""
        return any(frame in stack for frame in self._frames)

    @contextlib.contextmanager
    def counting(self, names: dict[str, Any]) -> Iterator[None]:
        names["__pacing__"] = sys.modules[__name__]
        tally = Tally.current = Tally()
        plain = timeit.Timer.timeit

        def time_a_stretch(timer: timeit.Timer, number: int = 1_000_000) -> float:
            with Stretch() as own:
                start = time.perf_counter()
                seconds = plain(timer, number)
                own.passes = number
                if getattr(timer, "timer", None) is timeit.default_timer:
                    own.left_out = time.perf_counter() - start - seconds  # That was its setup.
            return seconds

        if self._flow.counts_timeit:
            timeit.Timer.timeit = time_a_stretch  # type: ignore[method-assign,assignment]
        try:
            yield
        finally:
            timeit.Timer.timeit = plain  # type: ignore[method-assign]
        tally.enter()
        tally.rest = max(tally.rest, _SHORTEST_REST)


class _Counting(ast.NodeTransformer):
    def __init__(self, flow: ClockFlow) -> None:
        self._flow = flow

    def visit(self, node: Any) -> Any:
        self.generic_visit(node)
        if node in self._flow.counted_loops:
            node.iter = _through("counted", node.iter)
        elif node in self._flow.calibrations:
            node.func = _through("calibrating", node.func)
        elif node in self._flow.pyperf_calls:
            node.func = _through("by_pyperf", node.func)
        elif node in self._flow.timed_loops:
            name = f"__stretch_{node.lineno}__"
            around = _at(node, f"with __pacing__.Stretch({node.lineno}) as {name}: pass")
            node.body.insert(0, _at(node, f"{name}.count()"))
            if not isinstance(node, ast.While):
                node.orelse.insert(0, _at(node, f"{name}.ran_out()"))
            around.body = [node]
            return around
        return node


def _through(function: str, value: ast.expr) -> Any:
    call = _at(value, f"__pacing__.{function}()").value
    call.args = [value]
    return call


def _at(place: ast.AST, statement: str) -> Any:
    """The statement, with the line number of another."""
    node = ast.parse(statement).body[0]
    for each in ast.walk(node):
        ast.copy_location(each, place)
    return node


def refuse_own_length(command: str) -> None:
    """Skip a command line that sets its own length. Its passes cannot be counted from outside."""
    with contextlib.suppress(ValueError):  # The shell will say what is wrong with the quotes.
        words = shlex.split(command)
        starts = (i + 1 for i, word in enumerate(words) if re.search(r"python[\d.]*$", word))
        if any(_sets_its_length(words[start:]) for start in (0, *starts)):
            raise Skip(
                f"{OWN_LENGTH}. Give it a fixed amount of work, or time it with --script, which "
                "counts what gets done."
            )


def _sets_its_length(arguments: list[str]) -> bool:
    """Whether Python would, with these arguments."""
    arguments = [*itertools.dropwhile(re.compile(r"-[BEIOSbsu]+$").match, arguments), "", ""]
    first, source = arguments[:2]
    if first == "-m":
        has_number = any(each.startswith(("-n", "--number")) for each in arguments)
        return source == "pyperf" or (source == "timeit" and not has_number)
    try:
        if first.endswith(".py"):
            with tokenize.open(first) as file:
                source = file.read()
        elif first != "-c":
            return False
        flow = ClockFlow([ast.parse(source)])
    except (OSError, SyntaxError):
        return False
    # A `for` loop that the clock may cut short mostly runs to its end.
    flow.timed_loops = [each for each in flow.timed_loops if isinstance(each, ast.While)]
    return flow.found_any
