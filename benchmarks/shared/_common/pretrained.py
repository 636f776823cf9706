"""Checkpoints in transformers' layout, and the checks on a model that was loaded from one."""

import json
import logging
import warnings
import zipfile

import safetensors.torch
import torch
import transformers

from .checks import check
from .devices import wait_for
from .load_seams import LOAD_PHASES, MOVE, load_seams
from .own_checkpoint import weight_files
from .phases import Phases

logging.getLogger("transformers").setLevel(logging.ERROR)
warnings.simplefilter("ignore")
torch.set_num_threads(1)

_COMPARED = 64
_FIRST_FORWARD = "first forward"


class Pretrained:
    """A folder with a config and weights. `phases` holds the seconds of the last load's parts."""

    def __init__(self, folder, format, generated):
        self.folder = folder
        self.files = weight_files(folder, format)
        self.config = json.loads((folder / "config.json").read_text())
        self.model = self.logits = None
        self.phases = {}
        self._generated = generated
        known = [name for name in self.config["architectures"] if hasattr(transformers, name)]
        if not known:
            raise NotImplementedError(f"this transformers has no {self.config['architectures']}")
        self._class = getattr(transformers, known[0])
        self._seams = load_seams(self._class)

    def load(self, device="cpu", **options):
        phases = Phases(LOAD_PHASES)
        self._load(phases, device, options)
        self.phases = phases.counters()

    def load_and_answer(self, device, **options):
        """Lazy loading leaves its cost to the first forward pass."""
        phases = Phases([*LOAD_PHASES, _FIRST_FORWARD])
        self._load(phases, device, options)
        with phases.during(_FIRST_FORWARD):
            tokens = torch.arange(4, 12, device=device).unsqueeze(0)
            inputs = {"input_ids": tokens}
            if self.model.config.is_encoder_decoder:
                inputs["decoder_input_ids"] = tokens
            with torch.no_grad():
                self.logits = self.model(**inputs)[0].cpu()
        self.phases = phases.counters()

    def _load(self, phases, device, options):
        with phases.watching(self._seams):
            self.model = self._class.from_pretrained(str(self.folder), **options)
        if device != "cpu":
            with phases.during(MOVE):
                self.model.to(device)
                wait_for(device)

    def check_and_release(self, device="cpu"):
        """Untimed, since it reads from every tensor, which lazy loading would have put off."""
        model, logits, self.model, self.logits = self.model, self.logits, None, None
        if model is None:
            return
        places = {each.device.type for each in model.parameters()}
        check(places == {device}, f"the weights are on {sorted(places)}, not on {device}")
        self._check_weights(model)
        if logits is not None:
            check(logits.isfinite().all() and logits.std() > 0, "the forward pass gave no answer")

    def _check_weights(self, model):
        loaded = {**model.base_model.state_dict(), **model.state_dict()}
        found = 0
        for name, stored in self._stored():
            # A real checkpoint may hold tensors that this release renames, fuses or drops.
            check(name in loaded or not self._generated, f"{name} was not loaded")
            if name in loaded:
                end = loaded[name].flatten()[-_COMPARED:].cpu()
                same = torch.equal(end, stored.flatten()[-_COMPARED:].to(end.dtype))
                check(same, f"{name} differs from the checkpoint")
                found += 1
        check(found, "no tensor of the checkpoint was loaded")

    def _stored(self):
        for file in self.files:
            if file.suffix == ".safetensors":
                yield from safetensors.torch.load_file(str(file)).items()
            else:
                mapped = zipfile.is_zipfile(file)  # The format before torch 1.6 cannot be mapped.
                yield from torch.load(file, "cpu", mmap=mapped).items()
