"""A script, run unchanged as `__main__`. It makes two rows: its imports, and the rest.

A trial run shows what it imports, and with which variables and path. One row times those imports
in a new interpreter. The other runs the script in a process that has made them already.

Where the script sets its own length, that row has the time of one pass, and a third has the rest.
One that trains also has a row for its steps, and no other if it is too long to be run whole.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import hashlib
import importlib
import os
import shlex
import signal
import sys
import threading
from types import ModuleType
from typing import Any, Callable, Iterator

from .. import counters, failures, forking
from ..channel import Message, read_message, write_message
from ..training import trial
from . import workplace
from .asv import Benchmark, timed
from .script_code import ScriptCode
from .steps import StepRow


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
            if trial.has_a_step_row(script.trial):
                yield _step_row(script)
            if script.trial.get("is_endless"):
                continue
            yield _Row(script, "imports", script.make_imports, fresh_process=True, rounds=2)
            # What one script imports must not be there for another.
            is_alone = len(scripts) == 1 and not (
                revision["suite"]["folders"] or revision["suite"]["uses_pytest"]
            )
            if is_alone or wanted:
                workplace.enter(revision)
                script.make_imports()
                workplace.keep(revision, name)
            if script.trial["sets_its_length"]:
                yield _PacedRow(script, "work", fresh_process=not is_alone, rounds=4)
                yield _PacedRow(script, "rest", fresh_process=not is_alone, rounds=2)
            else:
                yield _Row(script, "work", script.run, fresh_process=not is_alone, rounds=4)
        except (Exception, SystemExit) as error:
            failed[name] = failures.from_exception(error, "exception")


class _Script:
    def __init__(self, name: str, path: str, revision: Message) -> None:
        self.name = name
        self.revision = revision
        details = revision["suite"]["script_details"][name]
        self.arguments: list[str] = details["arguments"]
        self.code = ScriptCode(path, details["cells"])
        self._path = path
        notes = os.path.join(revision["notes"], f"script-{name}.json")
        if not os.path.exists(notes):
            following = functools.partial(trial.tried, name=name, revision=revision)
            in_a_copy = following if trial.may_train() else forking.in_a_copy
            write_message(notes, self.code.tried(functools.partial(self._try, revision), in_a_copy))
        self.trial = read_message(notes)

    def described(self, version_mark: str = "") -> Message:
        """The attributes that all its rows share."""
        content, params = self.code.source + version_mark, {}
        if self.arguments:
            content += "\0arguments"
            params = {"params": [[shlex.join(self.arguments)]], "param_names": ["arguments"]}
        return {"version": hashlib.sha256(content.encode()).hexdigest(), **params}

    def run(self) -> None:
        module = sys.modules["__main__"] = ModuleType("__main__")
        module.__file__ = self._path
        self._pose()
        gc.enable()  # As in a plain process. timeit turns it off.
        atexit._clear()  # Only its own handlers are a part of its work.
        with self.code.counting(vars(module)):
            try:
                self.code.run(vars(module))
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
        for name, number in self.trial["modules"]:
            if name not in sys.modules:
                # What the script itself had made importable stays a part of its work.
                with _as_then(*self.trial["settings"][number]), contextlib.suppress(Exception):
                    importlib.import_module(name)

    def _pose(self) -> None:
        sys.argv = [self._path, *self.arguments]
        sys.path[0] = os.path.dirname(self._path)

    def _try(self, revision: Message) -> Message:
        seconds = revision["timeout"]

        def give_up(*_: object) -> None:
            message = f"took longer than its timeout of {seconds:g} s"
            raise _TimedOut({"cause": "timeout", "message": message})

        self._pose()
        self.code.count_passes()
        sys.meta_path.insert(0, watcher := _ImportWatcher())
        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            self.run()
        except _TimedOut as timed_out:
            raise failures.Failed(timed_out.args[0]) from None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        probe = __name__.partition(".")[0] + "."
        made = [x for x in watcher.modules if x[0] in sys.modules and not x[0].startswith(probe)]
        paced = bool(self.code.pacing and self.code.pacing.tally.has_stretches)
        return {"modules": made, "settings": watcher.settings, "sets_its_length": paced}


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
    _version_mark = ""

    def __init__(self, script: _Script, part: str, call: Callable[[], None], **more: Any) -> None:
        state = "" if part == "imports" else script.name
        if script.arguments:
            call = functools.partial(_without_parameter, call)
        super().__init__(
            timed(
                f"{script.name}.time_{part}",
                call,
                script.code.source,
                setup=lambda *_: workplace.enter(script.revision, state),
                number=1,
                repeat=1,
                min_run_count=1,
                warmup_time=0,
                **script.described(self._version_mark),
                **more,
            )
        )

    @property
    def is_timed_singly(self) -> bool:
        return False


class _PacedRow(_Row):
    """Its clock moves by the time of one pass, or by that of the rest, with each run."""

    _version_mark = "\0passes"

    def __init__(self, script: _Script, part: str, **more: Any) -> None:
        self._script, self._part = script, part
        self._seconds = 0.0
        self._resident: int | None = None
        self._counters: dict[str, float] = {}
        more.update(timer=lambda: self._seconds, own_counters=lambda *_: self._counters)
        super().__init__(script, part, self._run, share_core=False, **more)

    @property
    def has_own_clock(self) -> bool:
        """Its values are true seconds, which an explanation can share out."""
        return False

    def host(self, task: Message, work: Callable[[Benchmark, Message], None]) -> None:
        self._script.code.count_passes()
        pacing, is_of_passes = self._script.code.pacing, self._part == "work"
        assert pacing
        self._resident = counters.reset_peak_memory()
        more = {
            "count": False,  # Its calls and bytes would follow the machine's speed.
            "is_timed_stack": lambda stack: pacing.is_in_a_stretch(stack) == is_of_passes,
        }
        super().host({**task, **more}, work)

    def _run(self) -> None:
        self._script.run()
        assert self._script.code.pacing
        tally = self._script.code.pacing.tally
        self._seconds += tally.rest if self._part == "rest" else tally.one_pass()
        if self._part == "work" and tally.passes:
            self._counters["passes"] = tally.passes
        if self._resident and (peak := counters.peak_memory()):
            self._counters["peak_memory"] = max(0, peak - self._resident)


def _step_row(script: _Script) -> StepRow:
    def run() -> None:
        workplace.enter(script.revision, script.name)
        script.run()

    name, scripts = f"{script.name}.time_step", [(run, script.trial)]
    return StepRow(name, script.code.source, scripts, **script.described())


def _without_parameter(call: Callable[[], None], _: str) -> None:
    call()
