"""Where a Python file binds and uses each name, and which function each line belongs to."""

import ast
import warnings
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from stepwatch.model.footprints import OUTSIDE_FUNCTIONS

MEMBER, MODULE, PARAMETER = ".", "./", "="
"""The scopes of attributes, modules and keywords. What a module offers has MEMBER and its name."""

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Symbol(NamedTuple):
    scope: str
    """One of those above, or the function whose variable it is."""
    name: str

    @property
    def is_shared(self) -> bool:
        """Whether other files can reach it."""
        return self.scope.startswith((MEMBER, PARAMETER))


class Mention(NamedTuple):
    symbol: Symbol
    function: str
    """The one that must run for the name to be looked up."""


@dataclass
class Names:
    """Lines are indices, from 0."""

    bound: dict[int, set[Symbol]] = field(default_factory=lambda: defaultdict(set))
    used: dict[int, set[Mention]] = field(default_factory=lambda: defaultdict(set))
    functions: dict[int, str] = field(default_factory=dict)
    """The innermost function round each line, with its decorators."""
    code: set[int] = field(default_factory=set)
    """The lines that hold more than comments and docstrings."""
    docstrings: set[int] = field(default_factory=set)


def parsed(source: str | bytes) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError) as error:
        return SyntaxError(str(error))


def module_of(file: str) -> str:
    """Return the last part of the name that a file is imported by."""
    path = PurePosixPath(file)
    return path.parent.name if path.stem == "__init__" else path.stem


def names_in(source: bytes, file: str) -> Names | None:
    """Return None if this Python cannot read the file."""
    if isinstance(module := parsed(source), SyntaxError):
        return None
    names, reads = Names(), list[tuple[int, str, str]]()
    waiting: list[tuple[ast.AST, str, str]] = [(module, OUTSIDE_FUNCTIONS, "")]
    for node, function, prefix in waiting:
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            names.docstrings.update(range(node.lineno - 1, node.end_lineno or 0))
            continue
        line = getattr(node, "lineno", 0) - 1
        names.code.add(line)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            reads.append((line, function, node.id))
        _note(node, line, function, prefix, names, file)
        inner = function, prefix
        if isinstance(node, _Function):
            inner = prefix + node.name, f"{prefix}{node.name}.<locals>."
            first = min(each.lineno for each in (node, *node.decorator_list))
            names.functions |= dict.fromkeys(range(first - 1, node.end_lineno or 0), inner[0])
            for each in (x for x in ast.walk(node.args) if isinstance(x, ast.arg)):
                names.bound[each.lineno - 1] |= {Symbol(x, each.arg) for x in (inner[0], PARAMETER)}
        elif isinstance(node, ast.ClassDef):
            inner = function, f"{prefix}{node.name}."
        waiting += (
            (child, *(inner if isinstance(child, ast.stmt) else (function, prefix)))
            for child in ast.iter_child_nodes(node)
        )
    known = set[Symbol]().union(*names.bound.values())
    for line, scope, name in reads:
        function = scope
        while scope and Symbol(scope, name) not in known:
            scope = scope.rpartition(".<locals>.")[0]
        names.used[line].add(Mention(Symbol(scope or OUTSIDE_FUNCTIONS, name), function))
    return names


def _note(node: ast.AST, line: int, function: str, prefix: str, names: Names, file: str) -> None:
    def bind(name: str, at: int = line, *, is_own: bool = True) -> None:
        if not prefix:
            # Other files reach what a module imports as an attribute only if it is a package.
            is_member = is_own or file.endswith("__init__.py")
            scopes = [function, MEMBER + module_of(file), *[MEMBER] * is_member]
        else:
            scopes = [function] if prefix.endswith("<locals>.") else [MEMBER, PARAMETER]
        names.bound[at].update(Symbol(scope, name) for scope in scopes)

    def use(scope: str, *words: str, at: int = line) -> None:
        names.used[at].update(Mention(Symbol(scope, word), function) for word in words)

    match node:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
            bind(name)
        case ast.Name(name, ast.Store()):
            bind(name)
        case ast.Attribute(_, name, ast.Store()):
            names.bound[line].add(Symbol(MEMBER, name))
        case ast.Attribute(_, name):
            use(MEMBER, name, at=(node.end_lineno or 0) - 1)
        case ast.keyword(str(name)):
            use(PARAMETER, name)
        case ast.Import(aliases):
            for each in aliases:
                bind(each.asname or each.name.partition(".")[0], is_own=False)
                use(MODULE, *each.name.split("."))
        case ast.ImportFrom(source, aliases):
            parts = (source or PurePosixPath(file).parent.name).split(".")
            use(MODULE, *parts)
            for each in aliases:
                bind(each.asname or each.name, each.lineno - 1, is_own=False)
                for scope in (MEMBER + parts[-1], MODULE):
                    use(scope, each.name, at=each.lineno - 1)
