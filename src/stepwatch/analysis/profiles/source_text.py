"""The parts of a Python file: its functions, how their lines nest, and the names that they read."""

import ast
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Source(NamedTuple):
    first_line: int
    lines: list[str]

    @property
    def stripped(self) -> list[str]:
        return [text.strip() for text in self.lines]

    def depths(self) -> dict[int, int]:
        """For the index of each line that starts a statement, the number of blocks round it."""
        found: dict[int, int] = {}
        depth, starts = 0, True
        with suppress(tokenize.TokenError, SyntaxError):
            for token in tokenize.generate_tokens((f"{x}\n" for x in self.lines).__next__):
                if token.type in (tokenize.INDENT, tokenize.DEDENT):
                    depth += 1 if token.type == tokenize.INDENT else -1
                elif token.type == tokenize.NEWLINE:
                    starts = True
                elif starts and token.string.strip() and token.type != tokenize.COMMENT:
                    found[token.start[0] - 1], starts = depth, False
        outermost = min(found.values(), default=0)
        return {index: depth - outermost for index, depth in found.items()}


class Setting(NamedTuple):
    """An assignment or an import, outside any function."""

    meaning: str
    source: Source


def lines_of(path: str) -> list[str]:
    try:
        return decode_source(Path(path).read_bytes()).split("\n")
    except (OSError, SyntaxError, ValueError):
        return []


def functions_in(path: str) -> list[tuple[str, Source]]:
    return _functions_in("\n".join(lines_of(path)))


def settings_in(lines: list[str]) -> dict[str, list[Setting]]:
    found: dict[str, list[Setting]] = {}
    for prefix, node in _statements("\n".join(lines)):
        for name, meaning in () if "<locals>" in prefix else _names_set(node):
            found.setdefault(prefix + name, []).append(Setting(meaning, _source_of(node, lines)))
    return found


def names_read(lines: list[str], function: Source) -> set[str]:
    """By one of the functions in those lines. Names of its own class are qualified."""
    for prefix, node in _statements("\n".join(lines)):
        if isinstance(node, _Function) and _source_of(node, lines) == function:
            return set(_names_read(node, prefix))
    return set()


@lru_cache(maxsize=256)
def _functions_in(text: str) -> list[tuple[str, Source]]:
    lines = text.split("\n")
    return [
        (prefix + node.name, _source_of(node, lines))
        for prefix, node in _statements(text)
        if isinstance(node, _Function)
    ]


def _statements(text: str) -> Iterator[tuple[str, ast.stmt]]:
    """Each with the start of its qualified name."""

    def walk(node: ast.AST, prefix: str) -> Iterator[tuple[str, ast.stmt]]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.stmt):
                yield prefix, child
            if isinstance(child, _Function):
                yield from walk(child, f"{prefix}{child.name}.<locals>.")
            elif isinstance(child, ast.ClassDef):
                yield from walk(child, f"{prefix}{child.name}.")
            elif not isinstance(child, ast.expr):
                yield from walk(child, prefix)

    with suppress(SyntaxError, ValueError, RecursionError):
        yield from walk(ast.parse(text), "")


def _source_of(node: ast.stmt, lines: list[str]) -> Source:
    decorators = node.decorator_list if isinstance(node, _Function) else []
    first = min([node.lineno, *(each.lineno for each in decorators)])
    return Source(first, lines[first - 1 : node.end_lineno])


def _names_read(function: ast.AST, prefix: str) -> Iterator[str]:
    for node in ast.walk(function):
        match node:
            case ast.Attribute(ast.Name(owner), name, ast.Load()):
                yield prefix + name if owner in ("self", "cls") else f"{owner}.{name}"
            case ast.Name(name, ast.Load()):
                yield name


def _names_set(statement: ast.stmt) -> Iterator[tuple[str, str]]:
    """Each with what it is set to, whatever the layout."""
    match statement:
        case ast.Import(names):
            yield from ((x.asname or x.name.partition(".")[0], x.name) for x in names)
        case ast.ImportFrom(module, names):
            yield from ((x.asname or x.name, f"{module}.{x.name}") for x in names)
        case ast.AnnAssign(ast.Name(name), value=ast.expr() as value):
            yield name, ast.dump(value)
        case ast.Assign(targets, value):
            nodes = (node for target in targets for node in ast.walk(target))
            for node in nodes:
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    yield node.id, ast.dump(value)
