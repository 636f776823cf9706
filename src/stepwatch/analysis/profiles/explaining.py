"""Say why one revision costs more than another: the functions, their callers and the diff."""

import ast
import difflib
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from typing import Any, NamedTuple

from stepwatch.analysis.profiles.call_tree import call_tree
from stepwatch.analysis.profiles.profile import (
    Function,
    Profile,
    moved_functions,
    read_profile,
    with_least_times,
)
from stepwatch.analysis.profiles.profile_diff import ProfileDiff
from stepwatch.model.culprits import Edit, Explanation, Frame, Hunk, Suspect

_MOST_HUNKS = 3
_MOST_LINES = 14

Replies = Sequence[Mapping[str, Any]]


class _Source(NamedTuple):
    first_line: int
    lines: list[str]


def explain(before: Replies, after: Replies, costlier_after: bool) -> Explanation:
    """Compare a few profiles of each side. The revisions' files must still be in place."""
    new = with_least_times([read_profile(reply) for reply in after])
    moved = moved_functions(read_profile(before[0]), new)
    old = with_least_times([read_profile(reply, moved) for reply in before])
    diff = ProfileDiff(old, new) if costlier_after else ProfileDiff(new, old)
    suspects: dict[Function, Suspect] = {}

    def name(function: Function, seconds: float) -> None:
        callers = [f for f in diff.path_to(function) if f.is_python and not f.is_harness]
        edits = {each: _edit(each, old, new) for each in (function, *callers)}
        suspects[function] = Suspect(
            function=function.name,
            file=function.file,
            calls_before=old.cost(function).calls,
            calls_after=new.cost(function).calls,
            seconds=round(seconds if costlier_after else -seconds, 6),
            edit=edits[function][0],
            callers=tuple(Frame(each.name, each.file, edits[each][0]) for each in callers),
            diff=tuple(hunk for _, hunk in edits.values() if hunk)[:_MOST_HUNKS],
        )
        if not function.file and callers and callers[0] not in suspects:
            name(callers[0], seconds)  # Name a built-in's Python caller too.

    for function, seconds in diff.suspects():
        if not function.is_harness:
            name(function, seconds)
    return Explanation(tuple(suspects.values()), tree=call_tree(old, new))


def _edit(function: Function, old: Profile, new: Profile) -> tuple[Edit, Hunk | None]:
    before, after = _source(function, old), _source(function, new)
    was, now = (side.lines if side else [] for side in (before, after))
    if [line.strip() for line in was] == [line.strip() for line in now]:
        return "", None
    edit: Edit = "added" if not before else "removed" if not after else "changed"
    lines, first = [], None
    for tag, i1, i2, j1, j2 in difflib.SequenceMatcher(
        None, was, now, autojunk=False
    ).get_opcodes():
        if tag != "equal":
            first = first or (after.first_line + j1 if after else before and before.first_line)
            lines += [*(f"-{line}" for line in was[i1:i2]), *(f"+{line}" for line in now[j1:j2])]
    shown = [*lines[:_MOST_LINES], *["..."] * (len(lines) > _MOST_LINES)]
    return edit, Hunk(function.file, function.name, first or 0, tuple(line[:200] for line in shown))


def _source(function: Function, profile: Profile) -> _Source | None:
    """Find a function's source at one revision, even if that revision never called it."""
    if not function.is_python or function.name.endswith(">"):
        return None
    path, line = profile.places.get(function, ("", 0))
    paths = [path] if path else [folder + function.file for folder in profile.search_path]
    found = [
        source
        for name, source in _definitions(next((p for p in paths if Path(p).is_file()), ""))
        # Before Python 3.11 a profile has only the last part of the name.
        if function.name in (name, name.rpartition(".")[2])
    ]
    return min(found, key=lambda source: abs(source.first_line - line), default=None)


@lru_cache(maxsize=64)
def _definitions(path: str) -> list[tuple[str, _Source]]:
    try:
        text = decode_source(Path(path).read_bytes())
        tree = ast.parse(text)
    except (OSError, SyntaxError, ValueError):
        return []
    lines = text.split("\n")

    def walk(node: ast.AST, prefix: str) -> Iterator[tuple[str, _Source]]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
                first = min([child.lineno, *(each.lineno for each in child.decorator_list)])
                yield prefix + child.name, _Source(first, lines[first - 1 : child.end_lineno])
                yield from walk(child, f"{prefix}{child.name}.<locals>.")
            elif not isinstance(child, ast.expr):
                inner = f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix
                yield from walk(child, inner)

    return list(walk(tree, ""))
