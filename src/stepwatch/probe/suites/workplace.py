"""A new folder to run in, which shows the user's files and keeps what is written out of them."""

from __future__ import annotations

import os
import shutil

_PARENTS_SHOWN = 2
_MOST_IN_OUTPUT = 200


class Workplace:
    def __init__(self, original: str, stand_ins: dict[str, str]) -> None:
        """`stand_ins` are the revision's files for the project's own."""
        self._original = original
        self._stand_ins = stand_ins
        self._top = self._file = ""

    def enter(self, within: str, file: str = "") -> str:
        """Link to all that the original and its nearest parents hold, and go there.

        Returns the path of `file` among the links, if it is there.
        """
        source = self._original
        for _ in range(_PARENTS_SHOWN):
            source = os.path.dirname(source)
        self._top = os.path.join(within, f"workplace-{os.urandom(4).hex()}")
        self._file = file if file.startswith(os.path.join(source, "")) else ""
        self._show(source, self._top)
        os.chdir(os.path.join(self._top, os.path.relpath(self._original, source)))
        os.environ["PWD"] = os.getcwd()
        return os.path.join(self._top, os.path.relpath(file, source)) if self._file else file

    def _show(self, source: str, here: str) -> None:
        os.mkdir(here)
        entries = set(os.listdir(source)) if os.access(source, os.R_OK) else set()
        inside = os.path.join(source, "")
        below = [
            x[len(inside) :]
            for x in (f"{self._original}/", self._file, *self._stand_ins)
            if x.startswith(inside)
        ]
        opened = {each.partition("/")[0] for each in below if "/" in each}
        for entry in (entries | opened) - {"__pycache__"}:
            path, link = os.path.join(source, entry), os.path.join(here, entry)
            is_users = any(x.startswith(f"{path}/") for x in (f"{self._original}/", self._file))
            if path in self._stand_ins and not is_users:
                os.symlink(self._stand_ins[path], link)
            elif entry in opened or (
                inside.startswith(f"{self._original}/") and _holds_output(path)
            ):
                self._show(path, link)
            else:
                os.symlink(path, link)

    def leave(self) -> None:
        os.chdir(os.path.dirname(self._top))
        shutil.rmtree(self._top, ignore_errors=True)


def _holds_output(path: str) -> bool:
    """Whether it is a small folder without code, as the user's own run may have left for logs."""
    if os.path.islink(path) or os.path.basename(path).startswith("."):
        return False
    count = 0
    for _, folders, files in os.walk(path):
        count += 1 + len(folders) + len(files)
        if count > _MOST_IN_OUTPUT or any(name.endswith(".py") for name in files):
            return False
    return count > 0
