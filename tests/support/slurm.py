"""A real Slurm of one node, in a network and a host name of its own."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.processes import wait_until

TOOLS = ("munged", "slurmctld", "slurmd", "sbatch", "ip", "unshare", "nsenter")
SEARCHED = f"{os.environ['PATH']}:/usr/sbin:/sbin"

# Jobs in `urgent` preempt those in `main`, for good. The GPUs are device files and no more.
CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MessageTimeout=60
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=1000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""

# Slurm resolves no address, not even loopback's, until another interface has one.
# The shell is process 1 of the namespace, so all that it starts ends with it.
START = """
set -e
hostname localhost
ip link set lo up
ip link add near type veth peer name far
ip address add 192.0.2.1/24 dev near
ip link set near up
ip link set far up
munged --foreground --force --key-file=munge.key --socket="$PWD/munge.socket" \
    --pid-file=munged.pid --seed-file=munged.seed &
until [ -S munge.socket ]; do sleep 0.1; done
slurmctld -D &
slurmd -D &
touch ready
wait
"""


class Slurm:
    def __enter__(self):
        if missing := [tool for tool in TOOLS if not shutil.which(tool, path=SEARCHED)]:
            pytest.skip(f"Slurm needs {', '.join(missing)}")
        if subprocess.run(["unshare", "--net", "--uts", "--pid", "--fork", "true"]).returncode:
            pytest.skip("Slurm needs the right to make namespaces")
        # Not under pytest's folder, whose paths are too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="slurm-"))
        self.variables = {"SLURM_CONF": str(self.folder / "slurm.conf")}
        (self.folder / "slurm.conf").write_text(CONFIG.format(folder=self.folder))
        (self.folder / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        (self.folder / "munge.key").chmod(0o400)
        for name in ("state", "spool"):
            (self.folder / name).mkdir()
        namespaces = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
        with (self.folder / "daemons.log").open("w") as log:
            self._daemons = subprocess.Popen(
                ["unshare", *namespaces, "bash", "-c", START],
                cwd=self.folder,
                env={"PATH": SEARCHED, **self.variables},
                stdout=log,
                stderr=log,
            )
        self.enter = ["nsenter", f"--target={self._daemons.pid}", "--net", "--uts"]
        try:
            wait_until(self._is_ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._daemons.kill()
        self._daemons.wait()
        print((self.folder / "daemons.log").read_text()[-4000:])
        shutil.rmtree(self.folder, ignore_errors=True)

    def _is_ready(self):
        assert self._daemons.poll() is None
        return (self.folder / "ready").exists() and self("sinfo", "-ho%T", check=False) == "idle"

    def __call__(self, *command, check=True):
        variables = os.environ | self.variables
        done = subprocess.run(
            [*self.enter, *command], env=variables, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()
