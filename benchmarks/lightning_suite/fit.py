"""One epoch of 64 training and 64 validation batches, and what the progress bar adds to it."""

import contextlib
import gc
import time
from unittest import mock

import rich.live
import torch
import tqdm.std

from ._common.checks import check
from ._common.versions import version_with_helpers
from ._lightning import make_trainer
from ._models import BATCHES, Linear, small_batches
from ._terminal import Terminal


def _warm_up(bar):
    """Two batches run all the code that an epoch does, for a fraction of its time."""
    trainer = make_trainer(bar, limit_train_batches=2, limit_val_batches=2)
    trainer.fit(Linear(), small_batches(), small_batches())


class _Epoch:
    def setup(self, bar):
        self.terminal = Terminal()
        self.model, self.batches, self.trainer = Linear(), small_batches(), make_trainer(bar)

    def teardown(self, bar):
        self.terminal.close()

    def fit(self, bar):
        self.trainer.fit(self.model, self.batches, self.batches)
        self.model.check_work(BATCHES, BATCHES)
        drew = self.terminal.bytes_shown > 100
        check(drew == (bar != "none"), f"{self.terminal.bytes_shown} bytes shown with bar={bar}")


class Fit(_Epoch):
    params = ["tqdm", "rich", "none"]
    param_names = ["bar"]
    # A Trainer is spent after one fit, and asv runs `setup` before each sample.
    number = 1
    # Many short rounds: a shared machine's speed wanders within seconds.
    repeat = (1, 2, 0.25)
    min_run_count = 1
    max_rounds = 30
    warmup_time = 0
    warm = False

    def setup(self, bar):
        if not self.warm:
            with contextlib.closing(Terminal()):
                _warm_up(bar)
            self.warm = True
        super().setup(bar)

    def time_fit(self, bar):
        self.fit(bar)


class Refreshes(_Epoch):
    params = ["tqdm", "rich"]
    param_names = ["bar"]
    unit = "refreshes"
    max_rounds = 4

    def track_refreshes(self, bar):
        drawer = {"tqdm": tqdm.std.tqdm, "rich": rich.live.Live}[bar]
        with mock.patch.object(drawer, "refresh", autospec=True, side_effect=drawer.refresh) as spy:
            self.fit(bar)
        check(spy.call_count > 0, "the bar drew without refreshing")
        return spy.call_count


class Overhead:
    unit = "× plain torch"
    max_rounds = 6

    def setup(self):
        _warm_up("none")
        _seconds(_plain_epoch)
        gc.disable()  # As for a timed benchmark.

    def teardown(self):
        gc.enable()

    def track_overhead(self):
        """An epoch with no bar, over the same steps in a plain loop just before and after it."""
        before, lightning, after = map(_seconds, (_plain_epoch, _lightning_epoch, _plain_epoch))
        return 2 * lightning / (before + after)


def _seconds(prepare_epoch):
    model = Linear()
    epoch = prepare_epoch(model, small_batches())
    start = time.perf_counter()
    epoch()
    seconds = time.perf_counter() - start
    model.check_work(BATCHES, BATCHES)
    return seconds


def _lightning_epoch(model, batches):
    trainer = make_trainer()
    return lambda: trainer.fit(model, batches, batches)


def _plain_epoch(model, batches):
    def epoch():
        optimizer = model.configure_optimizers()
        for batch in batches:
            optimizer.zero_grad()
            model.training_loss(batch).backward()
            optimizer.step()
        with torch.no_grad():
            for batch in batches:
                model.validation_loss(batch)

    return epoch


version_with_helpers(__name__)
