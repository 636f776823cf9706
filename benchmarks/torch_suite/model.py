"""A whole mixture-of-experts model, loaded from shards by transformers and asked one question."""

import transformers

from ._common.devices import DEVICES, use
from ._common.memory import free_at_once, peak_memory_of, require_peak_memory
from ._common.own_checkpoint import OWN, own_folder
from ._common.pretrained import Pretrained
from ._common.size import SIZE, by_size
from ._common.versions import version_with_helpers
from ._common.warm import read_through
from ._nllb import NllbMoe

_TINY = NllbMoe(1000, 64, 2, 4)
_SIZED = by_size(_TINY, NllbMoe(8000, 256, 2, 16), NllbMoe(256_206, 1024, 4, 32))

# transformers imports a model's code on first use. Forked rounds should inherit it.
_ = transformers.NllbMoeForConditionalGeneration


class Model:
    params = [[_SIZED.name, *OWN], ["bin", "safetensors"], DEVICES]
    param_names = ["model", "format", "device"]
    number = repeat = min_run_count = 1
    warmup_time = 0
    rounds = 2
    max_rounds = 6
    timeout = 3600 if OWN or SIZE == "full" else 120
    checkpoint = None

    def setup(self, model, format, device):
        require_peak_memory()
        use(device)
        free_at_once()
        folder = own_folder(model, format) if model in OWN else _SIZED.folder(format)
        self.checkpoint = Pretrained(folder, format, generated=model not in OWN)
        Pretrained(_TINY.folder(format), format, generated=True).load_and_answer(device)
        read_through(self.checkpoint.files)

    def teardown(self, model, format, device):
        if self.checkpoint:
            self.checkpoint.check_and_release(device)

    def time_first_forward(self, model, format, device):
        self.checkpoint.load_and_answer(device)

    def track_peak_memory(self, model, format, device):
        peak = peak_memory_of(lambda: self.checkpoint.load_and_answer(device))
        self.checkpoint.phases = {}  # Seconds are no parts of a peak.
        return peak

    track_peak_memory.unit = "bytes"

    def own_counters(self, model, format, device):
        return self.checkpoint.phases


version_with_helpers(__name__)
