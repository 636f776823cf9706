"""The code of a script or a notebook, and how to word its failure for whoever wrote it."""

from __future__ import annotations

import ast
import contextlib
import importlib
import linecache
import os
import re
import sys
import tempfile
import tokenize
import traceback
from typing import TYPE_CHECKING, Any, Callable, ContextManager

from .. import failures
from ..channel import Message

if TYPE_CHECKING:
    from .pacing import Pacing

_Work = Callable[[], Message]

_MAY_READ_THE_CLOCK = re.compile(r"time|autorange|pyperf|Timer|SIGALRM")
_FROM_USAGE = re.compile(r"(?ims).*^( *usage:.*)")
_FROM_ERROR = re.compile(r"(?ims).*^((?:\S[^\n]*: | *)error\b.*)")
_DECORATION = re.compile(r"\x1b\[[\d;]*m|[\u2500-\u257f]")


class ScriptCode:
    def __init__(self, path: str, cells: list[tuple[int, str]] | None) -> None:
        self._path = path
        self.pacing: Pacing | None = None
        if cells:
            self._notebooks = importlib.import_module(".notebooks", __package__)
            self._texts = {f"{path}:cell_{number}": text for number, text in cells}
            for name, text in self._texts.items():
                linecache.cache[name] = len(text), None, f"{text}\n".splitlines(True), name
        else:
            with tokenize.open(path) as file:
                self._texts = {path: file.read()}
        self.source = "\n".join(self._texts.values())
        self._is_notebook = bool(cells)
        self._code = self._compiled(self._texts)

    def count_passes(self) -> None:
        """From now on, count the passes of any loop whose length the clock decides."""
        if _MAY_READ_THE_CLOCK.search(self.source):
            from .pacing import Pacing

            trees = dict(zip(self._texts, self._compiled(self._texts, ast.PyCF_ONLY_AST)))
            if (pacing := Pacing(trees)).is_needed:
                self.pacing, self._code = pacing, self._compiled(trees)

    def counting(self, names: dict[str, Any]) -> ContextManager[None]:
        return self.pacing.counting(names) if self.pacing else contextlib.nullcontext()

    def run(self, names: dict[str, Any]) -> None:
        if self._is_notebook:
            self._notebooks.run_cells(self._code, names)
        else:
            exec(self._code[0], names)

    def tried(self, trial: _Work, in_a_copy: Callable[[_Work], Message]) -> Message:
        """Make a trial in a copy of this process. Its failure is worded for the script's author."""
        with tempfile.TemporaryFile("w+", errors="replace") as errors:

            def written() -> str:
                errors.seek(0)
                return errors.read()

            def overheard() -> Message:
                os.dup2(errors.fileno(), 2)
                try:
                    return trial()
                except (Exception, SystemExit) as error:
                    with contextlib.suppress(ValueError):  # It may have closed the stream.
                        sys.stderr.flush()
                    raise failures.Failed(self._failure(error, written())) from None

            try:
                return in_a_copy(overheard)
            finally:
                print(written(), end="", file=sys.stderr, flush=True)

    def _failure(self, error: BaseException, said: str) -> Message:
        failure = failures.from_exception(error, "exception")
        if isinstance(error, failures.Failed):
            return failure
        message, frames = failure["message"], traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if frame.filename in self._texts]
        if complaint := _complaint_of_arguments(error, said, frames[-1].line or ""):
            message = (
                f"{complaint.rstrip('.')}. A script's arguments go last: "
                f"--script {os.path.basename(self._path)} -- ARGUMENTS"
            )
        elif self._is_notebook and own and not isinstance(error, ImportError):
            message += f" (cell {own[-1].filename.rpartition('_')[2]}, line {own[-1].lineno})"
        return {**failure, "message": message, "output": said + failure["output"]}

    def _compiled(self, parts: dict[str, Any], flags: int = 0) -> list[Any]:
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if self._is_notebook else 0
        return [compile(x, name, "exec", flags, dont_inherit=True) for name, x in parts.items()]


def _complaint_of_arguments(error: BaseException, said: str, last_line: str) -> str:
    """What a script said on refusing its arguments. Empty if it failed for another reason."""
    if isinstance(error, (IndexError, ValueError)) and "argv" in last_line:
        return f"{type(error).__name__}: {error}, in `{last_line}`"
    if not isinstance(error, SystemExit):
        return ""
    text = _DECORATION.sub("", said + (error.code if isinstance(error.code, str) else ""))
    if not (usage := _FROM_USAGE.match(text)):
        return ""
    return " ".join((_FROM_ERROR.match(usage[1]) or usage)[1].split())
