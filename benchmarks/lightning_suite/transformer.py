"""Training steps that are real work, where the framework's share should be small."""

from ._common.versions import version_with_helpers
from ._lightning import make_trainer
from ._models import Transformer, token_batches

STEPS = 8


class Training:
    number = 1
    repeat = 2
    max_rounds = 8
    warmup_time = 0.001

    def setup(self):
        self.model, self.batches, self.trainer = Transformer(), token_batches(STEPS), make_trainer()

    def time_steps(self):
        self.trainer.fit(self.model, self.batches)
        self.model.check_work(STEPS)


version_with_helpers(__name__)
