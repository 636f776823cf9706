"""The entry point: turns every way a command can end into an exit status."""

import atexit
import gc
import io
import os
import signal
import sys
import traceback

# They add their commands to the app, and `--help` lists them in this order.
from stepwatch.cli import measuring, adopting, fleet, reading  # noqa: F401  # isort: skip
from stepwatch.cli import growth, importing, nights, notifying  # noqa: F401
from stepwatch.cli.app import app
from stepwatch.cli.progress import show_progress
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
    try:
        app(prog_name="stepwatch")
    except (StepwatchError, OSError) as error:
        problem = as_problem(error)
        status, message = problem.status, f"error: {problem}"
    except Exception:
        status = ExitStatus.BUG
        message = f"{masked(traceback.format_exc())}This is a bug in stepwatch. Please report it."
    else:
        return
    progress.flush()
    print(message, file=sys.stderr)
    sys.exit(status)
