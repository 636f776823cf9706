"""Progress and warnings, on standard error."""

import logging
import shutil
import sys
import time

from stepwatch.masking import masked

_QUIET_SECONDS = 20
_CLEAR_LINE = "\r\x1b[K"


class ProgressHandler(logging.Handler):
    """Records marked `transient` overwrite each other on a terminal, and are thinned in a log.

    There is no spinner: its thread would compete with the benchmarks.
    """

    def __init__(self) -> None:
        super().__init__()
        self._started = self._last_line = time.monotonic()
        self._on_terminal = sys.stderr.isatty()

    def emit(self, record: logging.LogRecord) -> None:
        now = time.monotonic()
        minutes, seconds = divmod(int(now - self._started), 60)
        prefix = "warning:" if record.levelno >= logging.WARNING else f"[{minutes}:{seconds:02}]"
        text = f"{prefix} {masked(record.getMessage())}"
        transient = getattr(record, "transient", False)
        if transient and self._on_terminal:
            self._write(text[: shutil.get_terminal_size().columns - 1])
        elif not transient or now - self._last_line > _QUIET_SECONDS:
            self._write(text + "\n")
            self._last_line = now

    def flush(self) -> None:
        self._write("")

    def _write(self, text: str) -> None:
        sys.stderr.write((_CLEAR_LINE if self._on_terminal else "") + text)
        sys.stderr.flush()


def show_progress() -> ProgressHandler:
    handler = ProgressHandler()
    logger = logging.getLogger("stepwatch")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    return handler
