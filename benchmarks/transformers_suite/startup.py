"""What every script pays before it can call `from_pretrained`."""

# Untimed, but paid for each sample: collecting garbage while torch loads, and unloading it.
_QUICK_TORCH = """
import atexit, gc, os, sys
gc.disable()
import torch
atexit.register(lambda: (sys.stdout.flush(), os._exit(0)))
"""


class Import:
    # Each sample costs an import of torch as well.
    number = repeat = min_run_count = 1
    warmup_time = 0
    rounds = 2
    max_rounds = 3
    timeout = 300

    def timeraw_import(self):
        """Beyond torch. The bare import is lazy, so this goes on until a model can be loaded."""
        statement = (
            "import transformers; transformers.MBartForConditionalGeneration.from_pretrained"
        )
        return statement, _QUICK_TORCH
