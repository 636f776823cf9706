"""The lines and the functions of a Python file."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from stepwatch.masking import masked
from stepwatch.sources.hunks.names import parsed

_LONGEST_LINE = 200


class Source(NamedTuple):
    first_line: int
    node: ast.AST

    def differs_from(self, other: "Source") -> bool:
        """Layout and comments make no difference."""
        return self.node is not other.node and ast.dump(self.node) != ast.dump(other.node)


def lines_of(path: str) -> list[str]:
    try:
        return decode_source(Path(path).read_bytes()).split("\n")
    except (OSError, SyntaxError, ValueError):
        return []


def line_of(path: str, line: int) -> str:
    lines = lines_of(path)
    return masked(lines[line - 1].strip())[:_LONGEST_LINE] if 0 < line <= len(lines) else ""


def function_around(path: str, line: int) -> str:
    """Return the qualified name of the innermost one, if any."""
    around = [
        name
        for name, source in functions_in(path)
        if source.first_line <= line <= getattr(source.node, "end_lineno", 0)
    ]
    return around[-1] if around else ""


def module_in(path: str) -> Source | None:
    return _module_in("\n".join(lines)) if (lines := lines_of(path)) else None


def functions_in(path: str) -> list[tuple[str, Source]]:
    """Return each function with its qualified name."""
    return _functions_in(module.node) if (module := module_in(path)) else []


@lru_cache(maxsize=256)
def _module_in(text: str) -> Source | None:
    return None if isinstance(module := parsed(text), SyntaxError) else Source(1, module)


@lru_cache(maxsize=256)
def _functions_in(module: ast.AST) -> list[tuple[str, Source]]:
    def walk(node: ast.AST, prefix: str) -> Iterator[tuple[str, Source]]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
                first = min(each.lineno for each in (child, *child.decorator_list))
                yield prefix + child.name, Source(first, child)
                yield from walk(child, f"{prefix}{child.name}.<locals>.")
            elif isinstance(child, ast.ClassDef):
                yield from walk(child, f"{prefix}{child.name}.")
            elif not isinstance(child, ast.expr):
                yield from walk(child, prefix)

    return [*walk(module, "")]
