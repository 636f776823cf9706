import fcntl
import os
import subprocess
import sys

import pytest

HOLDER = """
import pathlib, sys
from stepwatch.store.files import locked
with locked(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    sys.stdin.read()
"""


def test_a_second_measuring_command_waits_its_turn_and_says_so(toy):
    toy.commit()
    with open(toy.variables["STEPWATCH_LOCK_FILE"], "w") as lock:
        print(4242, file=lock, flush=True)
        fcntl.flock(lock, fcntl.LOCK_EX)
        second = toy.start("run")
        said = second.stderr.readline()
        assert "Waiting for another stepwatch command (process 4242)" in said
        assert not toy.results.exists()
    second.communicate(timeout=120)
    assert second.returncode == 0
    assert toy.rounds("time_work")


def test_a_folder_is_locked_without_a_file_until_its_holder_dies(tmp_path):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    descriptor = os.open(tmp_path, os.O_RDONLY)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"held\n"
        assert not list(tmp_path.iterdir())
        with pytest.raises(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        holder.kill()
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(descriptor)
