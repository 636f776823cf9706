"""Put a revision on the path, and prove that its code is what gets imported.

The proof goes by where files lie, since version strings are often the same in every commit.
"""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any, Iterator


class WrongCodeError(Exception):
    pass


def activate(revision: dict[str, Any]) -> None:
    paths = revision["paths"]
    # Where an installed package would be: after the standard library, before all other packages.
    installed = (
        i for i, p in enumerate(sys.path) if p.endswith(("site-packages", "dist-packages"))
    )
    position = next(installed, len(sys.path))
    sys.path[position:position] = paths
    os.environ.update(revision["variables"])
    if "tempfile" in sys.modules:  # It may have noted another temporary folder.
        vars(sys.modules["tempfile"])["tempdir"] = None
    os.environ["PYTHONPATH"] = os.pathsep.join([*paths, os.environ["PYTHONPATH"]])
    sys.executable = revision["python"]
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    if "multiprocessing.spawn" in sys.modules:  # It took the name when it was preloaded.
        sys.modules["multiprocessing.spawn"].set_executable(sys.executable)
    importlib.invalidate_caches()


def prove(revision: dict[str, Any]) -> bool:
    """Raise if the project was imported from elsewhere. True if it was imported at all."""
    root = tuple(os.path.join(each, "") for each in (revision["root"], *revision["paths"]))
    imported, of_the_suite = False, tuple(f"{name}." for name in revision["suite_packages"])
    for name, file in imported_files(revision["modules"]):
        if f"{name}.".startswith(of_the_suite):
            continue
        if not file.startswith(root) and not os.path.realpath(file).startswith(root):
            raise WrongCodeError(
                f"{name} was imported from {file}, which is not the revision to measure. "
                "Check `source_dirs`, keep whatever imports the project out of `preload`, "
                "and remove other copies of it from the environment and from sys.path."
            )
        imported = True
    return imported or _uses_tracked_modules(revision["checkout"])


def _uses_tracked_modules(checkout: dict[str, Any] | None) -> bool:
    """Whether a module came from the revision's checkout that is not in the project's wheel."""
    if not checkout:
        return False
    benchmark = tuple(f"{each}/" for each in checkout["benchmark"])
    files = (f"{file}/" for _, file in imported_files())
    return any(x.startswith(f"{checkout['top']}/") and not x.startswith(benchmark) for x in files)


def imported_files(modules: list[str] | None = None) -> Iterator[tuple[str, str]]:
    """Yield the name and the file of each of these modules and their parts, or of every module."""
    prefixes = ("",) if modules is None else tuple(module + "." for module in modules)
    for name, module in list(sys.modules.items()):
        if (name + ".").startswith(prefixes):
            try:
                # Plain attribute access would wake lazy modules.
                namespace = object.__getattribute__(module, "__dict__")
            except AttributeError:
                continue
            # A project may offer another package's module under an alias.
            if namespace.get("__name__") == name and isinstance(namespace.get("__file__"), str):
                yield name, namespace["__file__"]
