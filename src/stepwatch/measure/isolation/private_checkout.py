"""One revision's private checkout, which its rounds have reset before each call.

The other end is `probe/suites/workplace.py`.
"""

import json
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from stepwatch.measure.isolation.benchmark_files import BenchmarkFiles
from stepwatch.measure.isolation.guard import Guard
from stepwatch.measure.isolation.inputs import Inputs
from stepwatch.measure.isolation.layout import Layout
from stepwatch.measure.isolation.private_tree import PrivateTree
from stepwatch.measure.processes import Message


class PrivateCheckout:
    def __init__(
        self,
        folder: Path,
        benchmark: BenchmarkFiles,
        inputs: Inputs,
        guard: Guard,
        layout: Callable[[], Layout],
    ) -> None:
        self._benchmark = benchmark
        self._inputs = inputs
        self._guard = guard
        self._layout = layout
        self._edition = -1
        self._states: dict[str, Layout] = {}
        """The fresh checkout under "", and what imports have made of it under other names."""
        self._problem: Exception | None = None
        self.top = benchmark.top
        self.root = folder / "files"
        """A path of the user's, put after this one, is its private twin."""
        self._writes = 0
        self._tree = PrivateTree(self.root)
        self._reset("")
        self._requests = folder / "requests"
        os.mkfifo(self._requests)
        self._channel = os.open(self._requests, os.O_RDWR)
        self._server = threading.Thread(target=self._serve, daemon=True)
        self._server.start()

    @property
    def guard(self) -> Message | None:
        return self._guard.against(self._inputs.lenders, self._inputs.linked)

    def twin(self, path: Path | str) -> str:
        return f"{self.root}{path}"

    def describe(self) -> Message:
        """What the probe needs to know of it."""
        return {
            "requests": str(self._requests),
            "cwd": self.twin(self._benchmark.workplace),
            "top": self.twin(self._benchmark.top),
            "benchmark": [*map(self.twin, self._benchmark.own)],
        }

    def count_writes(self) -> int:
        """A number that goes up if anything was written since the last call."""
        with self._inputs.lock:
            differ = any(each is not self._states[""] for each in self._states.values())
            self._writes += self._tree.reset() or differ
            return self._writes

    def may_work_now(self, failure: Message) -> bool:
        """Whether a failed round lacked the right to write to an input, which it now has.

        Raises what went wrong in a reset, since that is no failure of the revision.
        """
        if self._problem:
            raise self._problem
        with self._inputs.lock:
            self._inputs.allow_writing(f"{failure['message']}\n{failure.get('output', '')}")
            return self._edition != self._inputs.edition

    def close(self) -> None:
        os.write(self._channel, b"\n")
        self._server.join()
        self._tree.close()

    def _serve(self) -> None:
        with open(self._channel, "rb") as requests:
            for name, action, state in map(json.loads, iter(requests.readline, b"\n")):
                try:
                    with self._inputs.lock:
                        (self._keep if action == "keep" else self._reset)(state)
                except Exception as error:
                    self._problem = error
                with suppress(OSError):  # The round may have been ended.
                    reply = os.open(f"{self._requests}-{name}", os.O_WRONLY | os.O_NONBLOCK)
                    with open(reply, "wb") as file:
                        file.write(b"n" if self._problem else b"y")

    def _reset(self, state: str) -> None:
        if self._edition != self._inputs.edition:
            self._edition, fresh, old = self._inputs.edition, self._layout(), self._states.get("")
            kept = {name: each for name, each in self._states.items() if each is not old}
            self._states = {name: x.with_copies_from(fresh) for name, x in kept.items()}
            self._states[""] = fresh
        wanted = self._states.get(state, self._states[""])
        if wanted is self._tree.layout:
            self._writes += self._tree.reset()
        else:
            self._tree.lay_out(wanted, self._guard.view if self._inputs.lenders else "")

    def _keep(self, state: str) -> None:
        self._states[state] = self._tree.snapshot(self.root.with_name("kept"))
