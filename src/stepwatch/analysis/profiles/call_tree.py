"""Two profiles as one tree of calls, for a differential flame graph.

A profile knows who called whom and no whole stacks, so a function that has several callers is
shared out among them by their time.
"""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from stepwatch.analysis.profiles.profile import Cost, Function, Profile
from stepwatch.model.culprits import Call

_MOST_CALLS = 200
_DEEPEST = 48
_OF_THE_WHOLE = 0.004
_TOP = Function("", "all")

_Callees = dict[Function, dict[Function, Cost]]


@dataclass
class _Node:
    path: tuple[Function, ...]
    sides: tuple[Cost, ...]
    children: list["_Node"] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return max(side.total for side in self.sides)

    def frozen(self) -> Call:
        before, after = self.sides
        return Call(
            self.path[-1].name,
            self.path[-1].file,
            seconds=(round(before.total, 7), round(after.total, 7)),
            calls=(before.calls, after.calls),
            callees=tuple(child.frozen() for child in self.children),
        )


def call_tree(before: Profile, after: Profile) -> Call | None:
    """Build a tree of the calls that cost most in either profile."""
    sides = [(profile, _callees(profile)) for profile in (before, after)]
    totals = (sum(edge.total for edge in callees[_TOP].values()) for _, callees in sides)
    top = _Node((_TOP,), tuple(Cost(1, 0, total) for total in totals))
    order = itertools.count()
    waiting: list[tuple[float, int, _Node, _Node]] = []
    node = top
    for _ in range(_MOST_CALLS):
        shares = [
            dict(_shares(node.path, cost, *side))
            for cost, side in zip(node.sides, sides, strict=True)
        ]
        for callee in sorted({callee for each in shares for callee in each}):
            child = _Node((*node.path, callee), tuple(each.get(callee, Cost()) for each in shares))
            if child.seconds > top.seconds * _OF_THE_WHOLE and len(child.path) <= _DEEPEST:
                heapq.heappush(waiting, (-child.seconds, next(order), node, child))
        if not waiting:
            break
        *_, parent, node = heapq.heappop(waiting)
        parent.children.append(node)
    return top.frozen() if top.children else None


def _callees(profile: Profile) -> _Callees:
    """Map each function to its callees. Those that only the harness calls are under `_TOP`."""
    callees: _Callees = defaultdict(dict)
    for function, cost in profile.costs.items():
        if function.is_harness:
            continue
        callers = profile.callers.get(function, {})
        for caller, edge in callers.items():
            callees[caller][function] = edge
        if function.is_python and all(each.is_harness or each == function for each in callers):
            callees[_TOP][function] = cost
    return callees


def _shares(
    path: tuple[Function, ...], cost: Cost, profile: Profile, callees: _Callees
) -> Iterator[tuple[Function, Cost]]:
    """Yield the callees of the path's last function, each with this path's share of its cost."""
    edges = {callee: edge for callee, edge in callees[path[-1]].items() if callee not in path}
    everywhere = profile.cost(path[-1])
    whole = max(everywhere.total, sum(edge.total for edge in edges.values()))
    of_calls = min(1, cost.calls / everywhere.calls) if everywhere.calls else 1
    for callee, edge in edges.items() if whole and cost.total else ():
        yield callee, Cost(max(1, round(edge.calls * of_calls)), 0, edge.total * cost.total / whole)
