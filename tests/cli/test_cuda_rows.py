"""The clock, the counters and the explanations of work on a simulated card."""

import textwrap

import pytest
from support.explaining import TIMED, explained
from support.simulated_torch import FILES

MB = 1_000_000
ONE_CALL = """
import toy
class Card:
    number, repeat, warmup_time = 1, 2, 0
    timer = staticmethod(lambda: toy.elapsed)
"""


def run(toy, body):
    """Measure a class with this body, and return the values of its benchmarks."""
    commit = toy.commit(files=FILES)
    toy.suite(ONE_CALL + textwrap.indent(textwrap.dedent(body), "    "))
    assert toy.json("run")["failures"] == []
    return toy.values(commit)


def test_a_cuda_row_pays_for_what_it_queued_and_one_that_skips_is_no_failure(toy):
    body = """
        import torch
        params = ["cuda:0", "cuda:1"]
        def setup(self, device):
            if device == "cuda:1":
                raise NotImplementedError("no GPU")
            self.torch.free(self.torch.empty(900))
            self.torch.launch(8)
        def time_kernel(self, device):
            self.torch.free(self.torch.empty(300))
            self.torch.launch(0.25)
    """
    assert run(toy, body)["time_kernel"][0] == 0.25
    first, skipped, *_ = toy.rounds("time_kernel")
    assert first["launch"] == "fresh"
    assert first["counters"]["gpu_allocated_memory"] == 300
    assert first["counters"]["gpu_reserved_memory"] == 600
    assert skipped["skipped"] == "no GPU"


def test_a_call_that_starts_cuda_itself_pays_on_each_card_that_it_uses_and_touches_no_other(toy):
    body = """
        def time_spread(self):
            import torch
            torch.launch(0.25, 1)
            torch.launch(0.5, 2)
            assert not torch.cards[0].is_started
        def track_spread(self):
            import torch
            torch.empty(300, 1), torch.empty(400, 2)
            return 1
    """
    assert run(toy, body)["time_spread"] == [0.75]
    assert toy.rounds("track_spread")[0]["counters"]["gpu_allocated_memory"] == 700


def test_a_measured_call_finds_the_allocators_cache_as_its_setup_left_it(toy):
    body = """
        import torch
        def setup(self):
            self.time_step()
        def time_step(self):
            self.torch.free(self.torch.empty(300))
            toy.elapsed += 0.25
        def track_seconds(self):
            start = toy.elapsed
            self.time_step()
            return toy.elapsed - start
    """
    assert run(toy, body)["track_seconds"] == [0.25]
    assert {x for round in toy.rounds("time_step") for x in round["samples"]} == {0.25}


def test_an_allocator_without_statistics_costs_only_its_counters(toy):
    body = """
        import torch
        def setup(self):
            self.torch.cuda.is_pluggable = True
            self.torch.launch(8)
        def time_kernel(self):
            self.torch.launch(0.25)
        def track_one(self):
            return 1
    """
    assert run(toy, body) == {"time_kernel": [0.25], "track_one": [1]}
    counters = toy.rounds("time_kernel")[0]["counters"]
    assert ("calls" in counters, "gpu_allocated_memory" in counters) == (True, False)


KERNELS = """
import torch
def embed():
    torch.launch(0.004)

def attend():
    torch.launch(0.002)

def work():
    embed()
    attend()
"""


def test_a_slower_kernel_is_put_down_to_the_function_that_launched_it(toy):
    toy.variables["KERNELS_TAKE_TIME"] = "1"
    row = explained(toy, KERNELS, "0.002", "0.06", files=FILES)
    first = row["explanation"][0]
    assert "attend" in [first["function"], *(each["function"] for each in first["callers"])]
    assert "synchronize" not in str(row["explanation"])


MEMORY = """
import torch
class Attention:
    def forward(self):
        torch.free(torch.empty(3_000_000, 1))

def learn():
    torch.backward(2_000_000)

def work():
    torch.free(torch.empty(5_000_000, 1))
    weights = torch.empty(4_000_000, 1)
    Attention().forward()
    torch.free(weights)
    learn()
    torch.free(torch.empty(1_000_000, 2, has_frames=False))
"""


@pytest.mark.parametrize(
    ("function", "size"), [("Attention.forward", 3), ("learn", 2), ("native code", 1)]
)
def test_memory_on_a_card_is_read_from_the_allocators_history(toy, function, size):
    flags = "--metric", "gpu_allocated_memory"
    row = explained(toy, MEMORY, f"{size}_000_000", "9_000_000", *flags, suite=TIMED, files=FILES)
    found = [(x["function"], x["bytes_before"], x["bytes_after"]) for x in row["explanation"]]
    assert found[0] == (function, size * MB, 9 * MB)
    assert [each for each in found[1:] if each[1:] != (0, 0)] == []
