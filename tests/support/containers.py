"""Start a process with only the system calls that a container would leave it."""

import ctypes
import errno
import os
import platform
import struct

UNSHARE = {"x86_64": 272, "aarch64": 97}.get(platform.machine())
LANDLOCK = 444


def without(*calls):
    """A `preexec_fn` after which these system calls fail, as under Docker's default profile."""

    def instruction(code, value, if_equal=0, otherwise=0):
        return struct.pack("HBBI", code, if_equal, otherwise, value)

    load_number, equals, give = 0x20, 0x15, 0x06
    refuse, allow = instruction(give, 0x50000 | errno.EPERM), instruction(give, 0x7FFF0000)
    checks = b"".join(instruction(equals, each, 0, 1) + refuse for each in calls)
    program = ctypes.create_string_buffer(instruction(load_number, 0) + checks + allow)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(program))

    def restrict(keep_alive=program):
        prctl, no_new_privileges, seccomp = ctypes.CDLL(None).prctl, 38, 22
        assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
        assert prctl(seccomp, ctypes.c_ulong(2), described) == 0

    return restrict


def without_root():
    """A `preexec_fn` that makes root an ordinary user, who still owns root's files."""
    if os.geteuid() == 0:
        assert ctypes.CDLL(None).unshare(0x10000000) == 0
        maps = {"setgroups": "deny", "uid_map": "1000 0 1", "gid_map": "1000 0 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
