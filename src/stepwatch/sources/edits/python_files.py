"""What two versions of a Python file do differently. Comments, docstrings and types do nothing."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from stepwatch.model.footprints import Edit

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_FOR_TYPES = {"typing", "typing_extensions", "__future__"}
_BARE = ""


class _Parts(NamedTuple):
    functions: dict[str, list[str]]
    """The code of each function, without that of the functions within it."""
    bindings: dict[str, list[str]]
    """The statements outside functions, by the qualified name that they set, or `_BARE`."""
    called: set[str]
    """The names that importing the file calls, also as decorators."""


def edits_in(file: str, before: bytes, after: bytes) -> Iterator[Edit]:
    old, new = _parts(before), _parts(after)
    if old is None or new is None:  # It may be of a later Python than this one.
        yield Edit(file, "state")
        return
    both = new.functions | old.functions
    edited = [name for name in both if old.functions.get(name) != new.functions.get(name)]
    for name in edited:
        yield Edit(file, "function" if name in new.functions else "removed function", name)
        if name not in old.functions and name.rpartition(".")[0] in old.bindings.keys() - {_BARE}:
            yield Edit(file, "override", name)
    names = old.bindings | new.bindings
    changed = [x for x in names if old.bindings.get(x) != new.bindings.get(x)]
    runs_on_import = not old.called.isdisjoint(edited)
    if runs_on_import or any(_may_change_others(name, old, new) for name in changed):
        yield Edit(file, "state")
    elif changed:
        yield Edit(file, "import")


def _may_change_others(name: str, old: _Parts, new: _Parts) -> bool:
    """Whether code that was not edited may behave differently. None uses a name that is new."""
    owner = name.rpartition(".")[0]

    def has(parts: _Parts, name: str) -> bool:
        return name in parts.bindings or name in parts.functions

    # A class that gains or loses an attribute may hide that of a base class, or cease to.
    return name == _BARE or all(has(each, owner or name) for each in (old, new))


@lru_cache(maxsize=256)
def _parts(source: bytes) -> _Parts | None:
    parts = _Parts(defaultdict(list), defaultdict(list), set())
    try:
        with warnings.catch_warnings(action="ignore"):
            module = _WithoutTypes().visit(ast.parse(source))
            parts.called.update(_called_on_import(module))
            _gather(module.body, "", "", parts)
    except (SyntaxError, ValueError, RecursionError):
        return None
    return parts


def _called_on_import(node: ast.AST) -> Iterator[str]:
    decorators = getattr(node, "decorator_list", [])
    yield from map(_last_name, [node.func] if isinstance(node, ast.Call) else decorators)
    is_script = isinstance(node, ast.If) and "__main__" in ast.dump(node.test)
    inner = [*decorators, node.args] if isinstance(node, _Function) else ast.iter_child_nodes(node)
    for child in () if is_script else inner:
        yield from _called_on_import(child)


def _gather(statements: list[ast.stmt], prefix: str, condition: str, parts: _Parts) -> None:
    """`condition` is the code of the blocks, such as `if` and `try`, that they lie in."""
    for statement in statements:
        if isinstance(statement, _Function):
            _take_function(statement, prefix, condition, parts)
        elif isinstance(statement, ast.ClassDef):
            body, statement.body = statement.body, []
            parts.bindings[prefix + statement.name].append(condition + ast.dump(statement))
            _gather(body, f"{prefix}{statement.name}.", "", parts)
        elif blocks := [*_take_blocks(statement)]:
            for number, block in enumerate(blocks):
                _gather(block, prefix, f"{condition}{ast.dump(statement)}{number}", parts)
        else:
            for name, meaning in _names_set(statement):
                parts.bindings[name and prefix + name].append(condition + meaning)


def _take_blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for field, value in [*ast.iter_fields(node)]:
        if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
            setattr(node, field, [])
            yield value
        elif field in ("handlers", "cases"):
            yield from (block for each in value for block in _take_blocks(each))


def _take_function(function: _Function, prefix: str, condition: str, parts: _Parts) -> None:
    def without_inner(node: ast.AST, prefix: str) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, _Function):
                _take_function(child, prefix, "", parts)
                child.body = []
            elif not isinstance(child, ast.expr):
                is_class = isinstance(child, ast.ClassDef)
                without_inner(child, f"{prefix}{vars(child)['name']}." if is_class else prefix)

    without_inner(function, f"{prefix}{function.name}.<locals>.")
    parts.functions[prefix + function.name].append(condition + ast.dump(function))


def _names_set(statement: ast.stmt) -> Iterator[tuple[str, str]]:
    match statement:
        case ast.Import(names):
            yield from ((x.asname or x.name.replace(".", "/"), x.name) for x in names)
        case ast.ImportFrom(module, names, level):
            for each in names:
                name = _BARE if each.name == "*" else each.asname or each.name
                yield name, f"{level}{module}.{each.name}"
        case ast.Assign([ast.Name("__all__" | "__version__")]):
            pass
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            yield name, ast.dump(statement)
        case _:
            yield _BARE, ast.dump(statement)


class _WithoutTypes(ast.NodeTransformer):
    """Also drops docstrings, and other statements that do nothing."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_Pass(self, node: ast.Pass) -> None:
        return None

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: _Function) -> ast.AST | None:
        if any(_last_name(each) == "overload" for each in node.decorator_list):
            return None
        node.returns = None
        vars(node)["type_params"] = []
        return self.generic_visit(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        # In a class, an annotation alone may declare a field.
        for each in node.body:
            if isinstance(each, ast.AnnAssign) and not each.value and node.decorator_list:
                each.value = ast.Constant(...)
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and self.generic_visit(ast.Assign([node.target], node.value))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.AST | None:
        return None if node.module in _FOR_TYPES else node

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        return node.orelse if _last_name(node.test) == "TYPE_CHECKING" else node


def _last_name(node: ast.expr) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))
