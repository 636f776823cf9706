"""Where a suspect's time goes further down: to a Python function, a built-in or a native frame."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import PurePath

from stepwatch.analysis.profiles.profile import Function, Profile
from stepwatch.analysis.profiles.seconds import Side
from stepwatch.analysis.profiles.stacks import Stack

_MOST = 0.5
_SYSTEM = re.compile(r"lib(c|m|pthread|gcc_s|stdc\+\+|python[\d.]*|ffi)[.-]|ld-|python[\d.]*$|\[")
_BUILT_IN = re.compile(r"<(?:built-in (?:method|function) (.*)|method '(.*)' of '(.*)' objects)>")
_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")


def busiest_leaf(stacks: Mapping[Stack, float]) -> Function | None:
    """The function that most of these stacks end in, if there is one."""
    amounts: dict[Function, float] = defaultdict(float)
    for stack, amount in stacks.items():
        amounts[stack.functions[-1]] += amount
    return _holding_most(amounts, sum(amounts.values()))


def built_in_of(leaf: Function, cheap: Profile, costly: Profile) -> Function | None:
    """The built-in that holds most of what a function's own time gained, as counted."""
    old, new = cheap.whole, costly.whole
    gains = {
        callee: callers[leaf].total - old.edge(leaf, callee).total
        for callee, callers in new.callers.items()
        if not callee.is_python and leaf in callers
    }
    own = max(new.cost(leaf).own - old.cost(leaf).own, 0)
    return _holding_most(gains, own + sum(gain for gain in gains.values() if gain > 0))


def built_in_name(function: Function) -> str:
    """As it is written in code: "gc.collect" for "<built-in method gc.collect>"."""
    found = _BUILT_IN.fullmatch(function.name)
    name = (found[1] or f"{found[3]}.{found[2]}") if found else function.name
    return name.removeprefix("builtins.")


def native_shares(leaf: Function, side: Side) -> dict[tuple[Function, int], float]:
    """The share of a function's own time beneath each frame of an extension, with its depth."""
    counts: dict[Function, int] = defaultdict(int)
    depths: dict[Function, int] = {}
    own = [x for each in side.native for x in each.samples.items() if x[0].functions[-1] == leaf]
    for stack, count in own:
        frames = [_native(each) for each in stack.native]
        frames = [each for each in frames if each.file and not _SYSTEM.match(each.file)]
        for frame, depth in {frame: depth for depth, frame in enumerate(frames)}.items():
            counts[frame] += count
            depths[frame] = max(depth, depths.get(frame, 0))
    total = sum(count for _, count in own)
    return {(frame, depths[frame]): count / total for frame, count in counts.items()}


def native_frame(
    cheap: Mapping[tuple[Function, int], float], costly: Mapping[tuple[Function, int], float]
) -> Function | None:
    """The deepest that holds most of the gain, and has a name if any has. Both are in seconds."""
    before = {frame: seconds for (frame, _), seconds in cheap.items()}
    gains = {key: seconds - before.get(key[0], 0) for key, seconds in costly.items()}
    most = max(gains.values(), default=0)
    large = [key for key, gain in gains.items() if gain > 0.7 * most > 0]
    return max(large, key=lambda key: (bool(key[0].name), key[1]))[0] if large else None


def _native(frame: Function) -> Function:
    """Without arguments, templates, hashes and the platform's tag."""
    name = _RUST_HASH.sub("", frame.name).replace("$LT$", "<").replace("$GT$", ">")
    while (shorter := _BRACKETS.sub("", name)) != name:
        name = shorter
    parts = [each for each in map(str.strip, name.split("::")) if each.strip("_")]
    file = re.sub(r"\.cpython-.*\.", ".", PurePath(frame.file).name)
    return Function(file, "" if name.startswith("0x") else "::".join(parts))


def _holding_most(amounts: Mapping[Function, float], whole: float) -> Function | None:
    best = max(amounts, key=amounts.__getitem__, default=None)
    return best if best and amounts[best] > _MOST * whole > 0 else None
