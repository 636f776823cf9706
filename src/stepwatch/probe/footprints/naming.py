"""Name the project's files and functions alike in every revision, and on every Python."""

from __future__ import annotations

import functools
import os
import re
from types import CodeType
from typing import Iterator

from ..channel import Message

OUTSIDE_FUNCTIONS = "<module>"
_IS_A_FUNCTION = 0x1  # CO_OPTIMIZED, which the body of a module or a class lacks.
_UNNAMED = re.compile(r"<(?!locals>)")


def places_of(revision: Message) -> Message:
    """Return what `ProjectFiles` needs of a revision. Every child process is told it."""
    checkout = revision["checkout"] or {}
    suite = [*revision["suite"]["folders"], *checkout.get("benchmark", ())]
    tops = [checkout["top"]] if checkout else []
    return {
        "suite": [*map(os.path.realpath, suite)],
        "tops": [*map(os.path.realpath, tops + [revision["root"]] * revision["is_export"])],
        "root": os.path.realpath(revision["root"]),
        "modules": [each.replace(".", "/") for each in revision["modules"]],
    }


class ProjectFiles:
    def __init__(self, places: Message) -> None:
        self._suite, self._tops = (tuple(f"{x}/" for x in places[k]) for k in ("suite", "tops"))
        self._root = places["root"] + "/"
        modules = "|".join(map(re.escape, places["modules"]))
        self._installed = re.compile(rf"/(({modules})[/.].*)")
        self._real_folder = functools.lru_cache(maxsize=None)(os.path.realpath)

    def name_of(self, path: str) -> str:
        """Return a file's path in the repository, or else as it is installed. Empty for others."""
        real = self._real(path)
        if f"{real}/".startswith(self._suite) or "/__pycache__/" in real:
            return ""
        top = next((each for each in self._tops if real.startswith(each)), None)
        if top and "-packages/" not in real[len(top) :]:
            return real[len(top) :]
        inside = real[len(self._root) - 1 :] if real.startswith(self._root) else ""
        _, is_installed, rest = inside.rpartition("-packages")
        found = (self._installed.match if is_installed else self._installed.search)(rest)
        return found[1] if found else ""

    def is_the_suites(self, path: str) -> bool:
        return f"{self._real(path)}/".startswith(self._suite)

    def _real(self, path: str) -> str:
        if path.startswith("<"):  # Generated code has no file.
            return ""
        folder, name = os.path.split(os.path.abspath(path))
        path = os.path.join(self._real_folder(folder), name)
        return os.path.realpath(path) if path.startswith(self._root) else path


def function_of(code: CodeType) -> str:
    """Return the qualified name of the `def` that the code lies in, or `OUTSIDE_FUNCTIONS`."""
    name = getattr(code, "co_qualname", None) or _qualified_names(code.co_filename).get(
        (code.co_name, code.co_firstlineno), code.co_name
    )
    named, *unnamed = _UNNAMED.split(name, maxsplit=1)
    if unnamed or not code.co_flags & _IS_A_FUNCTION:
        # A lambda, a comprehension or the body of a class is part of what surrounds it.
        named = named.rpartition(".<locals>.")[0]
    return str(named) or OUTSIDE_FUNCTIONS


@functools.lru_cache(maxsize=None)
def _qualified_names(path: str) -> dict[tuple[str, int], str]:
    """Code has no qualified name of its own before Python 3.11."""

    def walk(code: CodeType, prefix: str) -> Iterator[tuple[tuple[str, int], str]]:
        for each in code.co_consts:
            if isinstance(each, CodeType):
                yield (each.co_name, each.co_firstlineno), prefix + each.co_name
                inner = ".<locals>." if each.co_flags & _IS_A_FUNCTION else "."
                yield from walk(each, prefix + each.co_name + inner)

    try:
        with open(path, "rb") as file:
            return dict(walk(compile(file.read(), path, "exec"), ""))
    except (OSError, SyntaxError, ValueError):
        return {}
