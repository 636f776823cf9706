"""An eighth of each tensor, as one rank of a tensor-parallel model loads it."""

import safetensors
import torch

from ._common.checks import check
from ._common.devices import DEVICES
from ._common.size import by_size
from ._common.versions import version_with_helpers
from ._loading import Load, Timed, warm_up
from ._storage import LOCAL, STORAGES
from ._weights import LARGE, LARGE_WIDTH, named, sums_of, uniform

_EIGHTH = slice(LARGE_WIDTH // 8, LARGE_WIDTH // 4)
PARTS = {"rows": (_EIGHTH, slice(None)), "columns": (slice(None), _EIGHTH)}


class Slices(Timed):
    """From a cold cache. Rows lie together in the file, and columns are spread all over it."""

    params = [["mmap", "pread"], list(PARTS), STORAGES, [LARGE], DEVICES]
    param_names = ["how", "part", "storage", "weights", "device"]

    def setup(self, how, part, storage, weights, device):
        warm_up(how, device)
        wanted = named(weights)
        whole = torch.load(*wanted.files(".pt"), mmap=True, weights_only=True)
        self.expected = sums_of(whole[name][PARTS[part]].contiguous() for name in sorted(whole))
        self.load = Load(wanted, how, storage, "cold", device)

    def time_slices(self, how, part, storage, weights, device):
        backend = {"backend": how} if how == "pread" else {}
        (path,) = self.load.files
        with self.load.phase("read"), safetensors.safe_open(str(path), "pt", **backend) as file:
            slices = [file.get_slice(name)[PARTS[part]] for name in sorted(file.keys())]
        with self.load.phase("apply"):
            slices = [torch.empty(each.shape).copy_(each) for each in slices]
        with self.load.phase("to device"):
            slices = [each.to(device) for each in slices]
        with self.load.phase("first use"):
            right = torch.allclose(sums_of(slices), self.expected, atol=1e-2)
        check(right, "the slices are not those of the checkpoint")


class ManySlices(Timed):
    """From a warm cache, so that the time is what each tensor costs the library."""

    params = [by_size([25, 50, 100], [100, 400, 1600], [1000, 4000, 16000])]
    param_names = ["tensors"]
    size_param = "tensors"

    def setup(self, tensors):
        warm_up("mmap", "cpu")
        wanted = uniform(tensors, 16)
        whole = torch.load(*wanted.files(".pt"), weights_only=True)
        self.expected = sums_of(whole[name][2:4] for name in sorted(whole))
        self.load = Load(wanted, "mmap", LOCAL, "warm", "cpu")

    def time_rows(self, tensors):
        (path,) = self.load.files
        with self.load.phase("read"), safetensors.safe_open(str(path), "pt") as file:
            slices = [file.get_slice(name)[2:4] for name in sorted(file.keys())]
        with self.load.phase("first use"):
            right = torch.allclose(sums_of(slices), self.expected, atol=1e-2)
        check(right, "the slices are not those of the checkpoint")


version_with_helpers(__name__)
