"""A benchmark's profile, by function. Line numbers are no part of a function's identity."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

OPERATORS = "torch operator"
"""The `file` of a `Function` that is a torch operator."""

_HARNESS = re.compile(r"stepwatch_probe/|asv_runner/|<timeit-src>|timeit\.py")


class Function(NamedTuple):
    file: str
    """As it is imported, such as "tqdm/std.py". Empty for a built-in."""
    name: str

    @property
    def is_python(self) -> bool:
        return self.file not in ("", OPERATORS)

    @property
    def is_harness(self) -> bool:
        return bool(_HARNESS.match(self.file))


@dataclass
class Cost:
    calls: int = 0
    own: float = 0.0
    total: float = 0.0


@dataclass
class Profile:
    costs: dict[Function, Cost] = field(default_factory=lambda: defaultdict(Cost))
    callers: dict[Function, dict[Function, Cost]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(Cost))
    )
    places: dict[Function, tuple[str, int]] = field(default_factory=dict)
    """Each function's full file path and first line."""
    search_path: Sequence[str] = ()

    def cost(self, function: Function) -> Cost:
        return self.costs.get(function) or Cost()


def read_profile(reply: Mapping[str, Any], renamed: Mapping[Function, Function] = {}) -> Profile:
    folders = sorted(
        (os.path.join(each, "") for each in reply["path"] if each), key=len, reverse=True
    )
    profile, functions = Profile(search_path=folders), []
    for path, line, name, calls, own, total in reply["functions"]:
        folder = next((each for each in folders if path.startswith(each)), "")
        function = Function(path[len(folder) :], name)
        function = renamed.get(function, function)
        functions.append(function)
        profile.places.setdefault(function, (path, line))
        _add(profile.costs[function], calls, own, total)
    for caller, callee, calls, total in reply["calls"]:
        _add(profile.callers[functions[callee]][functions[caller]], calls, 0, total)
    for name, calls, own in reply.get("operators", ()):
        _add(profile.costs[Function(OPERATORS, name)], calls, own, own)
    return profile


def moved_functions(before: Profile, after: Profile) -> dict[Function, Function]:
    """Map each function that only moved to another file to its new identity."""
    arrived: dict[str, list[Function]] = defaultdict(list)
    for function in after.costs.keys() - before.costs.keys():
        arrived[function.name].append(function)
    left = (each for each in before.costs.keys() - after.costs.keys() if each.name[:1] != "<")
    return {each: arrived[each.name][0] for each in left if len(arrived[each.name]) == 1}


def with_least_times(profiles: Sequence[Profile]) -> Profile:
    """The first profile, with each function's minimum time over all: noise only adds time."""
    first = profiles[0]
    for function, cost in first.costs.items():
        others = [each.costs[function] for each in profiles if function in each.costs]
        cost.own, cost.total = min(each.own for each in others), min(each.total for each in others)
    return first


def _add(cost: Cost, calls: int, own: float, total: float) -> None:
    cost.calls += calls
    cost.own += own
    cost.total += total
