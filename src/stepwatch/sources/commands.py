"""Run the tools that fetch, build and install."""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from stepwatch.masking import masked
from stepwatch.masking.requirements import HIDDEN_IN_VARIABLES
from stepwatch.model.records import OUTPUT_LIMIT

# These would redirect an interpreter or git. Without bytecode, imports take 2 to 3 times as long.
_NOT_PASSED_ON = frozenset(
    {
        *("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"),
        *("VIRTUAL_ENV", "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"),
    }
)
# Whoever writes to these files steers the later steps of a job, which may hold secrets.
_JOB_FILES = re.compile(r"GITHUB_(ENV|PATH|OUTPUT|STATE|STEP_SUMMARY)")
_SECRET = re.compile(
    r"(ACTIONS|BITBUCKET|BUILDKITE|CI|CIRCLE|GH|GIT|GITHUB|GITLAB|INPUT|SLACK|STEPWATCH|SYSTEM)"
    r"_(.*_)?((ACCESS)?TOKEN|JWT|PASSWORD|PAT|SECRET|WEBHOOK)(_URL|_V\d)?"
)
_GIT_SETTING = re.compile(r"GIT_CONFIG_(COUNT|PARAMETERS|KEY_\d+|VALUE_\d+)")
_GIT_CREDENTIAL = re.compile(r"(?i)extraheader|credential|://[^/\s]+@")
_SHORTEST_SECRET = 8
_KEPT_BYTES = 2 * OUTPUT_LIMIT
_FIRST_WORD = re.compile(r"^\S{1,2000}")


class Finished(NamedTuple):
    status: int
    output: str

    @property
    def last_line(self) -> str:
        return self.output.strip().rpartition("\n")[2].strip()


def variables_with_secrets() -> dict[str, str]:
    """The environment with CI's secrets. Only for git, whose credential helpers read them."""
    return {name: value for name, value in os.environ.items() if name not in _NOT_PASSED_ON}


def inherited_variables() -> dict[str, str]:
    """The environment for the project's code: without CI's secrets, under any name."""
    variables, secrets = variables_with_secrets(), _secrets()

    def holds_secret(name: str) -> bool:
        # Without its private index, pip would look for the same names on the public one.
        copied = not name.startswith(("PIP_", "UV_")) and any(s in variables[name] for s in secrets)
        return copied or bool(_SECRET.fullmatch(name))

    withheld = {name for name in variables if holds_secret(name) or _JOB_FILES.fullmatch(name)}
    # git refuses a list of settings that has a gap.
    settings = set(filter(_GIT_SETTING.fullmatch, variables))
    if any(name in withheld or _GIT_CREDENTIAL.search(variables[name]) for name in settings):
        withheld |= settings
    return {name: value for name, value in variables.items() if name not in withheld}


def masked_end(text: str, mask: Callable[[str], str] = masked) -> str:
    """The end of some output, which may have been cut at twice that length before."""
    if len(text.encode(errors="replace")) >= _KEPT_BYTES:  # Its start may be half a secret.
        text = _FIRST_WORD.sub("", text)
    return mask(text)[-OUTPUT_LIMIT:]


def end_of(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _KEPT_BYTES))
    return masked_end(file.read().decode(errors="replace"))


def _secrets() -> list[str]:
    values = (value.strip() for name, value in os.environ.items() if _SECRET.fullmatch(name))
    return [each for each in values if len(each) >= _SHORTEST_SECRET]


def run_tool(
    argv: Sequence[str | Path],
    *,
    folder: Path,
    variables: Mapping[str, str],
    timeout: float | None = None,
) -> Finished:
    """Run a tool, then kill all it started. Returns its status and the end of its output."""
    note = ""
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                argv,
                cwd=folder,
                env={**inherited_variables(), **HIDDEN_IN_VARIABLES, **variables},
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
        return Finished(process.returncode, (end_of(output) + note)[-OUTPUT_LIMIT:])
