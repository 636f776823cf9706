"""Explanations with the real torch: its workers, its operators and its tensors."""

import pytest
from support.explaining import explained, names
from support.suites import use_real_torch

SOURCE = """
import copy, torch
torch.set_num_threads(1)

class Corpus(torch.utils.data.Dataset):
    def __len__(self):
        return 8
    def __getitem__(self, index):
        return len(dict({"ids": list(range(30_000))}))

loader = torch.utils.data.DataLoader(Corpus(), num_workers=1, persistent_workers=True)
def load():
    list(loader)

def multiply():
    matrix = torch.ones(64, 64)
    matrix @ matrix

library = torch.library.Library("toy", "DEF")
library.define("kernel() -> ()")

@torch.library.impl(library, "kernel", "CompositeExplicitAutograd")
def blocked_launch():
    with torch.profiler.record_function("cudaLaunchKernel"):
        sum(range(1_000))

def launch():
    torch.ops.toy.kernel()

def convert():
    weights = torch.ones(5_000_000)
    return weights.float()
"""


@pytest.fixture
def explain(toy):
    use_real_torch(toy)

    def row(function, old, new, prefix="track"):
        suite = f"import toy\ndef {prefix}_it():\n    toy.{function}()\n    return toy.COST"
        return explained(toy, SOURCE, old, new, suite=suite)

    return row


def test_a_slower_worker_of_a_data_loader(explain):
    first = explain("load", "len(dict(", "len(copy.deepcopy(")["explanation"][0]
    assert (first["function"], first["runs_in"]) == ("deepcopy", "process")
    assert first["callers"][0]["function"] == "Corpus.__getitem__"


def test_an_operator_with_larger_inputs(explain):
    assert names(explain("multiply", "64, 64", "900, 900")) == ["multiply", "aten::mm"]


def test_an_operator_has_the_time_of_the_launch_within_it(explain):
    """On a card, torch's profiler records each launch as such an event."""
    assert "toy::kernel" in names(explain("launch", "1_000", "3_000_000"))


def test_a_copy_of_a_tensor(explain):
    (only,) = explain("convert", ".float()", ".double()", "peakmem")["explanation"]
    assert (only["function"], only["code"]) == ("convert", "return weights.double()")
    assert only["bytes_after"] - only["bytes_before"] == pytest.approx(40e6, rel=0.01)
