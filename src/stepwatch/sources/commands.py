"""Run the tools that fetch, build and install."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from stepwatch.model import OUTPUT_LIMIT

# These would redirect an interpreter or git. Without bytecode, imports take 2 to 3 times as long.
_NOT_PASSED_ON = frozenset(
    {
        *("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"),
        *("VIRTUAL_ENV", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"),
    }
)


class Finished(NamedTuple):
    status: int
    output: str

    @property
    def last_line(self) -> str:
        return self.output.strip().rpartition("\n")[2].strip()


def inherited_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _NOT_PASSED_ON}


def without_credentials(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]+@", "****@", text)


def run_tool(
    argv: Sequence[str | Path],
    *,
    folder: Path,
    variables: Mapping[str, str],
    timeout: float | None = None,
) -> Finished:
    """The status and the end of the output. Whatever the tool started ends with it."""
    note = ""
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                argv,
                cwd=folder,
                env={**inherited_variables(), **variables},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            return Finished(127, f"cannot start {argv[0]}: {error}")
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            note = f"\nstopped after {timeout:g} s, the config's install_timeout"
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        output.seek(max(0, output.seek(0, os.SEEK_END) - 2 * OUTPUT_LIMIT))
        text = output.read().decode(errors="replace") + note
    return Finished(process.returncode, without_credentials(text)[-OUTPUT_LIMIT:])
