"""A short training of TED, Rasa's dialogue policy, on end-to-end stories."""

import math
import statistics
import time
from unittest import mock

import tensorflow as tf
from rasa.utils import train_utils

from ._common.checks import check
from ._common.size import by_size
from ._common.versions import version_with_helpers
from ._rasa import Dialogues, ted_policy

EPOCHS, BATCH_SIZE = 4, 32


class _Stopwatch(tf.keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.seconds, self.losses, self.batches = [], [], 0

    def on_epoch_begin(self, epoch, logs=None):
        self._start = time.perf_counter()

    def on_train_batch_end(self, batch, logs=None):
        self.batches += 1

    def on_epoch_end(self, epoch, logs=None):
        self.seconds.append(time.perf_counter() - self._start)
        self.losses.append(float(logs["t_loss"]))


class Training:
    params = [[by_size(2, 6, 200)], [by_size(2, 5, 20)], ["cpu", "cuda"]]
    param_names = ["stories", "turns", "device"]
    unit = "seconds"
    max_rounds = 2
    timeout = by_size(1800, 1800, 7200)

    def setup(self, stories, turns, device):
        if device == "cpu":
            tf.config.set_visible_devices([], "GPU")
        elif not tf.config.list_physical_devices("GPU"):
            raise NotImplementedError("no GPU")
        self.dialogues = Dialogues(stories, turns)
        # By default batches grow from one epoch to the next.
        self.policy = ted_policy(epochs=EPOCHS, batch_size=BATCH_SIZE, batch_strategy="sequence")

    def track_epoch(self, stories, turns, device):
        """The median of all epochs but the first, which also builds TensorFlow's graph."""
        dialogues, stopwatch = self.dialogues, _Stopwatch()
        start = time.perf_counter()
        with mock.patch.object(train_utils, "create_common_callbacks", return_value=[stopwatch]):
            self.policy.train(dialogues.trackers, dialogues.domain, dialogues.text_features())
        self.total, self.epochs = time.perf_counter() - start, stopwatch.seconds
        batches = EPOCHS * math.ceil((2 * stories * turns + 1) / BATCH_SIZE)
        check(stopwatch.batches == batches, f"trained on {stopwatch.batches} of {batches} batches")
        check(stopwatch.losses[-1] < stopwatch.losses[0], "the loss did not fall")
        return statistics.median(self.epochs[1:])

    def own_counters(self, stories, turns, device):
        counters = {"training_seconds": self.total, "first_epoch_seconds": self.epochs[0]}
        if device == "cuda":
            counters["gpu_allocated_memory"] = tf.config.experimental.get_memory_info("GPU:0")[
                "peak"
            ]
        return counters


version_with_helpers(__name__)
