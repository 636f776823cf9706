"""What can be said of any function that is named: its counts, its callers and their edits."""

from collections import Counter
from collections.abc import Mapping

from stepwatch.analysis.profiles.profile import Function
from stepwatch.analysis.profiles.source_diff import SourceDiff
from stepwatch.analysis.profiles.stacks import Place, Stack
from stepwatch.model.culprits import Frame, Inner, Suspect

_MOST_HUNKS = 3
_MOST_CALLERS = 24


def describe(function: Function, stacks: Mapping[Stack, float], source: SourceDiff) -> Suspect:
    """`stacks` are the costlier side's that hold it, each with what it adds to the difference."""
    (_, line), *callers = places = _path_to(function, stacks)
    edits = {each: source.edit(each) for each, _ in places}
    edited = {each: at for each, at in reversed(places) if edits[each]}
    # A module that is new says nothing of why it is imported.
    nearest = [
        each
        for each in edits
        if each in edited and not (each == function and each.is_import and edits[each] != "changed")
    ]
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
        diff=tuple(source.hunk(each, edited[each]) for each in nearest[:_MOST_HUNKS]),
        line=line,
        code=source.code(function, line),
        runs_in=max(stacks, key=stacks.__getitem__).lane,
    )


def inner(function: Function, source: SourceDiff) -> Inner:
    calls = source.before.calls(function), source.after.calls(function)
    return Inner(function.name, function.file, *calls)


def _path_to(function: Function, stacks: Mapping[Stack, float]) -> list[Place]:
    """From the function outwards, along the frames that add most. Recursion is shown once."""
    paths: Counter[tuple[Place, ...]] = Counter()
    for stack, amount in stacks.items():
        places = [*zip(stack.functions, stack.lines, strict=True)]
        first = stack.functions.index(function)
        last = max(i for i, each in enumerate(stack.functions) if each == function)
        paths[places[last], *reversed(places[:first])] += amount  # type: ignore[assignment]
    found: list[Place] = []
    for depth in range(max(map(len, paths))):
        weights: dict[Place, float] = {}
        for path, amount in ((p, a) for p, a in paths.items() if len(p) > depth):
            weights[path[depth]] = weights.get(path[depth], 0) + amount
        if not weights:
            break
        found.append(best := max(weights, key=weights.__getitem__))
        if depth:
            paths = Counter({p: a for p, a in paths.items() if p[depth : depth + 1] == (best,)})
    once = [each for i, each in enumerate(found) if not i or each[0] != found[i - 1][0]]
    return once[: 1 + _MOST_CALLERS]
