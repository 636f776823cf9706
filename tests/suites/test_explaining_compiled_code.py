"""Graph breaks and recompiles of the real torch are counted, and named in the user's code."""

import json

import pytest
from support.explaining import commit_both
from support.suites import use_real_torch

SOURCE = """
import torch
torch.set_num_threads(1)

class Net(torch.nn.Module):
    mode = "train"

    def forward(self, x):
        if x.sum() > 0:
            x = x + 1
        x = x * len(self.mode)
        return x.relu()

MODES = ["train"]
net = Net()
compiled = torch.compile(net, backend="eager")

def count_modes():
    return len(MODES)

def work():
    for step in range(50):
        net.mode = MODES[step % len(MODES)]
        compiled(torch.ones(8))
"""
SUITE = """
import torch, toy

def time_work():
    toy.work()

def setup():
    toy.compiled = torch.compile(toy.Net(), backend="eager")
    toy.work()

time_work.number, time_work.repeat, time_work.rounds, time_work.warmup_time = 1, 3, 1, 0
"""
# It compiles before the call and goes on afterwards, as a training script does.
IN_A_RUNNING_CHILD = """
import multiprocessing, toy

ours, theirs = multiprocessing.Pipe()

def train():
    while True:
        theirs.send(toy.work())
        theirs.recv()

def setup():
    if not multiprocessing.active_children():
        multiprocessing.get_context("fork").Process(target=train, daemon=True).start()
        ours.recv()

def track_work():
    ours.send("step")
    ours.recv()
    return toy.count_modes()
"""


def setbacks(report):
    found = (each for each in report["explanation"] if each["setback"])
    return [(x["setback"], x["file"], x["line"], x["function"], x["reason"]) for x in found]


@pytest.fixture(autouse=True)
def real_torch(toy):
    use_real_torch(toy)
    config = json.loads((toy.folder / "asv.conf.json").read_text())
    config["stepwatch"]["preload"].append("torch._dynamo")
    toy.configure(**config)


def test_a_new_graph_break_is_bisected_and_named_and_the_old_one_is_not(toy):
    toy.suite(SUITE)
    moved = "# Every line moves.\n" + SOURCE
    broken = moved.replace("return x.relu()", "print(end=''); return x.relu()")
    commits = [toy.commit(files={"src/toy/__init__.py": x}) for x in (SOURCE, moved, broken)]
    report = toy.json("bisect", f"{commits[0]}..{commits[2]}", "--metric", "graph_breaks")
    (culprit,) = report["culprits"]
    assert (culprit["revision"], culprit["ratio"]) == (commits[2], pytest.approx(2))
    counts = {}
    for trial in toy.logged("trial"):
        for round in (x for x in trial["rounds"].values() if "graph_breaks" in x["counters"]):
            counters = round["counters"]
            counts[round["revision"]] = counters["graph_breaks"], counters["recompiles"]
    assert [counts[each] for each in commits] == [(1, 0), (1, 0), (2, 0)]
    reason = "Failed to trace builtin operator"
    assert setbacks(culprit) == [("graph break", "toy/__init__.py", 13, "Net.forward", reason)]
    assert culprit["explanation"][0]["code"].startswith("print(")
    assert [x for x in culprit["explanation"] if "_dynamo" in x["file"] + x["function"]] == []


def test_a_recompile_in_a_child_that_was_already_running_names_its_guard(toy):
    toy.suite(IN_A_RUNNING_CHILD)
    commits = commit_both(
        toy, SOURCE, SOURCE.replace('["train"]', '["train", "eval"]'), costs=(1, 1)
    )
    (row,) = toy.json("compare", *commits, "--explain", status=1)["rows"]
    guard = "self.mode == 'train'"
    assert setbacks(row) == [("recompile", "toy/__init__.py", 11, "Net.forward", guard)]
