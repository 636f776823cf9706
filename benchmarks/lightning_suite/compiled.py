"""A model under `torch.compile`, whose graph Lightning's own code can break or make stale."""

import importlib.util
import inspect
from unittest import mock

import torch

from ._common.checks import check
from ._common.versions import version_with_helpers
from ._lightning import PACKAGE, make_trainer, pl
from ._models import BATCHES, Linear, small_batches

FIRST_STEPS = 4

_UNTRACED_GETFULLARGSPEC = torch.compiler.disable(inspect.getfullargspec)


class _Traceable(Linear):
    """A count within the compiled step would make torch compile it anew for each value."""

    def training_loss(self, batch):
        return self.layer(batch).square().mean()

    def on_train_batch_end(self, *arguments):
        self.trained += 1


class _CountingBackend:
    """Like the backend "eager", it runs graphs as they are, and so needs no C++ compiler."""

    runs = 0

    def __call__(self, graph, example_inputs):
        def run(*inputs):
            self.runs += 1
            return graph(*inputs)

        return run


class _Compiled:
    number = min_run_count = 1
    warmup_time = 0
    # Each round compiles anew, for seconds.
    max_rounds = 4
    timeout = 180

    def compile(self):
        # The support moved from the module to a file of its own in 2.0.
        is_supported = hasattr(pl.LightningModule, "from_compiled")
        if not (is_supported or importlib.util.find_spec(f"{PACKAGE}.utilities.compile")):
            raise NotImplementedError("this Lightning cannot train a compiled model")
        self.model, self.batches, self.backend = _Traceable(), small_batches(), _CountingBackend()
        return torch.compile(self.model, backend=self.backend)

    def fit(self, trainer, model, steps):
        self.model.trained = self.backend.runs = 0
        self.model.remember_weights()
        # `self.log` calls this, and torch 2.13 crashes if it traces it. Now the graph breaks there.
        with mock.patch.object(inspect, "getfullargspec", _UNTRACED_GETFULLARGSPEC):
            trainer.fit(model, self.batches)
        self.model.check_work(steps)
        check(self.backend.runs >= steps, f"{self.backend.runs} graphs ran in {steps} steps")


class Compiling(_Compiled):
    repeat = 1

    def setup(self):
        self.compiled, self.trainer = self.compile(), make_trainer(max_steps=FIRST_STEPS)
        # What a process does only once, such as late imports, is not Lightning's compiling.
        make_trainer(max_steps=1).fit(Linear(), self.batches)
        torch.compile(torch.nn.Linear(2, 2), backend="eager")(torch.ones(2))
        torch.compiler.reset()

    def time_first_steps(self):
        """They trace the step, and trace it again where a value turns out to change."""
        self.fit(self.trainer, self.compiled, FIRST_STEPS)


class Steady(_Compiled):
    repeat = 5
    trainer = None

    def setup(self):
        if self.trainer is None:
            compiled, self.trainer = self.compile(), make_trainer()
            self.fit(self.trainer, compiled, BATCHES)
            # Some releases have a part compiled once more in the second epoch.
            self._fit_another_epoch()

    def time_epoch(self):
        """A later epoch, in which nothing should be left to compile."""
        self._fit_another_epoch()

    def _fit_another_epoch(self):
        self.trainer.fit_loop.max_epochs += 1
        # The first fit has put the compiled step into the model, and would do so once more.
        self.fit(self.trainer, self.model, BATCHES)


version_with_helpers(__name__)
