"""Make the project's modules come from the revision, whatever lies first on the path.

Every Python that a benchmark starts runs this, so it imports only what is there from the start.
"""

import os
import sys

# The frozen original of importlib.machinery, which would bring the importlib package with it.
_machinery = sys.modules["_frozen_importlib_external"]


class _Finder:
    def __init__(self, places: "dict[str, list[str]]") -> None:
        self._places = places

    def find_spec(self, name: str, *_: object, **__: object) -> object:
        places = self._places.get(name)
        spec = places and _machinery.PathFinder.find_spec(name, places)
        return spec if spec and spec.origin else None


def pin(places: "dict[str, list[str]]", suite_folders: "list[str]") -> None:
    """Look for each module in its `places`, and write no bytecode into the user's asv suite."""
    sys.meta_path.insert(0, _Finder(places))  # type: ignore[arg-type]
    write, theirs = _machinery.SourceFileLoader.set_data, tuple(f"{x}/" for x in suite_folders)

    def write_elsewhere(loader: object, path: str, data: bytes, **options: object) -> None:
        if not os.path.realpath(path).startswith(theirs):
            write(loader, path, data, **options)

    if theirs:
        _machinery.SourceFileLoader.set_data = write_elsewhere
