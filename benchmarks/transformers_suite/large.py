"""Loading as large models are loaded: from shards, and spread by a `device_map`."""

import inspect
import tempfile

import torch
import transformers

from ._common.checks import check
from ._common.memory import free_at_once
from ._common.size import SIZE
from ._common.versions import version_with_helpers
from ._common.warm import read_through
from ._models import FORMATS, GENERATED, checkpoint, warm_up

SHARDS = 8


class _OneLoad:
    params = [GENERATED, FORMATS]
    param_names = ["model", "format"]
    # One load in each process, as in a user's.
    number = repeat = min_run_count = 1
    warmup_time = 0
    rounds = 3
    max_rounds = 10
    timeout = 3600 if SIZE == "full" else 120
    checkpoint = None

    def setup(self, model, format):
        if not hasattr(transformers.modeling_utils, "WEIGHTS_INDEX_NAME"):
            raise NotImplementedError("this transformers cannot read shards")
        free_at_once()
        self.checkpoint = checkpoint(model, format, SHARDS)
        warm_up(format, "cpu")
        read_through(self.checkpoint.files)

    def own_counters(self, model, format):
        return self.checkpoint.phases


class Sharded(_OneLoad):
    def time_first_forward(self, model, format):
        self.checkpoint.load_and_answer("cpu")

    def teardown(self, model, format):
        if self.checkpoint:
            self.checkpoint.check_and_release()


class Offloaded(_OneLoad):
    """The layers go to disk, and each is fetched from there in the forward pass."""

    expected = None

    def setup(self, model, format):
        if "device_map" not in inspect.getsource(transformers.modeling_utils):
            raise NotImplementedError("this transformers has no device_map")
        super().setup(model, format)
        if self.expected is None:
            # One file has the same weights, and release 4 loads it ten times as fast as shards.
            whole = checkpoint(model, format)
            whole.load_and_answer("cpu")
            self.expected, self.places = whole.logits, dict(_places(whole.model))
            whole.check_and_release()
        self.folder = tempfile.mkdtemp(dir=".")

    def time_first_forward(self, model, format):
        self.checkpoint.load_and_answer(
            "cpu", device_map=dict(self.places), offload_folder=self.folder
        )

    def teardown(self, model, format):
        if self.checkpoint and self.checkpoint.model:
            loaded, logits = self.checkpoint.model, self.checkpoint.logits
            self.checkpoint.model = None
            check(any(each.is_meta for each in loaded.parameters()), "nothing was offloaded")
            same = torch.allclose(logits, self.expected, atol=1e-4)
            check(same, "the offloaded model answers otherwise than the whole one")


def _places(module, name=""):
    children = dict(module.named_children())
    if isinstance(module, torch.nn.ModuleList):
        yield from ((f"{name}.{index}", "disk") for index in children)
    elif not any(isinstance(each, torch.nn.ModuleList) for each in module.modules()):
        yield name, "cpu"
    else:
        prefix = f"{name}." if name else ""
        yield from ((prefix + own, "cpu") for own, _ in module.named_buffers(recurse=False))
        for own, child in children.items():
            yield from _places(child, prefix + own)


version_with_helpers(__name__)
