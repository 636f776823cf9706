"""A profiler of one thread that counts true calls, with the interface of cProfile's.

cProfile counts each resumption of a generator as a call. From Python 3.12 on it also takes all
threads for one, and so invents callers. This one is slower, and has neither fault.
"""

from __future__ import annotations

import dis
import marshal
import sys
from time import perf_counter
from types import CodeType, FrameType, ModuleType
from typing import Any, Callable

_RESUMABLE = 0x20 | 0x80 | 0x200  # The flags of generators, coroutines and their mix.
_RESUME = dis.opmap.get("RESUME")


class Entry:
    """A function, or in `calls` its calls from one other function."""

    __slots__ = ("callcount", "callees", "code", "depth", "inlinetime", "start", "totaltime")

    def __init__(self, code: CodeType | str) -> None:
        self.code = code
        self.callcount = self.depth = 0
        self.inlinetime = self.totaltime = 0.0
        self.callees: dict[object, Entry] = {}
        self.start = _first_instruction(code)

    @property
    def calls(self) -> list[Entry]:
        return [*self.callees.values()]


class CallLog:
    def __init__(self) -> None:
        self._entries: dict[object, Entry] = {}
        self._stack: list[list[Any]] = []
        self._is_cleared: list[bool] = []
        self._note = self._listener()

    def enable(self) -> None:
        sys.setprofile(self._note)

    def disable(self) -> None:
        sys.setprofile(None)
        while self._stack:
            self._note(sys._getframe(), "return", None)

    def clear(self) -> None:
        """Another thread may call this, so the stack is left to its own."""
        self._entries.clear()
        self._is_cleared.append(True)

    def runcall(self, call: Callable[[], object]) -> None:
        self.enable()
        try:
            call()
        finally:
            self.disable()

    def getstats(self) -> list[Entry]:
        return [*self._entries.values()]

    def dump_stats(self, file: str) -> None:
        """Write what `pstats` reads."""
        stats: dict[Any, list[Any]] = {}
        entries = self.getstats()
        for each in entries:
            known = stats.setdefault(_label(each.code), [0, 0, 0.0, 0.0, {}])
            own = each.callcount, each.callcount, each.inlinetime, each.totaltime
            known[:4] = map(sum, zip(known, own))
        for each in entries:
            for x in each.calls:
                if _label(x.code) in stats:
                    edge = x.callcount, x.callcount, x.inlinetime, x.totaltime
                    stats[_label(x.code)][4][_label(each.code)] = edge
        with open(file, "wb") as opened:
            marshal.dump({label: tuple(values) for label, values in stats.items()}, opened)

    def _listener(self) -> Callable[[FrameType, str, Any], None]:
        """Its clock stands still while it works. A closure is the quickest that Python offers."""
        entries, stack, is_cleared, paused = self._entries, self._stack, self._is_cleared, 0.0

        def note(frame: FrameType, event: str, function: Any) -> None:
            nonlocal paused
            now = perf_counter() - paused
            if is_cleared:
                del stack[:], is_cleared[:]
            if event == "call" or event == "c_call":
                code = frame.f_code if event == "call" else _name_of(function)
                key = id(code) if event == "call" else code
                entry = entries.get(key) or entries.setdefault(key, Entry(code))
                is_a_call = entry.start is None or frame.f_lasti <= entry.start
                entry.callcount += is_a_call
                entry.depth += 1
                callees = stack[-1][0].callees if stack else {}
                edge = callees.get(key) or callees.setdefault(key, Entry(code))
                edge.callcount += is_a_call
                stack.append([entry, edge, now, 0.0])
            elif stack:
                entry, edge, began, inner = stack.pop()
                seconds = now - began
                entry.depth -= 1
                entry.inlinetime += seconds - inner
                edge.inlinetime += seconds - inner
                if not entry.depth:
                    entry.totaltime += seconds
                    edge.totaltime += seconds
                if stack:
                    stack[-1][3] += seconds
            paused = perf_counter() - now

        return note


def _first_instruction(code: CodeType | str) -> int | None:
    """Return where a generator's frame stands when it begins. None for all other code."""
    if isinstance(code, str) or not code.co_flags & _RESUMABLE:
        return None
    return 2 * code.co_code[::2].index(_RESUME) if _RESUME else -1


_NAMES: dict[object, str] = {}


def _name_of(function: Any) -> str:
    """Return what cProfile calls a built-in."""
    owner, name = function.__self__, function.__name__
    key = type(owner), name, function.__module__
    if key not in _NAMES:
        if owner is None or isinstance(owner, (ModuleType, type)):
            module = f"{function.__module__}." if function.__module__ else ""
            _NAMES[key] = f"<built-in method {module}{name}>"
        else:
            defining = (vars(each).get(name) for each in type(owner).__mro__)
            method = next((x for x in defining if type(x) is type(list.append)), None)
            _NAMES[key] = repr(method) if method else f"<built-in method {name}>"
    return _NAMES[key]


def _label(code: CodeType | str) -> tuple[str, int, str]:
    if isinstance(code, str):
        return "~", 0, code
    return code.co_filename, code.co_firstlineno, code.co_name
