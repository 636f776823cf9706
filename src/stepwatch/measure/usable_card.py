"""Whether an environment's torch can use this runner's card. If not, every CUDA row would skip."""

import functools
from pathlib import Path

from stepwatch.sources.commands import run_tool
from stepwatch.sources.gpus import has_gpu
from stepwatch.sources.runnable import Runnable

UNUSABLE = "torch cannot use this machine's GPU"
CURE = (
    "Update the driver, or make a fitting build of torch available to pip. "
    'To measure without the card, set CUDA_VISIBLE_DEVICES="".'
)

_TRY_THE_CARD = """
import sys
try:
    import torch
except ImportError:
    sys.exit()
try:
    torch.ones(1, device="cuda").sum().item()
except Exception as error:
    sys.exit(f"torch {torch.__version__}: " + str(error).strip().partition("\\n")[0])
"""


def card_problem(runnable: Runnable) -> str:
    """Empty if there is no card, no torch, or no problem."""
    if not (has_gpu() and has_gpu(runnable.variables)):
        return ""
    # Where torch is the watched project, it lies on the revision's path.
    paths = runnable.paths if "torch" in runnable.modules else ()
    variables = runnable.python.variables | runnable.variables
    variables = {k: v for k, v in variables.items() if not k.startswith("ASV")}
    variables["PYTHONPATH"] = ":".join(map(str, paths))
    return _problem(runnable.python.executable, tuple(variables.items()))


@functools.cache
def _problem(python: Path, variables: tuple[tuple[str, str], ...]) -> str:
    command = [str(python), "-c", _TRY_THE_CARD]
    done = run_tool(command, folder=python.parent, variables=dict(variables), timeout=300)
    return f"{UNUSABLE} ({done.last_line or 'it crashes'})." if done.status else ""
