"""Keep this process, and all that it starts, from writing to some of the user's paths.

Run as a program, it tries one method and exits with 0 if that works. So it imports no sibling.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import re
import struct
import sys
from typing import Any, Iterator

_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _FOLLOWER = 0x1, 0x20, 0x1000, 0x4000, 0x80000
_KEPT_FLAGS = 0x2 | 0x4 | 0x8  # nosuid, nodev and noexec, which a namespace may not clear.

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF, _NO_NEW_PRIVILEGES = 444, 445, 446, 38
_FILE_WRITES = 1 << 1 | 1 << 14  # Landlock's rights to write and to truncate.
_ALL_WRITES = _FILE_WRITES | 0x3FF0  # And to remove, make and move files of every kind.


def forbid_writes(request: dict[str, Any]) -> None:
    """Guard its `paths`, which can then be read under its `view`."""
    methods = {"mounts": _with_mounts, "landlock": _with_landlock, "seatbelt": _with_seatbelt}
    methods[request["method"]](request)


def _call(name: str, *arguments: object) -> int:
    result = int(getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def _with_mounts(request: dict[str, Any]) -> None:
    """Mount each path read-only, in a namespace that no other process sees."""
    user, group = os.geteuid(), os.getegid()
    _call("unshare", _NEW_MOUNTS | (_NEW_USER if user else 0))
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items() if user else ():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    _mount("", "/", _RECURSIVE | _FOLLOWER)
    for path in request["paths"]:
        place = request["view"] + path
        os.makedirs(place if os.path.isdir(path) else os.path.dirname(place), exist_ok=True)
        if not os.path.exists(place):
            open(place, "a").close()
        _mount(path, place, _BIND | _RECURSIVE)
    for path in request["linked"]:
        _mount(path, path, _BIND | _RECURSIVE)
    for place in _mounts_in([request["view"], *request["linked"]]):
        with contextlib.suppress(FileNotFoundError, PermissionError):  # It is out of reach anyway.
            kept = os.statvfs(place).f_flag & _KEPT_FLAGS
            _mount("", place, _REMOUNT | _BIND | _READ_ONLY | kept)
    if any(os.access(request["view"] + path, os.W_OK) for path in request["paths"]):
        raise OSError("a mount is still writable")


def _mount(source: str, target: str, flags: int) -> None:
    _call("mount", os.fsencode(source), os.fsencode(target), None, ctypes.c_ulong(flags), None)


def _mounts_in(folders: list[str]) -> list[str]:
    with open("/proc/self/mountinfo", "rb") as file:
        escaped = [line.split()[4] for line in file]
    places = (re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), x) for x in escaped)
    starts = tuple(f"{each}/" for each in folders)
    return [each for each in map(os.fsdecode, places) if f"{each}/".startswith(starts)]


def _with_landlock(request: dict[str, Any]) -> None:
    """Landlock can only allow, so everything beside the way to each path is allowed."""
    rules = _call("syscall", _CREATE_RULESET, struct.pack("Q", _ALL_WRITES), ctypes.c_size_t(8), 0)
    for path in (*_beside("/", request["paths"]), *request["writable"]):
        with contextlib.suppress(OSError):  # It has gone, or is out of reach.
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            try:
                rights = _ALL_WRITES if os.path.isdir(path) else _FILE_WRITES
                _call("syscall", _ADD_RULE, rules, 1, struct.pack("=Qi", rights, descriptor), 0)
            finally:
                os.close(descriptor)
    _call("prctl", _NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _call("syscall", _RESTRICT_SELF, rules, 0)
    os.close(rules)


def _beside(folder: str, guarded: list[str]) -> Iterator[str]:
    with contextlib.suppress(OSError):
        for path in (os.path.join(folder, name) for name in os.listdir(folder)):
            if any(each.startswith(f"{path}/") for each in guarded):
                yield from _beside(path, guarded)
            elif path not in guarded and not os.path.islink(path):
                yield path


def _with_seatbelt(request: dict[str, Any]) -> None:
    """The sandbox of macOS, where the last rule that matches holds."""
    rules = [("deny", each) for each in request["paths"]]
    rules += [("allow", each) for each in request["writable"]]
    profile = "(version 1)(allow default)" + "".join(
        f"({verb} file-write* (subpath {json.dumps(path, ensure_ascii=False)}))"
        for verb, path in rules
    )
    _call("sandbox_init", os.fsencode(profile), ctypes.c_uint64(0), ctypes.byref(ctypes.c_char_p()))


def _is_kept(path: str) -> bool:
    with contextlib.suppress(OSError):
        open(path, "w").close()
    with contextlib.suppress(OSError):
        os.truncate(path, 0)
    with open(path) as file:
        return bool(file.read())


if __name__ == "__main__":
    forbid_writes(trial := json.loads(sys.argv[1]))
    sys.exit(not _is_kept(f"{trial['view']}{trial['paths'][0]}/file"))
