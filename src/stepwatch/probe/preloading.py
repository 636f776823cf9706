"""Import heavy modules once for all revisions, and keep them out of sight until one asks.

A plain process has only what it imports. The moment of asking shows whether it would have paid
for the import within a measured call, or have imported with other settings.
"""

from __future__ import annotations

import contextlib
import copy
import importlib
import os
import re
import sys
from importlib.machinery import ModuleSpec
from pathlib import PosixPath
from types import ModuleType
from typing import Any

_THREAD_SETTING = re.compile(r"OMP_|.*_NUM_THREADS$")


class _Preloaded:
    """An import finder and loader that hands out the preloaded modules."""

    def __init__(self) -> None:
        self.hidden: list[dict[str, ModuleType]] = []
        """For each name in `preload`, in order: that module and its submodules."""
        self.missed_settings: set[str] = set()
        """Variables that were set for a module which had been imported without them."""
        self._settings = _thread_settings()
        self._home = os.path.dirname(os.environ.get("HOME", ""))
        self._paths_in_home: list[tuple[dict[str, Any], str]] = []

    def load(self, name: str) -> None:
        known = set(sys.modules)
        importlib.import_module(name)
        new = sys.modules.keys() - known
        for module in map(sys.modules.get, new):
            # Plain attribute access would wake lazy modules.
            with contextlib.suppress(AttributeError):
                names = object.__getattribute__(module, "__dict__")
                self._paths_in_home += [(names, k) for k, v in names.items() if self._is_in_home(v)]
        self.hidden.append({n: sys.modules[n] for n in new if f"{n}.".startswith(f"{name}.")})

    def hide(self) -> None:
        self.hidden = [group for group in self.hidden if group]
        self._settings = _thread_settings()
        for name in (name for group in self.hidden for name in group):
            sys.modules.pop(name, None)
        if self.hidden:
            sys.meta_path.insert(0, self)

    def move_home(self, folder: str) -> None:
        """Turn the paths of caches, as modules noted them when imported, into a revision's."""
        for names, key in self._paths_in_home:
            if self._is_in_home(path := names.get(key, "")):
                names[key] = type(path)(folder + str(path)[len(self._home) :])

    def _is_in_home(self, value: Any) -> bool:
        return type(value) in (str, PosixPath) and str(value).startswith(f"{self._home}/")

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        module = next((group[name] for group in self.hidden if name in group), None)
        if module is None:
            return None
        spec = copy.copy(getattr(module, "__spec__", None)) or ModuleSpec(name, None)
        spec.loader = self
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        """Reveal a hidden module, and those loaded before it, which it may depend on."""
        while any(placeholder.__name__ in group for group in self.hidden):
            sys.modules.update(self.hidden.pop(0))
        self.missed_settings.update(name for name, _ in _thread_settings() ^ self._settings)


def _thread_settings() -> set[tuple[str, str]]:
    return {each for each in os.environ.items() if _THREAD_SETTING.match(each[0])}


preloaded = _Preloaded()
