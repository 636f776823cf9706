"""What can be said of any function that is named: its counts, its callers and their edits."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter

from stepwatch.analysis.profiles.profile import Function
from stepwatch.analysis.profiles.source_diff import SourceDiff
from stepwatch.analysis.profiles.stacks import Place, Stack
from stepwatch.model.culprits import Frame, Inner, Suspect

_MOST_CALLERS = 24


def describe(function: Function, stacks: Mapping[Stack, float], source: SourceDiff) -> Suspect:
    """`stacks` are the costlier side's that hold it, each with what it adds to the difference."""
    (_, line), *callers = places = _path_to(function, stacks)
    edits = {each: source.edit(each) for each, _ in places}
    return Suspect(
        function=function.name,
        file=function.file,
        calls_before=source.before.calls(function),
        calls_after=source.after.calls(function),
        seconds=0.0,
        edit=edits[function],
        callers=tuple(
            Frame(each.name, each.file, edits[each], at, source.code(each, at))
            for each, at in callers
        ),
        line=line,
        code=source.code(function, line),
        runs_in=max(stacks, key=stacks.__getitem__).lane,
    )


def inner(function: Function, source: SourceDiff) -> Inner:
    calls = source.before.calls(function), source.after.calls(function)
    return Inner(function.name, function.file, *calls)


def _path_to(function: Function, stacks: Mapping[Stack, float]) -> list[Place]:
    """From the function outwards, along the frames that add most. Recursion is shown once."""
    paths: list[tuple[list[Place], float]] = []
    for stack, amount in stacks.items():
        places = [*zip(stack.functions, stack.lines, strict=True)]
        own = [i for i, each in enumerate(stack.functions) if each == function]
        paths.append(([places[own[-1]], *reversed(places[: own[0]])], amount))
    found: list[Place] = []
    while paths := [(path, amount) for path, amount in paths if path]:
        weights: dict[Place, float] = defaultdict(float)
        for path, amount in paths:
            weights[path[0]] += amount
        best = max(weights, key=weights.__getitem__)
        # Its callers are those of all its lines.
        paths = [(path[1:], amount) for path, amount in paths if path[0] == best or not found]
        found.append(best)
    return [next(same) for _, same in groupby(found, key=itemgetter(0))][: 1 + _MOST_CALLERS]
