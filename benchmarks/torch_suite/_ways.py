"""Four ways through a sharded checkpoint.

Each hands every tensor, by name, to `visit`, which returns it as it lies on the device.
"""

import ctypes
import mmap
import tarfile

import torch


def eager(files, visit):
    """All of it in memory at once."""
    state = {}
    for file in files:
        state.update(torch.load(file, "cpu"))
    for name, tensor in state.items():
        state[name] = visit(name, tensor)


def tar_stream(files, visit):
    """One shard at a time, with nothing unpacked to disk."""
    with tarfile.open(files[0], "r:") as archive:
        for member in archive:
            _visit_all(torch.load(archive.extractfile(member), "cpu"), visit)


def by_tensor(files, visit):
    """One tensor at a time, copied out of a mapping of its shard."""
    for file in files:
        for name, mapped in torch.load(file, "cpu", mmap=True).items():
            visit(name, mapped.clone())
            _drop_pages(mapped.untyped_storage())


def inspect(files, visit):
    """Names and shapes only."""
    for file in files:
        _visit_all(torch.load(file, "meta"), visit)


def _visit_all(state, visit):
    for name, tensor in state.items():
        visit(name, tensor)


def _drop_pages(storage):
    """A mapping would keep every page that it has touched."""
    before = -storage.data_ptr() % mmap.PAGESIZE
    length = (storage.nbytes() - before) // mmap.PAGESIZE * mmap.PAGESIZE
    if length > 0:
        start = ctypes.c_void_p(storage.data_ptr() + before)
        ctypes.CDLL(None).madvise(start, ctypes.c_size_t(length), mmap.MADV_DONTNEED)


WAYS = {way.__name__: way for way in (eager, tar_stream, by_tensor, inspect)}
