"""What needs a real card. `ci/gpu` runs these, and then a missing card is a failure."""

import subprocess

import pytest
from support.suites import GPU_PYTHON, NEEDS_A_CARD, ONCE, use_suite

pytestmark = NEEDS_A_CARD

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
    done = toy.stepwatch("run", "--python", GPU_PYTHON, status=3)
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
    with subprocess.Popen([GPU_PYTHON, "-c", holder], **pipes) as other:
        other.stdout.readline()
        done = toy.stepwatch("run", "--python", GPU_PYTHON, "--bench", "time_queue")
        other.kill()
    assert "The GPU is in use by 1 other process" in done.stderr
    assert [round["others_on_gpu"] for round in toy.rounds("time_queue")] == [1]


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
    installed = ("--installed", "--package", package, "--python", GPU_PYTHON)
    report = toy.json("run", *installed, "--bench", "'cuda'", *ONCE)
    assert [each for each in report["failures"] if not each["expected"]] == []
    rounds = toy.logged("round")
    assert [each["row"] for each in rounds if "no GPU" in each.get("skipped", "")] == []
    measured = [each for each in rounds if "samples" in each]
    assert measured
    assert [r["row"] for r in measured if not r["counters"].get("gpu_allocated_memory")] == []
