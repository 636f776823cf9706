"""Hook into torch in each Python of a training script, as soon as that has imported it.

The revision's Python imports this as it starts, if `VARIABLE` is set. The rest loads with torch.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

VARIABLE = "STEPWATCH_STEPS"
"""Names the folder in which the conductor listens."""


def join() -> None:
    if any(isinstance(each, _TorchWatcher) for each in sys.meta_path):
        return  # A venv reads its .pth files twice.
    if "torch" in sys.modules:
        _attach()
    else:
        sys.meta_path.insert(0, _TorchWatcher())


class _TorchWatcher:
    """A finder and a loader that leave their work to torch's own."""

    def __init__(self) -> None:
        self._is_searching = False
        self._loader: Any = None

    def find_spec(self, name: str, *_: object, **__: object) -> Any:
        if name != "torch" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            self._loader, spec.loader = spec.loader, self  # type: ignore[assignment]
        return spec

    def create_module(self, spec: Any) -> Any:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        sys.meta_path[:] = [each for each in sys.meta_path if each is not self]
        self._loader.exec_module(module)
        _attach()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)


def _attach() -> None:
    optimizers = sys.modules.get("torch.optim.optimizer")
    if register := getattr(optimizers, "register_optimizer_step_post_hook", None):  # From 2.0.
        from .ports import use_private_ports
        from .stepping import Stepping

        use_private_ports(os.environ[VARIABLE])
        register(Stepping(os.environ[VARIABLE]).hook())
