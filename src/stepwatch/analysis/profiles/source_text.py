"""The parts of a Python file: its functions, how their lines nest, and the names that they read."""

import ast
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple


class Source(NamedTuple):
    first_line: int
    lines: list[str]
    reads: frozenset[str] = frozenset()
    """The names that a function uses. Those of its own class are qualified."""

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


class Parts(NamedTuple):
    functions: list[tuple[str, Source]]
    settings: dict[str, list[Setting]]


def lines_of(path: str) -> list[str]:
    try:
        return decode_source(Path(path).read_bytes()).split("\n")
    except (OSError, SyntaxError, ValueError):
        return []


def parts_of(path: str) -> Parts:
    return _parts_in("\n".join(lines_of(path)))


@lru_cache(maxsize=256)
def _parts_in(text: str) -> Parts:
    parts, lines = Parts([], {}), text.split("\n")

    def walk(node: ast.AST, prefix: str) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
                first = min([child.lineno, *(each.lineno for each in child.decorator_list)])
                reads = frozenset(_names_read(child, prefix))
                source = Source(first, lines[first - 1 : child.end_lineno], reads)
                parts.functions.append((prefix + child.name, source))
                walk(child, f"{prefix}{child.name}.<locals>.")
            elif isinstance(child, ast.Assign | ast.AnnAssign | ast.Import | ast.ImportFrom):
                source = Source(child.lineno, lines[child.lineno - 1 : child.end_lineno])
                for name, meaning in () if "<locals>" in prefix else _names_set(child):
                    parts.settings.setdefault(prefix + name, []).append(Setting(meaning, source))
            elif not isinstance(child, ast.expr):
                walk(child, f"{prefix}{child.name}." if isinstance(child, ast.ClassDef) else prefix)

    with suppress(SyntaxError, ValueError, RecursionError):
        walk(ast.parse(text), "")
    return parts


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
