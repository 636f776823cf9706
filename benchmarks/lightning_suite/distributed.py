"""Training in two processes with DDP, where each step waits for the slower rank."""

import contextlib
import functools
import importlib

from ._common.checks import check
from ._common.versions import version_with_helpers
from ._lightning import PACKAGE, make_trainer
from ._models import BATCHES, Linear, small_batches
from ._second_rank import TwoRanks

STEPS = BATCHES // 2

_environments = importlib.import_module(f"{PACKAGE}.plugins.environments")


class TwoProcesses:
    # A Trainer is spent after one fit.
    number = 1
    repeat = 3
    min_run_count = 1
    warmup_time = 0
    max_rounds = 8
    # Rank 1 would go on while this process is paused.
    share_core = False
    ranks = None
    warm = False

    def setup(self):
        if not self.warm:
            with contextlib.closing(TwoRanks(functools.partial(_prepare, 2))) as ranks:
                ranks.run()
            self.warm = True
        self.ranks = TwoRanks(functools.partial(_prepare, STEPS))

    def teardown(self):
        ranks, self.ranks = self.ranks, None
        if ranks:
            ranks.close()

    def time_fit(self):
        """One epoch, from when both processes are connected until both have ended it."""
        first, second = self.ranks.run()
        check((first["rank"], second["rank"]) == (0, 1), "the processes were not ranks 0 and 1")
        # With the same batches, the weights would agree though nothing was exchanged.
        check(first["last batch"] != second["last batch"], "both ranks had the same batches")
        check(first["weights"] == second["weights"], "the ranks ended with different weights")


class _Remembering(Linear):
    def training_loss(self, batch):
        self.last_batch = batch
        return super().training_loss(batch)


def _prepare(steps):
    model, batches = _Remembering(), small_batches()
    # Lightning would otherwise take its ranks from a Slurm job that runs the benchmarks.
    cluster = _environments.LightningEnvironment()
    trainer = make_trainer(strategy="ddp", devices=2, plugins=[cluster], max_steps=steps)

    def fit():
        trainer.fit(model, batches)
        model.check_work(steps)
        weights = [each.tolist() for each in model.parameters()]
        batch = model.last_batch.tolist()
        return {"rank": trainer.global_rank, "last batch": batch, "weights": weights}

    return fit


version_with_helpers(__name__)
