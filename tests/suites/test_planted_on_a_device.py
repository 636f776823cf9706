"""Planted regressions in torch code. The CPU vouches for what is expected of a card."""

import pytest
from support.explaining import commit_both
from support.suites import GPU_PYTHON, NEEDS_A_CARD, ONCE, use_real_torch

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
# The host loads a batch while the device works on the one before. A thread is the CPU's device.
OVERLAPPING = """
import time, torch
from concurrent.futures import ThreadPoolExecutor

device = ThreadPoolExecutor(1)

class Pending:
    def __init__(self):
        self.item = device.submit(time.sleep, 0.01).result

def forward(x):
    if not x.is_cuda:
        return Pending()
    torch.cuda._sleep(2 * 10**7)  # Cycles, which take about 10 ms.
    return x[0, 0]

def evaluate(x):
    for _ in range(10):
        time.sleep(0.01)
        loss = forward(x)
    return loss.item()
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


def flags_for(toy, device):
    toy.suite(SUITE.format(device=device, shape=SHAPES[device]))
    if device == "cuda":
        return "--python", GPU_PYTHON
    use_real_torch(toy)
    return ()


def commit_planted(toy, source, old, new):
    """Four commits, of which the third plants it."""
    assert old in source
    planted = source.replace(old, new)
    sources = source, f"{source}A = 1", f"{planted}A = 1", f"{planted}A = 2"
    return [toy.commit(files={"src/toy/__init__.py": each}) for each in sources]


def bisect_planted(toy, commits, *flags):
    report = toy.json("bisect", f"{commits[0]}..{commits[-1]}", "--budget", "4m", *flags)
    (culprit,) = report["culprits"]
    assert (report["verdict"], culprit["revision"]) == ("found", commits[2])
    return culprit


def compare_planted(toy, device, old, new, *flags, source=SOURCE):
    flags = *flags, *flags_for(toy, device)
    commits = commit_both(toy, source, source.replace(old, new))
    report = toy.json("compare", *commits, "--explain", "--budget", "3m", *flags, status=1)
    return report["rows"][0]  # Counters that moved follow it.


@on_both
def test_an_extra_synchronisation_is_bisected_to_its_line(toy, device):
    launch, wait = "loss = forward(x)\n", "        loss.item()"
    commits = commit_planted(toy, OVERLAPPING, launch, f"{launch}{wait}\n")
    briefly = "-a", "number=1", "-a", "repeat=3", "-a", "warmup_time=0"
    culprit = bisect_planted(toy, commits, *flags_for(toy, device), *briefly)
    assert culprit["kind"] == "regression"
    assert f"+{wait}" in [line for hunk in culprit["lines"]["hunks"] for line in hunk["lines"]]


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
def test_a_leak_is_measured_bisected_explained_and_published(toy, device):
    # Otherwise holes in glibc's heap double what is resident.
    toy.variables["MALLOC_MMAP_THRESHOLD_"] = "65536"
    commits = commit_planted(toy, SOURCE, "forward(x).sum()", "forward(x)")
    flags = flags_for(toy, device)
    toy.stepwatch("run", *commits, *flags, *ONCE)
    peaks = {x["revision"]: x["counters"][PEAKS[device]] for x in toy.rounds("time_evaluate")}
    rows, columns = SHAPES[device]
    kept = pytest.approx(19 * rows * columns * 4, rel=0.1)
    assert peaks[commits[2]] - peaks[commits[1]] == kept

    culprit = bisect_planted(toy, commits, *flags, "--metric", PEAKS[device], "--machine", "box")
    first = culprit["explanation"][0]
    assert (first["function"], first["kept"]) == ("evaluate", True)
    assert first["bytes_after"] - first["bytes_before"] == kept

    toy.stepwatch("publish")
    pages = [each.read_text() for each in (toy.folder / "stepwatch-site").rglob("*.html")]
    assert any("time_evaluate" in each for each in pages)
    assert any("no longer freed" in each for each in pages)
