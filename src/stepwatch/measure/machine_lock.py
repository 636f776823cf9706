"""One measuring command at a time on a machine, since each would be the other's noise."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import lock_descriptor

from stepwatch.errors import CannotMeasureError

log = logging.getLogger(__name__)

# Not under TMPDIR, which each CI job and Slurm job sets for itself.
_LOCK_FILE = "/tmp/stepwatch-measuring.lock"
_POLL_SECONDS = 0.2

_held = False


@contextmanager
def machine_to_ourselves(deadline: float = float("inf")) -> Iterator[None]:
    """Hold the machine's measuring lock. It is re-entrant, and freed if its holder dies."""
    global _held
    if _held:
        yield
        return
    descriptor = _open(os.environ.get("STEPWATCH_LOCK_FILE") or _LOCK_FILE)
    try:
        _wait(descriptor, deadline)
        with suppress(OSError):
            os.pwrite(descriptor, f"{os.getpid():<20}".encode(), 0)
        _held = True
        yield
    finally:
        _held = False
        os.close(descriptor)


def _open(path: str) -> int:
    """Open the lock file, even one that another user made, which `FileLock` would refuse."""
    # Linux refuses O_CREAT on another user's file in /tmp, so creating comes last.
    for flags in (os.O_RDWR, os.O_RDONLY):
        with suppress(PermissionError, FileNotFoundError):
            return os.open(path, flags | os.O_NOFOLLOW)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW)
    os.fchmod(descriptor, 0o666)
    return descriptor


def _wait(descriptor: int, deadline: float) -> None:
    said = False
    while not lock_descriptor(descriptor, blocking=False):
        holder = os.pread(descriptor, 20, 0).decode(errors="replace").strip()
        other = "another stepwatch command" + (f" (process {holder})" if holder.isdigit() else "")
        if time.monotonic() > deadline:
            raise CannotMeasureError(f"The budget ran out while {other} was measuring here.")
        if not said:
            log.info("Waiting for %s to finish measuring on this machine", other)
            said = True
        time.sleep(_POLL_SECONDS)
