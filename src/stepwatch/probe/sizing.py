"""Import pympler only for `mem_` benchmarks. It imports NumPy, which a plain process might not."""

from __future__ import annotations

import contextlib
import importlib
import sys
from types import ModuleType
from typing import Any, Iterator

_NAME = "pympler.asizeof"


@contextlib.contextmanager
def lazy_pympler() -> Iterator[None]:
    """What is imported meanwhile gets an `asizeof` that imports the real one when called."""
    stand_in = sys.modules[_NAME] = ModuleType(_NAME)
    vars(stand_in)["asizeof"] = _asizeof
    try:
        yield
    finally:
        del sys.modules[_NAME]


def _asizeof(*objects: Any) -> Any:
    return importlib.import_module(_NAME).asizeof(*objects)
