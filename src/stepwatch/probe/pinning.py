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


class _WorkTree:
    """The user's clone, whose twin lies under `root`. What lies in `kept` is not the project's."""

    def __init__(self, folder: str, root: str, kept: "list[str]") -> None:
        self._folder, self._root, self._kept = f"{folder}/", root, tuple(f"{x}/" for x in kept)

    def redirect_imports(self) -> None:
        """Lead an editable install to the twin, whether it works by a path or by a finder."""
        sys.path[:] = [self._root + each if self._holds(each) else each for each in sys.path]
        for finder in sys.meta_path:
            if hasattr(finder, "find_spec") and not finder.__module__.startswith("_frozen"):
                self._redirect(finder)

    def _holds(self, path: str) -> bool:
        return f"{path}/".startswith(self._folder) and not f"{path}/".startswith(self._kept)

    def _redirect(self, finder: object) -> None:
        find = finder.find_spec  # type: ignore[attr-defined]

        def find_twin(name: str, *arguments: object, **options: object) -> object:
            spec = find(name, *arguments, **options)
            if not (spec and self._holds(spec.origin)):
                return spec
            if "." in name:
                return None  # The usual search in its package will tell.
            place = os.path.dirname(spec.origin.rpartition("/__init__.")[0] or spec.origin)
            return _machinery.PathFinder.find_spec(name, [self._root + place])

        if hasattr(finder, "__dict__"):
            finder.find_spec = find_twin  # type: ignore[attr-defined]


def pin(
    places: "dict[str, list[str]]",
    suite_folders: "list[str]",
    work_tree: "tuple[str, str, list[str]] | None",
) -> None:
    """Look for each module in its `places`, and write no bytecode into the user's asv suite."""
    if work_tree:
        _WorkTree(*work_tree).redirect_imports()
    sys.meta_path.insert(0, _Finder(places))  # type: ignore[arg-type]
    write, theirs = _machinery.SourceFileLoader.set_data, tuple(f"{x}/" for x in suite_folders)

    def write_elsewhere(loader: object, path: str, data: bytes, **options: object) -> None:
        if not os.path.realpath(path).startswith(theirs):
            write(loader, path, data, **options)

    if theirs:
        _machinery.SourceFileLoader.set_data = write_elsewhere
