"""`time_step` with real torch: ranks, loaders' workers, compiled steps and Lightning's Trainer."""

import json
import socket

import pytest
from support.processes import is_running
from support.suites import use_real_torch
from support.toy import write_files

PROJECT = """
import os, time, torch
torch.set_num_threads(1)
with open(os.environ["TRACE"], "a") as file:
    print(os.getpid(), file=file)

def prepare(rank):
    time.sleep({prepare})

def forward(model, x):
    time.sleep(0.005)
    return model(x).sum()

class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 10**7

    def __getitem__(self, index):
        time.sleep({load})
        return torch.ones(8)
"""
RANKS = """
import torch, torch.distributed as dist, toy
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), 1e-9)
while True:
    toy.prepare(dist.get_rank())
    toy.forward(model, torch.ones(8)).backward()
    optimizer.step()
"""
TRAINER = """
import pytorch_lightning as pl, torch, toy

class Model(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, batch, _):
        return toy.forward(self.layer, batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-9)

trainer = pl.Trainer(accumulate_grad_batches=2, max_epochs=1, logger=False, accelerator="cpu")
trainer.fit(Model(), torch.utils.data.DataLoader(toy.Samples(), 2, num_workers=1))
"""
COMPILED = """
import itertools, torch, toy
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.Adam(model.parameters(), 1e-9)
compiled, step = (torch.compile(each, backend="eager") for each in (model, optimizer.step))
for number in itertools.count():
    toy.forward(compiled, torch.ones(4 if number < 100 else 6, 8)).backward()
    step()
"""


def prepared(toy, source, changes, packages=None, **ours):
    use_real_torch(toy)
    settings = json.loads((toy.folder / "asv.conf.json").read_text())
    settings["matrix"]["req"] |= packages or {}
    toy.configure(**settings | {"stepwatch": settings["stepwatch"] | ours})
    (toy.folder / "benchmarks/__init__.py").unlink()
    write_files(toy.folder, {"train.py": source})
    sources = (PROJECT.format(**{"prepare": 0, "load": 0} | each) for each in changes)
    return [toy.commit(files={"src/toy/__init__.py": each}) for each in sources]


def compared(toy, commits, *flags, status):
    report = toy.json("compare", *commits, "--budget", "3m", *flags, status=status)
    assert [pid for pid in toy.traced() if is_running(pid)] == []
    return report["rows"][0]


def test_under_torchrun_the_slowest_rank_sets_the_step_and_is_named(toy):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        launcher = f"torchrun --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
        changes = {}, {"prepare": "0.05 * rank"}
        commits = prepared(toy, RANKS, changes, command=[f"{launcher} train.py"])
        row = compared(toy, commits, "--explain", "-a", "max_rounds=3", status=1)
    assert (row["benchmark"], row["method"]) == ("command.time_step", "steps")
    assert row["levels"][1] > 0.055
    assert row["ranks"][0]["rank"] == 1
    assert row["explanation"][0]["function"] == "prepare"


def test_a_trainers_wait_for_its_worker_is_not_hidden_by_the_partners_turns(toy):
    changes, lightning = ({}, {"load": 0.02}), {"pytorch-lightning": "2.6.6"}
    commits = prepared(toy, TRAINER, changes, lightning, script=["train.py"])
    row = compared(toy, commits, "-a", "max_rounds=3", status=1)
    # A step takes two batches of two samples from the one worker.
    assert row["levels"][1] > 0.9 * 0.08
    before, after = row["steps"]["phase:waiting for data"]
    assert after > 5 * before


def test_compiling_is_kept_apart_from_the_steps_and_counted(toy):
    commits = prepared(toy, COMPILED, [{}], script=["train.py"])
    limits = "-a", "rounds=2", "-a", "max_rounds=0"
    toy.stepwatch("run", *commits, "-b", "time_step", *limits)
    first, second = toy.rounds("time_step")
    assert first["counters"]["compile_seconds"] > 10 * first["samples"][0]
    assert second["counters"]["recompiles"] == 1
    assert first["samples"] == pytest.approx(second["samples"], rel=1)
