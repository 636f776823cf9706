"""This runner's NVIDIA cards, through NVML, which does not start CUDA."""

import functools
import os
from contextlib import suppress
from typing import Any

import pynvml


@functools.cache
def _cards() -> list[Any]:
    """Those that CUDA_VISIBLE_DEVICES lets benchmarks see."""
    try:
        pynvml.nvmlInit()
        cards = [pynvml.nvmlDeviceGetHandleByIndex(i) for i in range(pynvml.nvmlDeviceGetCount())]
        names = [(str(i), pynvml.nvmlDeviceGetUUID(card)) for i, card in enumerate(cards)]
    except pynvml.NVMLError:
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or "MIG-" in visible:
        return cards
    wanted = [name.strip() for name in visible.split(",") if name.strip()]
    return [
        card
        for name in wanted
        for card, (index, uuid) in zip(cards, names, strict=True)
        if name == index or uuid.startswith(name)
    ]


def describe_gpus() -> dict[str, str]:
    """For the fingerprint. `cuda` is the driver's version; torch's own is in the lock."""
    described = {}
    with suppress(pynvml.NVMLError):
        if cards := _cards():
            described["gpu"] = ", ".join(map(pynvml.nvmlDeviceGetName, cards))
            described["gpu_driver"] = pynvml.nvmlSystemGetDriverVersion()
            cuda = pynvml.nvmlSystemGetCudaDriverVersion()
            described["cuda"] = f"{cuda // 1000}.{cuda % 1000 // 10}"
            described["gpu_ram"] = str(pynvml.nvmlDeviceGetMemoryInfo(cards[0]).total)
    return described


def processes_on_gpus() -> int:
    """Between rounds none of them is ours. Their ids mean nothing inside a container."""
    count = 0
    for card in _cards():
        with suppress(pynvml.NVMLError):
            count += len(pynvml.nvmlDeviceGetComputeRunningProcesses(card))
    return count
