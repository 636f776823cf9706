"""`from_pretrained` with a warm page cache, and how it compares with `torch.load`."""

import gc
import os
import time

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ._common.checks import check
from ._common.devices import DEVICES, use, wait_for
from ._common.memory import free_at_once, peak_memory_of, require_peak_memory
from ._common.own_checkpoint import OWN
from ._common.size import SIZE
from ._common.versions import version_with_helpers
from ._common.warm import read_through
from ._models import FORMATS, MODELS, checkpoint, warm_up


class _Loading:
    params = [MODELS, FORMATS, DEVICES]
    param_names = ["model", "format", "device"]
    # The first round also generates or downloads the checkpoint.
    timeout = 3600 if OWN or SIZE == "full" else 120
    checkpoint = None

    def setup(self, model, format, device="cpu"):
        use(device)
        free_at_once()
        self.checkpoint = checkpoint(model, format)
        warm_up(format, device)
        read_through(self.checkpoint.files)

    def teardown(self, model, format, device="cpu"):
        if self.checkpoint:
            self.checkpoint.check_and_release(device)


class Load(_Loading):
    # One load in each process, as in a user's: a second would get the first one's memory.
    number = repeat = min_run_count = 1
    warmup_time = 0
    rounds = 3
    max_rounds = 10

    def time_load(self, model, format, device):
        self.checkpoint.load(device)

    def time_first_forward(self, model, format, device):
        """From the call of `from_pretrained` to the end of the first forward pass."""
        self.checkpoint.load_and_answer(device)

    def own_counters(self, model, format, device):
        return self.checkpoint.phases


class Memory(_Loading):
    unit = "bytes"
    max_rounds = 4

    def setup(self, model, format, device):
        require_peak_memory()
        super().setup(model, format, device)

    def track_peak_memory(self, model, format, device):
        """The host's, up to the end of the first forward pass. Mapped pages count once touched."""
        return peak_memory_of(lambda: self.checkpoint.load_and_answer(device))


class Ratio(_Loading):
    unit = "× torch.load"
    rounds = 3
    max_rounds = 6

    def track_over_state_dict(self, model, format, device):
        return self._over(lambda loaded: loaded.state_dict(), device)

    def track_over_pickled_model(self, model, format, device):
        return self._over(lambda loaded: loaded, device)

    def _over(self, part, device):
        gc.disable()  # As for a timed benchmark.
        try:
            start = time.perf_counter()
            self.checkpoint.load(device)
            seconds = time.perf_counter() - start
            # A pickled model names its release's classes, so no fixture could serve them all.
            torch.save(part(self.checkpoint.model), "saved.pt")
            self.baseline = min(self._torch_load("saved.pt", device) for _ in range(2))
            os.remove("saved.pt")
        finally:
            gc.enable()
        return seconds / self.baseline

    def _torch_load(self, path, device):
        start = time.perf_counter()
        loaded = torch.load(path, map_location=device, weights_only=False)
        wait_for(device)
        seconds = time.perf_counter() - start
        state = loaded if isinstance(loaded, dict) else loaded.state_dict()
        check(state.keys() == self.checkpoint.model.state_dict().keys(), "torch.load lost tensors")
        return seconds

    def own_counters(self, model, format, device):
        return {"torch_load_seconds": self.baseline}


class Initialisation(_Loading):
    params = [MODELS, FORMATS]
    param_names = ["model", "format"]
    unit = "numbers"

    def track_random_numbers(self, model, format):
        """Drawn for weights that the checkpoint then overwrites."""
        with _Draws() as draws:
            torch.rand(1)
            check(draws.numbers == 1, "random numbers cannot be counted with this torch")
            self.checkpoint.load()
        return draws.numbers - 1


class _Draws(TorchDispatchMode):
    numbers = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if torch.Tag.nondeterministic_seeded in operator.tags and not result.is_meta:
            self.numbers += result.numel()
        return result


version_with_helpers(__name__)
