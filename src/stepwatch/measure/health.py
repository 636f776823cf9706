"""The checks of `doctor`: what on this runner would stop or disturb a measurement."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from stepwatch.measure.capacity import quotas, read_text
from stepwatch.sources.commands import run_tool
from stepwatch.sources.gpus import describe_gpus, has_gpu, processes_on_gpu

_TOO_LITTLE_SPACE, _LITTLE_SPACE = 0.5e9, 5e9
_LOAD_SECONDS = 0.5
_BUSY_CORES = 0.5
_STOLEN_SHARE = 0.05


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warning", "problem"]
    """A warning means noise, and a problem that measuring would fail."""
    found: str
    cure: str | None = None


def tool(name: str, executable: str, cure: str) -> Check:
    done = run_tool([executable, "--version"], folder=Path(), variables={}, timeout=30)
    if done.status:
        return Check(name, "problem", f"does not run: {done.last_line}", cure)
    return Check(name, "ok", done.output.strip().partition("\n")[0])


def folders(wanted: dict[str, Path]) -> Iterator[Check]:
    """Check access and free space for folders, keyed by their setting. None is created."""
    existing = {
        setting: next(each for each in (path, *path.parents) if os.path.exists(each))
        for setting, path in wanted.items()
    }
    barred = {
        setting: path
        for setting, path in existing.items()
        if not (path.is_dir() and os.access(path, os.W_OK | os.X_OK))
    }
    for setting, path in barred.items():
        cure = f"Make it a writable folder, or change {setting}."
        yield Check("folders", "problem", f"cannot write into {path}", cure)
    if not barred:
        yield Check("folders", "ok", "writable")
    free, fullest = min((shutil.disk_usage(path).free, path) for path in existing.values())
    found = f"{free / 1e9:.1f} GB free in {fullest}"
    cure = "Free some space: one environment with torch takes 1 to 6 GB."
    if free >= _LITTLE_SPACE:
        yield Check("disk", "ok", found)
    else:
        yield Check("disk", "problem" if free < _TOO_LITTLE_SPACE else "warning", found, cure)


def gpu() -> Check:
    cards = describe_gpus()
    if not cards and has_gpu():
        cure = "Check `nvidia-smi`. Until it works, other processes on the card go unnoticed."
        return Check("GPU", "warning", "a device exists, but NVIDIA's driver shows no card", cure)
    if not cards:
        return Check("GPU", "ok", "none")
    found = f"{cards['gpu']}, driver {cards.get('gpu_driver')}, CUDA {cards.get('cuda')}"
    if others := processes_on_gpu():
        cure = "End them (`nvidia-smi` lists them), or pick a free card with CUDA_VISIBLE_DEVICES."
        return Check("GPU", "warning", f"{found}; other processes on it: {others}", cure)
    return Check("GPU", "ok", found)


def load(cpus: set[int], root: Path = Path("/")) -> Check:
    """Check the CPU load right now: the load average would still show an earlier install."""
    before = _ticks(cpus, root)
    time.sleep(_LOAD_SECONDS)
    idle, stolen, total = (b - a for a, b in zip(before, _ticks(cpus, root), strict=True))
    busy = len(cpus) * (total - idle - stolen) / total if total else os.getloadavg()[0]
    found = f"{busy:.1f} of {len(cpus)} cores busy"
    if stolen > _STOLEN_SHARE * total:
        found += f"; other virtual machines take {100 * stolen / total:.0f} % of the time"
        return Check("load", "warning", found, "Use a runner with dedicated cores.")
    if busy > max(_BUSY_CORES, len(cpus) / 8):
        cure = "End other work (`top` lists it), or measure at another hour."
        return Check("load", "warning", found, cure)
    return Check("load", "ok", found)


def _ticks(cpus: set[int], root: Path) -> tuple[int, int, int]:
    """The idle, stolen and total clock ticks of these CPUs."""
    names = {f"cpu{cpu}" for cpu in cpus}
    lines = [line.split() for line in read_text(root / "proc/stat").splitlines()]
    rows = [[int(field) for field in fields[:8]] for name, *fields in lines if name in names]
    return sum(r[3] + r[4] for r in rows), sum(r[7] for r in rows), sum(map(sum, rows))


def cpu_quota(cpus: set[int], root: Path = Path("/")) -> Check:
    quota = min(quotas(root), default=None)
    if quota is None:
        return Check("CPU quota", "ok", "none")
    found = f"{quota:.3g} of {len(cpus)} cores"
    if quota >= len(cpus):
        return Check("CPU quota", "ok", found)
    cure = (
        "Give the container whole cores (docker's --cpuset-cpus in place of --cpus), or use fewer "
        "threads than the quota (OMP_NUM_THREADS)."
    )
    return Check("CPU quota", "warning", f"{found}; work beyond it is paused in bursts", cure)


def governor(cpus: set[int], root: Path = Path("/")) -> Check:
    folder = root / "sys/devices/system/cpu"
    names = {read_text(folder / f"cpu{cpu}/cpufreq/scaling_governor") for cpu in cpus} - {""}
    found = ", ".join(sorted(names)) or "not visible"
    if names <= {"performance"}:
        return Check("governor", "ok", found)
    cure = "Run `sudo cpupower frequency-set --governor performance`."
    return Check("governor", "warning", f"{found}: the clock follows the load", cure)
