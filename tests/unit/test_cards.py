"""Which cards are watched, against an NVML and a torch that only keep books."""

import sys
from unittest.mock import Mock

import pynvml
import pytest

from stepwatch.measure import gpus
from stepwatch.probe import gpu


@pytest.mark.parametrize(
    ("visible", "counted"), [(None, 11), ("1", 10), ("GPU-c,GPU-a", 11), ("0,-1,1", 1), ("", 0)]
)
def test_only_cards_that_cuda_would_show_count(monkeypatch, visible, counted):
    def open_card(index):
        if index == 1:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
        return "abc"[index]

    nvml = Mock(NVMLError=pynvml.NVMLError, nvmlDeviceGetHandleByIndex=open_card)
    nvml.nvmlDeviceGetCount = lambda: 3
    nvml.nvmlDeviceGetUUID = "GPU-{}-1234".format
    nvml.nvmlDeviceGetComputeRunningProcesses = {"a": [0], "c": [0] * 10}.get
    monkeypatch.setattr(gpus, "pynvml", nvml)
    monkeypatch.setattr(gpus, "_cards", gpus._cards.__wrapped__)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert gpus.processes_on_gpus() == counted


def test_the_card_that_a_row_names_is_waited_for_and_counted(monkeypatch):
    torch = Mock()
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setattr(gpu, "_card", [])
    gpu.follow([64, "cuda:1"])
    gpu.synchronised(float)()
    torch.cuda.synchronize.assert_called_once_with(1)
    gpu.peaks()
    torch.cuda.max_memory_allocated.assert_called_once_with(1)
