"""Where the weights lie: the local disk, a simulated slow mount, or the user's own folder."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from ._common.fixtures import fixture

LOCAL, SIMULATED = "local disk", "simulated slow mount"
STORAGES = [LOCAL, SIMULATED]
if os.environ.get("BENCH_STORAGE"):
    STORAGES.append(os.environ["BENCH_STORAGE"])


class _Folder:
    def __init__(self, path):
        self.path = path

    def counters(self):
        return {}


class _SimulatedMount:
    """It lasts as long as this process."""

    def __init__(self, source):
        if sys.platform != "linux":
            raise NotImplementedError("no simulated mount: it needs Linux")
        program = Path(__file__).with_name("_slow_mount.py")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self._server = subprocess.Popen([sys.executable, program, source], text=True, **pipes)
        said = []
        for line in self._server.stdout:
            if line == "mounted\n":
                break
            said.append(line.strip())
        else:
            self._server.wait()
            raise NotImplementedError(f"no simulated mount: {' '.join(said)}")
        self.path = Path(f"/proc/{self._server.pid}/root{source}")

    def counters(self):
        """Since it was mounted."""
        print(file=self._server.stdin, flush=True)
        return {"mount_requests": int(self._server.stdout.readline())}


@functools.lru_cache(maxsize=None)
def place(source, storage):
    """The fixture folder `source`, as seen on `storage`."""
    if storage == LOCAL:
        return _Folder(source)
    if storage == SIMULATED:
        return _SimulatedMount(source.resolve())
    parent = Path(storage).expanduser()
    if not (parent.is_absolute() and parent.is_dir()):
        raise ValueError(f"BENCH_STORAGE is {storage!r}. Set it to the absolute path of a folder.")

    def copy(folder):
        for file in source.iterdir():
            shutil.copyfile(file, folder / file.name)  # Some mounts refuse to set permissions.

    return _Folder(fixture("weights", source.name, copy, parent / "stepwatch-fixtures"))
