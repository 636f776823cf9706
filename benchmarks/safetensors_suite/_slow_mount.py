"""A program that serves files read-only through FUSE, slowly: `_slow_mount.py FOLDER`.

It mounts over FOLDER in a mount namespace of its own, where others reach it by /proc/PID/root.
The kernel drops that namespace with the process, so not even SIGKILL leaves a mount behind.

It prints "mounted", then answers each line of input with the number of reads so far, and ends
when its input does.
"""

import ctypes
import errno
import os
import stat
import sys
import threading
import time

SECONDS_PER_READ = 0.0002
# Latency alone hardly slows mmap. It is the lack of readahead that makes each page a request.
READAHEAD_BYTES = 4096

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_REC, _MS_PRIVATE = 0x4000, 0x40000


class SlowFiles:
    use_ns = True

    def __init__(self, folder):
        self._files = {
            f"/{entry.name}": os.open(entry.path, os.O_RDONLY) for entry in os.scandir(folder)
        }
        self._reads = 0

    def init_with_config(self, connection, config):
        connection.max_readahead = READAHEAD_BYTES
        threading.Thread(target=self._answer, daemon=True).start()

    def getattr(self, path, handle=None):
        # mincore tells the truth only to a file's owner.
        owner = {"st_uid": os.getuid(), "st_gid": os.getgid(), "st_nlink": 1}
        if path == "/":
            return {**owner, "st_mode": stat.S_IFDIR | 0o500}
        if path not in self._files:
            raise OSError(errno.ENOENT, path)
        size = os.fstat(self._files[path]).st_size
        return {**owner, "st_mode": stat.S_IFREG | 0o400, "st_size": size}

    def read(self, path, size, offset, handle):
        self._reads += 1
        time.sleep(SECONDS_PER_READ)
        return os.pread(self._files[path], size, offset)

    def _answer(self):
        try:
            print("mounted", flush=True)
            for _ in sys.stdin:
                print(self._reads, flush=True)
        finally:
            os._exit(0)


def _enter_private_namespace():
    libc = ctypes.CDLL(None, use_errno=True)

    def call(name, *arguments):
        if getattr(libc, name)(*arguments):
            raise OSError(f"{name}: {os.strerror(ctypes.get_errno())}")

    try:
        call("unshare", _CLONE_NEWNS)
    except OSError:
        # Without privileges, one may still be root in a user namespace.
        maps = {"uid_map": f"0 {os.getuid()} 1", "gid_map": f"0 {os.getgid()} 1"}
        call("unshare", _CLONE_NEWNS | _CLONE_NEWUSER)
        for name, content in {"setgroups": "deny", **maps}.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(content)
    call("mount", None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_PRIVATE), None)


def _serve(folder):
    try:
        import mfusepy
    except (ImportError, OSError) as error:
        sys.exit(f"it needs the package mfusepy and the library libfuse3 ({error})")
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        sys.exit("it needs access to /dev/fuse")
    try:
        _enter_private_namespace()
    except OSError as error:
        sys.exit(f"it needs root or unprivileged user namespaces ({error})")
    # Without kernel_cache, every open would empty the page cache.
    options = {"foreground": True, "nothreads": True, "ro": True, "kernel_cache": True}
    try:
        mfusepy.FUSE(SlowFiles(folder), folder, **options)
    except RuntimeError:
        sys.exit(1)  # libfuse has said why.


if __name__ == "__main__":
    _serve(sys.argv[1])
