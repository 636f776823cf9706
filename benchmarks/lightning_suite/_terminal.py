"""A pseudo-terminal for standard output. Bars draw less, and cost less, without one."""

import fcntl
import io
import os
import pty
import struct
import subprocess
import sys
import termios

ROWS, COLUMNS = 40, 120
_VARIABLES = {"TERM": "xterm-256color", "COLUMNS": str(COLUMNS), "LINES": str(ROWS)}
_OVERRIDES = ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "TQDM_DISABLE")


class _CountingFile(io.FileIO):
    written = 0

    def write(self, data):
        self.written += len(data)
        return super().write(data)


class Terminal:
    def __init__(self):
        screen, keyboard = pty.openpty()
        fcntl.ioctl(keyboard, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
        # A process, as a real terminal is: a thread would compete for the interpreter's lock.
        self._reader = subprocess.Popen(
            ["cat"], stdin=screen, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        os.close(screen)
        self._file = _CountingFile(keyboard, "w")
        self._saved = sys.stdout, dict(os.environ)
        self._stream = io.TextIOWrapper(io.BufferedWriter(self._file), "utf-8", line_buffering=True)
        sys.stdout = self._stream
        os.environ.update(_VARIABLES)
        for name in _OVERRIDES:
            os.environ.pop(name, None)
        # rich keeps one console, which remembers what it was first attached to.
        if "rich" in sys.modules:
            sys.modules["rich"].reconfigure()

    @property
    def bytes_shown(self):
        return self._file.written

    def close(self):
        sys.stdout, variables = self._saved
        os.environ.clear()
        os.environ.update(variables)
        self._stream.close()
        self._reader.kill()
        self._reader.wait()
