"""The cores and the memory that rounds may take on this machine."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MOST_LANES = 4  # More would compete for the memory's bandwidth.


def usable_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def can_slice() -> bool:
    """Whether Linux reports how long a thread waited for its core, which slicing needs."""
    fields = read_text(Path("/proc/thread-self/schedstat")).split()
    return sys.platform == "linux" and len(fields) == 3 and fields[2] != "0"


def lane_cores(cpus: set[int], root: Path = Path("/")) -> list[int]:
    """The CPUs that can measure in parallel: one per physical core, within the quota."""
    by_core = {}
    for cpu in sorted(cpus):
        path = root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
        by_core[read_text(path) or cpu] = cpu
    most = int(min(_MOST_LANES, *quotas(root), len(by_core)))
    # The first core takes most interrupts.
    return sorted(by_core.values(), reverse=True)[: max(1, most)]


def quotas(root: Path) -> Iterator[float]:
    """Yield the CPU quota, in cores, of each control group that has one."""
    for folder in _control_groups(root):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        fields = " ".join(read_text(folder / file) for file in files).split()
        if len(fields) == 2 and fields[0].isdigit():
            yield int(fields[0]) / int(fields[1])


def free_memory(root: Path = Path("/")) -> int:
    """The available bytes within all cgroup limits, counting the reclaimable page cache."""
    free = [1024 * _field(read_text(root / "proc/meminfo"), "MemAvailable:")]
    for folder in _control_groups(root):
        for names in (("max", "current"), ("limit_in_bytes", "usage_in_bytes")):
            limit, used = (read_text(folder / f"memory.{name}") for name in names)
            if limit.isdigit() and used.isdigit():
                cached = _field(read_text(folder / "memory.stat"), "inactive_file")
                free.append(int(limit) - int(used) + cached)
    return min(free)


def _field(text: str, name: str) -> int:
    found = re.search(rf"^{name} +(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0


def _control_groups(root: Path) -> Iterator[Path]:
    """Yield the folders of our cgroup and its ancestors, for cgroups v1 and v2."""
    for line in read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        yield from (root / "sys/fs/cgroup" / controllers / g for g in (group, *group.parents))


def read_text(path: Path) -> str:
    """A system file's text, or "" if it cannot be read."""
    with suppress(OSError):
        return path.read_text().strip()
    return ""
