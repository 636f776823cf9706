"""Time and peak memory against the number of shards, with a warm page cache."""

import time

import torch

from . import _shards
from ._common.checks import check
from ._common.devices import DEVICES, use, wait_for
from ._common.memory import free_at_once, peak_memory_of, require_peak_memory
from ._common.own_checkpoint import OWN
from ._common.size import SIZE, by_size
from ._common.versions import version_with_helpers
from ._common.warm import read_through
from ._ways import WAYS

torch.set_num_threads(1)

_SHARD_SIZE = f"{_shards.SHARD_BYTES / 1e6:.0f}MB"
_LEAST_MEMORY = by_size(1_000_000, 6_000_000, 6_000_000)
"""Below it lies malloc's luck: a small tensor may land in a hole of the heap, and stay resident."""


class Tar:
    """torch takes any tar for its own format of 2017, and so fails with a misleading error."""

    params = [[_SHARD_SIZE]]
    param_names = ["shard_size"]
    unit = "tensors"
    timeout = by_size(60, 60, 600)

    def setup(self, shard_size):
        self.checkpoint = _shards.generated(2)
        self.path = self.checkpoint.tar()

    def track_load(self, shard_size):
        return len(torch.load(self.path))

    track_load.expected_failure = "legacy .tar format"

    def track_load_trusted(self, shard_size):
        return len(torch.load(self.path, weights_only=False))

    track_load_trusted.expected_failure = "filename 'storages' not found"


class _Walk:
    # One load in each process, as in a user's: a second would get the first one's memory.
    number = repeat = min_run_count = 1
    warmup_time = 0
    rounds = 2
    max_rounds = 6
    # The first round also generates or downloads the checkpoint.
    timeout = 3600 if OWN or SIZE == "full" else 120

    def _warm_up(self, how, device):
        """Pay for what a process does only once, on a checkpoint of a few kilobytes."""
        require_peak_memory()
        if how == "inspect" and device != "cpu":
            raise NotImplementedError("inspection moves nothing to a device")
        use(device)
        free_at_once()
        self._how, self._device = how, device
        self._choose(_shards.generated(1, width=8))
        self._walk()

    def _choose(self, checkpoint):
        self._files = [checkpoint.tar()] if self._how == "tar_stream" else checkpoint.files
        self._expected = checkpoint.contents
        if self._how == "inspect":
            self._expected = {name: [size, None] for name, (size, _) in self._expected.items()}
        read_through(self._files)

    def _walk(self):
        self._found, self._copying = {}, 0.0
        WAYS[self._how](self._files, self._visit)
        check(self._found == self._expected, "the tensors differ from the checkpoint's")

    def _visit(self, name, tensor):
        if self._device != "cpu":
            start = time.perf_counter()
            tensor = tensor.to(self._device)
            wait_for(self._device)
            self._copying += time.perf_counter() - start
        self._found[name] = _shards.describe(tensor)
        return tensor

    def time_load(self, *params):
        self._walk()

    def track_peak_memory(self, *params):
        """The host's. Mapped pages count once touched."""
        return max(_LEAST_MEMORY, peak_memory_of(self._walk))

    track_peak_memory.unit = "bytes"

    def own_counters(self, *params):
        return {} if self._device == "cpu" else {"host_to_device_seconds": self._copying}


class Shards(_Walk):
    params = [list(WAYS), [2, 4, 8], [_SHARD_SIZE], DEVICES]
    param_names = ["how", "shards", "shard_size", "device"]
    size_param = "shards"
    size_bytes = _shards.SHARD_BYTES

    def setup(self, how, shards, shard_size, device):
        self._warm_up(how, device)
        self._choose(_shards.generated(shards))


if OWN:

    class OwnShards(_Walk):
        params = [list(WAYS), OWN, DEVICES]
        param_names = ["how", "checkpoint", "device"]

        def setup(self, how, checkpoint, device):
            self._warm_up(how, device)
            self._choose(_shards.own(checkpoint))


version_with_helpers(__name__)
