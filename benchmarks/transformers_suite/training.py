"""A few steps of fine-tuning, with the model's own loss and AdamW."""

import time

import torch

from ._common.checks import check
from ._common.devices import DEVICES, use, wait_for
from ._common.size import by_size
from ._common.versions import version_with_helpers
from ._models import GENERATED, checkpoint

STEPS = 3
# High enough that the loss falls by more than dropout moves it.
_LEARNING_RATE = by_size(3e-3, 3e-4, 1e-4)


class Training:
    params = [GENERATED, DEVICES, [by_size("1x8", "2x16", "8x128")]]
    param_names = ["model", "device", "batch"]
    number = repeat = min_run_count = 1
    warmup_time = 0
    rounds = 2
    max_rounds = 6
    timeout = by_size(120, 120, 3600)
    model = None

    def setup(self, model, device, batch):
        use(device)
        if self.model is not None:
            return
        pretrained = checkpoint(model, "bin")
        pretrained.load(device)
        self.model = pretrained.model.train()
        # The fused kernel leaves most of a step to the model.
        self.optimizer = torch.optim.AdamW(self.model.parameters(), _LEARNING_RATE, fused=True)
        rows, length = map(int, batch.split("x"))
        self.tokens = torch.arange(rows * length).reshape(rows, length) * 7 % 990 + 4
        torch.manual_seed(0)
        self.phases = {}
        # The first step allocates the optimizer's state, and loads kernels.
        self.first_loss = self._step(device)

    def time_steps(self, model, device, batch):
        self.phases = {}
        losses = [self._step(device) for _ in range(STEPS)]
        check(losses[-1] < self.first_loss, f"the loss went from {self.first_loss} to {losses}")

    def own_counters(self, model, device, batch):
        return self.phases

    def _step(self, device):
        self._mark = time.perf_counter()
        tokens = self.tokens.to(device)
        if device != "cpu":
            self._end_phase("move to device", device)
        loss = self.model(input_ids=tokens, labels=tokens)[0]
        self._end_phase("forward", device)
        loss.backward()
        self._end_phase("backward", device)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self._end_phase("optimizer", device)
        return loss.item()

    def _end_phase(self, name, device):
        wait_for(device)
        start, self._mark = self._mark, time.perf_counter()
        self.phases[f"phase:{name}"] = self.phases.get(f"phase:{name}", 0) + self._mark - start


version_with_helpers(__name__)
