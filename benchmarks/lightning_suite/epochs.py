"""Whether epochs get slower as training goes on, when each step is logged."""

import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from ._checks import check
from ._devices import DEVICES, use, wait_for
from ._lightning import PACKAGE, make_trainer, pl
from ._models import Linear, small_batches
from ._size import by_size

STEPS = by_size(8, 50, 50)


def _without_tensorboard():
    """The default logger depends on what is installed. Make it that of a plain installation.

    TensorBoard came with Lightning until these flags did, and older revisions still need it.
    """
    connector = sys.modules[f"{PACKAGE}.trainer.connectors.logger_connector.logger_connector"]
    flags = [name for name in vars(connector) if name.startswith("_TENSORBOARD")]
    return mock.patch.dict(vars(connector), dict.fromkeys(flags, False))


class _Stopwatch(pl.Callback):
    def __init__(self, device):
        self._device = device
        self.seconds = []

    def on_train_epoch_start(self, trainer, model):
        wait_for(self._device)
        self._start = time.perf_counter()

    def on_train_epoch_end(self, trainer, model):
        wait_for(self._device)
        self.seconds.append(time.perf_counter() - self._start)


def _train(epochs, device="cpu", steps=STEPS):
    """The seconds of each epoch."""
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
    return stopwatch.seconds


class LateOverEarly:
    params = [[by_size(4, 30, 100)], DEVICES]
    param_names = ["epochs", "device"]
    unit = "× early epochs"
    rounds = by_size(2, 3, 3)
    max_rounds = 8
    timeout = 600

    def setup(self, epochs, device):
        use(device)
        _train(1, device, steps=2)

    def track_late_over_early(self, epochs, device):
        """The best epoch of the last fifth over that of the first, since noise only adds time."""
        seconds = _train(epochs, device)
        fifth = max(1, epochs // 5)
        self.early, self.late = min(seconds[:fifth]), min(seconds[-fifth:])
        return self.late / self.early

    def own_counters(self, epochs, device):
        return {"early_epoch_seconds": self.early, "late_epoch_seconds": self.late}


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
