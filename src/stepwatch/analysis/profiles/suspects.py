"""What can be said of any function that is named: its counts, its callers and their edits."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from operator import itemgetter

from msgspec.structs import replace

from stepwatch.analysis.profiles.profile import Function
from stepwatch.analysis.profiles.source_diff import SourceDiff
from stepwatch.analysis.profiles.stacks import Place, Stack, stack_of
from stepwatch.model.culprits import Frame, Inner, Suspect

_MOST_HUNKS = 3
_FEW_EDITS = 3
_MOST_CALLERS = 24


def describe(function: Function, stacks: Mapping[Stack, float], source: SourceDiff) -> Suspect:
    """`stacks` are the costlier side's that hold it, each with what it adds to the difference."""
    (_, line), *callers = places = _path_to(function, stacks)
    edits = {each: source.edit(each) for each, _ in places}
    # The text of a module that is new says nothing of why it is imported.
    is_new_module = function.is_import and edits[function] != "changed"
    edited = {each: at for each, at in places[is_new_module:] if edits[each]}
    hunks = [source.hunk(*place) for place in [*edited.items()][:_MOST_HUNKS]]
    settings = (source.settings(each) for each in edits if each.is_python)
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
        diff=tuple(hunks or islice((each for each in settings if each.lines), 1)),
        line=line,
        code=source.code(function, line),
        runs_in=max(stacks, key=stacks.__getitem__).lane,
    )


def with_edits_that_ran(found: Sequence[Suspect], source: SourceDiff) -> list[Suspect]:
    """A profiler sees where the cost falls. With no edit on that path, the few that ran follow."""
    if not found or _has_an_edit(found[0]):
        return [*found]
    profiles, named = (source.before, source.after), {(x.file, x.function) for x in found}
    ran = dict.fromkeys(f for each in profiles for f in each.whole.costs if each.is_watched(f))
    edited = list(islice(filter(source.edit, ran), _FEW_EDITS + 1))
    unnamed = (each for each in edited if each not in named and len(edited) <= _FEW_EDITS)
    alone = (describe(f, {stack_of("calling", [(f, 0)]): 1}, source) for f in unnamed)
    return [found[0], *(replace(each, only_edited=True) for each in alone), *found[1:]]


def inner(function: Function, source: SourceDiff) -> Inner:
    calls = source.before.calls(function), source.after.calls(function)
    return Inner(function.name, function.file, *calls)


def _has_an_edit(suspect: Suspect) -> bool:
    return bool(suspect.diff) and any((suspect.edit, *(each.edit for each in suspect.callers)))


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
