"""Thousands of small tensors, as in an adapter or a mixture of experts."""

from ._common.devices import DEVICES
from ._common.size import by_size
from ._common.versions import version_with_helpers
from ._loading import Load, Model, Timed, warm_up
from ._readers import HOWS
from ._storage import LOCAL
from ._weights import uniform

WIDTH = 16


class ManySmall(Timed):
    """From a warm cache, so that the time is what each tensor costs the library."""

    params = [HOWS, by_size([25, 50, 100], [250, 1000, 4000], [1000, 4000, 16000]), DEVICES]
    param_names = ["how", "tensors", "device"]
    size_param = "tensors"
    size_bytes = 4 * WIDTH * WIDTH

    def setup(self, how, tensors, device):
        warm_up(how, device)
        weights = uniform(tensors, WIDTH)
        self.model = Model(weights)
        self.load = Load(weights, how, LOCAL, "warm", device)

    def time_load(self, how, tensors, device):
        self.load.into(self.model)


version_with_helpers(__name__)
