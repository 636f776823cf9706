"""Import whichever Lightning is being measured, and hide what differs between its versions."""

import importlib
import logging
import sys
import warnings
from pathlib import Path

import torch

# The first optimizer imports this, which takes over a second. Forked rounds should inherit it.
importlib.import_module("torch._dynamo")


def _locate():
    """The first on the path: that is the revision, even if another Lightning is installed."""
    for folder in map(Path, sys.path):
        for name in ("lightning.pytorch", "pytorch_lightning"):
            if folder.joinpath(*name.split("."), "__init__.py").is_file():
                return name, folder
    raise ImportError("neither lightning.pytorch nor pytorch_lightning is on the path")


PACKAGE, _folder = _locate()

# Up to 2.1, `import lightning` also imports lightning.app, a web framework that training never
# uses. An empty parent package lets us import lightning.pytorch without it.
IMPORT_PRELUDE = ""
if PACKAGE == "lightning.pytorch" and (_folder / "lightning" / "app").is_dir():
    IMPORT_PRELUDE = (
        "import importlib.util, sys\n"
        "parent = importlib.util.module_from_spec(importlib.util.find_spec('lightning'))\n"
        "sys.modules['lightning'] = parent\n"
        "parent.__version__ = importlib.import_module('lightning.__version__').version\n"
    )
    exec(IMPORT_PRELUDE, {})

warnings.simplefilter("ignore")
pl = importlib.import_module(PACKAGE)
warnings.simplefilter("ignore")  # Lightning switches its own warnings back on.
logging.disable(logging.WARNING)
torch.set_num_threads(1)

BARS = {"tqdm": pl.callbacks.TQDMProgressBar, "rich": pl.callbacks.RichProgressBar}


def make_trainer(bar="none", device="cpu", **settings):
    """A Trainer that does nothing but train. The default bar has changed, so each is named."""
    defaults = {
        **({"accelerator": "cpu"} if device == "cpu" else {"accelerator": "gpu", "devices": 1}),
        "max_epochs": 1,
        "logger": False,
        "enable_checkpointing": False,
        "enable_model_summary": False,
        "enable_progress_bar": bar != "none",
        "callbacks": [BARS[bar]()] if bar != "none" else [],
        # The sanity check crashes the rich bar in a stretch of commits before 1.6.
        "num_sanity_val_steps": 0,
    }
    return pl.Trainer(**{**defaults, **settings})
