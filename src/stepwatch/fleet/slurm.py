"""Submit commands as exclusive Slurm jobs, and see them through."""

import logging
import math
import shutil
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from stepwatch.errors import CannotMeasureError, ExitStatus, UsageError

if TYPE_CHECKING:
    from submitit import Job

log = logging.getLogger(__name__)

_MOST_RESTARTS = 3
_CUT_SHORT = frozenset({"PREEMPTED", "TIMEOUT", "NODE_FAIL", "BOOT_FAIL"})
_ENDED = _CUT_SHORT | {"COMPLETED", "FAILED", "CANCELLED", "DEADLINE", "OUT_OF_MEMORY", "UNKNOWN"}
_LONGEST_PAUSE = 30.0
_LONGEST_SILENCE = 900.0
_FILE_SYSTEM_LAG = 60


@dataclass(frozen=True)
class Resources:
    seconds: float
    partition: str | None = None
    gpus: int = 0
    sbatch: Mapping[str, str | bool] = field(default_factory=dict)
    """Further options, by their long names."""


@dataclass
class JobResult:
    name: str
    arguments: list[str]
    job: str = ""
    log: Path | None = None
    state: str = "PENDING"
    """Slurm's word for it."""
    requeued: int = 0
    resubmitted: int = 0
    status: int | None = None
    """The command's exit status, if it came to an end."""
    output: str = ""

    @property
    def restarts(self) -> int:
        return self.requeued + self.resubmitted


class _Listed(NamedTuple):
    state: str
    requeued: int


class Cluster:
    """Its jobs share a name, by which they are listed and cancelled."""

    def __init__(self, parent: Path, resources: Resources) -> None:
        try:
            from submitit import SlurmExecutor
        except ImportError:
            raise UsageError(
                "`stepwatch slurm` needs submitit. Install it: pip install 'submitit>=1.5.4'"
            ) from None
        for tool in ("sbatch", "srun", "squeue", "scancel"):
            if not shutil.which(tool):
                raise CannotMeasureError(
                    f"{tool} is not on the PATH. Run `stepwatch slurm` on a cluster's login node."
                )
        self._name = f"stepwatch-{uuid.uuid4().hex[:8]}"
        options: dict[str, str | bool] = {"requeue": True}
        if not any(key.startswith("mem") for key in resources.sbatch):
            options["mem"] = "0"  # All of the node's, which --exclusive alone does not give.
        self._executor = SlurmExecutor(parent / self._name, max_num_timeout=_MOST_RESTARTS)
        self._executor.update_parameters(
            job_name=self._name,
            partition=resources.partition,
            time=math.ceil(resources.seconds / 60),
            exclusive=True,
            ntasks_per_node=1,
            gres=f"gpu:{resources.gpus}" if resources.gpus else None,
            stderr_to_stdout=True,
            wckey=None,
            srun_args=["--cpu-bind=none"],
            additional_parameters=options | dict(resources.sbatch),
        )

    def run(self, commands: Mapping[str, list[str]]) -> list[JobResult]:
        """As one array. A job that is cut short starts again, and its command resumes."""
        results = [JobResult(name, arguments) for name, arguments in commands.items()]
        try:
            waiting, began = self._submit(results), time.monotonic()
            while waiting:
                time.sleep(min(1 + (time.monotonic() - began) / 30, _LONGEST_PAUSE))
                listed = self._list()
                for result in (each for each in results if each.job in waiting):
                    _update(result, listed.get(result.job, _Listed("UNKNOWN", result.requeued)))
                    if result.state in _ENDED:
                        waiting |= self._conclude(result, waiting.pop(result.job))
        except BaseException:
            subprocess.run(["scancel", f"--name={self._name}"], start_new_session=True)
            raise
        return results

    def _submit(self, results: Sequence[JobResult]) -> "dict[str, Job[tuple[int, str]]]":
        from submitit.core.utils import FailedJobError, FailedSubmissionError

        from stepwatch.fleet.slurm_task import SlurmTask

        try:
            jobs = self._executor.submit_array([SlurmTask(each.arguments) for each in results])
        except (FailedJobError, FailedSubmissionError) as error:
            raise CannotMeasureError(
                f"Slurm refused the job: {str(error).strip()}\n"
                "Check --partition, --gpus, --time and --sbatch against `sinfo`."
            ) from None
        for result, job in zip(results, jobs, strict=True):
            result.job, result.log, result.state = job.job_id, job.paths.stdout, "PENDING"
            log.info("%s is job %s, with its log in %s", result.name, result.job, result.log)
        return {job.job_id: job for job in jobs}

    def _list(self) -> dict[str, _Listed]:
        """Not submitit's way, which needs the accounting that many clusters lack."""
        query = ["squeue", "--noheader", "--array", "--all", "--states=all", f"--name={self._name}"]
        query.append("--Format=JobArrayID:40,State:40,RestartCnt:10")
        deadline = time.monotonic() + _LONGEST_SILENCE
        while (done := subprocess.run(query, capture_output=True, text=True)).returncode:
            if time.monotonic() > deadline:
                raise CannotMeasureError(f"Slurm has stopped answering: {done.stderr.strip()}")
            log.warning("squeue failed, and will be tried again: %s", done.stderr.strip())
            time.sleep(_LONGEST_PAUSE)
        rows = map(str.split, done.stdout.splitlines())
        return {row[0]: _Listed(row[1], int(row[2])) for row in rows if len(row) == 3}

    def _conclude(
        self, result: JobResult, job: "Job[tuple[int, str]]"
    ) -> "dict[str, Job[tuple[int, str]]]":
        """The job that takes its place, if one does."""
        status, output = _status_and_output(
            job, _FILE_SYSTEM_LAG if result.state == "COMPLETED" else 0
        )
        stopped = status == ExitStatus.INTERRUPTED or (status is not None and status < 0)
        cut_short = result.state in _CUT_SHORT or (stopped and result.state == "COMPLETED")
        if status is not None and not stopped:
            result.status, result.output = status, output
        elif cut_short and result.resubmitted < _MOST_RESTARTS:
            result.resubmitted += 1
            return self._submit([result])
        return {}


def _update(result: JobResult, listed: _Listed) -> None:
    if listed.requeued > result.requeued:
        result.requeued = listed.requeued
        log.info("%s was requeued, and will resume", result.name)
    if listed.state != result.state:
        result.state = listed.state
        log.info("%s: %s", result.name, listed.state.lower())


def _status_and_output(job: "Job[tuple[int, str]]", patience: int) -> tuple[int | None, str]:
    from submitit.core.utils import UncompletedJobError

    path, deadline = job.paths.result_pickle, time.monotonic() + patience
    # Listing the folder refreshes what an NFS client knows of it.
    while path not in path.parent.iterdir():
        if time.monotonic() >= deadline:
            return None, ""
        time.sleep(1)
    try:
        return job.result()
    except UncompletedJobError:
        return None, ""
