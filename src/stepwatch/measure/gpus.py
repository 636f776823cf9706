"""This runner's NVIDIA cards, through NVML, which does not start CUDA."""

import functools
import os
from contextlib import suppress
from typing import Any

import pynvml


@functools.cache
def _cards() -> list[Any]:
    """The handles of the cards that CUDA_VISIBLE_DEVICES lets benchmarks see."""
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError:
        return []
    cards = {}
    for index in range(count):
        with suppress(pynvml.NVMLError):  # The count includes cards that we may not open.
            card = pynvml.nvmlDeviceGetHandleByIndex(index)
            cards[pynvml.nvmlDeviceGetUUID(card)] = card
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or "MIG-" in visible:
        return list(cards.values())
    chosen = []
    for name in map(str.strip, visible.split(",")):
        named = [u for i, u in enumerate(cards) if name == str(i) or (name and u.startswith(name))]
        if len(named) != 1:
            break  # CUDA reads no further than a name that it does not know.
        chosen.append(cards[named[0]])
    return chosen


def describe_gpus() -> dict[str, str]:
    """GPU fields of the fingerprint. `cuda` is the driver's version; torch's is in the lock."""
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
    """Count processes on the cards: between rounds none is ours. Ids are useless in a container."""
    count = 0
    for card in _cards():
        with suppress(pynvml.NVMLError):
            count += len(pynvml.nvmlDeviceGetComputeRunningProcesses(card))
    return count
