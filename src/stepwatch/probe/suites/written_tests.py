"""The benchmarks that test files define, read without importing them.

pytest says nothing of what it does not collect, so its items are held against these.
"""

from __future__ import annotations

import ast
import fnmatch
import os
import re
from pathlib import Path
from typing import Iterator, Sequence

_NOT_THE_USERS = re.compile(r"\..*|build|dist|node_modules|site-packages|__pycache__")
_MARKER = re.compile(r"'mark'[^']*'(codspeed_)?benchmark'")
_FIXTURE = re.compile(r"(\w+_)?bench(mark)?(_weave)?")
"""The plugins' fixtures, and those that projects make of them, such as `aio_benchmark`."""
_USUAL_NAMES = ("test", "bench_")


def written_in(paths: Sequence[str], patterns: Sequence[str]) -> Iterator[tuple[Path, str]]:
    """Each benchmark's file and qualified name. `patterns` are pytest's `python_functions`."""
    globs = [f"{each}*" for each in (*patterns, *_USUAL_NAMES)]
    for path, _, node in (each.partition("::") for each in paths):
        wanted = node.partition("[")[0].replace("::", ".")
        for file in _python_files(Path(path)):
            for name in _benchmarks(_statements(file), globs, marked=False):
                if not wanted or f"{name}.".startswith(f"{wanted}."):
                    yield file, name


def _python_files(path: Path) -> Iterator[Path]:
    if path.is_file():
        yield path
    for folder, folders, files in os.walk(path):
        folders[:] = sorted(each for each in folders if not _NOT_THE_USERS.fullmatch(each))
        yield from (Path(folder, each) for each in sorted(files) if each.endswith(".py"))


def _statements(file: Path) -> list[ast.stmt]:
    try:
        source = file.read_bytes()
        return ast.parse(source).body if b"bench" in source else []
    except (OSError, SyntaxError, ValueError):
        return []  # If pytest collects the file, it says what is wrong.


def _benchmarks(body: Sequence[ast.AST], globs: list[str], marked: bool) -> Iterator[str]:
    assignments = (ast.dump(each) for each in body if isinstance(each, ast.Assign))
    marked = marked or any("id='pytestmark'" in x and _MARKER.search(x) for x in assignments)
    for node in body:
        decorators = " ".join(map(ast.dump, getattr(node, "decorator_list", ())))
        is_marked = marked or bool(_MARKER.search(decorators))
        if isinstance(node, ast.ClassDef):
            yield from (f"{node.name}.{x}" for x in _benchmarks(node.body, globs, is_marked))
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            arguments = (*node.args.args, *node.args.kwonlyargs)
            is_timed = is_marked or any(_FIXTURE.fullmatch(each.arg) for each in arguments)
            is_test = any(fnmatch.fnmatchcase(node.name, each) for each in globs)
            if is_test and is_timed and "fixture'" not in decorators:
                yield node.name
        elif not isinstance(node, ast.expr):  # Such as `if` and `try`.
            yield from _benchmarks([*ast.iter_child_nodes(node)], globs, marked)
