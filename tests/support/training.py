"""A torch that has only what a training loop is known by, and starts in milliseconds."""

from support.toy import PYPROJECT, write_files

TORCH = {
    "torch/__init__.py": """
        import torch.cuda, torch.distributed, torch.optim.optimizer, torch.utils.data.dataloader
    """,
    "torch/cuda.py": """
        import time
        queued = allocated = 0

        def launch(seconds, memory=0):
            global queued, allocated
            queued, allocated = queued + seconds, allocated + memory

        def is_initialized():
            return allocated > 0

        def device_count():
            return 1

        def synchronize(card):
            global queued
            queued = time.sleep(queued) or 0

        def memory_allocated(card):
            return allocated
    """,
    "torch/distributed.py": "def is_available():\n    return False\n",
    "torch/optim/optimizer.py": """
        hooks = []
        register_optimizer_step_post_hook = hooks.append

        class Optimizer:
            def step(self):
                for hook in hooks:
                    hook(self, (), {})
    """,
    "torch/utils/data/dataloader.py": """
        class _BaseDataLoaderIter:
            def __init__(self, load):
                self.load = load

            def __next__(self):
                return self.load()

        class DataLoader:
            def __init__(self, load):
                self.load = load

            def __iter__(self):
                return _BaseDataLoaderIter(self.load)
    """,
}

PROJECT = """
import os, time, torch
kept = []

def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass

def start():
    {start}

def load():
    {load}

def forward(step):
    {forward}

def finish(step):
    {finish}
"""

SCRIPT = """
import os, sys, toy
from torch.optim.optimizer import Optimizer
from torch.utils.data.dataloader import DataLoader

with open(os.environ["TRACE"], "a") as file:
    print(os.getpid(), file=file)
toy.start()
model, critic = Optimizer(), Optimizer()
for step, batch in zip(range(1, int(sys.argv[1])), DataLoader(toy.load)):
    toy.forward(step)
    model.step()
    critic.step()
    toy.finish(step)
"""


def project(start="pass", load="spin(0.001)", forward="spin(0.004)", finish="pass"):
    """The files of a project whose functions have these bodies."""
    source = PROJECT.format(start=start, load=load, forward=forward, finish=finish)
    return {"toy/__init__.py": source, "pyproject.toml": PYPROJECT.format(dependencies=[])}


def use_small_torch(bare):
    write_files(bare.root / "packages", TORCH)
    write_files(bare.repo, {"train.py": SCRIPT})
    bare.variables["ASV_PYTHONPATH"] = str(bare.root / "packages")
