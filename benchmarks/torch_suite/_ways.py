"""Four ways through a sharded checkpoint. Each hands every tensor, by name, to `visit`."""

import tarfile

import torch


def eager(files, visit):
    """All of it in memory at once."""
    state = {}
    for file in files:
        state.update(torch.load(file, "cpu"))
    return {name: visit(name, tensor) for name, tensor in state.items()}


def tar_stream(files, visit):
    """One shard at a time, with nothing unpacked to disk."""
    with tarfile.open(files[0], "r:") as archive:
        for member in archive:
            _visit_all(torch.load(archive.extractfile(member), "cpu"), visit)


def by_tensor(files, visit):
    """A mapping keeps every page that it has touched, so each tensor gets a new one."""
    for file in files:
        for name in list(torch.load(file, "cpu", mmap=True)):
            visit(name, torch.load(file, "cpu", mmap=True)[name].clone())


def inspect(files, visit):
    """Names and shapes only."""
    for file in files:
        _visit_all(torch.load(file, "meta"), visit)


def _visit_all(state, visit):
    for name, tensor in state.items():
        visit(name, tensor)


WAYS = {way.__name__: way for way in (eager, tar_stream, by_tensor, inspect)}
