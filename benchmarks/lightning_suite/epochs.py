"""Whether epochs get slower as training goes on, when each step is logged."""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from ._common.checks import check
from ._common.devices import DEVICES, use, wait_for
from ._common.size import by_size
from ._common.versions import version_with_helpers
from ._lightning import PACKAGE, make_trainer, pl
from ._models import Linear, small_batches

STEPS = by_size(8, 50, 50)


def _without_tensorboard():
    """The default logger depends on what is installed. Make it that of a plain installation.

    TensorBoard came with Lightning until these flags did, and older revisions still need it.
    """
    connector = sys.modules[f"{PACKAGE}.trainer.connectors.logger_connector.logger_connector"]
    flags = [name for name in vars(connector) if name.startswith("_TENSORBOARD")]
    return mock.patch.dict(vars(connector), dict.fromkeys(flags, False))


class _Epoch(NamedTuple):
    seconds: float
    reference_seconds: float
    """Of fixed work between its steps, which shows how fast the machine was just then."""


class _Stopwatch(pl.Callback):
    def __init__(self, device):
        self._device = device
        self.epochs = []

    def on_train_epoch_start(self, trainer, model):
        wait_for(self._device)
        self._start, self._reference = time.perf_counter(), 0.0

    def on_train_batch_end(self, *arguments):
        start = time.perf_counter()
        for _ in range(10):
            sorted(map(str, range(200)))
        self._reference += time.perf_counter() - start

    def on_train_epoch_end(self, trainer, model):
        wait_for(self._device)
        seconds = time.perf_counter() - self._start - self._reference
        self.epochs.append(_Epoch(seconds, self._reference))


def _train(epochs, device="cpu", steps=STEPS):
    model, stopwatch = Linear(), _Stopwatch(device)
    with tempfile.TemporaryDirectory() as folder, _without_tensorboard():
        trainer = make_trainer(
            device=device,
            max_epochs=epochs,
            limit_train_batches=steps,
            limit_val_batches=0,
            logger=True,
            log_every_n_steps=1,
            default_root_dir=folder,
            callbacks=[stopwatch],
        )
        trainer.fit(model, small_batches())
        logs = (file.read_bytes() for file in Path(folder).rglob("*") if file.is_file())
        # A table has a line for each step, and TensorBoard's events name the metric each time.
        logged = max(max(log.count(b"train_loss"), log.count(b"\r\n") - 1) for log in logs)
    model.check_work(epochs * steps)
    check(logged >= epochs * steps, f"logged {logged} of {epochs * steps} steps")
    return stopwatch.epochs


class LateOverEarly:
    params = [[by_size(4, 20, 100)], DEVICES]
    param_names = ["epochs", "device"]
    unit = "× early epochs"
    rounds = by_size(2, 3, 3)
    max_rounds = 8
    timeout = 600

    def setup(self, epochs, device):
        use(device)
        _train(1, device, steps=2)

    def track_late_over_early(self, epochs, device):
        """The last fifth of the epochs over the first, each at the machine's speed of its time."""
        timed, fifth = _train(epochs, device), max(1, epochs // 5)
        self.fifths = {"early": timed[:fifth], "late": timed[-fifth:]}
        early, late = (
            statistics.median(epoch.seconds / epoch.reference_seconds for epoch in each)
            for each in self.fifths.values()
        )
        return late / early

    def own_counters(self, epochs, device):
        return {
            f"{name}_epoch_seconds": statistics.median(epoch.seconds for epoch in each)
            for name, each in self.fifths.items()
        }


class Logging:
    params = by_size([1, 2, 4], [2, 4, 8], [8, 16, 32])
    param_names = ["epochs"]
    size_param = "epochs"
    unit = "bytes"
    max_rounds = 3

    def setup(self, epochs):
        if not Path("/proc/self/io").exists():
            raise NotImplementedError("bytes written are read from Linux's /proc")
        _train(1, steps=2)

    def track_bytes_written(self, epochs):
        before = _bytes_written()
        _train(epochs)
        return _bytes_written() - before


def _bytes_written():
    lines = Path("/proc/self/io").read_text().splitlines()
    return int(dict(line.split(":") for line in lines)["wchar"])


version_with_helpers(__name__)
