"""The `device` parameter."""

import torch

DEVICES = ["cpu", "cuda"]


def use(device):
    """Call it in `setup`, never on import: asking for CUDA spoils a process for forking."""
    if device == "cpu":
        return
    if not torch.cuda.is_available():
        raise NotImplementedError("no GPU")  # To asv this means skipped, not failed.
    # The context and cuBLAS take seconds to start, once in each process.
    ones = torch.ones(8, 8, device=device)
    (ones @ ones).sum().item()


def wait_for(device):
    """Kernels and copies run on after the call that queued them has returned."""
    if device != "cpu":
        torch.cuda.synchronize()
