"""Where `torch.compile` broke a graph or compiled again, from the records that torch keeps anyway.

They are of the process since its last `torch.compiler.reset()`. Each place and reason counts once,
since a setup that is repeated may compile the same code again.
"""

from __future__ import annotations

import functools
import re
import sys
from typing import Any, Iterator, NamedTuple, Tuple

_Frame = Tuple[str, int, str]
"""A file, a line and a function."""

_RECORDS = "torch._dynamo.utils"
_PHASES = ("entire_frame_compile", "entire_backward_compile")
_RESUMED = re.compile(r"(?:torch_dynamo_resume_in_)+(.+?)(?:_at_\d+)+$")
_TRACED_FRAME = re.compile(r'File "(.+)", line (\d+), in (\S+)')
_CALLER = re.compile(r"Line: (\d+), Name: (.+?), Filename: (.+)")
_ID = re.compile(r", \d{7,}(?=\))| at 0x[0-9a-f]+")
_VALUE = re.compile(r"(?<= == ).*|(?<![\w\[])\d+")
_LONGEST_REASON = 200


class Setback(NamedTuple):
    kind: str
    reason: str
    gist: str
    """The reason without the values that differ each time."""
    stack: tuple[_Frame, ...]
    """The innermost last."""


def totals() -> dict[str, float]:
    """Empty if nothing was compiled."""
    if not (seconds := _seconds()):
        return {}
    kinds = [each.kind for each in _setbacks(seconds)]
    return {
        "graph_breaks": kinds.count("graph break"),
        "recompiles": kinds.count("recompile"),
        "compile_seconds": seconds,
    }


def setbacks() -> tuple[Setback, ...]:
    return _setbacks(seconds) if (seconds := _seconds()) else ()


def _seconds() -> float:
    spent = getattr(sys.modules.get(_RECORDS), "cumulative_time_spent_ns", {})
    return float(sum(spent.get(phase, 0) for phase in _PHASES)) / 1e9


@functools.lru_cache(maxsize=1)
def _setbacks(after_seconds: float) -> tuple[Setback, ...]:
    """The records change only by compiling, so its seconds tell when to read them again."""
    records, distinct = sys.modules[_RECORDS], {}
    for each in (*_graph_breaks(records), *_abandoned_frames(records), *_recompiles(records)):
        # A break in a callee is met again from each caller on the way down. The first has them all.
        if (key := (each.kind, each.gist, each.stack[-1][:2])) not in distinct:
            distinct[key] = each
    return tuple(distinct.values())


def _graph_breaks(records: Any) -> Iterator[Setback]:
    for each in list(getattr(records, "graph_break_reasons", ())):
        if stack := [_frame(x.filename, x.lineno, x.name) for x in each.user_stack or ()]:
            yield _graph_break(each.reason, *stack)


def _abandoned_frames(records: Any) -> Iterator[Setback]:
    """A break that cannot be resumed from, as in a loop, leaves its whole function uncompiled."""
    for each in list(getattr(records, "_compilation_metrics", ())):
        if each.fail_reason and each.fail_user_frame_filename:
            outer = _frame(each.co_filename, each.co_firstlineno, each.co_name)
            inner = _frame(each.fail_user_frame_filename, each.fail_user_frame_lineno, "")
            yield _graph_break(each.fail_reason, outer, inner)


def _graph_break(message: object, *stack: _Frame) -> Setback:
    reason = _first_line(str(message))
    if reason.startswith("generic_jump"):  # Torch's other name for the same break.
        reason = "Data-dependent branching"
    return Setback("graph break", reason, reason, stack)


def _recompiles(records: Any) -> Iterator[Setback]:
    callers = _callers_by_outdated_version(records)
    for code, failures in list(getattr(records, "guard_failures", {}).items()):
        # Each recompile lists why every earlier version failed, of which only one is news.
        versions: dict[str, str] = {}
        for failure in failures:
            version, _, message = str(failure).partition(": ")
            versions.setdefault(version, message)
        for version, message in versions.items():
            guard = _ID.sub("", _first_line(message).split("  # ")[0]).strip()
            traced = [_frame(*each) for each in _TRACED_FRAME.findall(message)]
            stack = traced or [_frame(code.co_filename, code.co_firstlineno, code.co_name)]
            yield Setback(
                "recompile", guard, _VALUE.sub("", guard), (*callers.get(version, ()), *stack)
            )


def _callers_by_outdated_version(records: Any) -> dict[str, list[_Frame]]:
    """A guard of one of torch's own modules names no line of the user's, but its callers do."""
    return {
        each.recompile_reason.partition(": ")[0]: [
            _frame(file, line, function)
            for line, function, file in _CALLER.findall("\n".join(each.stack_trace))
        ]
        for each in list(getattr(records, "_compilation_metrics", ()))
        if getattr(each, "recompile_reason", None) and getattr(each, "stack_trace", None)
    }


def _frame(file: str | None, line: int | str | None, function: str | None) -> _Frame:
    return file or "", int(line or 0), _RESUMED.sub(r"\1", function or "")


def _first_line(message: str) -> str:
    return message.strip().partition("\n")[0][:_LONGEST_REASON]
