"""What every script pays before it trains."""

from ._common.checks import check
from ._common.imports import AFTER_TORCH, Imports
from ._common.versions import version_with_helpers
from ._lightning import IMPORT_PRELUDE, PACKAGE, make_trainer


class Construction:
    repeat = 5
    max_rounds = 8
    warmup_time = 0.02

    def time_trainer(self):
        trainer = make_trainer("tqdm", max_epochs=3)
        check(trainer.max_epochs == 3, "the Trainer ignored its arguments")


class Import(Imports):
    max_rounds = 2

    def timeraw_import(self):
        """Lightning and all that it pulls in beyond torch."""
        return f"import {PACKAGE} as pl; pl.Trainer", AFTER_TORCH + IMPORT_PRELUDE


version_with_helpers(__name__)
