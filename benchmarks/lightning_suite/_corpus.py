"""A data set of generated sentences, its preprocessing, and a classifier to train on it."""

import random
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from ._common.checks import check
from ._common.devices import wait_for
from ._common.fixtures import fixture
from ._lightning import pl
from ._models import Counting

WORDS, VOCABULARY, CLASSES, BATCH_SIZE = 128, 2000, 4, 64
BYTES_PER_SAMPLE = 8 * (WORDS + 1)


def corpus(samples):
    """A file with a label and a sentence on each line."""

    def make(folder):
        generator = random.Random(0)
        vocabulary = [f"w{number}" for number in range(VOCABULARY)]
        with open(folder / "corpus.txt", "w") as file:
            for line in range(samples):
                print(line % CLASSES, *generator.choices(vocabulary, k=WORDS), file=file)

    return fixture("corpus", (samples, WORDS, VOCABULARY, CLASSES), make) / "corpus.txt"


class Sentences(pl.LightningDataModule):
    def __init__(self, path, device):
        super().__init__()
        self._path, self._device = path, device
        self.preprocessing_seconds = self.to_device_seconds = 0.0

    def setup(self, stage=None):
        start = time.perf_counter()
        numbers, sentences, labels = {}, [], []
        with open(self._path) as file:
            for label, *words in map(str.split, file):
                labels.append(int(label))
                sentences.append([numbers.setdefault(word, len(numbers)) for word in words])
        self.dataset = TensorDataset(torch.tensor(sentences), torch.tensor(labels))
        # Added up, so that it shows if Lightning asks twice.
        self.preprocessing_seconds += time.perf_counter() - start

    def train_dataloader(self):
        generator = torch.Generator().manual_seed(0)
        return DataLoader(self.dataset, BATCH_SIZE, shuffle=True, generator=generator)

    def transfer_batch_to_device(self, batch, device, dataloader_idx):
        wait_for(self._device)
        start = time.perf_counter()
        batch = super().transfer_batch_to_device(batch, device, dataloader_idx)
        wait_for(self._device)
        self.to_device_seconds += time.perf_counter() - start
        return batch


class Classifier(Counting):
    """It returns its activations from each step, so that memory grows if Lightning keeps them."""

    def __init__(self, device):
        super().__init__()
        self._wanted_device = device
        self.words = nn.EmbeddingBag(VOCABULARY, 64)
        self.head = nn.Linear(64, CLASSES)
        self.remember_weights()

    def training_step(self, batch, batch_idx):
        self.trained += 1
        sentences, labels = batch
        check(sentences.device.type == self._wanted_device, f"trained on {sentences.device}")
        hidden = self.words(sentences)
        loss = nn.functional.cross_entropy(self.head(hidden), labels)
        self.log("train_loss", loss, on_epoch=True, batch_size=len(labels))
        return {"loss": loss, "hidden": hidden.detach()}

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
