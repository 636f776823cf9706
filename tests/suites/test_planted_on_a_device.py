"""Planted regressions in torch code. The CPU vouches for what is expected of a card."""

import pytest
from support.explaining import commit_both
from support.suites import GPU_PYTHON, NEEDS_A_CARD, use_real_torch

CARD = pytest.param("cuda", marks=NEEDS_A_CARD)
on_both = pytest.mark.parametrize("device", ["cpu", CARD])

SOURCE = """
import torch
torch.set_num_threads(1)

def attend(x):
    return (x @ x.T).softmax(-1) @ x

def forward(x):
    for _ in range(2):
        x = attend(x)
    return x

def evaluate(x):
    outputs = []
    for _ in range(20):
        outputs.append(forward(x).sum())
    return outputs
"""
TRAINING = """
import torch
torch.set_num_threads(1)

def forward(x):
    return x.sum()

def evaluate(x):
    weights = x[:1].expand(1 * len(x), -1).detach().requires_grad_()
    loss = forward(weights)
    loss.backward()
"""
SUITE = """
import torch, toy

class Model:
    params = [{device!r}]

    def setup(self, device):
        self.x = torch.ones({shape}, device=device)
        toy.forward(self.x)

    def time_evaluate(self, device):
        toy.evaluate(self.x)
"""
SHAPES = {"cpu": (64, 4096), "cuda": (4096, 1024)}
PEAKS = {"cpu": "peak_memory", "cuda": "gpu_allocated_memory"}


def compare_planted(toy, device, old, new, *flags, source=SOURCE):
    if device == "cpu":
        use_real_torch(toy)
    else:
        flags = *flags, "--python", GPU_PYTHON
    toy.suite(SUITE.format(device=device, shape=SHAPES[device]))
    commits = commit_both(toy, source, source.replace(old, new))
    report = toy.json("compare", *commits, "--explain", "--budget", "3m", *flags, status=1)
    return report["rows"][0]  # Counters that moved follow it.


@on_both
def test_a_slowdown_is_found_and_explained(toy, device):
    first = compare_planted(toy, device, "range(2)", "range(6)")["explanation"][0]
    assert (first["function"], first["calls_before"], first["calls_after"]) == ("attend", 40, 120)


@pytest.mark.parametrize("device", [CARD])
def test_a_larger_gradient_is_put_down_to_the_backward_pass(toy, device):
    flags = "--metric", PEAKS[device]
    row = compare_planted(toy, device, "1 * len", "9 * len", *flags, source=TRAINING)
    rows, columns = SHAPES[device]
    first = row["explanation"][0]
    assert (first["function"], first["code"]) == ("evaluate", "loss.backward()")
    grown = pytest.approx(8 * rows * columns * 4, rel=0.1)
    assert first["bytes_after"] - first["bytes_before"] == grown


@on_both
def test_a_growth_of_memory_is_found_and_explained(toy, device):
    # Otherwise holes in glibc's heap double what is resident.
    toy.variables["MALLOC_MMAP_THRESHOLD_"] = "65536"
    row = compare_planted(toy, device, "forward(x).sum()", "forward(x)", "--metric", PEAKS[device])
    rows, columns = SHAPES[device]
    kept = pytest.approx(19 * rows * columns * 4, rel=0.1)
    assert row["levels"][1] - row["levels"][0] == kept
    first = row["explanation"][0]
    assert (first["function"], first["kept"]) == ("evaluate", True)
    assert first["bytes_after"] - first["bytes_before"] == kept
