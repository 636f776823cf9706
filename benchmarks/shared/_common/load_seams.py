"""Where `from_pretrained` passes from one phase to another, in any release of transformers.

No seam lies on the way that each tensor takes from the file to the model. Release 5 is so quick
that hooks there would slow it by several percent.
"""

import functools
import gc
import sys

import torch

BUILD = "build modules"
INITIALISE = "initialise weights"
READ = "read file"
APPLY = "apply weights"
COLLECT = "collect garbage"
MOVE = "move to device"
LOAD_PHASES = (BUILD, INITIALISE, READ, APPLY, COLLECT, MOVE)

# torch's layers draw their weights with these. transformers itself swaps the functions of
# `torch.nn.init` during a load, so hooks on those would be lost.
_RANDOM_FILLS = ("uniform_", "normal_")
# transformers binds these with `from … import`, so its own modules hold the names that it calls.
_IMPORTED = {
    "safe_open": READ,
    "safe_load_file": READ,
    "offload_weight": MOVE,
    "dispatch_model": MOVE,
}


@functools.lru_cache(maxsize=None)
def load_seams(model_class):
    """The seams for `Phases.watching`."""
    modules = [x for name, x in sys.modules.copy().items() if name.startswith("transformers.")]
    # The first initialises a whole model. Older releases have only the second, for one module.
    whole = hasattr(model_class, "initialize_weights")
    initialisers = _defining(
        model_class.__mro__, ["initialize_weights" if whole else "_init_weights"]
    )
    return [
        # Applying has no function that all releases share, but all do it between these two calls.
        (model_class, "__init__", BUILD, APPLY),
        (model_class, "eval", None, None),
        *((torch.Tensor, name, INITIALISE) for name in _RANDOM_FILLS),
        *((owner, name, INITIALISE) for owner, name in initialisers),
        *((owner, name, _IMPORTED[name]) for owner, name in _defining(modules, _IMPORTED)),
        (torch, "load", READ),
        # Release 4 collects after each shard, which would otherwise pass for applying.
        (gc, "collect", COLLECT),
    ]


def _defining(owners, names):
    # `hasattr` would wake lazy modules.
    return [(owner, name) for owner in owners for name in names if name in vars(owner)]
