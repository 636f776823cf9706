"""The files, ports and devices that a benchmark uses, and that its partners might use too."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import time
from typing import Any, Callable

_WRITING = os.O_WRONLY | os.O_RDWR
_PATHS_IN_EVENT = {
    "os.rmdir": 1,
    "os.truncate": 1,
    "os.rename": 2,
    "os.link": 2,
    "shutil.rmtree": 1,
    "sqlite3.connect": 1,
    "fcntl.flock": 1,
    "fcntl.lockf": 1,
}
_SHAREABLE = re.compile(
    r"/(proc|sys)/|/dev/(null|zero|u?random|tty|ptmx|pts/|std|fd/)|.*/(__pycache__/|:memory:$)"
)
_CLOCK_TICK = 0.02  # Files are dated by a coarse clock.


class Claims:
    """Records the shared resources in use. Its audit hook is slow and permanent: time nothing."""

    def __init__(self, private_folder: str, on_claim: Callable[[str], object] = id) -> None:
        self._on_claim = on_claim
        self._private = os.path.join(os.path.realpath(private_folder), "")
        self._began = time.time() - _CLOCK_TICK
        self._found: set[str] = set()
        self._inherited = _open_descriptors()
        sys.addaudithook(self._on_audit_event)

    def note_open_files(self) -> None:
        """Claim files that native code has opened, which the audit hook does not see."""
        for descriptor in _open_descriptors() - self._inherited:
            with contextlib.suppress(OSError):
                path = os.readlink(f"/proc/self/fd/{descriptor}")
                if path.startswith("/dev/") or self._is_new(path):
                    self._claim(path)

    def found(self) -> list[str]:
        return sorted(self._found)

    def _on_audit_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            # Appends do not conflict. A new file that is read may have been written by native code.
            if not (isinstance(path, int) or flags & os.O_APPEND or os.path.isdir(path)) and (
                flags & _WRITING or self._is_new(path)
            ):
                self._claim(path)
        elif event == "socket.bind":
            address = arguments[1]
            name = address[1] if isinstance(address, tuple) else address
            if name:
                self._add(f"socket {name!r}")
        elif event in ("os.symlink", "os.remove"):  # Neither touches what a link points to.
            self._claim(arguments[event == "os.symlink"], follows_link=False)
        elif event in _PATHS_IN_EVENT:
            for path in arguments[: _PATHS_IN_EVENT[event]]:
                self._claim(f"/proc/self/fd/{path}" if isinstance(path, int) else path)

    def _is_new(self, path: Any) -> bool:
        try:
            return os.path.isfile(path) and os.stat(path).st_mtime > self._began
        except (OSError, TypeError):
            return False

    def _claim(self, path: Any, follows_link: bool = True) -> None:
        with contextlib.suppress(OSError, TypeError, ValueError):
            folder, name = os.path.split(os.fsdecode(path))
            real = os.path.join(os.path.realpath(folder), name)
            real = os.path.realpath(real) if follows_link else real
            if not (real.startswith(self._private) or _SHAREABLE.match(real)):
                self._add(real)

    def _add(self, claim: str) -> None:
        if claim not in self._found:
            self._found.add(claim)
            self._on_claim(claim)


def _open_descriptors() -> set[str]:
    if sys.platform != "linux":
        return set()
    # The listing has a descriptor of its own, which is closed again by now.
    return {n for n in os.listdir("/proc/self/fd") if os.path.exists(f"/proc/self/fd/{n}")}
