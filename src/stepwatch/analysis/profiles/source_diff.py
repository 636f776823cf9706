"""How a function's source differs between two revisions, whose files must still be in place."""

import ast
import difflib
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from stepwatch.analysis.profiles.profile import Function, Profile
from stepwatch.model.culprits import Edit, Hunk

_MOST_LINES = 8
_LONGEST_LINE = 200


class _Source(NamedTuple):
    first_line: int
    lines: list[str]


class _Block(NamedTuple):
    distance: int
    line: int
    lines: list[str]


class SourceDiff(NamedTuple):
    before: Profile
    after: Profile
    costlier_after: bool
    """Line numbers that are passed in are the costlier side's."""

    def edit(self, function: Function) -> Edit:
        before, after = self._sources(function)
        was, now = ([x.strip() for x in side.lines] if side else [] for side in (before, after))
        return "" if was == now else "added" if not before else "changed" if after else "removed"

    def hunk(self, function: Function, line: int) -> Hunk:
        """The changed lines that are nearest to `line`."""
        lines: list[str] = []
        blocks = sorted(self._blocks(function, line))
        for count, block in enumerate(blocks):
            if lines and len(lines) + len(block.lines) > _MOST_LINES:
                blocks, lines = blocks[:count], [*lines, "..."]
                break
            lines += block.lines
        blocks.sort(key=lambda each: each.line)
        shown = [text[:_LONGEST_LINE] for block in blocks for text in block.lines]
        shown += ["..."] * (len(lines) > len(shown) and shown[-1] != "...")
        return Hunk(function.file, function.name, blocks[0].line if blocks else 0, tuple(shown))

    def code(self, function: Function, line: int) -> str:
        lines = _lines(_path_of(function, self.after if self.costlier_after else self.before))
        return lines[line - 1].strip()[:_LONGEST_LINE] if 0 < line <= len(lines) else ""

    def _sources(self, function: Function) -> tuple[_Source | None, _Source | None]:
        # Before Python 3.11 a profile has only the last part of a name. The line tells the rest.
        names = (_name_at_its_line(function, each) for each in (self.after, self.before))
        name = next(filter(None, names), function.name)
        return _source(function, name, self.before), _source(function, name, self.after)

    def _blocks(self, function: Function, line: int) -> Iterator[_Block]:
        before, after = (each or _Source(0, []) for each in self._sources(function))
        stripped = ([text.strip() for text in side.lines] for side in (before, after))
        was, now = stripped
        for tag, i1, i2, j1, j2 in difflib.SequenceMatcher(None, was, now, False).get_opcodes():
            if tag == "equal":
                continue
            gone, come = range(i1, i2), range(j1, j2)
            own, at = (come, line - after.first_line)
            if not self.costlier_after:
                own, at = gone, line - before.first_line
            distance = max(own.start - at, at - own.stop + 1, 0) if line else 0
            size = len(gone) + len(come)
            gone = _near(gone, i1 + at - own.start, max(_MOST_LINES // 3, _MOST_LINES - len(come)))
            come = _near(come, j1 + at - own.start, _MOST_LINES - len(gone))
            texts = [f"-{before.lines[i]}" for i in gone] + [f"+{after.lines[j]}" for j in come]
            first = after.first_line + come.start if after.lines else before.first_line + gone.start
            yield _Block(distance, first, texts + ["..."] * (size > len(texts)))


def _near(numbers: range, centre: int, most: int) -> range:
    start = max(numbers.start, min(centre - most // 2, numbers.stop - most))
    return range(start, min(start + most, numbers.stop))


def _path_of(function: Function, profile: Profile) -> str:
    """Even if that revision never called it."""
    path, _ = profile.places.get(function, ("", 0))
    paths = [path] if path else [folder + function.file for folder in profile.search_path]
    return next((each for each in paths if Path(each).is_file()), "")


def _name_at_its_line(function: Function, profile: Profile) -> str:
    path, line = profile.places.get(function, ("", 0))
    defined = _definitions(path) if line else ()
    names = (name for name, source in defined if source.first_line == line)
    return next((name for name in names if f".{name}".endswith(f".{function.name}")), "")


def _source(function: Function, name: str, profile: Profile) -> _Source | None:
    if function.is_import:
        lines = _lines(_path_of(function, profile))
        return _Source(1, lines) if lines else None
    if not function.is_python or function.name.endswith(">"):
        return None
    _, line = profile.places.get(function, ("", 0))
    defined = _definitions(_path_of(function, profile))
    found = [source for each, source in defined if each == name]
    found = found or [x for each, x in defined if line and each.endswith(f".{function.name}")]
    return min(found, key=lambda source: abs(source.first_line - line), default=None)


def _lines(path: str) -> list[str]:
    try:
        return decode_source(Path(path).read_bytes()).split("\n")
    except (OSError, SyntaxError, ValueError):
        return []


def _definitions(path: str) -> list[tuple[str, _Source]]:
    return _defined_in("\n".join(_lines(path)))


@lru_cache(maxsize=256)
def _defined_in(text: str) -> list[tuple[str, _Source]]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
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
