"""`stepwatch slurm` against a real Slurm."""

import json
import signal
import subprocess
import sys

import pytest
from support.processes import wait_until
from support.slurm import Slurm

# Each file in the folder `holds` stops one process of track_held, until it is ended from outside.
SUITE = """
import os, pathlib, time, toy

def track_cost():
    with open(os.environ["TRACE"], "a") as trace:
        print(os.environ.get("CUDA_VISIBLE_DEVICES"), "SLURM_JOB_ID" in os.environ, file=trace)
    return toy.COST

def track_held():
    for hold in pathlib.Path(os.environ["TRACE"]).parent.glob("holds/*"):
        hold.unlink()
        time.sleep(300)
    return toy.COST

track_held.timeout = 600
"""


@pytest.fixture(scope="module")
def slurm():
    with Slurm() as started:
        yield started


@pytest.fixture
def submit(toy, slurm):
    toy.suite(SUITE)
    toy.commit(10)
    (toy.root / "holds").mkdir()
    started = []

    def start(*arguments):
        command = [*slurm.enter, sys.executable, "-m", "stepwatch", "slurm", "--json", *arguments]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        variables = toy.variables | slurm.variables
        started.append(subprocess.Popen(command, cwd=toy.folder, env=variables, **options))
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.wait()


def finish(process, status=0):
    stdout, stderr = process.communicate(timeout=600)
    assert process.returncode == status, stdout + stderr
    report = json.loads(stdout)
    return stderr if report.keys() == {"format", "error"} else report


def hold(toy, holds=1):
    for number in range(holds):
        (toy.root / "holds" / str(number)).touch()


def held_job(toy, slurm, holds_left=0):
    wait_until(lambda: len(list(toy.root.glob("holds/*"))) == holds_left)
    return slurm("squeue", "--noheader", "--states=running", "--format=%i")


def test_a_night_is_shards_on_whole_nodes_with_gpus_and_then_a_final_job(toy, slurm, submit):
    resources = ["--partition", "main", "--gpus", "2", "--time", "1h30m", "--sbatch", "comment=a b"]
    night = ["nightly", "--python", sys.executable]
    report = finish(submit("--shards", "2", *resources, "--", *night))

    assert [each["status"] for each in (*report["shards"], report["final"])] == [0, 0, 0]
    assert report["final"]["report"]["points"] == 2
    batches = toy.logged("batch")
    assert {each["shard"]["index"] for each in batches if "shard" in each} == {1, 2}
    assert {each["machine"] for each in batches} == {report["machine"]} == {"slurm-main"}
    assert set(toy.traced()) == {"0,1 False"}
    described = slurm("scontrol", "show", "job", report["shards"][1]["job"])
    for setting in ("ArrayTaskId=1", "OverSubscribe=NO", "TimeLimit=01:30:00", "Comment=a b"):
        assert setting in described


def test_a_job_resumes_after_its_time_limit_and_after_preemption(toy, slurm, submit):
    hold(toy, 2)
    process = submit("--machine", "box", "--", "run", "--python", sys.executable)
    first = held_job(toy, slurm, holds_left=1)
    # Slurm's warning of the time limit, without the minutes of waiting for it.
    slurm("scancel", "--signal=USR2", first)
    wait_until(lambda: slurm("squeue", "--noheader", "--format=%T") == "PENDING")
    # Slurm may hold a job for good if it restarts within the second that ended it.
    slurm("scontrol", "update", f"JobId={first}", "StartTime=now+3")
    assert held_job(toy, slurm) == first
    slurm("srun", "--partition=urgent", "--exclusive", "true")

    (shard,) = finish(process)["shards"]
    assert (shard["status"], shard["restarts"]) == (0, 2)
    assert shard["job"] != first
    assert toy.values(toy.git("rev-parse", "HEAD")) == {"track_cost": [10], "track_held": [10]}
    assert [each.get("index", 0) for each in toy.rounds("track_cost")].count(0) == 1
    assert not any("failure" in each for each in toy.logged("round"))


def test_ctrl_c_cancels_the_running_and_the_waiting(toy, slurm, submit):
    hold(toy)
    process = submit("--shards", "9", "--", "run", "--python", sys.executable)
    wait_until(lambda: list(toy.results.glob("*/batches/*.jsonl")))
    process.send_signal(signal.SIGINT)
    assert "the jobs are cancelled" in finish(process, status=130)
    assert slurm("squeue", "--noheader", "--states=pending,running") == ""


def test_a_job_that_somebody_cancels_is_reported_and_not_started_again(toy, slurm, submit):
    hold(toy)
    process = submit("--", "run", "--python", sys.executable)
    slurm("scancel", held_job(toy, slurm))
    (shard,) = finish(process, status=3)["shards"]
    assert (shard["state"], shard["status"], shard["restarts"]) == ("CANCELLED", None, 0)


def test_more_gpus_than_a_node_has_are_refused_in_slurms_words(submit):
    message = finish(submit("--gpus", "3", "--", "run"), status=3)
    assert "Requested node configuration is not available" in message


def test_mistakes_show_before_anything_is_submitted(toy):
    toy.variables["PATH"] = ""
    assert "--bnech" in toy.stepwatch("slurm", "--", "run", "--bnech", "x", status=2).stderr
    assert "--shards N" in toy.error("slurm", "--", "run", "--shard", "1/2", status=2)
    assert "login node" in toy.error("slurm", "--", "run", status=3)
    (toy.folder / "submitit.py").write_text("raise ImportError")
    assert "pip install 'submitit" in toy.error("slurm", "--", "run", status=2)
