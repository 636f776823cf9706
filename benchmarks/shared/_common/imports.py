"""The settings of a benchmark that times an import, in an interpreter of its own."""

# Not timed, but paid for each sample: unloading torch in good order.
QUICK_EXIT = "import atexit, os, sys; atexit.register(lambda: (sys.stdout.flush(), os._exit(0)))\n"
AFTER_TORCH = "import gc; gc.disable(); import torch\n" + QUICK_EXIT


class Imports:
    number = repeat = min_run_count = 1
    warmup_time = 0
    rounds = 2
    max_rounds = 3
    timeout = 300
