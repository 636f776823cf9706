"""This runner's NVIDIA cards, through NVML. CUDA is never started in this process."""

import functools
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

import pynvml

from stepwatch.sources.commands import run_tool

_CHOOSING_CARDS = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
_DEVICES = Path("/dev")
_TURING, _LAST_BEFORE_TURING = (7, 5), (12, 6)
_LIST_CARDS = """
import ctypes
cuda, count, card = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
name = ctypes.create_string_buffer(16)
if cuda.cuInit(0) == cuda.cuDeviceGetCount(ctypes.byref(count)) == 0:
    for index in range(count.value):
        cuda.cuDeviceGet(ctypes.byref(card), index)
        (getattr(cuda, "cuDeviceGetUuid_v2", None) or cuda.cuDeviceGetUuid)(name, card)
        print("card", name.raw.hex())
"""


def has_gpu(variables: Mapping[str, str] = {}) -> bool:
    """Whether a process with these variables is meant to have a card, even one that is broken."""
    # CUDA reads the list up to the first entry that names no card, such as Slurm's NoDevFiles.
    first = {**os.environ, **variables}.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    if first.startswith(("GPU-", "MIG-")):
        return _card_count() > 0
    return first.isdecimal() and int(first) < _card_count()


def _card_count() -> int:
    """By NVML, or where the driver is too broken for that, by the devices that we may open."""
    with suppress(pynvml.NVMLError):
        if driver_cuda():
            return int(pynvml.nvmlDeviceGetCount())
    return sum(os.access(each, os.R_OK | os.W_OK) for each in _DEVICES.glob("nvidia[0-9]*"))


def newest_usable_cuda() -> tuple[int, int] | None:
    """For a build of torch. Its newer ones have no kernels for the cards before Turing."""
    with suppress(pynvml.NVMLError):
        capabilities = map(pynvml.nvmlDeviceGetCudaComputeCapability, filter(None, _cards({})))
        if (driver := driver_cuda()) and any(tuple(each) < _TURING for each in capabilities):
            return min(driver, _LAST_BEFORE_TURING)
    return driver_cuda()


@functools.cache
def driver_cuda() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports. None without a card of NVIDIA's."""
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        if pynvml.nvmlDeviceGetCount():
            version = pynvml.nvmlSystemGetCudaDriverVersion()
            return version // 1000, version % 1000 // 10
    return None


def _cards(variables: Mapping[str, str]) -> list[Any]:
    """NVML's handles of cuda:0, cuda:1 and so on, for a process with these variables."""
    chosen = tuple((name, variables[name]) for name in _CHOOSING_CARDS if name in variables)
    return _cards_with(chosen) if driver_cuda() else []


@functools.cache
def _cards_with(variables: tuple[tuple[str, str], ...]) -> list[Any]:
    """NVML numbers cards by their slots and CUDA by their speed, so CUDA is asked for its UUIDs."""
    command = [sys.executable, "-I", "-c", _LIST_CARDS]
    listed = run_tool(command, folder=Path(), variables=dict(variables), timeout=60).output
    names = (UUID(line[5:]) for line in listed.splitlines() if line.startswith("card "))
    return [_handle(name) for name in names]


def _handle(name: UUID) -> Any:
    for kind in ("GPU", "MIG"):
        with suppress(pynvml.NVMLError):
            return pynvml.nvmlDeviceGetHandleByUUID(f"{kind}-{name}")
    return None


def describe_gpus() -> dict[str, str]:
    """GPU fields of the fingerprint. `cuda` is the driver's version; torch's is in the lock."""
    described = {}
    with suppress(pynvml.NVMLError):
        if (cards := [*filter(None, _cards({}))]) and (cuda := driver_cuda()):
            described["gpu"] = ", ".join(map(pynvml.nvmlDeviceGetName, cards))
            described["gpu_driver"] = pynvml.nvmlSystemGetDriverVersion()
            described["cuda"] = "{}.{}".format(*cuda)
            described["gpu_ram"] = str(pynvml.nvmlDeviceGetMemoryInfo(cards[0]).total)
    return described


def processes_on_gpu(index: int = 0, variables: Mapping[str, str] = {}) -> int:
    """On cuda:`index`. Between rounds none is ours, and their ids are useless in a container."""
    with suppress(pynvml.NVMLError):
        for card in filter(None, _cards(variables)[index : index + 1]):
            return len(pynvml.nvmlDeviceGetComputeRunningProcesses(card))
    return 0
