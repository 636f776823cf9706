"""The patch that undoes the costly lines, and the file that it goes to."""

import os
from pathlib import Path
from typing import NamedTuple

from stepwatch.errors import UsageError
from stepwatch.store.files import replace_file


class Patch(NamedTuple):
    content: bytes
    undoes: str
    applies_to: str
    """Both are the labels of revisions."""


def check_patch_file(file: Path | None) -> None:
    """Refuse a place that cannot be written before the search, and not after it."""
    for folder in [each for each in file.absolute().parents if each.exists()][:1] if file else ():
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise UsageError(f"--patch cannot write to {folder}. Name a file in another folder.")


def write_patch(patch: Patch | None, file: Path, package: str | None = None) -> str:
    """Return a note that says what was done. `package` is the dependency that it is for."""
    if not patch:
        return (
            f"{file} was not written: the search did not get as far as the lines of a regression."
        )
    try:
        replace_file(file, patch.content)
    except OSError as error:
        return f"{file} could not be written: {error.strerror}."
    place = f"{package} " * bool(package) + patch.applies_to
    return f"{file} undoes the lines of {patch.undoes}. Apply it to {place} with `git apply`."
