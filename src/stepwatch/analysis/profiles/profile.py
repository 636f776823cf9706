"""A call's exact counts, by function. Line numbers are no part of a function's identity."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stepwatch.model.culprits import OPERATORS, Lane, SetbackKind

Reply = Mapping[str, Any]

IMPORT = "import "
"""With a module's name, it stands for running that module."""

_HARNESS = re.compile(r"stepwatch_probe/|asv_runner/|<timeit-src>|timeit\.py|sitecustomize\.py")
_COMPREHENSION = re.compile(r"(\.(<locals>\.)?<(listcomp|dictcomp|setcomp|genexpr)>)+$")


class Function(NamedTuple):
    file: str
    """As it is imported, such as "tqdm/std.py". Empty for a built-in."""
    name: str

    @property
    def is_python(self) -> bool:
        return self.file not in ("", OPERATORS)

    @property
    def is_harness(self) -> bool:
        return bool(_HARNESS.match(self.file))

    @property
    def is_import(self) -> bool:
        return self.name.startswith(IMPORT)

    @property
    def is_import_machinery(self) -> bool:
        return self.file.startswith(("<frozen importlib", "<frozen zipimport", "importlib/__init_"))

    @property
    def package(self) -> str:
        return self.file.partition("/")[0]


class Import(NamedTuple):
    module: str
    path: str
    importer: str
    """The path of the file that asked for it."""
    line: int
    within: str
    """The function that holds that line."""


class Setback(NamedTuple):
    """A graph break or a recompile of `torch.compile`."""

    kind: SetbackKind
    reason: str
    gist: str
    """The reason without the values that differ each time."""
    stack: Sequence[tuple[str, int, str]]
    """Paths, lines and functions, the innermost last."""


@dataclass
class Cost:
    calls: int = 0
    own: float = 0.0
    total: float = 0.0

    def add(self, calls: int, own: float, total: float) -> None:
        self.calls += calls
        self.own += own
        self.total += total


@dataclass
class Table:
    costs: dict[Function, Cost] = field(default_factory=lambda: defaultdict(Cost))
    callers: dict[Function, dict[Function, Cost]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(Cost))
    )

    def cost(self, function: Function) -> Cost:
        return self.costs.get(function) or Cost()

    def edge(self, caller: Function, callee: Function) -> Cost:
        return self.callers.get(callee, {}).get(caller) or Cost()


class Profile:
    """The calls of one revision. It also names the functions of the other profilers."""

    def __init__(self, reply: Reply, renamed: Mapping[Function, Function] = {}) -> None:
        self.search_path: Sequence[str] = sorted(
            (os.path.join(each, "") for each in reply["path"] if each), key=len, reverse=True
        )
        checkout = reply.get("checkout") or {"top": reply["root"], "benchmark": []}
        self._roots = os.path.join(reply["root"], ""), os.path.join(checkout["top"], "")
        self._benchmark = tuple(os.path.join(each, "") for each in checkout["benchmark"])
        self.imports = [Import(*each) for each in reply["imports"]]
        self.compiled: Sequence[Reply] = reply.get("compiled", ())
        """One for each process that has used `torch.compile`."""
        self.setbacks = [Setback(*x) for process in self.compiled for x in process["setbacks"]]
        self.places: dict[Function, tuple[str, int]] = {}
        """Each function's full file path, and its first line if it was counted."""
        self.whole = Table()
        self.lanes: dict[Lane, Table] = defaultdict(Table)
        self._renamed = renamed
        self._modules = {each.path: each.module for each in self.imports if each.path}
        self._named: dict[tuple[str, str], Function] = {}
        self._generated_seconds: dict[tuple[str, str], float] = defaultdict(float)
        for table in reply["tables"]:
            self._add(table)
        for each in self.imports:
            self._link(each)

    def calls(self, function: Function) -> int:
        return self.whole.cost(function).calls

    def is_watched(self, function: Function) -> bool:
        """Whether it is the revision's own."""
        path = self.places.get(function, ("", 0))[0]
        return path.startswith(self._roots) and not f"{path}/".startswith(self._benchmark)

    def function(self, path: str, name: str) -> Function:
        """A comprehension counts as the function that it stands in."""
        if (path, name) not in self._named:
            folder = next((each for each in self.search_path if path.startswith(each)), "")
            plain = _COMPREHENSION.sub("", name)
            if plain == "<module>" and path in self._modules:
                plain = IMPORT + self._modules[path]
            function = Function(path[len(folder) :], plain)
            self._named[path, name] = function = self._renamed.get(function, function)
            self.places.setdefault(function, (path, 0))
        return self._named[path, name]

    def function_at(self, path: str, line: int, bare_name: str) -> Function:
        """For profilers that leave a method's class out of its name."""
        alike = (
            (first, function)
            for function, (file, first) in self.places.items()
            if file == path and 0 < first <= line
            if bare_name in (function.name.rpartition(".")[2], "<listcomp>", "<dictcomp>")
        )
        nearest = max(alike, default=None)
        return nearest[1] if nearest else self.function(path, bare_name)

    def importing(self, each: Import) -> Function:
        file = self.function(each.path, "<module>").file if each.path else each.module
        return Function(file, IMPORT + each.module)

    def _link(self, each: Import) -> None:
        """Make the line that asks for a module its caller, and not the machinery between them."""
        function, importer = self.importing(each), self.function(each.importer, each.within)
        for table in (self.whole, self.lanes["calling"]):
            table.costs[function].calls = 1
            table.callers[function].clear()
            table.callers[function][importer].add(1, 0, table.cost(function).total)

    def _add(self, table: Reply) -> None:
        tables, functions = (self.whole, self.lanes[table["lane"]]), []
        generated = {at: Function(origin, name) for at, name, origin in table.get("generated", ())}
        for number, function in generated.items():
            # Other profilers cannot tell these apart, so the costliest stands for its namesakes.
            path, _, name, *_, total = table["functions"][number]
            if total >= self._generated_seconds[path, name]:
                self._generated_seconds[path, name], self._named[path, name] = total, function
        for number, (path, line, name, calls, own, total) in enumerate(table["functions"]):
            functions.append(function := generated.get(number) or self.function(path, name))
            is_part = bool(_COMPREHENSION.search(name))
            if not is_part:
                self.places[function] = path, line
            for each in tables:
                each.costs[function].add(calls * (not is_part), own, total * (not is_part))
        for caller, callee, calls, total in table["calls"]:
            if not _COMPREHENSION.search(table["functions"][callee][2]):
                for each in tables:
                    each.callers[functions[callee]][functions[caller]].add(calls, 0, total)


def read_profiles(before: Reply, after: Reply) -> tuple[Profile, Profile]:
    """A function that only moved to another file has its new identity in both."""
    old, new = Profile(before).whole.costs.keys(), (later := Profile(after)).whole.costs.keys()
    arrived: dict[str, list[Function]] = defaultdict(list)
    for function in new - old:
        arrived[function.name].append(function)
    left = (each for each in old - new if each.name[:1] != "<")
    moved = {each: arrived[each.name][0] for each in left if len(arrived[each.name]) == 1}
    return Profile(before, moved), later
