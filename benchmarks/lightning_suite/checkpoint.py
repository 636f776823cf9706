"""Saving a transformer with its optimizer's state, and training on from there."""

import os

from ._common.checks import check
from ._common.versions import version_with_helpers
from ._lightning import make_trainer
from ._models import Transformer, token_batches


def _trained():
    model, trainer = Transformer(), make_trainer()
    trainer.fit(model, token_batches(1))
    return model, trainer


class _Checkpoint:
    number = 1
    repeat = 2
    max_rounds = 8
    warmup_time = 0.001


class Save(_Checkpoint):
    trainer = None

    def setup(self):
        if self.trainer is None:
            self.model, self.trainer = _trained()

    def teardown(self):
        os.remove("saved.ckpt")

    def time_save(self):
        self.trainer.save_checkpoint("saved.ckpt")
        weights = sum(each.numel() * each.element_size() for each in self.model.parameters())
        # AdamW keeps two moments for each weight.
        check(os.path.getsize("saved.ckpt") > 3 * weights, "the optimizer's state is missing")


class Resume(_Checkpoint):
    def setup_cache(self):
        _trained()[1].save_checkpoint("saved.ckpt")

    def setup(self):
        self.model, self.batches = Transformer(), token_batches(1)
        self.trainer = make_trainer(max_epochs=2)

    def time_resume(self):
        self.trainer.fit(self.model, self.batches, ckpt_path="saved.ckpt")
        self.model.check_work(trained=1)
        state = next(iter(self.trainer.optimizers[0].state.values()))
        check(int(state["step"]) == 2, "the optimizer did not go on from the checkpoint")


version_with_helpers(__name__)
