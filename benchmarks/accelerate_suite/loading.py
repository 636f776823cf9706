"""An empty model, filled from a checkpoint and spread over devices and the disk."""

import tempfile

import accelerate
import torch

from ._common.checks import check
from ._common.devices import use, wait_for
from ._common.fixtures import fixture
from ._common.layers import linear
from ._common.size import by_size
from ._common.versions import version_with_helpers
from ._common.warm import read_through
from ._common.weights import seeded, write_bin, write_safetensors

torch.set_num_threads(1)

LAYERS, WIDTH = by_size((3, 16), (4, 512), (48, 4096))
MODEL = f"{LAYERS} x {WIDTH}x{WIDTH}"
_SHAPES = {k: v for i in range(LAYERS) for k, v in linear(str(i), WIDTH, WIDTH).items()}
_WRITERS = {"bin": write_bin, "safetensors": write_safetensors}


def _empty_model(layers=LAYERS):
    with accelerate.init_empty_weights():
        return torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(layers)))


def _checkpoint(format):
    def write(folder):
        weights, values = seeded(_SHAPES), torch.ones(1, WIDTH)
        _WRITERS[format](weights, folder / f"model.{format}")
        for i in range(LAYERS):
            weight, bias = (torch.from_numpy(weights[f"{i}.{x}"]) for x in ("weight", "bias"))
            values = values @ weight.T + bias
        torch.save(values, folder / "answer.pt")

    return fixture(f"layers-{format}", _SHAPES, write)


class Dispatch:
    """The first layer stays on the CPU, and the others go to the `device`."""

    params = [[MODEL], list(_WRITERS), ["cpu", "disk", "cuda"]]
    param_names = ["model", "format", "device"]
    number = min_run_count = 1
    repeat = (1, 5, 0.5)
    max_rounds = 10
    timeout = by_size(120, 120, 3600)

    def setup(self, model, format, device):
        use("cuda" if device == "cuda" else "cpu")
        folder = _checkpoint(format)
        self.file, self.expected = folder / f"model.{format}", torch.load(folder / "answer.pt")
        read_through([self.file])
        self.model = _empty_model()
        place = 0 if device == "cuda" else device
        self.places = {str(i): place if i else "cpu" for i in range(LAYERS)}
        self.offloaded = tempfile.TemporaryDirectory(dir=".")

    def time_first_forward(self, model, format, device):
        loaded = accelerate.load_checkpoint_and_dispatch(
            self.model, str(self.file), self.places, offload_folder=self.offloaded.name
        )
        with torch.no_grad():
            answer = loaded(torch.ones(1, WIDTH)).cpu()
        wait_for("cuda" if device == "cuda" else "cpu")
        same = torch.allclose(answer, self.expected, atol=1e-3)
        check(same, "the model does not answer as its checkpoint does")


class Planning:
    """Nothing is read, so this is what each module costs the library."""

    params = [by_size([8, 16, 32], [16, 32, 64], [64, 256, 1024])]
    param_names = ["layers"]
    size_param = "layers"
    repeat = (1, 5, 0.5)
    max_rounds = 10

    def setup(self, layers):
        self.model = _empty_model(layers)

    def time_device_map(self, layers):
        half = 4 * WIDTH * WIDTH * layers // 2
        places = accelerate.infer_auto_device_map(self.model, max_memory={"cpu": half})
        check({*places.values()} == {"cpu", "disk"}, f"half should fit, but the map is {places}")


version_with_helpers(__name__)
