"""What every script pays before it trains."""

from ._common.checks import check
from ._lightning import IMPORT_PRELUDE, PACKAGE, make_trainer

# Untimed, but paid for each sample: collecting garbage while torch loads, and unloading it.
_QUICK_TORCH = """
import atexit, gc, os, sys
gc.disable()
import torch
atexit.register(lambda: (sys.stdout.flush(), os._exit(0)))
"""


class Construction:
    repeat = 5
    max_rounds = 8
    warmup_time = 0.02

    def time_trainer(self):
        trainer = make_trainer("tqdm", max_epochs=3)
        check(trainer.max_epochs == 3, "the Trainer ignored its arguments")


class Import:
    # Each sample costs an import of torch as well.
    repeat = 1
    rounds = 2
    max_rounds = 2
    warmup_time = 0

    def timeraw_import(self):
        """Lightning and all that it pulls in beyond torch."""
        return f"import {PACKAGE} as pl; pl.Trainer", _QUICK_TORCH + IMPORT_PRELUDE
