"""The entry point: turns every way a command can end into an exit status."""

import atexit
import gc
import io
import os
import signal
import sys
import traceback
from contextlib import suppress
from itertools import takewhile
from typing import cast

import typer

# They add their commands to the app, and `--help` lists them in this order.
from stepwatch.cli import measuring, adopting, fleet, reading  # noqa: F401  # isort: skip
from stepwatch.cli import growth, importing, nights, notifying  # noqa: F401
from stepwatch.cli.app import app, one_object
from stepwatch.cli.progress import ProgressHandler, show_progress
from stepwatch.errors import ExitStatus, StepwatchError, as_problem
from stepwatch.masking import masked


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8" and not sys.flags.utf8_mode:
        # Names in arguments and paths must mean the same in every locale, to children too.
        os.environ["PYTHONUTF8"] = "1"
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # Imports and results stay until the end, so searching them for garbage only costs time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    # A CI job that is cancelled should leave things as tidy as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    progress = show_progress()
    # Whoever reads the output, such as `head`, may have had enough.
    with suppress(BrokenPipeError), one_object() as report:
        status, problem = _run(progress)
        if problem and _asks_for_json(sys.argv[1:]):
            message = masked(problem).encode(errors="replace").decode()
            report["error"] = {"status": int(status), "message": message}
    sys.exit(status)


def _run(progress: ProgressHandler) -> tuple[int, str | None]:
    """The exit status, and the error that standard error has been told of."""
    try:
        status = app(prog_name="stepwatch", standalone_mode=False) or ExitStatus.DONE
    except typer.TyperException as error:
        cast(typer.BadParameter, error).show()  # With the command's usage.
        return error.exit_code, error.format_message()
    except (StepwatchError, OSError) as error:
        problem = as_problem(error)
        status, opening, message = problem.status, "error: ", str(problem)
    except Exception:
        status, opening = ExitStatus.BUG, ""
        message = f"{masked(traceback.format_exc())}This is a bug in stepwatch. Please report it."
    else:
        return status, "Interrupted." if status == ExitStatus.INTERRUPTED else None
    progress.flush()
    print(opening + message, file=sys.stderr)
    return status, message


def _asks_for_json(arguments: list[str]) -> bool:
    """Told from the words alone, since they may not parse. Only `slurm` reads those after `--`."""
    is_slurm = arguments[:1] == ["slurm"]
    return "--json" in (arguments if is_slurm else takewhile("--".__ne__, arguments))
