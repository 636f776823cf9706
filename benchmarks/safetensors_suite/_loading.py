"""One load of a checkpoint into a model, phase by phase."""

import contextlib
import functools
import time

import torch

from . import _readers
from ._common.devices import use, wait_for
from ._common.memory import free_at_once
from ._page_cache import set_cache
from ._storage import LOCAL, place
from ._weights import TIMEOUT, sums_of, uniform


class Timed:
    """The settings and counters of a benchmark whose `setup` leaves a `self.load`."""

    # A sample fills the cache, and asv runs `setup` before each.
    number = 1
    repeat = (1, 3, 0.1)
    min_run_count = 1
    warmup_time = 0
    rounds = 2
    max_rounds = 6
    timeout = TIMEOUT

    def own_counters(self, *params):
        return self.load.counters


class Model(torch.nn.Module):
    """Any checkpoint's tensors in one module, so that no architecture need be known."""

    def __init__(self, weights):
        super().__init__()
        for name, tensor in weights.zeros().items():
            self.register_buffer(_flat(name), tensor)


def _flat(name):
    return "/" + name.replace(".", "/")


class Load:
    """Making one puts the files on the storage, in a verified state of the cache."""

    def __init__(self, weights, how, storage, cache, device):
        _readers.require(how)
        use(device)
        free_at_once()
        self._weights, self._how, self._device = weights, how, device
        self._place = place(weights.folder, storage)
        self.files = weights.files(_readers.suffix(how), self._place.path)
        set_cache(self.files, cache)
        self._before = self._place.counters()
        self._phases = {}

    @property
    def counters(self):
        since = {name: n - self._before[name] for name, n in self._place.counters().items()}
        return {**self._phases, **since}

    @contextlib.contextmanager
    def phase(self, name):
        start = time.perf_counter()
        yield
        wait_for(self._device)
        self._phases[f"phase:{name}"] = time.perf_counter() - start

    def into(self, model):
        with self.phase("read"):
            tensors = _readers.read(self._how, self.files)
        with self.phase("apply"):
            model.load_state_dict({_flat(name): tensor for name, tensor in tensors.items()})
            del tensors
        with self.phase("half"):
            model.half()
        with self.phase("to device"):
            model.to(self._device)
        with self.phase("first use"):
            self._weights.check_sums(sums_of(model.buffers()))


@functools.lru_cache(maxsize=None)
def warm_up(how, device):
    """Lazy imports and CUDA's kernels are paid once in a process, and not for the weights."""
    weights = uniform(2, 64)
    Load(weights, how, LOCAL, "warm", device).into(Model(weights))
