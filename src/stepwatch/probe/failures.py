"""Describe an exception or an exit status as a failure with a cause."""

from __future__ import annotations

import os
import re
import signal
import traceback

from .channel import Message
from .proof import WrongCodeError

_OUT_OF_MEMORY = re.compile(r"out of memory|can('t|not) allocate memory|std::bad_alloc", re.I)


class Failed(Exception):
    """Carries a failure that is already described."""

    def __init__(self, failure: Message) -> None:
        super().__init__(failure["message"])
        self.failure = failure


def from_exception(error: BaseException, cause: str) -> Message:
    if isinstance(error, Failed):
        return error.failure
    message = "".join(traceback.format_exception_only(type(error), error)).strip()
    if isinstance(error, SyntaxError):  # It would begin with a path and an excerpt.
        message = f"{type(error).__name__}: {error}"
    if isinstance(error, WrongCodeError):
        cause, message = "import", str(error)
    elif isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(message):
        cause = "memory"
    elif isinstance(error, ImportError):
        cause = "import"
    trace = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    return {"cause": cause, "message": message, "output": trace}


def from_status(status: int, oom_kills_before: int) -> Message:
    if not os.WIFSIGNALED(status):
        code = os.WEXITSTATUS(status)
        return {"cause": "exception", "message": f"exited with status {code} and no result"}
    number = os.WTERMSIG(status)
    if number == signal.SIGKILL and oom_kills() > oom_kills_before:
        return {"cause": "memory", "message": "killed by the kernel, which ran out of memory"}
    names = {member.value: member.name for member in signal.Signals}
    return {"cause": "signal", "message": f"killed by {names.get(number, number)}"}


def oom_kills() -> int:
    """How many processes Linux has killed for lack of memory."""
    try:
        with open("/proc/vmstat") as file:
            return next((int(x.split()[1]) for x in file if x.startswith("oom_kill ")), 0)
    except OSError:
        return 0
