"""What a row uses of the project, what a change edits, and whether the two meet."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Literal, NamedTuple

import msgspec

OUTSIDE_FUNCTIONS = "<module>"


class Edit(NamedTuple):
    file: str
    kind: Literal["function", "removed function", "override", "import", "state", "input", "aside"]
    """Besides functions:

    "override": a method that a class gains, which may hide one of a base class.
    "import": what only importing the file runs, such as a new import or a new class.
    "state": what importing it leaves for functions to use, such as a constant.
    "input": data, native code or dependencies, which any row may use unseen.
    "aside": documents and the like, which matter only to a row that reads them.
    """
    function: str = ""


class Footprint(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    """What one row was seen to use. A file has its path in the repository, or as installed."""

    functions: dict[str, dict[str, int]] = {}
    """The calls of each function, by its file. Zero for one that only the setup runs."""
    imported: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    partial: bool = False
    """Whether a part of the call could not be seen."""
    foreign: bool = False
    """Whether it uses nothing of the project: no code, no value and no file."""

    def calls_of(self, edit: Edit) -> int | None:
        """Return how often the call ran the function. None if its setup did not run it either."""
        files = (self.functions[x] for x in _endings(edit.file) if x in self.functions)
        return next(files, {}).get(edit.function or OUTSIDE_FUNCTIONS)

    def imports(self, file: str) -> bool:
        return not self._imported.isdisjoint(_endings(file))

    def reads(self, file: str) -> bool:
        return any(each in self.read for each in _endings(file))

    def is_touched_by(self, edit: Edit) -> bool:
        if self.reads(edit.file):
            return True
        if edit.kind in ("input", "aside"):
            return edit.kind == "input"
        if edit.kind == "state":
            return self.partial or self.imports(edit.file)
        if edit.kind == "override":
            return self.partial or (self.imports(edit.file) and self._may_come_to_run(edit))
        return self.partial or self.calls_of(edit) is not None

    def _may_come_to_run(self, override: Edit) -> bool:
        """Whether it runs a method of that name, or any of that class."""
        owner, _, method = override.function.rpartition(".")
        names = (name.rpartition(".") for calls in self.functions.values() for name in calls)
        return any(theirs == owner or (theirs and name == method) for theirs, _, name in names)

    @cached_property
    def _imported(self) -> frozenset[str]:
        return frozenset(self.imported)


UNSEEN = Footprint(partial=True)
"""Stands for a row of which nothing is known: any edit of code may touch it."""


def joined(footprints: Iterable[Footprint]) -> Footprint:
    """Return all that any of them used, with the highest count of each function."""
    listed = list(footprints)
    functions: dict[str, dict[str, int]] = {}
    for file, calls in (item for each in listed for item in each.functions.items()):
        functions[file] = _highest(functions.get(file, {}), calls)
    return Footprint(
        functions,
        tuple(sorted({file for each in listed for file in each.imported})),
        tuple(sorted({file for each in listed for file in each.read})),
        partial=any(each.partial for each in listed),
        foreign=bool(listed) and all(each.foreign for each in listed),
    )


def _highest(one: Mapping[str, int], other: Mapping[str, int]) -> dict[str, int]:
    return {**one, **{name: max(calls, one.get(name, 0)) for name, calls in other.items()}}


def _endings(path: str) -> Iterator[str]:
    """Yield what a file of the repository may be called where it is installed."""
    while path:
        yield path
        path = path.partition("/")[2]
