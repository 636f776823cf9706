"""The models that the benchmarks train. Each counts the steps that it was asked to take."""

import torch
from torch import nn
from torch.utils.data import DataLoader

from ._common.checks import check
from ._lightning import pl

BATCHES = 64


def small_batches():
    return DataLoader(torch.randn(BATCHES, 32, generator=torch.Generator().manual_seed(0)))


def token_batches(count):
    generator = torch.Generator().manual_seed(0)
    return DataLoader(torch.randint(256, (count * 4, 33), generator=generator), batch_size=4)


class Counting(pl.LightningModule):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.trained = self.validated = 0

    def remember_weights(self):
        self._first_weights = next(self.parameters()).detach().clone()

    def check_work(self, trained, validated=0):
        steps = (self.trained, self.validated)
        check(steps == (trained, validated), f"took {steps} steps, not {(trained, validated)}")
        moved = not torch.equal(self._first_weights, next(self.parameters()))
        check(moved, "the optimizer left the weights as they were")


class Linear(Counting):
    """So little work that the time is the framework's. It logs its losses, as most models do."""

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(32, 2)
        self.remember_weights()

    def training_loss(self, batch):
        self.trained += 1
        return self.layer(batch).square().mean()

    def validation_loss(self, batch):
        self.validated += 1
        return self.layer(batch).square().mean()

    def training_step(self, batch, batch_idx):
        loss = self.training_loss(batch)
        self.log("train_loss", loss)
        return loss

    def validation_step(self, batch, batch_idx):
        self.log("val_loss", self.validation_loss(batch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


class Transformer(Counting):
    """A causal language model over bytes: two layers of width 64."""

    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(256, 64)
        self.positions = nn.Embedding(32, 64)
        layer = nn.TransformerEncoderLayer(64, 4, 256, dropout=0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2)
        self.head = nn.Linear(64, 256)
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(32))
        self.remember_weights()

    def training_step(self, batch, batch_idx):
        self.trained += 1
        hidden = self.encoder(self.tokens(batch[:, :-1]) + self.positions.weight, self.mask)
        return nn.functional.cross_entropy(self.head(hidden).flatten(0, 1), batch[:, 1:].flatten())

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=1e-3)
