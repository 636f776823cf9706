"""Two sets of stacks as one tree of calls, for a differential flame graph."""

import heapq
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from stepwatch.analysis.profiles.profile import Function, Profile
from stepwatch.analysis.profiles.stacks import LANE_NAMES, Stack, Stacks
from stepwatch.model.culprits import Call

_MOST_CALLS = 400
_OUTER, _INNER = 45, 45
_OF_THE_WHOLE = 0.005
_NAMED_FIRST = 20
_LEFT_OUT = Function("", "…")


@dataclass(eq=False)
class _Node:
    function: Function
    amounts: list[float] = field(default_factory=lambda: [0.0, 0.0])
    children: dict[Function, "_Node"] = field(default_factory=dict)
    leads_to_a_name: bool = False
    shown: bool = False


def call_tree(
    sides: Sequence[Stacks], profiles: Sequence[Profile], named: Collection[Function], unit: str
) -> Call | None:
    """The costliest calls, and before them those that lead to the functions that are `named`."""
    top = _Node(Function("", "all"))
    for side, stacks in enumerate(sides):
        for stack, amount in zip(stacks.stacks, stacks.amounts.tolist(), strict=True):
            if amount:
                _add(top, _path(stack), side, amount, named)
    _choose(top)

    def frozen(node: _Node) -> Call:
        before, after = node.amounts
        was, now = (profile.calls(node.function) for profile in profiles)
        children = sorted(node.children.values(), key=lambda each: -max(each.amounts))
        return Call(
            node.function.name,
            node.function.file,
            seconds=(0, 0) if unit == "bytes" else (round(before, 9), round(after, 9)),
            calls=(was, now),
            callees=tuple(frozen(child) for child in children if child.shown),
            bytes=(round(before), round(after)) if unit == "bytes" else None,
        )

    return frozen(top) if top.children else None


def _path(stack: Stack) -> list[Function]:
    path = [*stack.functions]
    if len(path) > _OUTER + _INNER + 1:
        path[_OUTER:-_INNER] = [_LEFT_OUT]
    return [Function("", LANE_NAMES[stack.lane])] * (stack.lane != "calling") + path


def _add(
    node: _Node, path: Sequence[Function], side: int, amount: float, named: Collection[Function]
) -> None:
    last_named = max((i for i, each in enumerate(path) if each in named), default=-1)
    node.amounts[side] += amount
    for depth, function in enumerate(path):
        node = node.children.setdefault(function, _Node(function))
        node.amounts[side] += amount
        node.leads_to_a_name |= depth <= last_named


def _choose(top: _Node) -> None:
    order, node = itertools.count(), top
    waiting: list[tuple[float, int, _Node]] = []
    for _ in range(_MOST_CALLS):
        for child in node.children.values():
            weight = max(child.amounts) * (_NAMED_FIRST if child.leads_to_a_name else 1)
            if weight > max(top.amounts) * _OF_THE_WHOLE:
                heapq.heappush(waiting, (-weight, next(order), child))
        if not waiting:
            break
        *_, node = heapq.heappop(waiting)
        node.shown = True
