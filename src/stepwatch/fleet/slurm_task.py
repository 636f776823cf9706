"""What runs on a Slurm node: one stepwatch command, inside submitit's wrapper."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from submitit.helpers import DelayedSubmission
from submitit.slurm.slurm import SlurmJobEnvironment

_SECONDS_TO_STOP = 45


class SlurmTask:
    def __init__(self, arguments: Sequence[str]) -> None:
        self._arguments = list(arguments)
        self._child: subprocess.Popen[str] | None = None

    def __call__(self) -> tuple[int, str]:
        """The exit status and the standard output."""
        warning = signal.Signals[f"SIG{SlurmJobEnvironment.USR_SIG}"]
        self._child = subprocess.Popen(
            [sys.executable, "-m", "stepwatch", *self._arguments],
            env=_without_slurm(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            # Slurm warns every process of a job. A benchmark that died of it would count as broken.
            preexec_fn=lambda: signal.signal(warning, signal.SIG_IGN),
        )
        output, _ = self._child.communicate()
        return self._child.returncode, output

    def checkpoint(self) -> DelayedSubmission:
        """submitit calls it before it requeues the job. The store is all the state there is."""
        if self._child:
            self._child.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(_SECONDS_TO_STOP)
        return DelayedSubmission(SlurmTask(self._arguments))


def _without_slurm() -> dict[str, str]:
    """Libraries such as Lightning run other code when they find themselves in a Slurm job."""
    return {
        name: value
        for name, value in os.environ.items()
        if name == "SLURM_CONF" or not name.startswith(("SLURM_", "SUBMITIT_"))
    }
