"""Run a notebook's cells, and do what its magics ask. The other end is `config/notebooks.py`."""

from __future__ import annotations

import builtins
import contextlib
import inspect
import os
import re
import runpy
import shlex
import statistics
import subprocess
import sys
import timeit
from types import CodeType, SimpleNamespace
from typing import Any, Dict, Iterable

from .awaiting import awaited

_Names = Dict[str, Any]
_EXPANDED = re.compile(r"\{\{|\}\}|\$\$|\$\{?(\w+)\}?|\{([^{}]+)\}")


def run_cells(cells: Iterable[CodeType], names: _Names) -> None:
    # A notebook has no `__file__`, and workers that are spawned would try to run it.
    del names["__file__"]
    names.update(__notebook__=sys.modules[__name__], get_ipython=lambda: None)
    vars(builtins)["display"] = _display
    os.environ["MPLBACKEND"] = "agg"  # As in Jupyter, `show` must not wait for a window.
    for code in cells:
        result = eval(code, names)
        if code.co_flags & inspect.CO_COROUTINE:
            awaited(_wait_for)(result)


async def _wait_for(cell: Any) -> None:
    await cell


def _display(*things: object, **_: object) -> None:
    for thing in things:
        print(repr(thing))


def _expanded(line: str, names: _Names) -> str:
    """With the values of `$name` and `{expression}`. What Python lacks is left to the shell."""

    def value(found: re.Match[str]) -> str:
        if not found.lastindex:
            return found[0][0]
        with contextlib.suppress(Exception):
            return str(names[found[1]] if found[1] else eval(found[2], names))
        return found[0]

    return _EXPANDED.sub(value, line)


def shell(line: str, names: _Names, captures: bool) -> list[str]:
    """As in Jupyter, a command that fails does not stop the notebook."""
    sys.stdout.flush()
    output = subprocess.PIPE if captures else None
    done = subprocess.run(["bash", "-c", _expanded(line, names)], stdout=output, text=True)
    return (done.stdout or "").splitlines()


def feed(line: str, body: str) -> None:
    words = shlex.split(line)
    checks = "--no-raise-error" not in words
    subprocess.run([x for x in words if x != "--no-raise-error"], input=body.encode(), check=checks)


def write(line: str, body: str) -> None:
    *options, path = shlex.split(line)
    with open(os.path.expanduser(path), "a" if options else "w", encoding="utf-8") as file:
        file.write(body if body.endswith("\n") else f"{body}\n")


def cd(line: str, names: _Names) -> None:
    words = [word for word in shlex.split(_expanded(line, names)) if word != "-q"]
    os.chdir(os.path.expanduser(" ".join(words) or "~"))
    sys.path.insert(1, os.getcwd())  # A kernel imports from the folder that it is in.


def env(line: str, names: _Names) -> object:
    name, *value = re.split(r"\s*=\s*|\s+", _expanded(line, names), maxsplit=1)
    if value:
        os.environ[name] = value[0]
    return os.environ.get(name) if name else dict(os.environ)


def run(line: str, names: _Names) -> None:
    words = shlex.split(_expanded(line, names))
    shared = names if words[0] == "-i" else None
    before, sys.argv = sys.argv, words[shared is not None :]
    try:
        if sys.argv[0] == "-m":
            del sys.argv[0]
            made = runpy.run_module(sys.argv[0], shared, "__main__", alter_sys=True)
        else:
            path = sys.argv[0] if os.path.exists(sys.argv[0]) else f"{sys.argv[0]}.py"
            if path.endswith(".ipynb"):  # It would pass for a Python expression.
                raise ValueError(f"%run cannot run the notebook {path}. Copy its cells here")
            sys.path.insert(1, os.path.dirname(os.path.abspath(path)))
            made = runpy.run_path(path, shared, "__main__")
        names.update((name, x) for name, x in made.items() if not name.startswith("__"))
    except SystemExit as ending:
        if ending.code not in (None, 0):
            raise
    finally:
        sys.argv = before


def autorange(statement: str, setup: str, names: _Names) -> SimpleNamespace:
    """It is not repeated, since the rounds are."""
    number, seconds = timeit.Timer(statement, setup, globals=names).autorange()
    return _timeit_result([seconds], number)


def repeat(statement: str, setup: str, names: _Names, times: int, number: int) -> SimpleNamespace:
    return _timeit_result(
        timeit.Timer(statement, setup, globals=names).repeat(times, number), number
    )


def _timeit_result(runs: list[float], number: int) -> SimpleNamespace:
    timings = [seconds / number for seconds in runs]
    return SimpleNamespace(
        loops=number,
        repeat=len(runs),
        all_runs=runs,
        timings=timings,
        best=min(timings),
        worst=max(timings),
        average=statistics.mean(timings),
        stdev=statistics.pstdev(timings),
    )


class Captured:
    """What `%%capture` names. It is empty, since a round's output goes to its log."""

    stdout = stderr = ""
    outputs = ()

    def show(self) -> None:
        pass

    __call__ = show
