"""Loading a model of a few large tensors, or the user's own, and switching to it from another."""

import time

from ._common.devices import DEVICES
from ._common.own_checkpoint import OWN
from ._common.size import by_size
from ._common.versions import version_with_helpers
from ._loading import Load, Model, Timed, warm_up
from ._readers import HOWS
from ._storage import LOCAL, STORAGES
from ._weights import LARGE, TIMEOUT, generated, named

WEIGHTS = OWN or [LARGE]


class FirstLoad(Timed):
    params = [HOWS, STORAGES, by_size(["cold"], ["cold"], ["cold", "warm"]), WEIGHTS, DEVICES]
    param_names = ["how", "storage", "cache", "weights", "device"]

    def setup(self, how, storage, cache, weights, device):
        warm_up(how, device)
        wanted = named(weights)
        self.model = Model(wanted)
        self.load = Load(wanted, how, storage, cache, device)

    def time_load(self, how, storage, cache, weights, device):
        self.load.into(self.model)


class Switch(Timed):
    """The model is in use with other weights: in half precision, and on the device."""

    params = [HOWS, STORAGES, ["cold", "warm"], WEIGHTS, DEVICES]
    param_names = ["how", "storage", "cache", "weights", "device"]

    def setup(self, how, storage, cache, weights, device):
        warm_up(how, device)
        wanted = named(weights)
        other = generated(wanted.layout, seed=1)
        self.model = Model(other)
        Load(other, how, LOCAL, "warm", device).into(self.model)
        self.load = Load(wanted, how, storage, cache, device)

    def time_switch(self, how, storage, cache, weights, device):
        with self.load.phase("unload"):
            self.model.to("cpu")
        self.load.into(self.model)


class Penalty:
    params = [STORAGES, WEIGHTS]
    param_names = ["storage", "weights"]
    unit = "× one read"
    max_rounds = 4
    timeout = TIMEOUT

    def setup(self, storage, weights):
        for how in ("read", "mmap"):
            warm_up(how, "cpu")
        self.weights = named(weights)
        Load(self.weights, "mmap", storage, "cold", "cpu")  # Only `setup` can skip.

    def track_mmap_over_read(self, storage, weights):
        """A cold first load by mmap, over those by one read just before and after it."""
        before, mapped, after = (self._seconds(how, storage) for how in ("read", "mmap", "read"))
        return 2 * mapped / (before + after)

    def _seconds(self, how, storage):
        model, load = Model(self.weights), Load(self.weights, how, storage, "cold", "cpu")
        start = time.perf_counter()
        load.into(model)
        return time.perf_counter() - start


version_with_helpers(__name__)
