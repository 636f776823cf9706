"""Time and memory against the size of the data set."""

import time

import torch

from ._common.checks import check
from ._common.devices import DEVICES, use
from ._common.memory import peak_memory_of, require_peak_memory
from ._common.size import by_size
from ._common.versions import version_with_helpers
from ._corpus import BATCH_SIZE, BYTES_PER_SAMPLE, Classifier, Sentences, corpus
from ._lightning import make_trainer

SAMPLES = by_size([64, 128, 256], [1024, 2048, 4096], [16384, 65536, 262144])


class _Scaling:
    param_names = ["samples", "device"]
    size_param = "samples"
    size_bytes = BYTES_PER_SAMPLE
    # A Trainer is spent after one fit.
    number = 1
    repeat = 1
    min_run_count = 1
    warmup_time = 0
    max_rounds = 4
    timeout = by_size(60, 60, 600)
    step_limit = None

    def setup(self, samples, device="cpu"):
        use(device)
        make_trainer(device=device).fit(Classifier(device), Sentences(corpus(BATCH_SIZE), device))
        self.model, self.data = Classifier(device), Sentences(corpus(samples), device)
        self.trainer = make_trainer(device=device, limit_train_batches=self.step_limit or 1.0)
        self.samples, self.steps = samples, self.step_limit or samples // BATCH_SIZE

    def fit(self):
        start = time.perf_counter()
        self.trainer.fit(self.model, datamodule=self.data)
        self.seconds = time.perf_counter() - start
        check(len(self.data.dataset) == self.samples, "a part of the data set is missing")
        self.model.check_work(self.steps)


class Preprocessing(_Scaling):
    params = SAMPLES
    param_names = ["samples"]
    step_limit = 1

    def time_to_first_step(self, samples):
        """Encoding the text, and all that Lightning does with the data before it trains."""
        self.fit()

    def own_counters(self, samples):
        encoding = self.data.preprocessing_seconds
        return {"phase:encode": encoding, "phase:start": self.seconds - encoding}


class Epoch(_Scaling):
    params = [SAMPLES, DEVICES]

    def time_epoch(self, samples, device):
        self.fit()

    def own_counters(self, samples, device):
        encoding, moving = self.data.preprocessing_seconds, self.data.to_device_seconds
        rest = self.seconds - encoding - moving
        return {"phase:encode": encoding, "phase:to device": moving, "phase:train": rest}


class CpuMemory(_Scaling):
    params = [SAMPLES, DEVICES]
    unit = "bytes"

    def setup(self, samples, device):
        require_peak_memory()
        super().setup(samples, device)

    def track_cpu_memory(self, samples, device):
        return peak_memory_of(self.fit)


class GpuMemory(_Scaling):
    params = [SAMPLES, ["cuda"]]
    unit = "bytes"

    def track_gpu_memory(self, samples, device):
        """Only one batch belongs on the card, so this should not grow."""
        torch.cuda.reset_peak_memory_stats()
        self.fit()
        return torch.cuda.max_memory_allocated()


version_with_helpers(__name__)
