"""One adapter for each kind of suite. Each makes benchmarks that asv_runner can time."""

from __future__ import annotations

import importlib.util
import itertools
from typing import Iterator

from ..channel import Message
from ..failures import Failed
from ..pinning import pin
from . import asv


class Suite:
    """Every benchmark that can be imported, and the failure of each module that cannot."""

    def __init__(self, revision: Message, wanted: str | None = None) -> None:
        """With `wanted`, it may stop at that benchmark."""
        self.failures: dict[str, Message] = {}
        self.benchmarks: dict[str, asv.Benchmark] = {}
        for each in self._discover(revision, wanted):
            self.benchmarks[each.name] = each
            if each.name == wanted:
                return

    def benchmark(self, name: str) -> asv.Benchmark:
        for module, failure in () if name in self.benchmarks else self.failures.items():
            if not module or name.startswith(f"{module}."):
                raise Failed(failure)
        return self.benchmarks[name]

    def _discover(self, revision: Message, wanted: str | None) -> Iterator[asv.Benchmark]:
        given, found = revision["suite"], []
        # These are imported only when needed, to leave an asv suite's process as asv has it.
        if given["commands"]:
            from . import commands

            found.append(commands.discover(revision))
        if given["scripts"] or given["uses_pytest"]:
            pin(*revision["pinning"])
        if given["scripts"]:
            from . import scripts

            found.append(scripts.discover(revision, wanted, self.failures))
        if given["folders"]:
            found.append(asv.discover(given["folders"], wanted, self.failures))
        if given["uses_pytest"]:
            if not importlib.util.find_spec("pytest"):
                raise Failed({"cause": "import", "message": "the environment has no pytest"})
            from . import pytests

            found += [pytests.discover(revision, self.failures)] if given["tests"] else []
            if given["chosen_tests"]:
                found.append(pytests.discover_chosen(revision, self.failures))
        return itertools.chain(*found)
