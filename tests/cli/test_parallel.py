"""Workers that fail or are killed, and a parent that is."""

import os
import signal
import subprocess
import sys

import pytest

from stepwatch.parallel import map_in_parallel

NEVER_DONE = """
import os, sys, time
from stepwatch.parallel import map_in_parallel

def work(_):
    os.write(1, b"working\\n")
    while True:
        time.sleep(0.1)

try:
    map_in_parallel(work, range(4), 4)
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_shares_come_back_in_order_from_processes_of_their_own():
    numbers, pids = zip(*map_in_parallel(lambda x: (x, os.getpid()), range(10), 3), strict=True)
    assert (numbers, len(set(pids))) == (tuple(range(10)), 3)


def test_an_error_in_a_worker_is_raised_once(capfd):
    with pytest.raises(ZeroDivisionError):
        map_in_parallel(lambda x: 1 / x, [1, 2, 0], 3)
    assert capfd.readouterr().err == ""


def test_a_worker_that_is_killed_halfway_through_its_answer_loses_nothing():
    parent, large = os.getpid(), bytes(10_000_000)

    def work(item):
        if os.getpid() != parent:
            # Nobody reads yet, so the alarm finds the worker stuck in its answer.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            os.write(writer, b"%d" % os.getpid())
        elif item == 0:
            os.waitid(os.P_PID, int(os.read(reader, 20)), os.WEXITED | os.WNOWAIT)
        return large

    reader, writer = os.pipe()
    with open(reader), open(writer, "w"):
        assert map_in_parallel(work, range(2), 2) == [large, large]


def test_the_work_is_done_when_no_process_can_be_started(monkeypatch):
    def refuse():
        raise BlockingIOError

    monkeypatch.setattr(os, "fork", refuse)
    assert map_in_parallel(str, range(3), 3) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -9)],
)
def test_no_worker_outlives_its_parent(send, number, status):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    parent = subprocess.Popen([sys.executable, "-c", NEVER_DONE], process_group=0, **streams)
    assert [parent.stdout.readline() for _ in range(4)] == [b"working\n"] * 4
    send(parent.pid, number)
    # The streams end only when every process that has them is gone.
    assert parent.communicate(timeout=60) == (b"", b"")
    assert parent.returncode == status
