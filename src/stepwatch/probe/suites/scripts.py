"""A script, run unchanged as `__main__`. It makes two rows: its imports, and the rest.

A trial run shows what it imports, and with which variables and path. One row times those imports
in a new interpreter. The other runs the script in a process that has made them already.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import hashlib
import importlib
import os
import signal
import sys
import threading
import tokenize
from types import ModuleType
from typing import Any, Callable, Iterator

from .. import failures, forking
from ..channel import Message, read_message, write_message
from . import workplace
from .asv import Benchmark, timed


def discover(
    revision: Message, wanted: str | None, failed: dict[str, Message]
) -> Iterator[Benchmark]:
    scripts = revision["suite"]["scripts"]
    for name, path in scripts.items():
        if wanted and not wanted.startswith(f"{name}."):
            continue
        try:
            workplace.enter(revision)
            script = _Script(name, path, revision)
            yield _Row(script, "imports", script.make_imports, fresh_process=True, rounds=2)
            # What one script imports must not be there for another.
            is_alone = len(scripts) == 1 and not (
                revision["suite"]["folders"] or revision["suite"]["tests"]
            )
            if is_alone or wanted:
                workplace.enter(revision)
                script.make_imports()
                workplace.keep(revision, f"{name}.time_work")
            yield _Row(script, "work", script.run, fresh_process=not is_alone, rounds=4)
        except (Exception, SystemExit) as error:
            failed[name] = failures.from_exception(error, "exception")


class _Script:
    def __init__(self, name: str, path: str, revision: Message) -> None:
        self.name = name
        self.revision = revision
        with tokenize.open(path) as file:
            self.source = file.read()
        self._path = path
        self._code = compile(self.source, path, "exec", dont_inherit=True)
        notes = os.path.join(revision["notes"], f"script-{name}.json")
        if not os.path.exists(notes):
            write_message(notes, forking.in_a_copy(functools.partial(self._try, revision)))
        self._imports = read_message(notes)

    def run(self) -> None:
        module = sys.modules["__main__"] = ModuleType("__main__")
        module.__file__ = self._path
        self._pose()
        gc.enable()  # As in a plain process. timeit turns it off.
        atexit._clear()  # Only its own handlers are a part of its work.
        try:
            exec(self._code, vars(module))
        except SystemExit as ending:
            if ending.code not in (None, 0):
                raise
        threading._shutdown()  # type: ignore[attr-defined]  # Python would wait for them too.
        atexit._run_exitfuncs()
        if not sys.stdout.closed:
            sys.stdout.flush()

    def make_imports(self) -> None:
        self._pose()
        gc.enable()
        for name, number in self._imports["modules"]:
            if name not in sys.modules:
                # What the script itself had made importable stays a part of its work.
                with _as_then(*self._imports["settings"][number]), contextlib.suppress(Exception):
                    importlib.import_module(name)

    def _pose(self) -> None:
        sys.argv = [self._path]
        sys.path[0] = os.path.dirname(self._path)

    def _try(self, revision: Message) -> Message:
        seconds = revision["timeout"]

        def give_up(*_: object) -> None:
            message = f"took longer than its timeout of {seconds:g} s"
            raise _TimedOut({"cause": "timeout", "message": message})

        self._pose()
        sys.meta_path.insert(0, watcher := _ImportWatcher())
        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            self.run()
        except _TimedOut as timed_out:
            raise failures.Failed(timed_out.args[0]) from None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        made = [each for each in watcher.modules if each[0] in sys.modules]
        return {"modules": made, "settings": watcher.settings}


class _TimedOut(BaseException):
    pass


class _ImportWatcher:
    """A finder that finds nothing, and notes each module with the settings of that moment."""

    def __init__(self) -> None:
        self.modules: list[tuple[str, int]] = []
        self.settings: list[tuple[dict[str, str], list[str]]] = []
        self._variables = set(os.environ.items())
        self._path = set(sys.path)

    def find_spec(self, name: str, *_: Any, **__: Any) -> None:
        added = [str(each) for each in sys.path if each not in self._path]
        now = dict(set(os.environ.items()) - self._variables), added
        if self.settings[-1:] != [now]:
            self.settings.append(now)
        self.modules.append((name, len(self.settings) - 1))


@contextlib.contextmanager
def _as_then(variables: dict[str, str], path: list[str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    lacking = [each for each in path if each not in sys.path]
    os.environ.update(variables)
    sys.path[:0] = lacking
    yield
    sys.path[:] = [each for each in sys.path if each not in lacking]
    for name, value in before.items():
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})


class _Row(Benchmark):
    once = counts_apart = True

    def __init__(self, script: _Script, part: str, call: Callable[[], None], **more: Any) -> None:
        name = f"{script.name}.time_{part}"
        super().__init__(
            timed(
                name,
                call,
                script.source,
                version=hashlib.sha256(script.source.encode()).hexdigest(),
                setup=lambda: workplace.enter(script.revision, name),
                number=1,
                repeat=1,
                min_run_count=1,
                warmup_time=0,
                **more,
            )
        )

    @property
    def is_timed_singly(self) -> bool:
        return False
