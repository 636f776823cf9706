"""The heavy packages that every revision's environment is sure to have, and that it imports."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import PurePosixPath

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CodeIn = Callable[[Sequence[str]], str]

# Slow to import, and safe to fork after. By the name that each is published under.
_HEAVY = {"scikit-learn": "sklearn"} | {
    name: name
    for name in ("matplotlib", "networkx", "numpy", "pandas", "scipy", "sympy", "torch", "xarray")
}


def worth_preloading(
    module: str, source: str, requirements: Sequence[Requirement] | None, code_in: CodeIn
) -> list[str]:
    """`source` is the module's file or folder."""
    if not requirements:
        # They may be computed. What the package cannot be imported without is among them.
        return sorted({*_HEAVY.values()} & _always_imported(module, source, code_in))
    imported = set(re.findall(r"^(?:import|from) (\w+)", code_in([source]), re.MULTILINE))
    declared = {
        _HEAVY.get(canonicalize_name(x.name), "")
        for x in requirements
        if not x.marker or x.marker.evaluate()
    }
    return sorted(declared & imported)


def _always_imported(module: str, source: str, code_in: CodeIn) -> set[str]:
    top, names = module.partition(".")[0], [module]
    holder = PurePosixPath(source).parents[module.count(".")]
    for name in (each for each in names if each.partition(".")[0] == top):
        path = holder.joinpath(*name.split("."))
        parent = name.rpartition(".")[0]
        found = [
            *_imports(code_in([f"{path}/__init__.py"]), name),
            *_imports(code_in([f"{path}.py"]), parent),
        ]
        names += [each for each in dict.fromkeys([parent, *found]) if each not in names]
    return {name.partition(".")[0] for name in names}


def _imports(code: str, package: str) -> Iterator[str]:
    """Those at the top of a module, and so outside any `try` or `if`."""
    with suppress(SyntaxError, ValueError, ImportError):
        for node in ast.parse(code).body:
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
