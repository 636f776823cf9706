"""Whether the suite's code takes anything from the project, as it can without calling it."""

from __future__ import annotations

import ast
import re
from types import CodeType
from typing import Collection, Iterable, Iterator

_OF_THE_REVISION = re.compile(r"ASV_(BUILD|COMMIT|ENV)")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def mentions_project(
    ran: Collection[CodeType], benchmark: str, suite_files: Iterable[str], modules: Collection[str]
) -> bool:
    """Whether the code that `ran`, or the parameters, use a name that leads to these modules."""
    if any({*code.co_freevars} - {"__class__"} for code in ran):
        return True  # A closure may hold anything.
    tops = {each.partition(".")[0] for each in modules}
    statements = [each for file in suite_files for each in _statements(_parsed(file))]
    leading = {*tops, *(name for each in statements for name in _imported_from(each, tops))}
    uses = [(_names_set(each), _words(each)) for each in statements]
    while more := {x for names, words in uses if _lead(words, leading) for x in names} - leading:
        leading |= more
    used = {word for code in ran for word in (*code.co_names, *_texts(code.co_consts))}
    names = {code.co_name for code in ran}
    for each in statements:
        if isinstance(each, _FUNCTIONS) and each.name in names:
            used.update(_words(each.args), *map(_words, each.decorator_list))
    # One that is no plain function, such as a partial, has got its values where it was named.
    used.update({benchmark.rpartition(".")[2]} - names)
    return _lead({*used, "params", "*"}, leading)


def _lead(words: set[str], leading: set[str]) -> bool:
    return any(x.partition(".")[0] in leading or _OF_THE_REVISION.match(x) for x in words)


def _parsed(file: str) -> ast.AST:
    with open(file, "rb") as source:
        return ast.parse(source.read())


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield those that importing runs, the inner ones too."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield child
            yield from () if isinstance(child, _FUNCTIONS) else _statements(child)


def _imported_from(statement: ast.AST, tops: set[str]) -> Iterator[str]:
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        for alias in statement.names:
            if (getattr(statement, "module", None) or alias.name).partition(".")[0] in tops:
                yield alias.asname or alias.name.partition(".")[0]


def _names_set(statement: ast.AST) -> set[str]:
    if isinstance(statement, _FUNCTIONS):
        return {statement.name}
    if isinstance(statement, ast.ImportFrom):
        return {alias.asname for alias in statement.names if alias.asname}
    if isinstance(statement, ast.ClassDef):
        return set()
    stored = (x for x in ast.walk(statement) if isinstance(getattr(x, "ctx", None), ast.Store))
    return {getattr(each, "id", None) or getattr(each, "attr", "") for each in stored} - {""}


def _words(statement: ast.AST) -> set[str]:
    fields = ("id", "attr", "value", "name")
    return {*_texts(getattr(x, field, None) for x in ast.walk(statement) for field in fields)}


def _texts(values: Iterable[object]) -> Iterator[str]:
    return (each for each in values if isinstance(each, str))
