"""A second process that trains along with this one, as rank 1 of 2."""

import atexit
import datetime
import functools
import multiprocessing
import os
import sys
import tempfile
import traceback
from unittest import mock

import torch.distributed

_PATIENCE = datetime.timedelta(seconds=30)


class _Group:
    """This process's place in a gloo group on loopback. The system chooses the ports."""

    def __init__(self, rank, meeting_file):
        # With LOCAL_RANK set, Lightning starts no process. What it sets is undone on leaving.
        loopback = "lo0" if sys.platform == "darwin" else "lo"
        variables = {"LOCAL_RANK": str(rank), "NODE_RANK": "0", "GLOO_SOCKET_IFNAME": loopback}
        self._variables = mock.patch.dict(os.environ, variables)
        self._variables.start()
        # A store on TCP would listen on every interface.
        store = torch.distributed.FileStore(meeting_file, 2)
        store.set_timeout(_PATIENCE)
        settings = {"store": store, "rank": rank, "world_size": 2, "timeout": _PATIENCE}
        torch.distributed.init_process_group("gloo", **settings)

    def leave(self):
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
        self._variables.stop()


class TwoRanks:
    """Both ranks call `prepare` now, and on `run` the function that it gave them."""

    def __init__(self, prepare):
        if not (torch.distributed.is_available() and torch.distributed.is_gloo_available()):
            raise NotImplementedError("this torch has no gloo")
        self._other = _second_rank()
        self._folder = tempfile.TemporaryDirectory(dir=os.getcwd())
        meeting_file = os.path.join(self._folder.name, "store")
        self._other.send((prepare, meeting_file))
        self._group = _Group(0, meeting_file)
        self._work = prepare()
        self._answer()

    def run(self):
        """Returns each rank's result, once the slower has ended."""
        self._other.send("run")
        return self._work(), self._answer()

    def close(self):
        self._work = None
        self._group.leave()
        self._other.send("leave")
        self._answer()
        self._folder.cleanup()

    def _answer(self):
        try:
            return self._other.recv()
        except (EOFError, ConnectionError):
            raise RuntimeError("rank 1 failed: its traceback is in the output") from None


@functools.lru_cache(maxsize=None)
def _second_rank():
    """It ends with this process, since that closes its pipe.

    A new interpreter would take seconds to import torch. It is forked only once, because a process
    that has trained may not be forked again.
    """
    ours, theirs = multiprocessing.Pipe()
    pid = os.fork()
    if pid:
        theirs.close()
        atexit.register(_end, ours, pid)
        return ours
    try:
        ours.close()
        while True:
            _serve(theirs)
    except (EOFError, ConnectionError):
        pass
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(0)


def _end(pipe, pid):
    pipe.close()
    os.waitpid(pid, 0)


def _serve(first_rank):
    prepare, meeting_file = first_rank.recv()
    group = _Group(1, meeting_file)
    work = prepare()
    first_rank.send("ready")
    while first_rank.recv() == "run":
        first_rank.send(work())
    del work
    group.leave()
    first_rank.send("left")
