"""What needs a real card. `ci/gpu PYTHON` runs these, and then a missing card is a failure."""

import os
import subprocess

import pytest
from support.explaining import commit_both
from support.suites import ONCE, use_suite

PYTHON = os.environ.get("GPU_PYTHON")
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not PYTHON, reason="needs a GPU: run ci/gpu")]

MB = 1 << 20
SUITE = """
import time, torch, toy

class Card:
    params = ["cuda"]
    number, repeat, rounds, warmup_time = 1, 2, 1, 0

    def setup(self, device):
        self.kept = torch.zeros(64 << 20, dtype=torch.uint8, device=device)
        self.idle_at_each_reading = []

    def timer(self):
        self.idle_at_each_reading.append(torch.cuda.current_stream().query())
        return time.perf_counter()

    def time_queue(self, device):
        torch.empty(toy.COST << 24, dtype=torch.uint8, device=device)
        torch.cuda._sleep(10**9)  # It returns at once, and keeps the card busy.

    def track_too_much(self, device):
        torch.empty(1 << 44, dtype=torch.uint8, device=device)

    def own_counters(self, device):
        readings = self.idle_at_each_reading
        return {"readings": len(readings), "busy_readings": readings.count(False)}
"""


def test_a_cuda_row_is_fresh_synchronised_and_counted_and_the_card_is_recorded(toy):
    toy.commit(16)
    toy.suite(SUITE)
    done = toy.stepwatch("run", "--python", PYTHON, status=3)
    (round,) = toy.rounds("time_queue")
    counters = round["counters"]
    assert (round["launch"], counters["busy_readings"]) == ("fresh", 0)
    assert counters["readings"] >= 2
    assert counters["gpu_allocated_memory"] == pytest.approx((64 + 256) * MB, abs=2 * MB)
    assert counters["gpu_reserved_memory"] >= counters["gpu_allocated_memory"]

    (failure,) = (each["failure"] for each in toy.rounds("track_too_much"))
    assert failure["cause"] == "memory"
    assert "CUDA out of memory" in failure["message"]

    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    name, driver = subprocess.check_output(query, text=True).strip().split(", ")
    fingerprint = toy.logged("batch")[0]["fingerprint"]
    assert name in fingerprint["gpu"]
    assert fingerprint["gpu_driver"] == driver
    assert float(fingerprint["cuda"]) >= 11
    assert "in use by" not in done.stderr, "Another process is on the card, or ours was counted."


def test_another_process_on_the_card_is_reported(toy):
    toy.commit(1)
    toy.suite(SUITE)
    holder = "import torch; x = torch.ones(1, device='cuda'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PYTHON, "-c", holder], **pipes) as other:
        other.stdout.readline()
        done = toy.stepwatch("run", "--python", PYTHON, "--bench", "time_queue")
        other.kill()
    assert "The GPU is in use by 1 other process" in done.stderr
    assert [round["others_on_gpu"] for round in toy.rounds("time_queue")] == [1]


PLANTED = """
import torch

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
ON_THE_CARD = """
import torch, toy

class Model:
    params = ["cuda"]

    def setup(self, device):
        self.x = torch.ones(4096, 1024, device=device)
        toy.forward(self.x)

    def time_evaluate(self, device):
        toy.evaluate(self.x)
"""


def compare_planted(toy, old, new, *flags):
    toy.suite(ON_THE_CARD)
    commits = commit_both(toy, PLANTED, PLANTED.replace(old, new))
    arguments = "--python", PYTHON, "--explain", "--budget", "3m", *flags
    (row,) = toy.json("compare", *commits, *arguments, status=1)["rows"]
    return row


def test_a_planted_slowdown_on_the_card_is_found_and_explained(toy):
    row = compare_planted(toy, "range(2)", "range(4)")
    assert row["ratio"] == pytest.approx(2, rel=0.2)
    first = row["explanation"][0]
    assert (first["function"], first["calls_before"], first["calls_after"]) == ("attend", 40, 80)


def test_a_planted_growth_of_the_cards_memory_is_found_and_explained(toy):
    row = compare_planted(toy, "forward(x).sum()", "forward(x)", "--metric", "gpu_allocated_memory")
    kept = 19 * 16 * MB
    assert row["levels"][1] - row["levels"][0] == pytest.approx(kept, rel=0.1)
    first = row["explanation"][0]
    assert first["function"] == "evaluate"
    assert first["bytes_after"] - first["bytes_before"] == pytest.approx(kept, rel=0.1)


@pytest.mark.parametrize(
    ("config", "package"),
    [
        ("asv.conf.json", "lightning"),
        ("benchmarks/transformers_suite/asv.conf.json", "transformers"),
        ("benchmarks/safetensors_suite/asv.conf.json", "safetensors"),
        ("benchmarks/torch_suite/asv.conf.json", "torch"),
    ],
    ids=lambda value: "" if value.endswith(".json") else value,
)
def test_every_cuda_row_of_a_suite_runs_on_the_card(toy, config, package):
    use_suite(toy, config)
    installed = ("--installed", "--package", package, "--python", PYTHON)
    report = toy.json("run", *installed, "--bench", "'cuda'", *ONCE)
    assert [each for each in report["failures"] if not each["expected"]] == []
    rounds = toy.logged("round")
    assert [each["row"] for each in rounds if "no GPU" in each.get("skipped", "")] == []
    measured = [each for each in rounds if "samples" in each]
    assert measured
    assert [r["row"] for r in measured if not r["counters"].get("gpu_allocated_memory")] == []
